/* Each stage has a floor, with one worker and everything streamed, and a peak, with as many workers
 * and kept records as the budget allows. docs/clusters.md compares the plan with real runs. */
#include "run/plan.h"

#include "base/machine.h"
#include "manifold/manifold.h"
#include "model/model.h"
#include "partition/searcher.h"
#include "prepare/pca.h"
#include "prepare/statistics.h"
#include "refine/refine.h"
#include "run/folder.h"
#include "select/select.h"
#include "train/train.h"
#include "weights/whole.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

/* What MPI and a thread add to the program. */
enum { MPI_MIB = 16, THREAD_BYTES = 256 << 10 };

typedef struct planner {
    const nes_settings *settings;
    int64_t n, width, n_threads;
    int64_t base, room;  /* the program and the open input; what the budget leaves besides */
    int64_t floor, peak; /* of the stages so far */
    int64_t cache, results;
    double core_seconds;
} planner;

typedef struct stage {
    int64_t fixed;
    int64_t per_worker, n_items;
    int64_t kept;     /* as far as there is room */
    int64_t per_tray; /* what a worker needs besides, if not all is kept */
    int64_t wave;     /* gathered for the workers, in up to half the room */
} stage;

/* A worker's size is an upper bound, of which about four fifths get used. */
static void add_stage(planner *plan, stage need)
{
    int64_t room = plan->room - need.fixed, each = need.per_worker + need.per_tray;
    int64_t wave = NES_CLAMP((room - each) / 2, 0, need.wave);
    room -= wave;
    int64_t n_workers =
        NES_CLAMP(NES_MIN(need.n_items, room / NES_MAX(each, 1)), 1, plan->n_threads);
    int64_t kept = NES_CLAMP(room - n_workers * each, 0, need.kept);
    int64_t used = n_workers * (kept < need.kept ? each : need.per_worker) * 4 / 5;
    plan->floor = NES_MAX(plan->floor, need.fixed + each);
    plan->peak = NES_MAX(plan->peak, need.fixed + wave + used + kept);
}

/* The paper's recipe takes the genes of greatest variance, which most cells express. */
static int64_t guess_chosen_entries(const nes_source_facts *facts, const nes_recipe_form *form)
{
    double share = (double)form->n_genes / (double)facts->n_features;
    return NES_MIN(
        (int64_t)((double)facts->n_entries * fmin(1, form->name == NES_PAPER ? 10 * share : share)),
        facts->n_cells * form->n_genes);
}

static void plan_pca(planner *plan, int64_t n_genes, int64_t n_chosen)
{
    int64_t n_spans = nes_count_spans(plan->n), square = n_genes * n_genes;
    int64_t n_records = nes_divide_up(n_spans, nes_spans_per_record(n_spans, 32, 8, 64));
    int64_t worker_bytes = nes_covariance_bytes(n_genes, 2 * n_chosen / n_records);
    add_stage(plan, (stage){0, worker_bytes, n_records});
    add_stage(plan, (stage){9 * square});
    plan->core_seconds += 2e-11 * (double)n_chosen * (double)n_genes + 1e-7 * (double)square;
    plan->cache += 2 * square * n_records;
}

static void plan_preparing(planner *plan, const nes_source_facts *facts,
                           const nes_recipe_form *form, bool fitted)
{
    int64_t n = plan->n, n_spans = nes_count_spans(n), n_chosen = guess_chosen_entries(facts, form);
    int64_t span_bytes = 12 * n_chosen / n_spans + NES_SPAN_CELLS * plan->width * 4;
    add_stage(plan,
              (stage){5 * n + 120 * facts->n_features, facts->cursor_bytes + span_bytes, n_spans});
    plan->cache = 4 * n * plan->width;
    plan->core_seconds +=
        8e-9 * (double)facts->n_entries * (form->values == NES_COORDINATES ? 1 : 2.5);
    if (fitted)
        return;
    if (form->n_pcs)
        plan_pca(plan, form->n_genes, n_chosen);
    if (form->n_pcs || form->values < NES_SCALED)
        plan->cache +=
            6 * n_chosen + 32 * facts->n_features * NES_MIN(n_spans, NES_MAX(128, n_spans / 16));
}

/* A symmetric graph has about 1.5 k entries in a row. */
static int64_t graph_row_bytes(int64_t k, int64_t n_rows)
{
    return 4 + 6 * NES_MIN(k * 3 / 2, n_rows);
}

