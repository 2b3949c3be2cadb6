/* Workers decode runs of stored entries and give each its row and column; runs enter the spool in
 * stored order. A dense matrix is taken tile by tile, so no chunk is decoded twice. */
#include "read/reorder.h"

#include "read/convert.h"
#include "read/keep.h"

enum { SHORTEST_RUN = 1 << 15, LONGEST_RUN = 1 << 20, WIDEST_STRIPE = 16 << 20 };

typedef struct worker {
    nes_array_reader *index_reader, *value_reader;
    uint32_t *indices;
    float *values;
    nes_entry *entries;
    int64_t count;
} worker;

typedef struct copy {
    const char *name;
    const nes_stored *matrix;
    nes_placement placement;
    nes_spool *spool;
    int64_t length, run; /* stored elements in all, and in an item */
    int64_t tile[2];
    worker *workers;
} copy;

static inline nes_entry place(const nes_placement *placement, int64_t row, int64_t column,
                              float value)
{
    uint32_t cell = (uint32_t)(placement->transposed ? column : row);
    uint32_t feature = (uint32_t)(placement->transposed ? row : column);
    return (nes_entry){placement->cells ? placement->cells[cell] : cell,
                       placement->first_feature + feature, value};
}

NES_VECTORISED static void place_row(nes_placement placement, int64_t row, nes_span part,
                                     const worker *self)
{
    const uint32_t *restrict indices = self->indices;
    const float *restrict values = self->values;
    nes_entry *restrict entries = self->entries;
    for (int64_t i = part.first; i < part.end; i++)
        entries[i] = place(&placement, row, indices[i], values[i]);
}

static int64_t row_of_entry(const nes_stored *matrix, int64_t entry)
{
    int64_t row = 0;
    for (int64_t end = matrix->n_rows; end - row > 1;)
        *(matrix->offsets[(row + end) / 2] <= entry ? &row : &end) = (row + end) / 2;
    return row;
}

static nes_status place_sparse(const copy *all, worker *self, nes_span run, nes_error *error)
{
    const nes_stored *matrix = all->matrix;
    self->count = run.end - run.first;
    int64_t bad = nes_find_out_of_range(self->indices, self->count, (uint32_t)matrix->n_columns);
    if (bad >= 0)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: indices has %d at position %lld, out of range for %lld", all->name,
                        (int32_t)self->indices[bad], (long long)(run.first + bad),
                        (long long)matrix->n_columns);
    nes_span part = {0, 0};
    for (int64_t row = row_of_entry(matrix, run.first); part.end < self->count; row++) {
        part = (nes_span){part.end, NES_MIN(matrix->offsets[row + 1], run.end) - run.first};
        place_row(all->placement, row, part, self);
    }
    return NES_OK;
}

static void place_dense(const copy *all, worker *self, nes_span run)
{
    const nes_placement placement = all->placement;
    int64_t height = all->tile[0], width = all->tile[1];
    int64_t n_rows = all->matrix->n_rows, n_columns = all->matrix->n_columns;
    int64_t across = nes_divide_up(n_columns, width), tile = run.first / width / height;
    int64_t top = tile / across * height, left = tile % across * width;
    int64_t line = run.first / width % height, line_start = -(run.first % width), count = 0;
    int64_t n_nonzeros =
        nes_gather_nonzeros(self->values, run.end - run.first, self->indices, self->values);
    for (int64_t i = 0; i < n_nonzeros; i++) {
        for (; self->indices[i] - line_start >= width; line_start += width) {
            if (++line < height)
                continue;
            line = 0;
            left = left + width < n_columns ? left + width : 0;
            top += left ? 0 : height;
        }
        int64_t row = top + line, column = left + self->indices[i] - line_start;
        if (row < n_rows && column < n_columns) /* tiles at the edges are padded */
            self->entries[count++] = place(&placement, row, column, self->values[i]);
    }
    self->count = count;
}

static nes_span run_of(const copy *all, int64_t index)
{
    return index < 0 ? (nes_span){0} : nes_piece_of(index, all->run, all->length);
}

static nes_status decode_run(void *context, nes_item item, nes_error *error)
{
    const copy *all = context;
    worker *self = &all->workers[item.worker];
    nes_span run = run_of(all, item.index), ahead = run_of(all, item.next);
    NES_TRY(nes_array_read(self->value_reader, run, ahead, NES_FLOAT32, self->values, error));
    if (!self->index_reader) {
        place_dense(all, self, run);
        return NES_OK;
    }
    NES_TRY(nes_array_read(self->index_reader, run, ahead, NES_UINT32, self->indices, error));
    return place_sparse(all, self, run, error);
}

