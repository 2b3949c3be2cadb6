/* Opening and closing a run. */
#include "run/run.h"

#include "run/fingerprint.h"
#include "run/folder.h"

#include <stdlib.h>

nes_status nes_run_open(nes_run *run, const char *command, const nes_request *request,
                        nes_error *error)
{
    *run = (nes_run){
        .input = &request->input, .command = command, .lock = -1, .report = json_object()};
    nes_engine *engine = &run->engine;
    NES_TRY(nes_engine_start(engine, request, error));
    nes_job *job = &engine->job;
    run->folder = *job->settings.output.text ? job->settings.output.text : NULL;
    if (run->folder && job->settings.ranks == NES_TOGETHER)
        NES_TRY(nes_team_join(&engine->team, error));
    if (engine->team.rank)
        job->monitor.message = NULL;
    if (job->settings.memory == NES_AUTO)
        job->budget_bytes /= engine->team.local_size;
    if (job->settings.threads == NES_AUTO)
        job->n_threads = NES_MAX(job->n_threads / engine->team.sharers, 1);
    nes_job_stage(job, "open", 0, "cells");
    return run->report ? nes_fingerprint_input(job, run->input, &run->input_key, error)
                       : NES_FAIL_MEMORY(error);
}

static nes_status take_folder(nes_run *run, nes_error *error)
{
    nes_team *team = &run->engine.team;
    uint64_t leading = run->key;
    NES_TRY(nes_team_broadcast(team, &leading, sizeof leading, error));
    if (leading != run->key)
        return NES_FAIL(error, NES_BAD_USAGE,
                        "the ranks were given different inputs or settings; for separate runs pass "
                        "--ranks alone");
    NES_TRY(nes_team_agree(team, NES_OK, error));
    if (team->rank == 0)
        NES_TRY(nes_folder_claim(run, error));
    NES_TRY(nes_team_broadcast(team, &run->finished, sizeof run->finished, error));
    if (run->finished)
        nes_job_say(&run->engine.job, "%s: finished already", run->folder);
    return run->finished ? NES_OK : nes_folder_locate(run, error);
}

nes_status nes_run_begin(nes_run *run, uint64_t key, nes_error *error)
{
    run->key = nes_key_mix(nes_key_mix(run->input_key, &key, sizeof key), run->command,
                           strlen(run->command));
    if (run->folder)
        NES_TRY(take_folder(run, error));
    return run->finished ? NES_OK : nes_run_open_input(run, error);
}

static nes_keeping keeping_of(const nes_run *run, nes_duty duty)
{
    return (nes_keeping){nes_path_join(run->engine.cache.text, "rows"), run->input_key, duty};
}

/* What must be sorted by cell is sorted by rank 0. A rank that cannot open the input without that
 * waits for it, and meets any other failure again at its second try. */
static nes_status open_source(nes_run *run, nes_error *error)
{
    nes_engine *engine = &run->engine;
    if (!engine->has_folders)
        return nes_source_open(&engine->job, run->input, &run->source, error);
    bool leads = engine->team.rank == 0;
    nes_keeping keeping = keeping_of(run, leads ? NES_CONVERT_AND_KEEP : NES_LEAVE_CONVERTING);
    nes_status status =
        nes_source_open_kept(&engine->job, run->input, &keeping, &run->source, error);
    NES_TRY(nes_team_agree(&engine->team, leads ? status : NES_OK, error));
    keeping.duty = NES_CONVERT_ALONE;
    return run->source
               ? NES_OK
               : nes_source_open_kept(&engine->job, run->input, &keeping, &run->source, error);
}

nes_status nes_run_open_input(nes_run *run, nes_error *error)
{
    NES_TRY(nes_engine_start_device(&run->engine, error));
    /* No run fits in less. The plan is to refuse such a budget, as it knows the whole amount. */
    nes_job *job = &run->engine.job;
    int64_t budget = job->budget_bytes;
    job->budget_bytes = NES_MAX(budget, 24 * NES_MIB);
    nes_status status = open_source(run, error);
    job->budget_bytes = budget;
    NES_TRY(status);
    const nes_source_facts *facts = nes_source_describe(run->source);
    nes_job_say(&run->engine.job, "Input: %s, %lld cells x %lld features (%s)", facts->name,
                (long long)facts->n_cells, (long long)facts->n_features, facts->format);
    return NES_OK;
}

nes_status nes_run_result(const nes_run *run, nes_result *made, nes_result *result,
                          nes_error *error)
{
    if (!result)
        return NES_OK;
    if (!(made->report = nes_report_text(run->report)))
        return NES_FAIL_MEMORY(error);
    *result = *made;
    *made = (nes_result){0};
    return NES_OK;
}

void nes_result_free(nes_result *result)
{
    free(result->places);
    free(result->novelty);
    free(result->report);
    *result = (nes_result){0};
}

nes_status nes_run_close(nes_run *run, nes_status status, nes_error *error)
{
    nes_engine *engine = &run->engine;
    nes_error unheard; /* the GPU is still starting only if the run ended before it was needed */
    nes_status started = nes_engine_await_device(engine, status == NES_OK ? error : &unheard);
    status = nes_team_agree(&engine->team, status == NES_OK ? started : status, error);
    if (status != NES_OK && engine->team.rank)
        error->message[0] = '\0'; /* rank 0 tells it */
    nes_store_close(run->points.store);
    nes_arena_free(&run->recipe.arena);
    nes_source_close(run->source);
    json_decref(run->report);
    bool over = status == NES_OK || status == NES_BAD_INPUT || status == NES_BAD_USAGE;
    nes_keeping keeping = keeping_of(run, NES_CONVERT_ALONE);
    if (over && engine->has_folders && engine->team.rank == 0)
        nes_forget_kept(&keeping);
    nes_folder_release(run, status != NES_OK);
    return status;
}
