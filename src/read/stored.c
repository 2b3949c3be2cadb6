/* Checks of offsets, and cutting rows into blocks. */
#include "read/stored.h"

enum { BLOCK_ENTRIES = 1 << 16, BLOCK_ROWS = NES_SPAN_CELLS, OFFSETS_STEP = 1 << 20 };

static int64_t length_of(const nes_array *array)
{
    const nes_array_facts *facts = nes_array_describe(array);
    return facts->n_rows * facts->n_columns;
}

void nes_stored_set_dense(nes_stored *matrix)
{
    const nes_array_facts *facts = nes_array_describe(matrix->values);
    matrix->n_rows = facts->n_rows;
    matrix->n_columns = matrix->longest_row = facts->n_columns;
    matrix->n_entries = length_of(matrix->values);
}

static nes_status load_offsets(const char *name, nes_stored *matrix, int64_t *offsets,
                               nes_array_reader *reader, nes_error *error)
{
    int64_t count = matrix->n_rows + 1;
    for (int64_t first = 0; first < count; first += OFFSETS_STEP) {
        nes_span range = {first, NES_MIN(first + OFFSETS_STEP, count)};
        NES_TRY(nes_array_read(reader, range, (nes_span){0}, NES_INT64, offsets + first, error));
        if (offsets[0] != 0)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: indptr does not start at 0", name);
        for (int64_t i = NES_MAX(first, 1); i < range.end; i++) {
            if (offsets[i] < offsets[i - 1])
                return NES_FAIL(error, NES_BAD_INPUT,
                                "%s: indptr decreases from %lld to %lld at position %lld, as it "
                                "does when 32-bit offsets overflow",
                                name, (long long)offsets[i - 1], (long long)offsets[i],
                                (long long)i);
            matrix->longest_row = NES_MAX(matrix->longest_row, offsets[i] - offsets[i - 1]);
        }
    }
    return NES_OK;
}

nes_status nes_stored_set_offsets(const nes_job *job, const char *name, nes_stored *matrix,
                                  const nes_array *offsets, nes_error *error)
{
    int64_t count = length_of(offsets);
    if (count - 1 != matrix->n_rows)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: indptr has %lld values, but the shape needs %lld", name,
                        (long long)count, (long long)matrix->n_rows + 1);
    NES_TRY(nes_check_memory(job, name, count * (int64_t)sizeof(int64_t), error));
    int64_t *loaded = NES_NEW(&matrix->arena, int64_t, count);
    matrix->offsets = loaded;
    NES_TRY(NES_CHECK_ARENA(&matrix->arena, error));
    nes_array_reader *reader = NULL;
    nes_status status = nes_array_reader_open(offsets, &reader, error);
    if (status == NES_OK)
        status = load_offsets(name, matrix, loaded, reader, error);
    nes_array_reader_close(reader);
    NES_TRY(status);
    matrix->n_entries = matrix->offsets[matrix->n_rows];
    if (length_of(matrix->values) != matrix->n_entries ||
        length_of(matrix->indices) != matrix->n_entries)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: indptr ends at %lld, but data has %lld values and indices has %lld",
                        name, (long long)matrix->n_entries, (long long)length_of(matrix->values),
                        (long long)length_of(matrix->indices));
    return NES_OK;
}

nes_status nes_stored_open_sparse(const nes_job *job, const char *path, hid_t group,
                                  nes_stored *matrix, nes_error *error)
{
    nes_array *offsets = NULL;
    NES_TRY(nes_array_open(job, group, "data", &matrix->values, error));
    NES_TRY(nes_array_open(job, group, "indices", &matrix->indices, error));
    NES_TRY(nes_array_open(job, group, "indptr", &offsets, error));
    nes_status status = nes_stored_set_offsets(job, path, matrix, offsets, error);
    nes_array_close(offsets);
    return status;
}

void nes_stored_set_spooled(nes_stored *matrix, int64_t n_features)
{
    const int64_t *offsets = matrix->offsets = nes_spool_offsets(matrix->spool, &matrix->n_rows);
    matrix->n_columns = n_features;
    matrix->n_entries = offsets[matrix->n_rows];
    for (int64_t row = 0; row < matrix->n_rows; row++)
        matrix->longest_row = NES_MAX(matrix->longest_row, offsets[row + 1] - offsets[row]);
}

nes_status nes_stored_finish_spool(nes_stored *matrix, int64_t n_features, nes_error *error)
{
    NES_TRY(nes_spool_finish(matrix->spool, error));
    nes_stored_set_spooled(matrix, n_features);
    return NES_OK;
}

