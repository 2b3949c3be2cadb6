/* 10x HDF5: from Cell Ranger 3 on, one group with a table of features; before, a group for each
 * genome. Both hold genes x cells, compressed by column, which is cells x genes by row. */
#include "base/h5.h"
#include "read/columns.h"
#include "read/reorder.h"

#include <string.h>

static bool holds_matrix(hid_t file, const char *group)
{
    return nes_h5_kind(file, nes_path_join(group, "indptr").text) == H5I_DATASET;
}

static nes_status list_matrices(hid_t file, nes_names *groups, nes_error *error)
{
    nes_names members = {0};
    nes_status status = nes_h5_members(file, &members, error);
    for (int64_t i = 0; i < members.count && status == NES_OK; i++) {
        const char *name = nes_names_get(&members, i);
        if (holds_matrix(file, name))
            status = nes_names_add_text(groups, name, error);
    }
    nes_names_free(&members);
    return status;
}

bool nes_is_tenx(hid_t file)
{
    nes_names groups = {0};
    bool found = list_matrices(file, &groups, &(nes_error){0}) == NES_OK && groups.count;
    nes_names_free(&groups);
    return found;
}

static nes_status read_group(nes_part *part, hid_t group, nes_error *error)
{
    hid_t dataset;
    int64_t shape[2];
    NES_TRY(nes_h5_child(group, "shape", &dataset, error));
    nes_status status = nes_h5_read(dataset, NULL, 0, 2, H5T_NATIVE_INT64, shape, error);
    nes_h5_close(dataset);
    NES_TRY(status);
    NES_TRY(nes_check_size(part->path, shape[1], shape[0], 0, error));
    part->matrix.n_rows = shape[1];
    part->matrix.n_columns = shape[0];
    NES_TRY(nes_stored_open_sparse(part->job, part->path, group, &part->matrix, error));
    part->format = nes_arena_format(&part->arena, "10x HDF5 %s, %s",
                                    nes_h5_kind(group, "features") == H5I_GROUP ? "v3" : "v2",
                                    nes_array_describe(part->matrix.values)->storage);
    if (nes_h5_kind(group, "barcodes") == H5I_DATASET)
        NES_TRY(nes_h5_child(group, "barcodes", &part->name_dataset, error));
    const struct {
        const char *names[3];
        nes_names *list;
    } columns[] = {{{"features/id", "genes"}, &part->feature_ids},
                   {{"features/name", "gene_names"}, &part->feature_names},
                   {{"features/feature_type"}, &part->feature_types},
                   {{"features/genome", "genome"}, &part->genomes}};
    for (int i = 0; i < NES_COUNT(columns); i++)
        NES_TRY(nes_read_column_text(group, nes_find_column(group, columns[i].names), shape[0],
                                     columns[i].list, error));
    return NES_OK;
}

static nes_status open_group(nes_part *part, hid_t file, const char *name, nes_error *error)
{
    hid_t group;
    NES_TRY(nes_h5_child(file, name, &group, error));
    nes_status status = read_group(part, group, error);
    nes_h5_close(group);
    return status;
}

/* Genomes are joined by barcode, since each may list its own cells. */
static nes_status number_cells(nes_part *whole, const nes_part *genome, nes_lookup *lookup,
                               uint32_t *cells, nes_error *error)
{
    nes_names names = {0};
    nes_status status =
        nes_part_row_names(genome, (nes_span){0, genome->matrix.n_rows}, &names, error);
    for (int64_t row = 0; row < names.count && status == NES_OK; row++) {
        const char *name = nes_names_get(&names, row);
        int64_t known = nes_lookup_find(lookup, name);
        cells[row] = (uint32_t)(known < 0 ? whole->cell_names.count : known);
        if (known < 0)
            status = nes_names_add_text(&whole->cell_names, name, error);
    }
    nes_names_free(&names);
    NES_TRY(status);
    return nes_lookup_update(lookup, error);
}

static nes_status add_genome(nes_part *whole, nes_part *genome, const char *name,
                             nes_lookup *lookup, nes_error *error)
{
    NES_TRY(open_group(genome, whole->file, name, error));
    nes_stored *matrix = &whole->matrix;
    int64_t first = matrix->n_columns, count = genome->matrix.n_columns;
    NES_TRY(nes_check_size(whole->path, 1, matrix->n_columns += count, 0, error));
    if (genome->feature_ids.count != count || genome->feature_names.count != count)
        return NES_H5_FAIL(error, whole->file, name, "does not name its %lld genes",
                           (long long)count);
    for (int64_t i = 0; i < count; i++) {
        const char *id = nes_names_get(&genome->feature_ids, i);
        const char *symbol = nes_names_get(&genome->feature_names, i);
        NES_TRY(nes_names_add_text(&whole->feature_ids, id, error));
        NES_TRY(nes_names_add_text(&whole->feature_names, symbol, error));
        NES_TRY(nes_names_add_text(&whole->genomes, name, error));
    }
    uint32_t *cells = NES_NEW(&genome->arena, uint32_t, genome->matrix.n_rows);
    NES_TRY(NES_CHECK_ARENA(&genome->arena, error));
    NES_TRY(number_cells(whole, genome, lookup, cells, error));
    if (!matrix->spool)
        NES_TRY(nes_spool_open(whole->job, whole->path, 0, &matrix->spool, error));
    NES_TRY(nes_spool_reserve(matrix->spool, whole->cell_names.count, error));
    return nes_spool_matrix(whole->job, whole->path, &genome->matrix,
                            (nes_placement){.cells = cells, .first_feature = (uint32_t)first},
                            matrix->spool, error);
}

static nes_status open_groups(nes_part *part, const nes_names *groups, nes_error *error)
{
    const char *chosen = part->job->settings.genome.text;
    if (*chosen && holds_matrix(part->file, chosen)) {
        part->genome_applied = true;
        return open_group(part, part->file, chosen, error);
    }
    if (groups->count == 1)
        return open_group(part, part->file, nes_names_get(groups, 0), error);
    nes_lookup lookup = {.names = &part->cell_names};
    nes_status status = NES_OK;
    for (int64_t i = 0; i < groups->count && status == NES_OK; i++) {
        nes_part genome = {.job = part->job, .path = part->path};
        status = add_genome(part, &genome, nes_names_get(groups, i), &lookup, error);
        nes_part_close(&genome);
    }
    nes_lookup_free(&lookup);
    NES_TRY(status);
    if (!*chosen)
        nes_job_say(part->job, "%s: joining %lld genomes by barcode (--genome chooses one)",
                    part->path, (long long)groups->count);
    part->format = "10x HDF5 v2, several genomes";
    return nes_stored_finish_spool(&part->matrix, part->matrix.n_columns, error);
}

nes_status nes_open_tenx(nes_part *part, nes_error *error)
{
    nes_names groups = {0};
    nes_status status = list_matrices(part->file, &groups, error);
    if (status == NES_OK)
        status = open_groups(part, &groups, error);
    nes_names_free(&groups);
    return status;
}
