/* AnnData files, from version 0.6 on:
 * https://anndata.readthedocs.io/en/stable/fileformat-prose.html
 */
#include "base/h5.h"
#include "read/columns.h"
#include "read/reorder.h"

#include <stdio.h>
#include <string.h>

/* Where a matrix and its features lie. */
typedef struct choice {
    const char *matrix, *features;
} choice;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void offer(nes_error *offers, const char *folder, const char *name)
{
    size_t length = strlen(offers->message);
    snprintf(offers->message + length, sizeof offers->message - length, "%s%s%s%s",
             length ? ", " : "", folder, *folder ? "/" : "", name);
}

static nes_status refuse_choice(const nes_part *part, const char *use, nes_error *error)
{
    nes_error offers = {""};
    if (nes_has_column(part->file, "X"))
        offer(&offers, "", "X");
    if (nes_has_column(part->file, "raw/X") || nes_has_column(part->file, "raw.X"))
        offer(&offers, "", "raw");
    static const char *const folders[] = {"layers", "obsm"};
    for (int i = 0; i < NES_COUNT(folders); i++) {
        hid_t folder;
        nes_names names = {0};
        if (nes_h5_child(part->file, folders[i], &folder, error) == NES_OK &&
            nes_h5_members(folder, &names, error) == NES_OK)
            for (int64_t at = 0; at < names.count; at++)
                offer(&offers, folders[i], nes_names_get(&names, at));
        nes_names_free(&names);
        nes_h5_close(folder);
    }
    return NES_FAIL(error, NES_BAD_INPUT, "%s: has no matrix %s%s%s", part->path, use,
                    *offers.message ? "; --use can choose " : ", and no other", offers.message);
}

static choice choose(hid_t file, const char *use)
{
    if (strcmp(use, "raw") == 0 || strcmp(use, "raw/X") == 0)
        return nes_has_column(file, "raw.X") ? (choice){"raw.X", "raw.var"}
                                             : (choice){"raw/X", "raw/var"};
    if (starts_with(use, "obsm/"))
        return (choice){use, NULL};
    return (choice){strcmp(use, "X") == 0 || starts_with(use, "layers/") ? use : NULL, "var"};
}

static nes_status open_sparse(nes_part *part, hid_t group, bool by_gene, nes_error *error)
{
    int64_t shape[2];
    if (!nes_h5_attribute(group, "shape", H5T_NATIVE_INT64, 2, shape) &&
        !nes_h5_attribute(group, "h5sparse_shape", H5T_NATIVE_INT64, 2, shape))
        return NES_H5_FAIL(error, group, NULL, "has no attribute \"shape\" of two numbers");
    NES_TRY(nes_check_size(part->path, shape[0], shape[1], 0, error));
    part->matrix.n_rows = shape[by_gene];
    part->matrix.n_columns = shape[!by_gene];
    NES_TRY(nes_stored_open_sparse(part->job, part->path, group, &part->matrix, error));
    part->format = nes_arena_format(&part->arena, "h5ad, %s, %s", by_gene ? "CSC" : "CSR",
                                    nes_array_describe(part->matrix.values)->storage);
    return nes_order_by_cell(part, by_gene, error);
}

/* Spools the rows from `first` on of some dense columns, from `first_feature` on. */
static nes_status spool_values(nes_part *part, const double *values, nes_span rows,
                               int64_t first_feature, int64_t width, nes_error *error)
{
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int64_t column = first_feature; column < first_feature + width; column++) {
            nes_entry entry = {(uint32_t)row, (uint32_t)column, (float)*values++};
            NES_TRY(nes_spool_add(part->matrix.spool, &entry, 1, error));
        }
    return nes_job_progress(part->job, 0, error);
}

/* Spools `field` of a compound dataset, or a whole dataset, which has `width` numbers a row. */
static nes_status spool_dataset(nes_part *part, hid_t dataset, const char *field, hid_t type,
                                int64_t width, nes_error *error)
{
    nes_stored *matrix = &part->matrix;
    int64_t shape[2], step = 1 + (1 << 16) / (width + 1);
    nes_h5_shape(dataset, shape);
    if (!matrix->spool) {
        NES_TRY(nes_spool_open(part->job, part->path, shape[0], &matrix->spool, error));
        nes_job_stage(part->job, "reorder", 0, "values");
        matrix->n_rows = shape[0];
    }
    double *values = NES_NEW(&matrix->arena, double, (step * width));
    NES_TRY(NES_CHECK_ARENA(&matrix->arena, error));
    for (int64_t first = 0; first < matrix->n_rows; first += step) {
        nes_span rows = {first, NES_MIN(first + step, matrix->n_rows)};
        NES_TRY(nes_h5_read(dataset, field, rows.first, rows.end, type, values, error));
        NES_TRY(spool_values(part, values, rows, matrix->n_columns, width, error));
    }
    nes_arena_drop(&matrix->arena, values);
    matrix->n_columns += width;
    return NES_OK;
}

static nes_status open_dataframe(nes_part *part, hid_t group, nes_error *error)
{
    nes_names *columns = &part->feature_names;
    NES_TRY(nes_h5_attribute_strings(group, "column-order", columns, error));
    NES_TRY(nes_check_size(part->path, 1, columns->count, 0, error));
    for (int64_t i = 0; i < columns->count; i++) {
        const char *name = nes_names_get(columns, i);
        hid_t column;
        NES_TRY(nes_h5_child(group, name, &column, error));
        hid_t type = nes_h5_type(column, NULL);
        bool numbers =
            type >= 0 && H5Tget_class(type) != H5T_STRING && !H5Aexists(column, "categories");
        nes_status status =
            numbers ? spool_dataset(part, column, NULL, H5T_NATIVE_DOUBLE, 1, error)
                    : NES_H5_FAIL(error, group, name, "is not a column of plain numbers");
        nes_h5_close(type);
        nes_h5_close(column);
        NES_TRY(status);
    }
    part->format = "h5ad, dataframe";
    return nes_stored_finish_spool(&part->matrix, columns->count, error);
}

