/* The driver of `map`: new cells through a model's recipe, then its network or its cells. */
#include "model/model.h"
#include "prepare/prepare.h"
#include "run/plan.h"
#include "run/run.h"

#include <stdlib.h>

static int64_t count_missing(const nes_recipe *recipe)
{
    int64_t n_missing = recipe->form.n_genes;
    for (int64_t feature = 0; feature < recipe->n_features; feature++)
        n_missing -= recipe->slots[feature] >= 0;
    return n_missing;
}

static nes_status place(nes_run *run, const nes_model *model, nes_result *made, nes_error *error)
{
    nes_engine *engine = &run->engine;
    NES_TRY(nes_model_match(engine, model, run->source, &run->recipe, error));
    json_object_set_new(run->report, "missing_genes", json_integer(count_missing(&run->recipe)));
    NES_TRY(nes_plan_check(
        engine, nes_plan_placing(engine, nes_source_describe(run->source), model), error));
    NES_TRY(nes_prepare(engine, run->source, run->key, &run->recipe, &run->points, error));
    int64_t n = run->points.n_cells, n_novel = 0;
    int dims = nes_network_dims(&model->network);
    *made = (nes_result){n, dims, calloc((size_t)(n * dims), sizeof(float)),
                         calloc((size_t)n, sizeof(float)), NULL};
    if (!made->places || !made->novelty)
        return NES_FAIL_MEMORY(error);
    if (!model->cells.n_cells)
        NES_TRY(nes_network_map(engine, &model->network, &run->points, made->places, error));
    nes_job_stage(&engine->job, "place", n, "cells");
    NES_TRY(nes_model_place(engine, model, &run->points, made->places, made->novelty, error));
    for (int64_t cell = 0; cell < n; cell++) {
        made->novelty[cell] /= fmaxf(model->usual_distance, 1e-20F);
        n_novel += made->novelty[cell] > 1;
    }
    json_object_set_new(run->report, "novel_cells", json_integer(n_novel));
    nes_job_say(
        &engine->job,
        "Novelty: %lld of %lld cells (%.1f%%) are unlike the training cells; about 1%% is usual",
        (long long)n_novel, (long long)n, 100.0 * (double)n_novel / (double)n);
    return NES_OK;
}

static nes_status transform(nes_run *run, const nes_model *model, nes_result *made,
                            nes_result *result, nes_error *error)
{
    /* A caller who wants the arrays gets them computed, even if the folder has the files. */
    NES_TRY(nes_run_begin(run, model->key, error));
    if (run->finished && !result)
        return NES_OK;
    if (run->finished)
        NES_TRY(nes_run_open_input(run, error));
    NES_TRY(place(run, model, made, error));
    nes_map map = {run->source, made->n_cells, made->dims, made->places, made->novelty};
    bool writes = run->engine.team.rank == 0 && !run->finished;
    if (writes && run->folder) {
        nes_job_stage(&run->engine.job, "write", map.n_cells, "cells");
        NES_TRY(nes_run_clear(run, error));
        NES_TRY(nes_write_embedding(&run->engine.job, run->folder, &map, error));
    }
    if (writes)
        NES_TRY(nes_run_report(run, &map, error));
    return nes_run_result(run, made, result, error);
}

nes_status nes_transform(const nes_model *model, const nes_request *request, nes_result *result,
                         nes_error *error)
{
    nes_run run;
    nes_result made = {0};
    if (result)
        *result = made;
    nes_status status = nes_run_open(&run, "map", request, error);
    run.engine.job.settings.init = model->path; /* reported, and never replaced */
    if (status == NES_OK)
        status = transform(&run, model, &made, result, error);
    nes_result_free(&made);
    return nes_run_close(&run, status, error);
}
