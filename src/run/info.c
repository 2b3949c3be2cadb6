/* `info`: one pass over the input, and the plan of a run on it. */
#include "base/machine.h"
#include "prepare/prepare.h"
#include "read/fetch.h"
#include "run/plan.h"
#include "run/run.h"

typedef struct tally {
    int64_t n_nonzeros;
    double sum;
} tally;

typedef struct counting {
    const nes_source *source;
    tally *spans;
} counting;

static nes_status count_block(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    tally *span = context;
    int64_t count = block->offsets[block->n_cells];
    enum { LANES = 16 }; /* one running sum would wait for each addition */
    double sums[LANES] = {0};
    int64_t e = 0;
    for (; e + LANES <= count; e += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += block->values[e + lane];
    for (; e < count; e++)
        span->sum += block->values[e];
    for (int lane = 0; lane < LANES; lane++)
        span->sum += sums[lane];
    span->n_nonzeros += count;
    return NES_OK;
}

static nes_status count_span(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const counting *work = context;
    return nes_read_span(work->source, worker, item.index, item.next, count_block,
                         &work->spans[item.index], error);
}

static json_t *describe_needs(const nes_engine *engine, nes_plan plan)
{
    long long mib = nes_round_up(plan.peak_bytes * 4 / 3 / NES_MIB, 128),
              minutes = (long long)(plan.seconds / 20) + 5;
    return json_pack("{sI sI sI sI sf si s[ooo]}", "peak_memory_bytes", (json_int_t)plan.peak_bytes,
                     "least_memory_bytes", (json_int_t)plan.least_bytes, "cache_bytes",
                     (json_int_t)plan.cache_bytes, "disk_bytes",
                     (json_int_t)plan.cache_bytes + plan.result_bytes, "seconds",
                     ceil(plan.seconds), "threads", engine->job.n_threads, "sbatch",
                     json_sprintf("#SBATCH --cpus-per-task=%d", engine->job.n_threads),
                     json_sprintf("#SBATCH --mem=%lldM", mib),
                     json_sprintf("#SBATCH --time=%lld:%02lld:00", minutes / 60, minutes % 60));
}

static nes_status describe(nes_engine *engine, nes_source *source, nes_arena *arena,
                           nes_names *first, char **json, nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(source);
    int64_t n_spans = nes_count_spans(facts->n_cells);
    counting work = {source, NES_NEW(arena, tally, n_spans)};
    NES_TRY(NES_CHECK_ARENA(arena, error));
    nes_job_stage(&engine->job, "read", facts->n_cells, "cells");
    NES_TRY(nes_engine_run(engine, (nes_span){0, n_spans}, facts->cursor_bytes, 0, count_span,
                           &work, error));
    tally all = {0};
    for (int64_t span = 0; span < n_spans; span++) {
        all.n_nonzeros += work.spans[span].n_nonzeros;
        all.sum += work.spans[span].sum;
    }
    nes_recipe_form form;
    NES_TRY(nes_foresee_recipe(engine, source, &form, error));
    NES_TRY(nes_source_cell_names(source, (nes_span){0, 1}, first, error));
    bool uring = engine->job.settings.io != NES_IO_PREAD && nes_uring_available();
    json_t *info = json_pack(
        "{ss ss sI sI sI so ss ss? ss ss}", "format", facts->format, "io",
        uring ? "io_uring" : "pread", "cells", (json_int_t)facts->n_cells, "features",
        (json_int_t)facts->n_features, "nonzeros", (json_int_t)all.n_nonzeros, "sum",
        all.sum == trunc(all.sum) && fabs(all.sum) < 0x1p62 ? json_integer((json_int_t)all.sum)
                                                            : json_real(all.sum),
        "first_cell", nes_names_get(first, 0), "first_feature",
        facts->feature_names.count ? nes_names_get(&facts->feature_names, 0) : NULL, "recipe",
        nes_describe_recipe(&form).message, "device", engine->backend.name);
    json_object_update_new(info, describe_needs(engine, nes_plan_run(engine, facts, &form)));
    *json = json_dumps(info, JSON_INDENT(2));
    json_decref(info);
    return *json ? NES_OK : NES_FAIL_MEMORY(error);
}

nes_status nes_info(const nes_request *request, char **json, nes_error *error)
{
    nes_engine engine;
    nes_source *source;
    *json = NULL;
    NES_TRY(nes_engine_start(&engine, request, error));
    NES_TRY(nes_engine_choose_device(&engine, error));
    NES_TRY(nes_source_open(&engine.job, &request->input, &source, error));
    nes_arena arena = {0};
    nes_names first = {0};
    nes_status status = describe(&engine, source, &arena, &first, json, error);
    nes_names_free(&first);
    nes_arena_free(&arena);
    nes_source_close(source);
    return status;
}