/* Returns what it leaves in the cache. */
static int64_t plan_training(planner *plan)
{
    const nes_settings *settings = plan->settings;
    nes_share share = {.fraction = 1};
    if (!nes_share_parse(settings->train_on.text, &share))
        share = (nes_share){.fraction = 1};
    int32_t width = (int32_t)plan->width;
    nes_batching batching = nes_plan_batches(settings, nes_share_of(share, plan->n), width);
    int64_t size = batching.batch_cells, n_rows = batching.n_batches * size;
    nes_affinities affinities = nes_affinities_for(settings->perplexity, settings->neighbors, size);
    nes_shape shape = nes_network_shape(width, &settings->hidden, (int)settings->dims);
    int64_t point_bytes = 4 * plan->width, order = 4 * plan->n;
    int64_t row_bytes = point_bytes + graph_row_bytes(affinities.k, size);
    add_stage(plan, (stage){order + batching.n_pool * (5 * plan->width + 64)});
    int64_t builder_bytes = nes_batch_builder_bytes(size, width, affinities);
    add_stage(plan, (stage){order + size * point_bytes, builder_bytes,
                            nes_batch_is_large(size, affinities) ? 1 : batching.n_batches,
                            .wave = (n_rows - size) * (point_bytes + 4)});
    /* A shelf is stocked by one worker for every 12 batches' worth of room. */
    int64_t n_stockers = NES_MIN(batching.n_batches, plan->room / (12 * size * row_bytes));
    add_stage(plan, (stage){0, 3 * size * row_bytes, n_stockers, n_rows * row_bytes});
    add_stage(plan, (stage){0, nes_training_bytes(&shape, size, (int)plan->n_threads), 1,
                            n_rows * row_bytes, 5 * size * row_bytes});
    double n_visits = (double)(n_rows * nes_count_epochs(settings, batching));
    plan->core_seconds += n_visits * (7e-11 * shape.n_parameters + 2e-9 * (double)row_bytes / 4) +
                          4e-11 * (double)(n_rows * NES_MIN(size, 16384) * plan->width);
    return n_rows * row_bytes * 2 / 3;
}

static int64_t plan_refining(planner *plan)
{
    int64_t n = plan->n, k = nes_whole_affinities(plan->settings, n).k;
    int64_t part = NES_MIN(nes_graph_part_rows(n), n), n_parts = nes_divide_up(n, part);
    int64_t point_bytes = 4 * plan->width, edge_bytes = graph_row_bytes(k, n), order = 4 * n;
    add_stage(plan, (stage){order + n / 16 * (point_bytes + 16), 4 * NES_MIB, 1});
    add_stage(plan, (stage){order, part * (point_bytes + nes_search_bytes(k, plan->width) + 6 * k),
                            n_parts, n * point_bytes,
                            NES_MIN(n, NES_SEARCH_TRAYS * NES_SPAN_CELLS) * point_bytes});
    add_stage(plan, (stage){order + nes_refine_bytes(n, (int)plan->settings->dims), 0, n_parts,
                            n * edge_bytes, 5 * part * edge_bytes});
    plan->core_seconds += (double)n * (2.6e-7 * (double)plan->width +
                                       1.5e-7 * (double)nes_count_refine_steps(plan->settings, n));
    return n * (point_bytes + 14 * k); /* the neighbours and P outweigh P and the graph */
}

static int64_t base_bytes(const nes_engine *engine, const nes_source_facts *facts)
{
    bool on_gpu = engine->backend.device >= 0 || engine->gpu.pending;
    return facts->held_bytes + (NES_PROGRAM_MIB + (on_gpu ? NES_CUDA_MIB : 0)) * NES_MIB;
}

/* The places of all cells, and the list of those that may be landmarks. */
static int64_t beside_landmarks(const nes_settings *settings, int64_t n_cells)
{
    return 4 * n_cells * (settings->dims + 1);
}

int64_t nes_plan_room(const nes_engine *engine, const nes_source_facts *facts)
{
    return engine->job.budget_bytes / 8 * 7 - 12 * NES_MIB - base_bytes(engine, facts) -
           beside_landmarks(&engine->job.settings, facts->n_cells);
}

static void plan_manifold(planner *plan)
{
    int64_t least = nes_manifold_least_bytes(plan->settings, plan->n, plan->width);
    add_stage(plan, (stage){beside_landmarks(plan->settings, plan->n), least, 1,
                            nes_manifold_most_bytes(plan->settings, plan->n, plan->width) - least});
    plan->core_seconds += 2e-4 * (double)plan->n;
}

static planner start_plan(const nes_engine *engine, const nes_source_facts *facts,
                          const nes_recipe_form *form, bool fitted)
{
    const nes_job *job = &engine->job;
    planner plan = {&job->settings, facts->n_cells, nes_recipe_width(form), job->n_threads};
    plan.base = base_bytes(engine, facts) + plan.n_threads * THREAD_BYTES +
                (engine->team.size > 1 ? MPI_MIB * NES_MIB : 0);
    plan.room = nes_usable_bytes(job->budget_bytes) - plan.base;
    plan_preparing(&plan, facts, form, fitted);
    return plan;
}

