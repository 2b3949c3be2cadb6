/* Waves of groups. How many go into a wave changes the number of passes and nothing else. */
#include "partition/shuffle.h"

typedef struct wave {
    const nes_shuffle *shuffle;
    int64_t *first_row; /* by group */
    int32_t *cells;
    float *rows;
} wave;

static nes_status make_group(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const wave *now = context;
    const nes_shuffle *shuffle = now->shuffle;
    const int64_t *starts = shuffle->groups->starts + item.index;
    return shuffle->task(shuffle->context, worker,
                         now->rows + now->first_row[item.index] * shuffle->points->n_features,
                         (int32_t)(starts[1] - starts[0]), error);
}

static nes_status run_waves(nes_engine *engine, const nes_shuffle *shuffle, nes_store *store,
                            nes_arena *arena, nes_error *error)
{
    const nes_groups *groups = shuffle->groups;
    int64_t n_todo, wanted = 0, largest = 0;
    const int64_t *todo = nes_store_todo(store, &n_todo);
    for (int64_t at = 0; at < n_todo; at++) {
        int64_t size = groups->starts[todo[at] + 1] - groups->starts[todo[at]];
        wanted += size;
        largest = NES_MAX(largest, size);
    }
    int64_t room = (nes_spare_bytes(engine) - shuffle->worker_bytes) / 2;
    int64_t capacity =
        NES_CLAMP(room / (nes_points_bytes(shuffle->points, 1) + 8), largest, wanted);
    wave now = {shuffle, NES_NEW(arena, int64_t, groups->count), NES_NEW(arena, int32_t, capacity),
                NES_NEW_FILLED(arena, float, capacity * shuffle->points->n_features)};
    NES_TRY(NES_CHECK_ARENA(arena, error));
    for (nes_span part = {0, 0}; part.end < n_todo; part.first = part.end) {
        int64_t n_rows = 0;
        for (; part.end < n_todo; part.end++) {
            const int64_t *starts = groups->starts + todo[part.end];
            if (n_rows + starts[1] - starts[0] > capacity)
                break;
            now.first_row[todo[part.end]] = n_rows;
            memcpy(now.cells + n_rows, groups->cells + starts[0],
                   (starts[1] - starts[0]) * sizeof *now.cells);
            n_rows += starts[1] - starts[0];
        }
        NES_TRY(nes_points_gather(engine, shuffle->points, now.cells, n_rows, now.rows, error));
        NES_TRY(nes_store_make(store, part,
                               shuffle->one_at_a_time ? INT64_MAX : shuffle->worker_bytes,
                               shuffle->state_bytes, make_group, &now, error));
    }
    return NES_OK;
}

nes_status nes_shuffle_into(nes_engine *engine, const nes_shuffle *shuffle, nes_store *store,
                            nes_error *error)
{
    nes_arena arena = {0};
    nes_status status = run_waves(engine, shuffle, store, &arena, error);
    nes_arena_free(&arena);
    return status == NES_OK ? nes_store_publish(store, error) : status;
}

static nes_status copy_rows(void *context, nes_worker *worker, float *rows, int32_t n_rows,
                            nes_error *error)
{
    worker->output.head.n_rows = n_rows;
    worker->output.bytes.size = 0;
    return nes_buffer_append(&worker->output.bytes, rows, nes_points_bytes(context, n_rows), error);
}

nes_status nes_points_reorder(nes_engine *engine, const nes_points *points, int32_t *order,
                              const char *name, uint64_t key, nes_points *reordered,
                              nes_error *error)
{
    *reordered = (nes_points){points->n_cells, points->n_features, .key = key};
    nes_groups spans = {nes_count_spans(points->n_cells), .cells = order};
    NES_TRY(nes_store_open(engine, (nes_store_spec){name, key, spans.count, false},
                           &reordered->store, error));
    nes_arena arena = {0};
    spans.starts = NES_NEW(&arena, int64_t, spans.count + 1);
    NES_TRY(NES_CHECK_ARENA(&arena, error));
    for (int64_t span = 0; span < spans.count; span++)
        spans.starts[span + 1] = nes_span_of(span, points->n_cells).end;
    nes_shuffle shuffle = {
        points, &spans, copy_rows, reordered, nes_points_bytes(points, NES_SPAN_CELLS), 0, false};
    nes_status status = nes_shuffle_into(engine, &shuffle, reordered->store, error);
    nes_arena_free(&arena);
    return status;
}
