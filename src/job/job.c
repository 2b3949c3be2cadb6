/* Stage timing, progress, and the parallel loop with ordered commits. */
#include "job/job.h"

#include "base/machine.h"

#include <assert.h>
#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

nes_status nes_job_start(nes_job *job, const nes_request *request, nes_error *error)
{
    *job = (nes_job){.started = nes_seconds()};
    if (request->monitor)
        job->monitor = *request->monitor;
    const nes_settings *settings = &job->settings;
    NES_TRY(nes_settings_resolve(&job->settings, request->options, error));
    job->n_threads = settings->threads == NES_AUTO ? nes_machine_threads() : (int)settings->threads;
    /* The rest of the machine's limit is for the page cache and whoever called us. */
    job->budget_bytes =
        settings->memory == NES_AUTO ? nes_machine_memory_bytes() / 10 * 8 : settings->memory;
    const char *scratch = *settings->cache_dir.text ? settings->cache_dir.text : getenv("TMPDIR");
    snprintf(job->scratch.text, sizeof job->scratch.text, "%s",
             scratch && *scratch ? scratch : P_tmpdir);
    return *settings->cache_dir.text ? nes_make_folder(job->scratch.text, error) : NES_OK;
}

nes_status nes_job_afford(const nes_job *job, int64_t least_bytes, nes_error *error)
{
    long long mib = nes_divide_up(least_bytes, NES_MIB);
    if (least_bytes <= job->budget_bytes)
        return NES_OK;
    return NES_FAIL(
        error, NES_NO_MEMORY,
        "a memory budget of %s is too small: this run needs at least %lld MiB (--memory %lldM)",
        nes_format_size(job->budget_bytes).text, mib, mib);
}

void nes_job_say(const nes_job *job, const char *format, ...)
{
    if (!job->monitor.message)
        return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    job->monitor.message(job->monitor.user, line);
}

void nes_job_end_stage(nes_job *job)
{
    /* What a stage freed must leave the process, or it counts against the next stage's budget. */
    malloc_trim(0);
    double now = nes_seconds();
    if (job->stage)
        job->stage->seconds += now - job->stage_started;
    job->stage = NULL;
    job->stage_started = now;
}

void nes_job_stage(nes_job *job, const char *name, int64_t total, const char *unit)
{
    nes_job_end_stage(job);
    int at = 0;
    while (at < job->n_stages && strcmp(job->stages[at].name, name) != 0)
        at++;
    assert(at < NES_MAX_STAGES);
    job->n_stages = NES_MAX(job->n_stages, at + 1);
    job->stage = &job->stages[at];
    job->stage->name = name;
    job->stage_total = total;
    job->stage_unit = unit;
}

nes_status nes_job_progress(const nes_job *job, int64_t done, nes_error *error)
{
    const nes_monitor *monitor = &job->monitor;
    if (job->stage && monitor->progress &&
        monitor->progress(monitor->user, job->stage->name, done, job->stage_total, job->stage_unit))
        return NES_FAIL(error, NES_STOPPED, "stopped during the stage \"%s\"", job->stage->name);
    return NES_OK;
}

int nes_loop_workers(const nes_job *job, const nes_loop *loop)
{
    int most = loop->max_workers ? NES_MIN(loop->max_workers, job->n_threads) : job->n_threads;
    return (int)NES_CLAMP(loop->end - loop->first, 1, most);
}

typedef struct work_crew {
    const nes_job *job;
    const nes_loop *loop;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t turn_changed;
    int64_t n_claimed, n_done;
    nes_status status;
    nes_error *error;
} work_crew;

/* With commits, items finish in order, so n_done tells whose turn it is. */
static bool wait_for_turn(work_crew *crew, int64_t index)
{
    pthread_mutex_lock(&crew->lock);
    while (crew->status == NES_OK && crew->loop->first + crew->n_done != index)
        pthread_cond_wait(&crew->turn_changed, &crew->lock);
    bool go_on = crew->status == NES_OK;
    pthread_mutex_unlock(&crew->lock);
    return go_on;
}

static void work_items(work_crew *crew, int worker, int n_workers)
{
    const nes_loop *loop = crew->loop;
    int64_t index = loop->first + worker, next = index + n_workers, n_done = 0;
    for (bool go_on = true; go_on && index < loop->end;) {
        nes_error error;
        nes_item item = {index, next < loop->end ? next : -1, worker};
        double share = (double)(loop->first + n_done) / (double)loop->end;
        nes_status status =
            worker ? NES_OK
                   : nes_job_progress(crew->job, (int64_t)(share * (double)crew->job->stage_total),
                                      &error);
        if (status == NES_OK)
            status = loop->work(loop->context, item, &error);
        if (status == NES_OK && loop->commit && wait_for_turn(crew, index))
            status = loop->commit(loop->context, item, &error);

        pthread_mutex_lock(&crew->lock);
        if (status != NES_OK && crew->status == NES_OK) {
            crew->status = status;
            *crew->error = error;
        }
        n_done = ++crew->n_done;
        index = next;
        next = loop->first + 2 * (int64_t)n_workers + crew->n_claimed++;
        go_on = crew->status == NES_OK;
        pthread_cond_broadcast(&crew->turn_changed);
        pthread_mutex_unlock(&crew->lock);
    }
}

nes_status nes_job_run(const nes_job *job, const nes_loop *loop, nes_error *error)
{
    work_crew crew = {.job = job,
                      .loop = loop,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .turn_changed = PTHREAD_COND_INITIALIZER,
                      .error = error};
    int n_workers = nes_loop_workers(job, loop);
    if (n_workers == 1) {
        work_items(&crew, 0, 1);
    } else {
#pragma omp parallel num_threads(n_workers)
        work_items(&crew, omp_get_thread_num(), omp_get_num_threads());
    }
    return crew.status;
}
