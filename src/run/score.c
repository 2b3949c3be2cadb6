/* `score`: a finished run's map against its labels and against the points it was made from. */
#include "finished/labels.h"
#include "model/model.h"
#include "prepare/prepare.h"
#include "run/plan.h"
#include "run/run.h"
#include "score/scores.h"
#include "write/columns.h"

#include <stdlib.h>
#include <unistd.h>

/* A label may be read as a number and then get a code. */
enum { RECALL_QUERIES = 5000, LABEL_BYTES = 12 };

typedef struct scoring {
    nes_engine engine;
    const char *folder;
    json_t *report, *scores;
    nes_points places;
    nes_annotation labels;
    nes_model *model;
    nes_source *source;
    nes_recipe recipe;
    nes_points points;
    nes_arena arena;
} scoring;

/* Prepares the run's inputs again, as the run did. */
static nes_status remake_points(scoring *work, nes_error *error)
{
    nes_engine *engine = &work->engine;
    nes_input input;
    NES_TRY(nes_reported_input(work->report, &work->arena, &input, &engine->job.settings, error));
    NES_TRY(nes_source_open(&engine->job, &input, &work->source, error));
    const nes_source_facts *facts = nes_source_describe(work->source);
    if (facts->n_cells != work->places.n_cells)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has changed since the run", facts->name);
    NES_TRY(work->model ? nes_model_match(engine, work->model, work->source, &work->recipe, error)
                        : nes_foresee_recipe(engine, work->source, &work->recipe.form, error));
    int64_t other_bytes = nes_points_bytes(&work->places, facts->n_cells) + NES_SCORE_BYTES;
    NES_TRY(nes_plan_check(
        engine,
        nes_plan_points(engine, facts, &work->recipe.form, work->model != NULL, other_bytes),
        error));
    return nes_prepare(engine, work->source, 0, &work->recipe, &work->points, error);
}

/* Keeps the places; the cells' names go again. */
static nes_status read_run(scoring *work, nes_finished *run, nes_error *error)
{
    const nes_job *job = &work->engine.job;
    const char *labels = job->settings.labels.text;
    NES_TRY(nes_finished_open(run, job, work->folder, error));
    int64_t n = run->map.n_cells;
    NES_TRY(nes_finished_afford(run, NES_SCORE_BYTES + LABEL_BYTES * n,
                                *labels && nes_map_find_column(&run->map, labels) < 0, error));
    NES_TRY(nes_read_labels(job, run, labels, &work->labels, error));
    work->places = (nes_points){n, run->map.dims, .memory = run->map.places};
    run->map.places = NULL;
    return (work->report = nes_read_report(work->folder, error)) ? NES_OK : NES_BAD_INPUT;
}

static nes_status score(scoring *work, nes_error *error)
{
    nes_job *job = &work->engine.job;
    nes_finished run;
    nes_status status = read_run(work, &run, error);
    nes_finished_close(&run);
    NES_TRY(status);
    NES_TRY(nes_engine_choose_device(&work->engine, error));
    nes_job_stage(job, "scores", work->places.n_cells, "cells");
    if (work->labels.codes)
        NES_TRY(nes_score_labels(&work->engine, &work->places, &work->labels, work->scores, error));
    else
        nes_job_say(job, "No labels, so no accuracy or macro; see --labels");
    nes_annotation_free(&work->labels);
    if (access(nes_path_join(work->folder, NES_MODEL_FILE).text, F_OK) == 0)
        NES_TRY(nes_model_load(work->folder, &work->model, error));
    if (work->model && work->model->cells.n_cells) {
        nes_points kept = {work->model->cells.n_cells, nes_network_dims(&work->model->network),
                           .memory = work->model->places};
        return nes_score_structure(&work->engine, &work->model->cells, &kept, RECALL_QUERIES,
                                   work->scores, error);
    }
    NES_TRY(remake_points(work, error));
    nes_job_stage(job, "scores", work->places.n_cells, "cells");
    return nes_score_structure(&work->engine, &work->points, &work->places, RECALL_QUERIES,
                               work->scores, error);
}

nes_status nes_score(const nes_request *request, char **json, nes_error *error)
{
    *json = NULL;
    if (request->input.n_paths != 1)
        return NES_FAIL(error, NES_BAD_USAGE, "score takes the folder of one run");
    scoring work = {.folder = request->input.paths[0], .scores = json_object()};
    nes_status status = nes_engine_start(&work.engine, request, error);
    if (status == NES_OK)
        status = score(&work, error);
    if (status == NES_OK &&
        !(*json = json_dumps(work.scores, JSON_INDENT(2) | JSON_REAL_PRECISION(4))))
        status = NES_FAIL_MEMORY(error);
    nes_store_close(work.points.store);
    nes_arena_free(&work.recipe.arena);
    nes_source_close(work.source);
    nes_arena_free(&work.arena);
    nes_model_destroy(work.model);
    nes_annotation_free(&work.labels);
    free((float *)work.places.memory);
    json_decref(work.report);
    json_decref(work.scores);
    return status;
}
