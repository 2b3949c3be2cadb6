/* Decides how many cells a method can take, runs it on those, and places the rest among them. */
#include "manifold/manifold.h"

#include "base/machine.h"
#include "base/order.h"
#include "manifold/methods.h"
#include "partition/batches.h"
#include "prepare/eigen.h"
#include "weights/batch.h"

#include <stdlib.h>

enum { USUAL_NEIGHBOURS = 12, GRID_MIB = 16 };

/* Without the method's factor or its paths. */
static int64_t basic_bytes(const nes_settings *settings, int64_t n_cells, int64_t n_features)
{
    int64_t dims = settings->dims, held = n_cells * (4 * n_features + 4 * dims + 8);
    if (settings->method == NES_EE)
        return held + GRID_MIB * NES_MIB +
               nes_batch_builder_bytes(
                   n_cells, (int32_t)n_features,
                   nes_affinities_for(settings->perplexity, settings->neighbors, n_cells));
    int32_t neighbours;
    nes_error too_few; /* the method itself will say so */
    if (nes_local_neighbours(settings, USUAL_NEIGHBOURS, n_cells, &neighbours, &too_few) != NES_OK)
        return held;
    int64_t k = neighbours, rank = settings->method == NES_HLLE ? dims * (dims + 1) / 2 : 1;
    bool by_edges = settings->method == NES_ISOMAP || settings->method == NES_EIGENMAPS;
    /* An entry takes 12 bytes, and as much again while AMD orders it. */
    int64_t entries = NES_MIN(by_edges ? 2 * k : k * (k + 1), n_cells);
    int64_t lanczos = 8 * (3 * dims + 44);
    return held + n_cells * (4 * n_features + k * (20 + 8 * rank) + 24 * entries + lanczos + 96);
}

int64_t nes_manifold_most_bytes(const nes_settings *settings, int64_t n_cells, int64_t n_features)
{
    int64_t side = NES_MIN(n_cells, 1 << 24);
    return basic_bytes(settings, n_cells, n_features) +
           (settings->method == NES_EE ? 0 : 5 * side * side);
}

int64_t nes_manifold_least_bytes(const nes_settings *settings, int64_t n_cells, int64_t n_features)
{
    return nes_manifold_most_bytes(settings, NES_MIN(n_cells, NES_FEWEST_LANDMARKS), n_features);
}

typedef struct mapping {
    nes_engine *engine;
    const nes_points *all;
    int64_t room_bytes;
    int32_t *chosen; /* by --train-on, in random order */
    int64_t n_chosen;
    nes_embedding embedding;
    nes_arena arena, attempt;
} mapping;

/* The most cells that leave a factor or the paths a third of the room. */
static int64_t count_that_fits(const mapping *self)
{
    const nes_settings *settings = &self->engine->job.settings;
    int64_t count = self->n_chosen, width = self->all->n_features;
    int64_t room = settings->method == NES_EE ? self->room_bytes : self->room_bytes / 3 * 2;
    room = NES_MIN(room, 16384 * NES_MIB); /* keeps the entries' numbers within 32 bits */
    while (count > NES_FEWEST_LANDMARKS && basic_bytes(settings, count, width) > room)
        count = NES_MAX(count / 10 * 9, NES_FEWEST_LANDMARKS);
    return count;
}

static nes_status attempt(mapping *self, int64_t n, json_t *report, nes_error *error)
{
    const nes_settings *settings = &self->engine->job.settings;
    int32_t width = self->all->n_features;
    nes_arena *arena = &self->attempt;
    nes_arena_free(arena);
    int32_t *cells = NES_NEW(arena, int32_t, n);
    float *rows = NES_NEW(arena, float, n *width);
    nes_embedding *embedding = &self->embedding;
    *embedding = (nes_embedding){self->engine,
                                 {n, width, .memory = rows},
                                 .room_bytes =
                                     NES_MAX(self->room_bytes - basic_bytes(settings, n, width), 1),
                                 .report = report,
                                 .places = NES_NEW(arena, float, n * settings->dims),
                                 .parts = NES_NEW(arena, int32_t, n)};
    NES_TRY(NES_CHECK_ARENA(arena, error));
    memcpy(cells, self->chosen, (size_t)n * sizeof *cells);
    qsort(cells, (size_t)n, sizeof *cells, nes_order_int32);
    embedding->points.key = nes_key_mix(self->all->key, cells, (size_t)n * sizeof *cells);
    NES_TRY(nes_points_gather(self->engine, self->all, cells, n, rows, error));
    if (settings->method == NES_EE)
        return nes_embed_elastic(embedding, error);
    NES_TRY(nes_local_neighbours(settings, USUAL_NEIGHBOURS, n, &embedding->k, error));
    return nes_embed_parts(embedding, error);
}

static nes_status map_all(mapping *self, float *places, json_t *report, nes_error *error)
{
    const nes_job *job = &self->engine->job;
    const nes_embedding *embedding = &self->embedding;
    int64_t n_cells = self->all->n_cells;
    NES_TRY(nes_training_cells(job, n_cells, &self->arena, &self->chosen, &self->n_chosen, error));
    int64_t n = count_that_fits(self);
    NES_TRY(attempt(self, n, report, error));
    while (embedding->share_that_fits > 0) {
        n = NES_MAX((int64_t)(0.9 * embedding->share_that_fits * (double)n), NES_FEWEST_LANDMARKS);
        NES_TRY(attempt(self, n, report, error));
    }
    if (n < self->n_chosen)
        nes_job_say(job,
                    "Landmarks: the exact method exceeds the memory budget of %s or its limit of "
                    "work, so it maps %lld of %lld cells and the rest are placed among those",
                    nes_format_size(job->budget_bytes).text, (long long)n, (long long)n_cells);
    if (embedding->n_path_landmarks)
        nes_job_say(
            job,
            "Landmarks: the paths between all cells exceed the memory budget of %s, so they "
            "start from %d landmarks",
            nes_format_size(job->budget_bytes).text, embedding->n_path_landmarks);
    json_object_set_new(report, "landmarks",
                        json_integer(n < n_cells ? n : embedding->n_path_landmarks));
    if (n < n_cells)
        return nes_place_by_landmarks(embedding, self->all, places, error);
    memcpy(places, embedding->places, (size_t)(n * job->settings.dims) * sizeof *places);
    return NES_OK;
}

nes_status nes_manifold_embed(nes_engine *engine, const nes_points *points, int64_t room_bytes,
                              float *places, json_t *report, nes_error *error)
{
    nes_team team = engine->team;
    if (team.rank == 0) {
        mapping self = {engine, points, room_bytes};
        engine->team = NES_TEAM_OF_ONE;
        nes_blas_hold();
        nes_status status = map_all(&self, places, report, error);
        nes_blas_release();
        engine->team = team;
        nes_arena_free(&self.attempt);
        nes_arena_free(&self.arena);
        NES_TRY(status);
    }
    return nes_team_broadcast(
        &engine->team, places,
        (size_t)(points->n_cells * engine->job.settings.dims) * sizeof *places, error);
}
