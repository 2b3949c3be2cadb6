/* What open parts of every format share: row names and canonical blocks. */
#include "read/part.h"

#include "base/h5.h"

#include <math.h>
#include <string.h>

void nes_part_close(nes_part *part)
{
    nes_stored_close(&part->matrix);
    nes_names_free(&part->feature_ids);
    nes_names_free(&part->feature_names);
    nes_names_free(&part->feature_types);
    nes_names_free(&part->genomes);
    nes_names_free(&part->cell_names);
    nes_names_free(&part->annotations);
    nes_h5_close(part->name_dataset);
    nes_h5_close(part->cell_table);
    nes_h5_close(part->file);
    nes_arena_free(&part->arena);
}

bool nes_part_has_names(const nes_part *part)
{
    return part->name_dataset > 0 || part->name_list || part->cell_names.count;
}

nes_status nes_copy_names(const char *const *list, int64_t count, nes_names *names,
                          nes_error *error)
{
    for (int64_t i = 0; list && i < count; i++)
        NES_TRY(nes_names_add(names, list[i], list[i] ? strlen(list[i]) : 0, error));
    return NES_OK;
}

static nes_status add_number(nes_names *names, int64_t number, nes_error *error)
{
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return nes_names_add(names, first, (size_t)(digits + sizeof digits - first), error);
}

nes_status nes_part_row_names(const nes_part *part, nes_span rows, nes_names *names,
                              nes_error *error)
{
    if (part->name_dataset > 0) {
        int64_t first = names->count;
        NES_TRY(nes_h5_read_strings(part->name_dataset, part->name_field, rows.first, rows.end,
                                    names, error));
        if (part->has_entities)
            nes_decode_entities(names, first);
        return NES_OK;
    }
    if (part->name_list)
        return nes_copy_names(part->name_list + rows.first, rows.end - rows.first, names, error);
    for (int64_t row = rows.first; row < rows.end; row++) {
        const char *name = part->cell_names.count ? nes_names_get(&part->cell_names, row) : NULL;
        NES_TRY(name ? nes_names_add_text(names, name, error) : add_number(names, row, error));
    }
    return NES_OK;
}

nes_status nes_part_reader_open(nes_part_reader *reader, const nes_part *part, nes_error *error)
{
    const nes_stored *matrix = &part->matrix;
    reader->part = part;
    reader->canon = (nes_canon){.dense = !matrix->offsets,
                                .n_stored = matrix->n_columns,
                                .n_features = part->source->n_features,
                                .map = part->feature_map};
    nes_canon_prepare(&reader->canon, matrix->longest_row, &reader->stored.arena);
    return nes_stored_reader_open(&reader->stored, matrix, error);
}

void nes_part_reader_close(nes_part_reader *reader)
{
    nes_stored_reader_close(&reader->stored);
    reader->part = NULL;
}

static nes_status report_flaw(const nes_part *part, int64_t row, nes_flaw flaw, nes_error *error)
{
    nes_names names = {0};
    nes_error cell, feature;
    bool named = false;
    if (nes_part_has_names(part)) {
#pragma omp critical(nes_hdf5)
        {
            nes_h5_quiet();
            named = nes_part_row_names(part, (nes_span){row, row + 1}, &names, error) == NES_OK;
        }
    }
    if (named)
        nes_error_set(&cell, "\"%.200s\" (index %lld)", nes_names_get(&names, 0), (long long)row);
    else
        nes_error_set(&cell, "%lld", (long long)row);
    nes_names_free(&names);
    if (flaw.out_of_range)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: cell %s has the feature index %d, out of range for %lld features",
                        part->path, cell.message, (int32_t)flaw.feature,
                        (long long)part->matrix.n_columns);
    const nes_names *features = &part->source->feature_names;
    if (features->count)
        nes_error_set(&feature, "\"%.200s\"", nes_names_get(features, flaw.feature));
    else
        nes_error_set(&feature, "%u", flaw.feature);
    return NES_FAIL(error, NES_BAD_INPUT, "%s: the value of cell %s, feature %s is %s", part->path,
                    cell.message, feature.message,
                    isnan(flaw.value) ? "NaN (not a number)" : "infinite, or beyond 3.4e38");
}

/* Leaves in the block only the kept rows, of which the first is kept[0]. */
static void keep_rows(nes_block *block, const int32_t *kept, int64_t n_kept, bool dense)
{
    int64_t cell = 0, filled = 0;
    for (; cell < n_kept && kept[cell] < block->first + block->n_cells; cell++) {
        const int64_t *offset = block->offsets + (kept[cell] - block->first);
        size_t count = (size_t)(offset[1] - offset[0]);
        if (!dense)
            memmove(block->features + filled, block->features + *offset, count * sizeof(uint32_t));
        memmove(block->values + filled, block->values + *offset, count * sizeof(float));
        filled += (int64_t)count;
        block->offsets[cell + 1] = filled;
    }
    block->n_cells = cell;
}

static nes_span rows_of(const nes_part *part, nes_span cells)
{
    if (cells.first >= cells.end)
        return (nes_span){0};
    return (nes_span){nes_part_row(part, cells.first), nes_part_row(part, cells.end - 1) + 1};
}

nes_status nes_part_read(nes_part_reader *reader, nes_span cells, nes_span ahead,
                         nes_block_function *visit, void *context, nes_error *error)
{
    const nes_part *part = reader->part;
    nes_block *block = &reader->stored.block;
    while (cells.first < cells.end) {
        NES_TRY(
            nes_stored_read(&reader->stored, rows_of(part, cells), rows_of(part, ahead), error));
        if (part->kept)
            keep_rows(block, part->kept + cells.first, cells.end - cells.first,
                      reader->canon.dense);
        nes_flaw flaw;
        if (!nes_canon_apply(&reader->canon, block, &flaw))
            return report_flaw(part, nes_part_row(part, cells.first + flaw.row), flaw, error);
        block->first = part->first + cells.first;
        cells.first += block->n_cells;
        NES_TRY(visit(context, block, error));
    }
    return NES_OK;
}
