/* New cells against a model's training cells. A cell's remoteness is its distance to the tenth
 * nearest of them or, in a model without cells, to the nearest centre. */
#include "model/model.h"

#include "partition/regions.h"

#include <stdlib.h>

enum {
    NEIGHBOURS = 10,
    CELLS_PER_CENTRE = 32,
    MOST_CENTRES = 2048,
    SAMPLE_BYTES = 16 << 20,
    CALIBRATION_CELLS = 2000,
    SETTLING_STEPS = 8
};

typedef struct placing {
    const nes_model *model;
    const nes_points *points;
    nes_region_points among;
    int32_t k;
    int64_t n_at_once;
    float *places, *remoteness;
} placing;

typedef struct placer {
    nes_searcher searcher;
    float *rows;
    uint64_t *found;
} placer;

/* The pull of the neighbours on `place`, as in refinement; leaves their weighted mean in `mean`. */
static double pull_at(const float *place, const float *const *others, const double *weights,
                      int count, int dims, float *mean)
{
    double total = 0, sums[NES_MAX_DIMS] = {0};
    for (int j = 0; j < count; j++) {
        double s = 1;
        for (int d = 0; d < dims; d++)
            s += (double)(place[d] - others[j][d]) * (place[d] - others[j][d]);
        total += weights[j] / s;
        for (int d = 0; d < dims; d++)
            sums[d] += weights[j] / s * others[j][d];
    }
    for (int d = 0; d < dims; d++)
        mean[d] = (float)(sums[d] / total);
    return total;
}

/* Starts at the neighbour that the others support most, so that a cell with neighbours in two
 * clusters joins one and does not land between them. A training cell gets its own place. */
static void settle(const nes_model *model, const uint64_t *found, int count, float *place)
{
    int dims = nes_network_dims(&model->network);
    const float *others[NEIGHBOURS];
    double weights[NEIGHBOURS], nearest = nes_key_distance(found[0]), best = -1;
    for (int j = 0; j < count; j++) {
        double ratio =
            j && nes_key_distance(found[j]) > 0 ? nearest / nes_key_distance(found[j]) : !j;
        weights[j] = ratio * ratio * ratio;
        others[j] = model->places + (int64_t)nes_key_id(found[j]) * dims;
    }
    for (int j = 0; j < count; j++) {
        float mean[NES_MAX_DIMS];
        double pull = pull_at(others[j], others, weights, count, dims, mean);
        if (pull > best)
            memcpy(place, mean, (size_t)dims * sizeof *place);
        best = fmax(best, pull);
    }
    for (int step = 0; step < SETTLING_STEPS; step++)
        pull_at(place, others, weights, count, dims, place);
}

static nes_status place_some(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const placing *work = context;
    const nes_model *model = work->model;
    placer *state = worker->state;
    nes_span cells = nes_piece_of(item.index, work->n_at_once, work->points->n_cells);
    int32_t count = (int32_t)(cells.end - cells.first), width = work->points->n_features;
    NES_RESERVE(&worker->arena, state->rows, (int64_t)count * width);
    NES_RESERVE(&worker->arena, state->found, (int64_t)count * work->k);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    NES_TRY(nes_points_read(work->points, cells, &worker->input, state->rows, error));
    nes_queries queries = {state->rows, count, width, work->k, -1, state->found};
    NES_TRY(model->cells.n_cells
                ? nes_search_regions(worker, &state->searcher, &queries, &work->among, error)
                : nes_search_centres(worker, &state->searcher, &queries, &model->regions, error));
    for (int64_t cell = cells.first; cell < cells.end; cell++) {
        const uint64_t *found = state->found + (cell - cells.first) * work->k;
        int n_found = nes_count_found(found, work->k);
        if (!n_found)
            return NES_FAIL(error, NES_BAD_INPUT,
                            "the model is damaged: its cells are not numbers");
        work->remoteness[cell] = sqrtf(nes_key_distance(found[n_found - 1]));
        if (work->places)
            settle(model, found, n_found, work->places + cell * nes_network_dims(&model->network));
    }
    return NES_OK;
}

/* The more queries at once, the more of them share each visit to a region. */
static int64_t count_at_once(const nes_points *points)
{
    return NES_CLAMP(points->n_cells / 16, 256,
                     NES_MIN(1 << 16, (16 << 20) / nes_points_bytes(points, 1) + 256));
}