static nes_status spool_run(void *context, nes_item item, nes_error *error)
{
    const copy *all = context;
    const worker *self = &all->workers[item.worker];
    return nes_spool_add(all->spool, self->entries, self->count, error);
}

static nes_status open_worker(const copy *all, worker *self, nes_arena *arena, nes_error *error)
{
    self->indices = NES_NEW(arena, uint32_t, all->run);
    self->values = NES_NEW(arena, float, all->run);
    self->entries = NES_NEW(arena, nes_entry, all->run);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    if (all->matrix->indices)
        NES_TRY(nes_array_reader_open(all->matrix->indices, &self->index_reader, error));
    return nes_array_reader_open(all->matrix->values, &self->value_reader, error);
}

nes_status nes_spool_matrix(nes_job *job, const char *name, nes_stored *matrix,
                            nes_placement placement, nes_spool *spool, nes_error *error)
{
    copy all = {.name = name, .matrix = matrix, .placement = placement, .spool = spool};
    if (!matrix->indices)
        nes_array_view_tiles(matrix->values, all.tile);
    const nes_array_facts *facts = nes_array_describe(matrix->values);
    int64_t chunk = facts->chunk_rows * facts->n_columns;
    all.length = facts->n_rows * facts->n_columns;
    all.run = chunk > LONGEST_RUN ? LONGEST_RUN : nes_round_up(SHORTEST_RUN, chunk);
    int64_t worker_bytes = 20 * all.run + 2 * facts->reader_bytes;
    NES_TRY(nes_check_memory(job, name, worker_bytes, error));
    nes_loop loop = {.end = nes_divide_up(all.length, all.run),
                     .context = &all,
                     .work = decode_run,
                     .commit = spool_run,
                     .max_workers = nes_reading_workers(job, worker_bytes)};
    nes_arena arena = {0};
    int n_workers = nes_loop_workers(job, &loop);
    all.workers = NES_NEW(&arena, worker, n_workers);
    nes_status status = NES_CHECK_ARENA(&arena, error);
    for (int i = 0; i < n_workers && status == NES_OK; i++)
        status = open_worker(&all, &all.workers[i], &arena, error);
    nes_job_stage(job, "reorder", all.length, "values");
    if (status == NES_OK)
        status = nes_job_run(job, &loop, error);
    for (int i = 0; all.workers && i < n_workers; i++) {
        nes_array_reader_close(all.workers[i].index_reader);
        nes_array_reader_close(all.workers[i].value_reader);
    }
    nes_arena_free(&arena);
    return status;
}

/* Each worker takes every n-th span of cells, and would decode every stripe of taller chunks. */
static bool cuts_across_cells(const nes_stored *matrix)
{
    const nes_array_facts *facts = nes_array_describe(matrix->values);
    return !matrix->indices && facts->tiled && matrix->n_rows > NES_SPAN_CELLS &&
           (facts->chunk_rows > NES_SPAN_CELLS / 2 || facts->reader_bytes > WIDEST_STRIPE);
}

typedef struct reordering {
    nes_part *part;
    nes_stored old;
    nes_placement placement;
} reordering;

static nes_status spool_old(void *context, nes_error *error)
{
    reordering *work = context;
    nes_part *part = work->part;
    return nes_spool_matrix(part->job, part->path, &work->old, work->placement, part->matrix.spool,
                            error);
}

nes_status nes_order_by_cell(nes_part *part, bool transposed, nes_error *error)
{
    nes_stored *matrix = &part->matrix;
    reordering work = {part, *matrix, {.transposed = transposed}};
    nes_conversion conversion = {.n_cells = transposed ? matrix->n_columns : matrix->n_rows,
                                 .n_features = transposed ? matrix->n_rows : matrix->n_columns,
                                 .context = &work,
                                 .fill = spool_old};
    NES_TRY(nes_check_size(part->path, conversion.n_cells, conversion.n_features, matrix->n_entries,
                           error));
    if (!transposed && !cuts_across_cells(matrix))
        return NES_OK;
    *matrix = (nes_stored){0};
    nes_status status = nes_part_convert(part, &conversion, error);
    nes_stored_close(&work.old);
    return status;
}
