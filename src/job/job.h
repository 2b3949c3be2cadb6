/* One call of the library: its settings, resources, messages, stages and parallel loops. */
#ifndef NES_JOB_JOB_H
#define NES_JOB_JOB_H

#include "base/file.h"
#include "settings/settings.h"

enum { NES_MAX_STAGES = 48, NES_PROGRAM_MIB = 19 /* with its libraries */ };

typedef struct nes_stage_time {
    const char *name;
    double seconds;
} nes_stage_time;

typedef struct nes_job {
    nes_settings settings;
    nes_monitor monitor;
    int n_threads;
    int64_t budget_bytes;
    nes_path scratch; /* the folder for nes_open_scratch */
    double started, stage_started;
    nes_stage_time stages[NES_MAX_STAGES], *stage;
    int n_stages;
    int64_t stage_total;
    const char *stage_unit;
} nes_job;

/* A job owns nothing: there is no call to end it. */
NES_MUST_USE nes_status nes_job_start(nes_job *job, const nes_request *request, nes_error *error);

/* Refuses a budget below `least_bytes`, and names the --memory that would do. */
NES_MUST_USE nes_status nes_job_afford(const nes_job *job, int64_t least_bytes, nes_error *error);

/* These four are for the thread that started the job. */
NES_PRINTF(2) void nes_job_say(const nes_job *job, const char *format, ...);
/* Ends the current stage and begins one; time adds up by name. Both strings must be static. */
void nes_job_stage(nes_job *job, const char *name, int64_t total, const char *unit);
void nes_job_end_stage(nes_job *job);
/* NES_STOPPED if the caller cancels. Long loops call it several times a second. */
NES_MUST_USE nes_status nes_job_progress(const nes_job *job, int64_t done, nes_error *error);

typedef struct nes_item {
    int64_t index;
    int64_t next; /* what the same worker gets next, to read ahead; -1 for nothing */
    int worker;   /* below nes_loop_workers */
} nes_item;

typedef nes_status nes_item_function(void *context, nes_item item, nes_error *error);

typedef struct nes_loop {
    int64_t first, end;
    void *context;
    nes_item_function *work;   /* in parallel, in any order */
    nes_item_function *commit; /* optional: after its work, on its worker, in item order */
    int max_workers;           /* 0: the job's threads */
} nes_loop;

int nes_loop_workers(const nes_job *job, const nes_loop *loop);
/* The first failure or a cancellation ends the loop. Progress is the share of items done. With one
 * worker no parallel region is open, so `work` may start its own. */
NES_MUST_USE nes_status nes_job_run(const nes_job *job, const nes_loop *loop, nes_error *error);

#endif
