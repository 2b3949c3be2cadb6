/* The neighbours of points in memory, for batches and for the manifold methods. */
#include "partition/regions.h"

enum { MOST_QUERIES = 8192, MOST_KEYS = 1 << 20 };

typedef struct finding {
    nes_held_regions held;
    int32_t k, n_cells, n_at_once;
    uint64_t *found;
} finding;

typedef struct finder {
    nes_searcher searcher;
    uint64_t *found;
} finder;

static nes_status find_some(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const finding *work = context;
    finder *state = worker->state;
    int64_t first = item.index * work->n_at_once, k = work->k,
            width = work->held.regions.n_features;
    int32_t count = (int32_t)NES_MIN(work->n_at_once, work->n_cells - first);
    NES_RESERVE(&worker->arena, state->found, count * k);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    nes_queries queries = {work->held.sorted + first * width,
                           count,
                           (int32_t)width,
                           work->k,
                           (int32_t)first,
                           state->found};
    NES_TRY(nes_search_regions(worker, &state->searcher, &queries, &work->held.among, error));
    for (int64_t at = 0; at < count * k; at++) {
        uint64_t key = state->found[at];
        work->found[work->held.order[first + at / k] * k + at % k] =
            key == NES_NO_NEIGHBOUR
                ? key
                : nes_key(nes_key_distance(key), work->held.order[nes_key_id(key)]);
    }
    return NES_OK;
}

nes_status nes_regions_hold(const nes_engine *engine, const nes_points *points, nes_worker *owner,
                            nes_held_regions *held, nes_error *error)
{
    /* These regions are nobody else's business: no cache, no checkpoint, no other rank. */
    nes_engine alone = *engine;
    alone.has_folders = false;
    alone.team = NES_TEAM_OF_ONE;
    NES_TRY(nes_regions_build(&alone, points, &owner->arena, &held->regions, &held->order, error));
    held->sorted = NES_NEW(&owner->arena, float, points->n_cells * points->n_features);
    NES_TRY(NES_CHECK_ARENA(&owner->arena, error));
    NES_TRY(nes_points_gather(engine, points, held->order, points->n_cells, held->sorted, error));
    nes_mirror mirror = {0};
    NES_TRY(owner->ops->upload(owner->lane, &mirror, held->sorted,
                               nes_points_bytes(points, points->n_cells), error));
    held->among = (nes_region_points){&held->regions, NULL, mirror.data};
    return NES_OK;
}

static nes_status find_all(const nes_engine *engine, const nes_points *points, nes_worker *owner,
                           finding *work, nes_error *error)
{
    NES_TRY(nes_regions_hold(engine, points, owner, &work->held, error));
    int64_t share = nes_round_up(points->n_cells / engine->job.n_threads / 4 + 1, 64);
    work->n_at_once = (int32_t)NES_CLAMP(MOST_KEYS / work->k, 1, NES_MIN(share, MOST_QUERIES));
    return nes_engine_run(engine, (nes_span){0, nes_divide_up(points->n_cells, work->n_at_once)},
                          work->n_at_once * nes_search_bytes(work->k, points->n_features),
                          sizeof(finder), find_some, work, error);
}

nes_status nes_find_neighbours(const nes_engine *engine, const nes_points *points, int32_t k,
                               uint64_t *found, nes_error *error)
{
    finding work = {.k = k, .n_cells = (int32_t)points->n_cells, .found = found};
    nes_crew owner;
    nes_status status = nes_crew_open(&owner, engine, 1, 0, 0, error);
    if (status == NES_OK)
        status = find_all(engine, points, owner.workers, &work, error);
    nes_crew_close(&owner);
    return status;
}