/* For a result of so many numbers a cell. */
static void plan_writing(planner *plan, int64_t n_numbers)
{
    /* How much of the picture's memory gets touched depends on the map. */
    int64_t writing = nes_write_bytes(plan->n, (int)plan->n_threads);
    add_stage(plan, (stage){4 * plan->n * n_numbers, writing * 3 / 4, 1, .per_tray = writing / 4});
    plan->results += plan->n * (48 + 16 * n_numbers);
}

/* `later` is what the stages after the points add to the cache. */
static nes_plan conclude(const planner *plan, const nes_engine *engine, int64_t later)
{
    double n_cores = (double)(plan->n_threads * engine->team.size);
    return (nes_plan){nes_budget_for(plan->base + plan->floor), plan->base + plan->peak,
                      NES_MAX(plan->cache, 4 * plan->n * plan->width + later),
                      plan->results + 2 * NES_MIB, 0.3 + plan->core_seconds / pow(n_cores, 0.9)};
}

nes_plan nes_plan_run(const nes_engine *engine, const nes_source_facts *facts,
                      const nes_recipe_form *form)
{
    planner plan = start_plan(engine, facts, form, false);
    const nes_settings *settings = plan.settings;
    int64_t n = plan.n, dims = settings->dims, later = 0;
    if (settings->method == NES_NEURALEE)
        later += plan_training(&plan);
    else if (settings->method != NES_PCA)
        plan_manifold(&plan);
    if (settings->method == NES_NEURALEE && settings->refine) {
        later += plan_refining(&plan);
        plan.results += n * (4 * plan.width + 4 + 12 * dims); /* the model and the checkpoints */
    }
    plan_writing(&plan, dims);
    return conclude(&plan, engine, later);
}

nes_plan nes_plan_selection(const nes_engine *engine, const nes_source_facts *facts,
                            const nes_recipe_form *form)
{
    planner plan = start_plan(engine, facts, form, false);
    const nes_settings *settings = plan.settings;
    int64_t n = plan.n;
    plan.results = 64 * settings->count;
    add_stage(&plan, (stage){nes_select_bytes(settings, n),
                             nes_select_worker_bytes(settings, n, plan.width), nes_count_spans(n),
                             4 * n * plan.width});
    return conclude(&plan, engine, 32 * settings->count);
}

nes_plan nes_plan_placing(const nes_engine *engine, const nes_source_facts *facts,
                          const nes_model *model)
{
    planner plan = start_plan(engine, facts, &model->recipe.form, true);
    int64_t n_numbers = nes_model_dims(model) + 1;
    add_stage(&plan, (stage){4 * plan.n * n_numbers, nes_placing_bytes(model, plan.n), 1});
    if (engine->has_folders)
        plan_writing(&plan, n_numbers);
    return conclude(&plan, engine, 0);
}

nes_plan nes_plan_points(const nes_engine *engine, const nes_source_facts *facts,
                         const nes_recipe_form *form, bool fitted, int64_t other_bytes)
{
    planner plan = start_plan(engine, facts, form, fitted);
    plan.base += other_bytes;
    return conclude(&plan, engine, 0);
}

static nes_status check_disk(const char *folder, int64_t needed, nes_error *error)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) || !disk.f_blocks ||
        (double)disk.f_bavail * (double)disk.f_frsize >= (double)needed)
        return NES_OK;
    return NES_FAIL(error, NES_IO_FAILED,
                    "%s: the run needs about %s more of disk space here, and %s is free; make "
                    "room, or move it with --cache-dir or -o",
                    folder, nes_format_size(needed).text,
                    nes_format_size((int64_t)(disk.f_bavail * disk.f_frsize)).text);
}

nes_status nes_plan_check(const nes_engine *engine, nes_plan plan, nes_error *error)
{
    const nes_job *job = &engine->job;
    NES_TRY(nes_job_afford(job, plan.least_bytes, error));
    if (!engine->has_folders)
        return check_disk(job->scratch.text, plan.cache_bytes + plan.result_bytes, error);
    struct stat cache, results;
    int64_t for_cache = plan.cache_bytes - nes_folder_bytes(engine->cache.text);
    if (!stat(engine->cache.text, &cache) && !stat(engine->checkpoints.text, &results) &&
        cache.st_dev == results.st_dev)
        return check_disk(job->settings.output.text, NES_MAX(for_cache, 0) + plan.result_bytes,
                          error);
    NES_TRY(check_disk(engine->cache.text, for_cache, error));
    return check_disk(job->settings.output.text, plan.result_bytes, error);
}
