/* A cell goes where the weights that rebuild it from its nearest landmarks put it (Saul and Roweis
 * 2003). Only landmarks in the connected part of the nearest one count. */
#include "manifold/methods.h"

#include "partition/regions.h"

enum { NEAREST = 12 };

typedef struct placing {
    const nes_embedding *landmarks;
    const nes_points *all;
    nes_held_regions held;
    float *places;
} placing;

typedef struct placer {
    nes_searcher searcher;
    uint64_t found[NES_SPAN_CELLS * NEAREST];
    double *work;
} placer;

static void place_cell(const placing *self, const float *row, uint64_t *found, double *work,
                       float *place)
{
    const nes_embedding *landmarks = self->landmarks;
    int64_t dims = landmarks->engine->job.settings.dims;
    int32_t m = 0, n_found = nes_count_found(found, NEAREST);
    for (int32_t j = 0; j < n_found; j++)
        if (landmarks->parts[self->held.order[nes_key_id(found[j])]] ==
            landmarks->parts[self->held.order[nes_key_id(found[0])]])
            found[m++] = found[j];
    nes_neighbourhoods among = {landmarks->points.memory, self->held.order,
                                .n_features = landmarks->points.n_features};
    double weights[NEAREST] = {1};
    m = n_found && nes_key_distance(found[0]) == 0 ? 1 : m; /* a landmark stays in its place */
    nes_local_weights(&among, row, found, m, work, weights);
    for (int32_t j = 0; j < m; j++)
        for (int64_t d = 0; d < dims; d++)
            place[d] += (float)weights[j] *
                        landmarks->places[self->held.order[nes_key_id(found[j])] * dims + d];
}

static nes_status place_span(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const placing *self = context;
    placer *state = worker->state;
    nes_span span = nes_span_of(item.index, self->all->n_cells);
    nes_queries queries = {
        NULL, (int32_t)(span.end - span.first), self->all->n_features, NEAREST, -1, state->found};
    NES_RESERVE(&worker->arena, state->work, nes_local_work(NEAREST, queries.n_features));
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    NES_TRY(nes_points_span(self->all, item.index, &worker->input, &queries.rows, error));
    NES_TRY(nes_search_regions(worker, &state->searcher, &queries, &self->held.among, error));
    for (int64_t at = 0; at < queries.count; at++)
        place_cell(self, queries.rows + at * queries.n_features, state->found + at * NEAREST,
                   state->work,
                   self->places + (span.first + at) * self->landmarks->engine->job.settings.dims);
    return NES_OK;
}

static nes_status place_all(placing *self, const nes_engine *engine, nes_worker *owner,
                            nes_error *error)
{
    NES_TRY(nes_regions_hold(engine, &self->landmarks->points, owner, &self->held, error));
    return nes_engine_run(engine, (nes_span){0, nes_count_spans(self->all->n_cells)},
                          NES_SPAN_CELLS * (nes_points_bytes(self->all, 1) +
                                            nes_search_bytes(NEAREST, self->all->n_features)),
                          sizeof(placer), place_span, self, error);
}

nes_status nes_place_by_landmarks(const nes_embedding *landmarks, const nes_points *all,
                                  float *places, nes_error *error)
{
    nes_job_stage(&landmarks->engine->job, "place", all->n_cells, "cells");
    placing self = {landmarks, all, .places = places};
    nes_crew owner;
    nes_status status = nes_crew_open(&owner, landmarks->engine, 1, 0, 0, error);
    if (status == NES_OK)
        status = place_all(&self, landmarks->engine, owner.workers, error);
    nes_crew_close(&owner);
    return status;
}