/* Before 0.7, obsm is one compound dataset with an array in each field. */
static nes_status open_field(nes_part *part, hid_t obsm, const char *field, nes_error *error)
{
    hid_t stored = nes_h5_type(obsm, field);
    hsize_t width = 0;
    if (H5Tget_array_ndims(stored) == 1)
        H5Tget_array_dims2(stored, &width);
    nes_h5_close(stored);
    NES_TRY(nes_check_size(part->path, 1, (int64_t)width, 0, error));
    hid_t type = H5Tarray_create2(H5T_NATIVE_DOUBLE, 1, &width);
    nes_status status = spool_dataset(part, obsm, field, type, (int64_t)width, error);
    nes_h5_close(type);
    NES_TRY(status);
    part->format = "h5ad, dense";
    return nes_stored_finish_spool(&part->matrix, (int64_t)width, error);
}

static nes_status open_group(nes_part *part, hid_t group, nes_error *error)
{
    char encoding[64];
    if (!nes_h5_attribute_text(group, "encoding-type", encoding, sizeof encoding))
        nes_h5_attribute_text(group, "h5sparse_format", encoding, sizeof encoding);
    if (starts_with(encoding, "csr") || starts_with(encoding, "csc"))
        return open_sparse(part, group, starts_with(encoding, "csc"), error);
    if (strcmp(encoding, "dataframe") == 0)
        return open_dataframe(part, group, error);
    return NES_H5_FAIL(error, group, NULL, "has the encoding \"%s\", which is not a matrix's",
                       encoding);
}

static nes_status open_matrix(nes_part *part, const char *name, nes_error *error)
{
    if (nes_h5_kind(part->file, name) == H5I_DATASET) {
        NES_TRY(nes_array_open(part->job, part->file, name, &part->matrix.values, error));
        nes_stored_set_dense(&part->matrix);
        part->format = nes_arena_format(&part->arena, "h5ad, dense, %s",
                                        nes_array_describe(part->matrix.values)->storage);
        return nes_order_by_cell(part, false, error);
    }
    hid_t group;
    NES_TRY(nes_h5_child(part->file, name, &group, error));
    nes_status status = open_group(part, group, error);
    nes_h5_close(group);
    return status;
}

static nes_status open_old_obsm(nes_part *part, const char *use, nes_error *error)
{
    const char *field = use + strlen("obsm/");
    hid_t obsm;
    NES_TRY(nes_h5_child(part->file, "obsm", &obsm, error));
    nes_status status = nes_has_column(obsm, field) ? open_field(part, obsm, field, error)
                                                    : refuse_choice(part, use, error);
    nes_h5_close(obsm);
    return status;
}

/* The column that is a dataframe's index, or NULL. It may lie in `given`. */
static const char *index_of(hid_t table, nes_word *given)
{
    if (nes_h5_attribute_text(table, "_index", given->text, sizeof given->text))
        return given->text;
    return nes_find_column(
        table, (const char *[]){"_index", "index", "obs_names", "var_names", "smp_names", NULL});
}

/* The index holds either the identifiers or the symbols, and a column may hold the others. */
static nes_status read_features(nes_part *part, hid_t table, nes_error *error)
{
    nes_word given;
    const char *index = index_of(table, &given);
    const char *ids = nes_find_column(table, (const char *[]){"gene_ids", "gene_id", NULL});
    const char *symbols = nes_find_column(
        table, (const char *[]){"gene_symbols", "feature_name", "gene_symbol", "gene_name", NULL});
    if (ids && index && strcmp(ids, index) == 0)
        ids = NULL;
    const char *types = nes_find_column(table, (const char *[]){"feature_types", NULL});
    const char *genomes = nes_find_column(table, (const char *[]){"genome", NULL});
    int64_t count = part->matrix.n_columns;
    NES_TRY(nes_read_column_text(table, ids ? ids : index, count, &part->feature_ids, error));
    NES_TRY(nes_read_column_text(table, ids ? index : symbols, count, &part->feature_names, error));
    NES_TRY(nes_read_column_text(table, types, count, &part->feature_types, error));
    return nes_read_column_text(table, genomes, count, &part->genomes, error);
}

nes_status nes_open_h5ad(nes_part *part, nes_error *error)
{
    const char *use = *part->job->settings.use.text ? part->job->settings.use.text : "X";
    choice chosen = choose(part->file, use);
    part->use_applied = true;
    if (starts_with(use, "obsm/") && nes_h5_kind(part->file, "obsm") == H5I_DATASET)
        NES_TRY(open_old_obsm(part, use, error));
    else if (chosen.matrix && nes_has_column(part->file, chosen.matrix))
        NES_TRY(open_matrix(part, chosen.matrix, error));
    else
        return refuse_choice(part, use, error);
    NES_TRY(nes_check_size(part->path, part->matrix.n_rows, part->matrix.n_columns, 0, error));
    if (nes_has_column(part->file, "obs")) {
        nes_word given;
        NES_TRY(nes_h5_child(part->file, "obs", &part->cell_table, error));
        NES_TRY(nes_use_cell_table(part, index_of(part->cell_table, &given), error));
    }
    if (!chosen.features || !nes_has_column(part->file, chosen.features))
        return NES_OK;
    hid_t table;
    NES_TRY(nes_h5_child(part->file, chosen.features, &table, error));
    nes_status status = read_features(part, table, error);
    nes_h5_close(table);
    return status;
}
