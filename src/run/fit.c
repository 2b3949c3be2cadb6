/* The driver of a fit, the same for every device and any number of ranks: prepare, embed, write. */
#include "finished/finished.h"
#include "manifold/manifold.h"
#include "partition/subset.h"
#include "prepare/prepare.h"
#include "run/fingerprint.h"
#include "run/neuralee.h"
#include "run/plan.h"
#include "score/scores.h"

#include <stdlib.h>
#include <unistd.h>

/* Enough for a standard error of about 0.01 in the recall. */
enum { QUICK_QUERIES = 256 };

typedef struct fitting {
    nes_run run;
    nes_model *start; /* of --init */
    nes_model trained;
    nes_result made;
    nes_path model_path; /* empty until a model is written */
} fitting;

/* A model to go on from brings its own recipe and shape. */
static nes_status load_start(fitting *fit, nes_error *error)
{
    nes_settings *settings = &fit->run.engine.job.settings;
    if (settings->method != NES_NEURALEE)
        return NES_FAIL(error, NES_BAD_USAGE, "--init goes with --method neuralee");
    NES_TRY(nes_model_load(settings->init.text, &fit->start, error));
    const nes_shape *shape = &fit->start->network.shape;
    settings->dims = nes_network_dims(&fit->start->network);
    settings->hidden.count = shape->n_layers - 1;
    for (int l = 0; l < settings->hidden.count; l++)
        settings->hidden.widths[l] = shape->layers[l].n_out;
    fit->run.input_key = nes_key_mix(fit->run.input_key, &fit->start->key, sizeof fit->start->key);
    return NES_OK;
}

static bool trains_on_file(const nes_settings *settings)
{
    nes_share share;
    return *settings->train_on.text && !nes_share_parse(settings->train_on.text, &share);
}

static nes_status begin(fitting *fit, nes_error *error)
{
    const nes_settings *settings = &fit->run.engine.job.settings;
    if (*settings->init.text)
        NES_TRY(load_start(fit, error));
    uint64_t key = nes_fingerprint_settings(0, settings, NES_GROUP_PREPARING);
    key = nes_fingerprint_settings(key, settings, NES_GROUP_METHOD);
    if (*settings->train_on.text && settings->method == NES_PCA)
        return NES_FAIL(error, NES_BAD_USAGE, "--method pca uses all cells, so no --train-on");
    if (trains_on_file(settings))
        NES_TRY(nes_fingerprint_path(settings->train_on.text, &key, error));
    return nes_run_begin(&fit->run, key, error);
}

static nes_status prepare(fitting *fit, nes_error *error)
{
    nes_run *run = &fit->run;
    nes_engine *engine = &run->engine;
    if (trains_on_file(&engine->job.settings))
        NES_TRY(
            nes_check_subset(&engine->job, engine->job.settings.train_on.text, run->source, error));
    NES_TRY(fit->start ? nes_model_match(engine, fit->start, run->source, &run->recipe, error)
                       : nes_foresee_recipe(engine, run->source, &run->recipe.form, error));
    NES_TRY(nes_plan_check(
        engine, nes_plan_run(engine, nes_source_describe(run->source), &run->recipe.form), error));
    return nes_prepare(engine, run->source, run->input_key, &run->recipe, &run->points, error);
}

/* The points are the PCs already; components that the data lacks stay zero. */
static nes_status embed_by_pca(const nes_points *points, int64_t dims, float *places,
                               nes_error *error)
{
    nes_record record = {0};
    nes_status status =
        nes_points_read(points, (nes_span){0, points->n_cells}, &record, places, error);
    nes_record_free(&record);
    int64_t width = points->n_features;
    for (int64_t cell = points->n_cells - 1; width < dims && cell >= 0; cell--) {
        memmove(places + cell * dims, places + cell * width, (size_t)width * sizeof *places);
        memset(places + cell * dims + width, 0, (size_t)(dims - width) * sizeof *places);
    }
    return status;
}