void nes_stored_close(nes_stored *matrix)
{
    nes_array_close(matrix->indices);
    nes_array_close(matrix->values);
    nes_spool_close(matrix->spool);
    nes_arena_free(&matrix->arena);
    *matrix = (nes_stored){0};
}

static nes_array_facts facts_of(const nes_array *array)
{
    return array ? *nes_array_describe(array) : (nes_array_facts){0};
}

int64_t nes_stored_held_bytes(const nes_stored *matrix)
{
    return facts_of(matrix->values).held_bytes + facts_of(matrix->indices).held_bytes +
           (matrix->offsets ? 8 * matrix->n_rows : 0) +
           (matrix->spool ? nes_spool_held_bytes(matrix->spool) : 0);
}

static int64_t block_entries(const nes_stored *matrix)
{
    return matrix->spool ? NES_MIN(NES_SPOOL_BLOCK, NES_BUCKET_CELLS * matrix->longest_row)
                         : BLOCK_ENTRIES;
}

static int64_t block_capacity(const nes_stored *matrix)
{
    return NES_MAX(matrix->longest_row, block_entries(matrix));
}

int64_t nes_stored_reader_bytes(const nes_stored *matrix)
{
    return facts_of(matrix->values).reader_bytes + facts_of(matrix->indices).reader_bytes +
           8 * (block_capacity(matrix) + NES_SPOOL_PAGE);
}

nes_status nes_stored_reader_open(nes_stored_reader *reader, const nes_stored *matrix,
                                  nes_error *error)
{
    reader->matrix = matrix;
    reader->page = NES_NEW(&reader->arena, uint32_t, matrix->spool ? NES_SPOOL_PAGE : 0);
    reader->block.offsets = NES_NEW(&reader->arena, int64_t, BLOCK_ROWS + 1);
    reader->block.features = NES_NEW(&reader->arena, uint32_t, block_capacity(matrix));
    reader->block.values = NES_NEW(&reader->arena, float, block_capacity(matrix));
    NES_TRY(NES_CHECK_ARENA(&reader->arena, error));
    if (matrix->indices)
        NES_TRY(nes_array_reader_open(matrix->indices, &reader->indices, error));
    return matrix->values ? nes_array_reader_open(matrix->values, &reader->values, error) : NES_OK;
}

void nes_stored_reader_close(nes_stored_reader *reader)
{
    nes_array_reader_close(reader->indices);
    nes_array_reader_close(reader->values);
    nes_arena_free(&reader->arena);
    *reader = (nes_stored_reader){0};
}

static int64_t offset_of(const nes_stored *matrix, int64_t row)
{
    return matrix->offsets ? matrix->offsets[row] : row * matrix->n_columns;
}

static nes_span first_block(const nes_stored *matrix, nes_span rows)
{
    int64_t limit = offset_of(matrix, rows.first) + block_entries(matrix);
    int64_t end = rows.first + 1;
    int64_t most = NES_MIN(rows.end, matrix->spool ? nes_round_up(end, NES_BUCKET_CELLS)
                                                   : rows.first + BLOCK_ROWS);
    while (end < most && offset_of(matrix, end + 1) <= limit)
        end++;
    return (nes_span){rows.first, end};
}

static nes_span entries_of(const nes_stored *matrix, nes_span rows)
{
    return (nes_span){offset_of(matrix, rows.first), offset_of(matrix, rows.end)};
}

nes_status nes_stored_read(nes_stored_reader *reader, nes_span rows, nes_span ahead,
                           nes_error *error)
{
    const nes_stored *matrix = reader->matrix;
    nes_block *block = &reader->block;
    nes_span now = first_block(matrix, rows);
    nes_span rest = now.end < rows.end ? (nes_span){now.end, rows.end} : ahead;
    nes_span entries = entries_of(matrix, now), next = {0};
    if (rest.first < rest.end)
        next = entries_of(matrix, first_block(matrix, rest));
    block->first = now.first;
    block->n_cells = now.end - now.first;
    for (int64_t i = 0; i <= block->n_cells; i++)
        block->offsets[i] = offset_of(matrix, now.first + i) - entries.first;
    if (matrix->spool)
        return nes_spool_read(matrix->spool, block, reader->page, error);
    if (matrix->indices)
        NES_TRY(nes_array_read(reader->indices, entries, next, NES_UINT32, block->features, error));
    return nes_array_read(reader->values, entries, next, NES_FLOAT32, block->values, error);
}
