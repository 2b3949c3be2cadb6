/* k-means on a sample. The centres are filed in groups only to be found quickly, which keeps the
 * cost near linear. They move freely across the groups' borders: fitted group by group, they would
 * lead each cell to neighbours of its own group, and the groups would show in the map as lumps. */
#include "partition/regions.h"

enum {
    SAMPLE_PER_REGION = 32,
    SAMPLE_PER_GROUP = 256,
    GROUP_ROUNDS = 6,
    ROUNDS = 4,
    QUERIES = 8192
};

typedef struct fitting {
    const nes_engine *engine;
    nes_regions *regions;
    int64_t width;
    int32_t n_sample;
    float *sample, *unfiled;
    uint64_t *nearest;
    double *sums;
    int32_t *sizes;
} fitting;

/* Moves each of k centres to the mean of those of the first n rows that it is nearest to. */
static void move_centres(const fitting *work, int64_t n, float *centres, int64_t k)
{
    int64_t width = work->width;
    memset(work->sums, 0, (size_t)(k * width) * sizeof *work->sums);
    memset(work->sizes, 0, (size_t)k * sizeof *work->sizes);
    for (int64_t row = 0; row < n; row++) {
        int64_t centre = nes_key_id(work->nearest[row]);
        work->sizes[centre]++;
        for (int64_t f = 0; f < width; f++)
            work->sums[centre * width + f] += work->sample[row * width + f];
    }
    for (int64_t centre = 0; centre < k; centre++)
        for (int64_t at = centre * width; work->sizes[centre] && at < (centre + 1) * width; at++)
            centres[at] = (float)(work->sums[at] / work->sizes[centre]);
}

static nes_status find_groups(const fitting *work, nes_worker *worker, const float *rows, int32_t n,
                              nes_error *error)
{
    nes_queries queries = {rows, n, (int32_t)work->width, 1, -1, work->nearest};
    return nes_search_among(worker, worker->state, &queries, work->regions->group_centres,
                            work->regions->n_groups, error);
}

static nes_status fit_groups(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    (void)item;
    const fitting *work = context;
    const nes_regions *regions = work->regions;
    int32_t n = NES_MIN(work->n_sample, SAMPLE_PER_GROUP * regions->n_groups);
    for (int round = 0; round < GROUP_ROUNDS; round++) {
        NES_TRY(find_groups(work, worker, work->sample, n, error));
        move_centres(work, n, regions->group_centres, regions->n_groups);
    }
    return NES_OK;
}

/* Sorts the centres by their nearest group, and drops the groups that get none. */
static nes_status file_centres(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    (void)item;
    const fitting *work = context;
    nes_regions *regions = work->regions;
    int64_t width = work->width, kept = 0;
    size_t row_bytes = (size_t)width * sizeof(float);
    memcpy(work->unfiled, regions->centres, regions->n_regions * row_bytes);
    NES_TRY(find_groups(work, worker, work->unfiled, regions->n_regions, error));
    int32_t *cursors = memset(work->sizes, 0, (size_t)regions->n_groups * sizeof *cursors);
    for (int32_t centre = 0; centre < regions->n_regions; centre++)
        cursors[nes_key_id(work->nearest[centre])]++;
    for (int64_t group = 0; group < regions->n_groups; group++) {
        if (!cursors[group])
            continue;
        memmove(regions->group_centres + kept * width, regions->group_centres + group * width,
                row_bytes);
        regions->group_starts[kept + 1] = regions->group_starts[kept] + cursors[group];
        cursors[group] = regions->group_starts[kept++];
    }
    regions->n_groups = (int32_t)kept;
    for (int64_t centre = 0; centre < regions->n_regions; centre++)
        memcpy(regions->centres + cursors[nes_key_id(work->nearest[centre])]++ * width,
               work->unfiled + centre * width, row_bytes);
    return NES_OK;
}

static nes_status find_centres(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const fitting *work = context;
    nes_span rows = nes_piece_of(item.index, QUERIES, work->n_sample);
    nes_queries queries = {work->sample + rows.first * work->width,
                           (int32_t)(rows.end - rows.first),
                           (int32_t)work->width,
                           1,
                           -1,
                           work->nearest + rows.first};
    return nes_search_centres(worker, worker->state, &queries, work->regions, error);
}

static nes_status run(fitting *work, nes_task *task, int64_t n_items, nes_error *error)
{
    return nes_engine_run(work->engine, (nes_span){0, n_items},
                          QUERIES * nes_search_bytes(1, work->width), sizeof(nes_searcher), task,
                          work, error);
}

/* The sample is in random order, so its first rows are the starting centres of both kinds. */
static nes_status fit(fitting *work, nes_error *error)
{
    nes_regions *regions = work->regions;
    size_t row_bytes = (size_t)work->width * sizeof(float);
    memcpy(regions->group_centres, work->sample, regions->n_groups * row_bytes);
    memcpy(regions->centres, work->sample, regions->n_regions * row_bytes);
    NES_TRY(run(work, fit_groups, 1, error));
    for (int round = 0; round < ROUNDS; round++) {
        NES_TRY(run(work, file_centres, 1, error));
        NES_TRY(run(work, find_centres, nes_divide_up(work->n_sample, QUERIES), error));
        move_centres(work, work->n_sample, regions->centres, regions->n_regions);
    }
    return run(work, file_centres, 1, error);
}

nes_status nes_regions_fit(const nes_engine *engine, const nes_points *points, int32_t n_regions,
                           nes_arena *arena, nes_regions *regions, nes_error *error)
{
    int64_t width = points->n_features;
    int32_t n_groups = (int32_t)sqrt(n_regions),
            n = (int32_t)NES_MIN(points->n_cells, (int64_t)n_regions * SAMPLE_PER_REGION);
    *regions = (nes_regions){points->n_features,
                             n_groups,
                             n_regions,
                             NES_NEW(arena, float, n_groups *width),
                             NES_NEW(arena, float, n_regions *width),
                             NES_NEW(arena, int32_t, n_groups + 1)};
    NES_TRY(NES_CHECK_ARENA(arena, error));
    nes_arena own = {0};
    int32_t *cells = nes_draw_cells(&own, engine->job.settings.seed, "regions", points->n_cells, n);
    fitting work = {engine,
                    regions,
                    width,
                    n,
                    NES_NEW(&own, float, n *width),
                    NES_NEW(&own, float, n_regions *width),
                    NES_NEW(&own, uint64_t, n),
                    NES_NEW(&own, double, n_regions *width),
                    NES_NEW(&own, int32_t, n_regions)};
    nes_status status = NES_CHECK_ARENA(&own, error);
    if (status == NES_OK)
        status = nes_points_gather(engine, points, cells, n, work.sample, error);
    if (status == NES_OK)
        status = fit(&work, error);
    nes_arena_free(&own);
    return status;
}