static nes_status embed(fitting *fit, nes_error *error)
{
    nes_run *run = &fit->run;
    const nes_settings *settings = &run->engine.job.settings;
    fit->made = (nes_result){run->points.n_cells, (int)settings->dims};
    if (settings->method == NES_NEURALEE)
        return nes_neuralee(run, fit->start, &fit->made.places, &fit->trained, error);
    if (!(fit->made.places = calloc((size_t)(fit->made.n_cells * settings->dims), sizeof(float))))
        return NES_FAIL_MEMORY(error);
    if (settings->method == NES_PCA)
        return embed_by_pca(&run->points, settings->dims, fit->made.places, error);
    return nes_manifold_embed(&run->engine, &run->points,
                              nes_plan_room(&run->engine, nes_source_describe(run->source)),
                              fit->made.places, run->report, error);
}

static nes_status write_model(fitting *fit, nes_error *error)
{
    nes_run *run = &fit->run;
    nes_job *job = &run->engine.job;
    nes_job_stage(job, "model", run->points.n_cells, "cells");
    NES_TRY(
        nes_model_calibrate(&run->engine, &fit->trained, &run->points, &fit->trained.arena, error));
    fit->model_path = run->folder ? nes_path_join(run->folder, NES_MODEL_FILE)
                                  : nes_path_join(job->scratch.text, "neuralee-model-XXXXXX");
    int fd = run->folder ? 0 : mkstemp(fit->model_path.text);
    if (!run->folder && (fd < 0 || close(fd)))
        return NES_FAIL_SYSTEM(error, "%s: cannot make a scratch file", job->scratch.text);
    return nes_model_write(job, &fit->trained, fit->model_path.text, error);
}

static nes_status write_results(fitting *fit, bool model_wanted, nes_error *error)
{
    nes_run *run = &fit->run;
    nes_job *job = &run->engine.job;
    nes_map map = {run->source, fit->made.n_cells, fit->made.dims, fit->made.places, NULL};
    nes_job_stage(job, "scores", map.n_cells, "cells");
    json_t *scores = json_object();
    json_object_set_new(run->report, "scores", scores);
    NES_TRY(nes_score_structure(&run->engine, &run->points,
                                &(nes_points){map.n_cells, map.dims, .memory = map.places},
                                QUICK_QUERIES, scores, error));
    if (run->folder)
        NES_TRY(nes_run_clear(run, error));
    if (job->settings.method == NES_NEURALEE && (run->folder || model_wanted))
        NES_TRY(write_model(fit, error));
    nes_neuralee_free(&fit->trained);
    nes_job_stage(job, "write", map.n_cells, "cells");
    if (run->folder)
        NES_TRY(nes_write_embedding(job, run->folder, &map, error));
    return nes_run_report(run, &map, error);
}

static nes_status run_fit(fitting *fit, nes_result *result, nes_model **model, nes_error *error)
{
    nes_run *run = &fit->run;
    NES_TRY(begin(fit, error));
    if (!run->finished) {
        NES_TRY(prepare(fit, error));
        NES_TRY(embed(fit, error));
        if (run->engine.team.rank == 0)
            NES_TRY(write_results(fit, model != NULL, error));
        NES_TRY(nes_team_agree(&run->engine.team, NES_OK, error));
    } else if (result) {
        NES_TRY(nes_read_places(run->folder, &fit->made.n_cells, &fit->made.dims, &fit->made.places,
                                error));
    }
    if (model && run->engine.job.settings.method == NES_NEURALEE)
        NES_TRY(nes_model_load(run->folder ? run->folder : fit->model_path.text, model, error));
    return nes_run_result(run, &fit->made, result, error);
}

nes_status nes_fit(const nes_request *request, nes_result *result, nes_model **model,
                   nes_error *error)
{
    fitting fit = {0};
    if (model)
        *model = NULL;
    if (result)
        *result = (nes_result){0};
    nes_status status = nes_run_open(&fit.run, "embed", request, error);
    if (status == NES_OK)
        status = run_fit(&fit, result, model, error);
    if (!fit.run.folder && *fit.model_path.text)
        unlink(fit.model_path.text);
    nes_neuralee_free(&fit.trained);
    nes_result_free(&fit.made);
    status = nes_run_close(&fit.run, status, error);
    nes_model_destroy(fit.start);
    if (status != NES_OK && model) {
        nes_model_destroy(*model);
        *model = NULL;
    }
    return status;
}
