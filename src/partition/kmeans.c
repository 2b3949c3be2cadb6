/* Two levels of k-means on a sample: groups, then regions within each group, as many as its share
 * of the sample. That keeps the cost linear in the number of cells. */
#include "partition/regions.h"

enum { SAMPLE_PER_REGION = 32, ROUNDS = 6 };

typedef struct clustering {
    nes_searcher searcher;
    uint64_t *nearest;
    double *sums;
    int32_t *sizes;
} clustering;

static nes_status assign(nes_worker *worker, const float *rows, int32_t n, int32_t width,
                         const float *centres, int32_t k, nes_error *error)
{
    clustering *work = worker->state;
    nes_queries queries = {rows, n, width, 1, -1, work->nearest};
    return nes_search_among(worker, &work->searcher, &queries, centres, k, error);
}

/* The rows are in random order, so the first k are the starting centres. */
static nes_status cluster(nes_worker *worker, const float *rows, int32_t n, int32_t width,
                          float *centres, int32_t k, nes_error *error)
{
    clustering *work = worker->state;
    NES_RESERVE(&worker->arena, work->nearest, n);
    NES_RESERVE(&worker->arena, work->sums, (int64_t)k * width);
    NES_RESERVE(&worker->arena, work->sizes, k);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    memcpy(centres, rows, (size_t)k * width * sizeof *rows);
    for (int round = 0; round < ROUNDS; round++) {
        NES_TRY(assign(worker, rows, n, width, centres, k, error));
        memset(work->sums, 0, (size_t)k * width * sizeof *work->sums);
        memset(work->sizes, 0, (size_t)k * sizeof *work->sizes);
        for (int64_t row = 0; row < n; row++) {
            int64_t centre = nes_key_id(work->nearest[row]);
            work->sizes[centre]++;
            for (int32_t f = 0; f < width; f++)
                work->sums[centre * width + f] += rows[row * width + f];
        }
        for (int64_t centre = 0; centre < k; centre++)
            for (int64_t at = centre * width; work->sizes[centre] && at < (centre + 1) * width;
                 at++)
                centres[at] = (float)(work->sums[at] / work->sizes[centre]);
    }
    return NES_OK;
}

typedef struct fitting {
    const nes_engine *engine;
    const nes_points *points;
    nes_regions *regions;
    nes_arena arena;
    int32_t n_sample, *cells;
    float *sample;
    int32_t *sample_starts; /* by group, once the sample is sorted */
} fitting;

/* Fits the groups on a part of the sample, drops the empty ones, and sorts `cells` by group. */
static nes_status fit_groups(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    (void)item;
    fitting *work = context;
    nes_regions *regions = work->regions;
    clustering *state = worker->state;
    int32_t width = regions->n_features, n = work->n_sample, *starts = work->sample_starts;
    NES_RESERVE(&worker->arena, state->nearest, n);
    int32_t *unsorted = NES_NEW(&worker->arena, int32_t, n);
    NES_TRY(cluster(worker, work->sample, NES_MIN(n, 256 * regions->n_groups), width,
                    regions->group_centres, regions->n_groups, error));
    NES_TRY(
        assign(worker, work->sample, n, width, regions->group_centres, regions->n_groups, error));
    for (int32_t row = 0; row < n; row++)
        starts[nes_key_id(state->nearest[row]) + 2]++;
    for (int32_t group = 0; group < regions->n_groups; group++)
        starts[group + 2] += starts[group + 1];
    memcpy(unsorted, work->cells, (size_t)n * sizeof *unsorted);
    for (int32_t row = 0; row < n; row++)
        work->cells[starts[nes_key_id(state->nearest[row]) + 1]++] = unsorted[row];
    int64_t kept = 0;
    for (int64_t group = 0; group < regions->n_groups; group++) {
        if (starts[group + 1] == starts[kept])
            continue;
        memmove(regions->group_centres + kept * width, regions->group_centres + group * width,
                width * sizeof(float));
        starts[++kept] = starts[group + 1];
    }
    regions->n_groups = (int32_t)kept;
    return NES_OK;
}

static nes_status fit_group(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const fitting *work = context;
    const nes_regions *regions = work->regions;
    const int32_t *rows = work->sample_starts + item.index,
                  *centres = regions->group_starts + item.index;
    int64_t width = regions->n_features;
    return cluster(worker, work->sample + rows[0] * width, rows[1] - rows[0], regions->n_features,
                   regions->centres + centres[0] * width, centres[1] - centres[0], error);
}

static nes_status fit(fitting *work, int32_t n_regions, nes_arena *arena, nes_error *error)
{
    const nes_engine *engine = work->engine;
    const nes_points *points = work->points;
    nes_regions *regions = work->regions;
    int64_t width = points->n_features;
    int32_t n = work->n_sample =
        (int32_t)NES_MIN(points->n_cells, (int64_t)n_regions * SAMPLE_PER_REGION);
    int32_t n_groups = (int32_t)sqrt(n_regions);
    *regions = (nes_regions){points->n_features, n_groups};
    regions->group_centres = NES_NEW(arena, float, n_groups *width);
    regions->group_starts = NES_NEW(arena, int32_t, n_groups + 1);
    regions->centres = NES_NEW(arena, float, (n_regions + n_groups) * width);
    work->cells =
        nes_draw_cells(&work->arena, engine->job.settings.seed, "regions", points->n_cells, n);
    work->sample = NES_NEW(&work->arena, float, n *width);
    work->sample_starts = NES_NEW(&work->arena, int32_t, n_groups + 2);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    NES_TRY(NES_CHECK_ARENA(&work->arena, error));

    NES_TRY(nes_points_gather(engine, points, work->cells, n, work->sample, error));
    NES_TRY(
        nes_engine_run(engine, (nes_span){0, 1}, 0, sizeof(clustering), fit_groups, work, error));
    NES_TRY(nes_points_gather(engine, points, work->cells, n, work->sample, error));
    for (int32_t group = 0; group < regions->n_groups; group++) {
        int64_t size = work->sample_starts[group + 1] - work->sample_starts[group];
        regions->n_regions += (int32_t)nes_divide_up(size * n_regions, n);
        regions->group_starts[group + 1] = regions->n_regions;
    }
    return nes_engine_run(engine, (nes_span){0, regions->n_groups}, 2 * NES_MIB, sizeof(clustering),
                          fit_group, work, error);
}

nes_status nes_regions_fit(const nes_engine *engine, const nes_points *points, int32_t n_regions,
                           nes_arena *arena, nes_regions *regions, nes_error *error)
{
    fitting work = {engine, points, regions};
    nes_status status = fit(&work, n_regions, arena, error);
    nes_arena_free(&work.arena);
    return status;
}