static int64_t query_bytes(const nes_points *points)
{
    return nes_points_bytes(points, 1) + nes_search_bytes(NEIGHBOURS, points->n_features);
}

int64_t nes_placing_bytes(const nes_model *model, int64_t n_cells)
{
    nes_points points = {n_cells, nes_recipe_width(&model->recipe.form)};
    return count_at_once(&points) * query_bytes(&points);
}

static nes_status place_all(nes_engine *engine, placing *work, nes_worker *owner, nes_shelf *shelf,
                            nes_error *error)
{
    const nes_points *cells = &work->model->cells;
    int64_t n = work->points->n_cells;
    nes_mirror mirror = {0};
    if (cells->memory)
        NES_TRY(owner->ops->upload(owner->lane, &mirror, cells->memory,
                                   nes_points_bytes(cells, cells->n_cells), error));
    if (cells->store) /* one sweep: nothing is worth keeping */
        NES_TRY(nes_shelf_open(shelf, engine, cells->store, (nes_span){0, 0}, 0, error));
    work->among =
        (nes_region_points){&work->model->regions, cells->store ? shelf : NULL, mirror.data};
    int64_t bytes = work->n_at_once * query_bytes(work->points) +
                    nes_points_bytes(cells, cells->store ? NES_SEARCH_TRAYS * NES_SPAN_CELLS : 0);
    NES_TRY(nes_engine_run(
        engine, nes_team_slice(&engine->team, engine->team.rank, nes_divide_up(n, work->n_at_once)),
        bytes, sizeof(placer), place_some, work, error));
    if (work->places)
        NES_TRY(nes_team_share(&engine->team, work->places,
                               nes_network_dims(&work->model->network) * sizeof(float), n,
                               work->n_at_once, error));
    return nes_team_share(&engine->team, work->remoteness, sizeof(float), n, work->n_at_once,
                          error);
}

nes_status nes_model_place(nes_engine *engine, const nes_model *model, const nes_points *points,
                           float *places, float *remoteness, nes_error *error)
{
    bool refined = model->cells.n_cells > 0;
    placing work = {model,
                    points,
                    .k = refined ? NEIGHBOURS : 1,
                    .n_at_once = model->cells.store ? points->n_cells : count_at_once(points),
                    .places = refined ? places : NULL,
                    .remoteness = remoteness};
    nes_crew owner;
    nes_shelf shelf = {0};
    nes_status status = nes_crew_open(&owner, engine, 1, 0, 0, error);
    if (status == NES_OK)
        status = place_all(engine, &work, owner.workers, &shelf, error);
    nes_shelf_close(&shelf);
    nes_crew_close(&owner);
    return status;
}

nes_status nes_model_calibrate(const nes_engine *engine, nes_model *model, const nes_points *points,
                               nes_arena *arena, nes_error *error)
{
    nes_engine alone = *engine;
    alone.team = NES_TEAM_OF_ONE;
    int64_t n_sample = NES_MIN(points->n_cells, SAMPLE_BYTES / nes_points_bytes(points, 1));
    if (!model->cells.n_cells)
        NES_TRY(nes_regions_fit(&alone, points,
                                (int32_t)NES_CLAMP(n_sample / CELLS_PER_CENTRE, 1, MOST_CENTRES),
                                arena, &model->regions, error));
    int32_t n = (int32_t)NES_MIN(points->n_cells, CALIBRATION_CELLS),
            rank = (int32_t)ceil(0.99 * n);
    int32_t *cells =
        nes_draw_cells(arena, engine->job.settings.seed, "novelty", points->n_cells, n);
    float *rows = NES_NEW(arena, float, (int64_t)n * points->n_features),
          *remoteness = NES_NEW(arena, float, n);
    uint64_t *keys = NES_NEW(arena, uint64_t, n);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    NES_TRY(nes_points_gather(&alone, points, cells, n, rows, error));
    NES_TRY(nes_model_place(&alone, model, &(nes_points){n, points->n_features, .memory = rows},
                            NULL, remoteness, error));
    for (int32_t at = 0; at < n; at++)
        keys[at] = nes_key(remoteness[at], at);
    nes_select_smallest(keys, n, rank);
    model->usual_distance = nes_key_distance(keys[rank - 1]);
    return NES_OK;
}
