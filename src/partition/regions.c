/* Puts every cell in the region of its nearest centre. A region that draws far more than its share,
 * as identical cells make one do, is cut into pieces, which bounds the cost of every search. */
#include "partition/regions.h"

#include "store/checkpoint.h"

enum { REGION_CELLS = 512, MOST_CELLS = 4096, SPANS_AT_ONCE = 8 };

typedef struct building {
    nes_engine *engine;
    const nes_points *points;
    nes_regions fitted;
    nes_store *nearest;
    nes_arena arena;
} building;

typedef struct assigner {
    nes_searcher searcher;
    float *rows;
    uint64_t *found;
} assigner;

enum { CELLS_AT_ONCE = SPANS_AT_ONCE * NES_SPAN_CELLS };

static nes_status make_nearest(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const building *work = context;
    const nes_points *points = work->points;
    assigner *state = worker->state;
    nes_span cells = nes_piece_of(item.index, CELLS_AT_ONCE, points->n_cells);
    int32_t count = (int32_t)(cells.end - cells.first);
    NES_RESERVE(&worker->arena, state->rows, (int64_t)count * points->n_features);
    NES_RESERVE(&worker->arena, state->found, count);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    NES_TRY(nes_points_read(points, cells, &worker->input, state->rows, error));
    nes_queries queries = {state->rows, count, points->n_features, 1, -1, state->found};
    NES_TRY(nes_search_centres(worker, &state->searcher, &queries, &work->fitted, error));
    NES_TRY(nes_buffer_resize(&worker->output.bytes, count * sizeof(int32_t), error));
    for (int32_t row = 0; row < count; row++)
        ((int32_t *)worker->output.bytes.data)[row] = nes_key_id(state->found[row]);
    return NES_OK;
}

/* Without `order` it counts each centre's cells; with it, `cursors` tell where they go. */
static nes_status sweep(const building *work, int32_t *cursors, int32_t *order, nes_error *error)
{
    nes_record record = {0};
    nes_status status = NES_OK;
    for (int32_t cell = 0; status == NES_OK && cell < work->points->n_cells;) {
        status = nes_store_get(work->nearest, cell / CELLS_AT_ONCE, &record, error);
        const int32_t *nearest = record.bytes.data;
        for (size_t row = 0; status == NES_OK && row < record.bytes.size / sizeof *nearest;
             row++, cell++) {
            int32_t at = cursors[nearest[row]]++;
            if (order)
                order[at] = cell;
        }
    }
    nes_record_free(&record);
    return status;
}

/* One region for each piece of a centre's cells; turns their counts into cursors. */
static void cut_into_pieces(const nes_regions *fitted, int32_t *counts, nes_regions *regions)
{
    int64_t width = fitted->n_features;
    int32_t at = 0;
    regions->n_groups = regions->n_regions = 0;
    for (int32_t group = 0; group < fitted->n_groups; group++) {
        int32_t first_region = regions->n_regions;
        for (int32_t centre = fitted->group_starts[group]; centre < fitted->group_starts[group + 1];
             centre++) {
            int64_t count = counts[centre], n_pieces = nes_divide_up(count, MOST_CELLS);
            for (int64_t piece = 0; piece < n_pieces; piece++) {
                memcpy(regions->centres + regions->n_regions * width,
                       fitted->centres + centre * width, width * sizeof(float));
                regions->starts[regions->n_regions++] = at + (int32_t)(count * piece / n_pieces);
            }
            counts[centre] = at;
            at += (int32_t)count;
        }
        if (regions->n_regions == first_region)
            continue;
        memcpy(regions->group_centres + regions->n_groups * width,
               fitted->group_centres + group * width, width * sizeof(float));
        regions->group_starts[regions->n_groups++] = first_region;
    }
    regions->group_starts[regions->n_groups] = regions->n_regions;
    regions->starts[regions->n_regions] = at;
}

static nes_status fit_and_assign(building *work, int32_t n_regions, nes_regions *regions,
                                 int32_t *order, nes_error *error)
{
    nes_engine *engine = work->engine;
    const nes_points *points = work->points;
    NES_TRY(nes_regions_fit(engine, points, n_regions, &work->arena, &work->fitted, error));

    /* The records number the centres, which another kind of device may have fitted otherwise. */
    nes_store_spec spec = {"regions",
                           nes_key_mix(points->key, work->fitted.centres,
                                       nes_points_bytes(points, work->fitted.n_regions)),
                           nes_divide_up(points->n_cells, CELLS_AT_ONCE), false};
    NES_TRY(nes_store_open(engine, spec, &work->nearest, error));
    NES_TRY(nes_store_fill(work->nearest,
                           nes_points_bytes(points, CELLS_AT_ONCE) +
                               CELLS_AT_ONCE * nes_search_bytes(1, points->n_features),
                           sizeof(assigner), make_nearest, work, error));
    int32_t *counts = NES_NEW(&work->arena, int32_t, work->fitted.n_regions);
    NES_TRY(NES_CHECK_ARENA(&work->arena, error));
    NES_TRY(sweep(work, counts, NULL, error));
    cut_into_pieces(&work->fitted, counts, regions);
    return sweep(work, counts, order, error);
}

nes_status nes_regions_build(nes_engine *engine, const nes_points *points, nes_arena *arena,
                             nes_regions *regions, int32_t **order, nes_error *error)
{
    int64_t n = points->n_cells, width = points->n_features;
    int32_t n_wanted = (int32_t)nes_divide_up(n, REGION_CELLS),
            most_groups = (int32_t)sqrt(n_wanted);
    /* Fewer would do, but stored checkpoints have parts of this size. */
    int64_t most_regions = n_wanted + most_groups + n / MOST_CELLS;
    *regions = (nes_regions){points->n_features,
                             1,
                             1,
                             NES_NEW(arena, float, most_groups *width),
                             NES_NEW(arena, float, most_regions *width),
                             NES_NEW(arena, int32_t, most_groups + 1),
                             NES_NEW(arena, int32_t, most_regions + 1)};
    *order = NES_NEW(arena, int32_t, n);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    if (n <= NES_EXACT_CELLS) {
        regions->group_starts[1] = 1;
        regions->starts[1] = (int32_t)n;
        for (int32_t cell = 0; cell < n; cell++)
            (*order)[cell] = cell;
        return NES_OK;
    }
    nes_checkpoint checkpoint = {"regions",
                                 NES_KEY(points->key, engine->job.settings.seed, REGION_CELLS),
                                 {NES_PART(&regions->n_groups, 1), NES_PART(&regions->n_regions, 1),
                                  NES_PART(regions->group_centres, most_groups * width),
                                  NES_PART(regions->centres, most_regions * width),
                                  NES_PART(regions->group_starts, most_groups + 1),
                                  NES_PART(regions->starts, most_regions + 1),
                                  NES_PART(*order, n)}};
    bool found;
    NES_TRY(nes_checkpoint_load(engine, &checkpoint, &found, error));
    if (found)
        return NES_OK;
    building work = {engine, points};
    nes_status status = fit_and_assign(&work, n_wanted, regions, *order, error);
    nes_store_close(work.nearest);
    nes_arena_free(&work.arena);
    NES_TRY(status);
    NES_TRY(nes_checkpoint_commit(engine, &checkpoint, error));
    nes_store_remove(engine, "regions");
    return NES_OK;
}
