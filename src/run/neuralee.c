/* Each stage asks for the one before it only if its own checkpoint or cache cannot answer. */
#include "run/neuralee.h"

#include "partition/shuffle.h"
#include "refine/refine.h"
#include "train/train.h"
#include "weights/whole.h"

#include <stdlib.h>

static nes_status train(nes_run *run, const nes_model *start, nes_network *network, uint64_t *key,
                        nes_error *error)
{
    const nes_settings *settings = &run->engine.job.settings;
    int32_t width = run->points.n_features;
    NES_TRY(nes_network_create(network, width, &settings->hidden, (int)settings->dims, error));
    if (start) {
        memcpy(network->frame, start->network.frame, (size_t)(width + 1) * sizeof(float));
        memcpy(network->state, start->network.state,
               (size_t)network->shape.n_model * sizeof(float));
    }
    nes_training training;
    NES_TRY(nes_train(&run->engine, &run->points, start != NULL, network, &training, error));
    json_t *losses = json_array();
    for (int64_t epoch = 0; epoch < training.n_epochs; epoch++)
        json_array_append_new(losses, json_real(training.losses[epoch]));
    json_object_set_new(run->report, "steps", json_integer(training.n_steps));
    json_object_set_new(run->report, "loss_by_epoch", losses);
    *key = training.key;
    return NES_OK;
}

/* Leaves the cells and their places in the model, in region order. */
static nes_status refine(nes_run *run, nes_model *model, nes_refinement *refinement,
                         int32_t **order, nes_store **graph, nes_error *error)
{
    nes_engine *engine = &run->engine;
    int64_t n = run->points.n_cells;
    nes_job_stage(&engine->job, "regions", n, "cells");
    NES_TRY(nes_regions_build(engine, &run->points, &model->arena, &model->regions, order, error));
    /* The order itself is in the key: another kind of device may have found other regions. */
    uint64_t key = nes_key_mix(run->points.key, *order, (size_t)n * sizeof **order);
    NES_TRY(nes_points_reorder(engine, &run->points, *order, "sorted", key, &model->cells, error));
    NES_TRY(nes_build_whole_graph(engine, &model->cells, &model->regions, graph, error));

    uint64_t graph_key = nes_whole_graph_key(&engine->job.settings, &model->cells);
    refinement->key =
        NES_KEY(nes_key_mix(refinement->key, &graph_key, sizeof graph_key), refinement->n_steps);
    model->places = refinement->places = NES_NEW_FILLED(&model->arena, float, n * refinement->dims);
    refinement->velocity = NES_NEW_FILLED(&model->arena, float, n * refinement->dims);
    NES_TRY(NES_CHECK_ARENA(&model->arena, error));
    bool found;
    NES_TRY(nes_refine_resume(engine, refinement, &found, error));
    if (!found) {
        NES_TRY(nes_network_map(engine, &model->network, &model->cells, refinement->places, error));
        nes_refine_start(refinement);
    }
    if (refinement->step < refinement->n_steps)
        NES_TRY(nes_refine(engine, *graph, refinement, error));
    nes_arena_drop(&model->arena, refinement->velocity);
    return NES_OK;
}

nes_status nes_neuralee(nes_run *run, const nes_model *start, float **places, nes_model *model,
                        nes_error *error)
{
    const nes_settings *settings = &run->engine.job.settings;
    const nes_source_facts *facts = nes_source_describe(run->source);
    int64_t n = facts->n_cells, dims = settings->dims;
    *model = (nes_model){facts->feature_ids, facts->feature_names, .recipe = run->recipe};
    nes_refinement refinement = {n, (int)dims, nes_count_refine_steps(settings, n)};
    json_object_set_new(run->report, "refine_steps", json_integer(refinement.n_steps));
    NES_TRY(train(run, start, &model->network, &refinement.key, error));

    int32_t *order = NULL;
    nes_store *graph = NULL;
    nes_status status =
        refinement.n_steps ? refine(run, model, &refinement, &order, &graph, error) : NES_OK;
    nes_store_close(graph);
    NES_TRY(status);
    if (!(*places = malloc((size_t)(n * dims) * sizeof(float))))
        return NES_FAIL_MEMORY(error);
    if (!order)
        return nes_network_map(&run->engine, &model->network, &run->points, *places, error);
    for (int64_t at = 0; at < n; at++)
        for (int64_t d = 0; d < dims; d++)
            (*places)[order[at] * dims + d] = model->places[at * dims + d];
    nes_arena_drop(&model->arena, order);
    return NES_OK;
}

void nes_neuralee_free(nes_model *model)
{
    nes_store_close(model->cells.store);
    nes_arena_free(&model->network.arena);
    nes_arena_free(&model->arena);
    *model = (nes_model){0};
}
