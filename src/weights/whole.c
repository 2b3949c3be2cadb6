/* Three stores, each part by part: the neighbours from the regional search; P; and (P + P')/2, made
 * in slabs of as many parts as a worker can hold the incoming entries of. */
#include "weights/whole.h"

/* docs/method.md gives the reasons. */
#define NEIGHBOURS_PER_PERPLEXITY 1.2
#define CROWD_DISCOUNT 0.75F

int64_t nes_graph_part_rows(int64_t n_cells)
{
    return NES_CLAMP(nes_count_spans(n_cells) / 64, 1, 16) * NES_SPAN_CELLS;
}

nes_affinities nes_whole_affinities(const nes_settings *settings, int64_t n_cells)
{
    double perplexity = settings->refine_perplexity;
    return nes_affinities_for(perplexity, (int64_t)ceil(NEIGHBOURS_PER_PERPLEXITY * perplexity),
                              n_cells);
}

uint64_t nes_whole_graph_key(const nes_settings *settings, const nes_points *sorted)
{
    return NES_KEY(sorted->key, settings->refine_perplexity);
}

typedef struct building {
    nes_engine *engine;
    const nes_points *sorted;
    nes_region_points among;
    nes_affinities affinities;
    int64_t part_rows, parts_per_slab;
    nes_store *neighbours, *directed, *graph;
    float *radii; /* the squared distance to each cell's last neighbour */
} building;

static nes_span rows_of(const building *work, int64_t first_part, int64_t last_part)
{
    return (nes_span){first_part * work->part_rows,
                      NES_MIN((last_part + 1) * work->part_rows, work->sorted->n_cells)};
}

typedef struct finder {
    nes_searcher searcher;
    float *rows;
} finder;

static nes_status make_neighbours(void *context, nes_worker *worker, nes_item item,
                                  nes_error *error)
{
    const building *work = context;
    finder *state = worker->state;
    nes_span rows = rows_of(work, item.index, item.index);
    int32_t count = (int32_t)(rows.end - rows.first), width = work->sorted->n_features,
            k = work->affinities.k;
    NES_RESERVE(&worker->arena, state->rows, (int64_t)count * width);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    NES_TRY(nes_buffer_resize(&worker->output.bytes, sizeof(uint64_t) * count * k, error));
    NES_TRY(nes_points_read(work->sorted, rows, &worker->input, state->rows, error));
    nes_queries queries = {
        state->rows, count, width, k, (int32_t)rows.first, worker->output.bytes.data};
    return nes_search_regions(worker, &state->searcher, &queries, &work->among, error);
}

static nes_status fill_neighbours(building *work, nes_error *error)
{
    const nes_points *sorted = work->sorted;
    int64_t worker_bytes =
        nes_points_bytes(sorted, work->part_rows + NES_SEARCH_TRAYS * NES_SPAN_CELLS) +
        work->part_rows *
            (nes_search_bytes(work->affinities.k, sorted->n_features) + 6 * work->affinities.k);
    nes_shelf shelf;
    nes_status status = nes_shelf_open(&shelf, work->engine, sorted->store,
                                       (nes_span){0, nes_store_count(sorted->store)},
                                       worker_bytes * work->engine->job.n_threads, error);
    work->among.shelf = &shelf;
    if (status == NES_OK)
        status = nes_store_fill(work->neighbours, worker_bytes, sizeof(finder), make_neighbours,
                                work, error);
    nes_shelf_close(&shelf);
    work->among.shelf = NULL;
    return status;
}

static nes_status note_radii(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const building *work = context;
    NES_TRY(nes_store_get(work->neighbours, item.index, &worker->input, error));
    const uint64_t *keys = worker->input.bytes.data;
    nes_span rows = rows_of(work, item.index, item.index);
    for (int64_t row = rows.first; row < rows.end; row++, keys += work->affinities.k) {
        int32_t count = nes_count_found(keys, work->affinities.k);
        work->radii[row] = count ? nes_key_distance(keys[count - 1]) : 0;
    }
    return NES_OK;
}

/* A crowded population is near to everyone: it fills the lists of a rare one beside it and would
 * drag those cells in. So a neighbour counts as nearer the wider its own neighbourhood is. */
static void discount_crowds(const float *radii, uint64_t *keys, int32_t count)
{
    float widest = 0;
    for (int32_t j = 0; j < count; j++)
        widest = NES_MAX(widest, radii[nes_key_id(keys[j])]);
    for (int32_t j = 0; j < count; j++) {
        int32_t id = nes_key_id(keys[j]);
        uint64_t key =
                     nes_key(nes_key_distance(keys[j]) + CROWD_DISCOUNT * (widest - radii[id]), id),
                 first = j ? keys[0] : key;
        keys[j] = NES_MAX(key, first);
        keys[0] = NES_MIN(key, first);
    }
}

static nes_status make_directed(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const building *work = context;
    NES_TRY(nes_store_get(work->neighbours, item.index, &worker->input, error));
    uint64_t *keys = worker->input.bytes.data;
    nes_span rows = rows_of(work, item.index, item.index);
    int32_t k = work->affinities.k;
    for (int64_t at = 0; at < (rows.end - rows.first) * k; at += k)
        discount_crowds(work->radii, keys + at, nes_count_found(keys + at, k));
    return nes_graph_calibrate(worker, keys, rows, k, work->affinities.perplexity, &worker->output,
                               error);
}

static nes_status fill_directed(building *work, nes_store_spec spec, nes_arena *arena,
                                nes_error *error)
{
    nes_engine *engine = work->engine;
    spec.compressed = false;
    spec.name = "affinities";
    NES_TRY(nes_store_open(engine, spec, &work->directed, error));
    if (nes_store_complete(work->directed))
        return NES_OK;
    spec.name = "neighbours";
    spec.uneven = true;
    NES_TRY(nes_store_open(engine, spec, &work->neighbours, error));
    if (!nes_store_complete(work->neighbours))
        NES_TRY(fill_neighbours(work, error));
    nes_job_stage(&engine->job, "graph", work->sorted->n_cells, "cells");
    work->radii = NES_NEW(arena, float, work->sorted->n_cells);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    int64_t worker_bytes = 14 * work->part_rows * work->affinities.k;
    NES_TRY(nes_engine_run(engine, (nes_span){0, spec.n_records}, worker_bytes, 0, note_radii, work,
                           error));
    return nes_store_fill(work->directed, worker_bytes, 0, make_directed, work, error);
}

static nes_status get_directed(const building *work, nes_worker *worker, nes_item item,
                               int64_t part, nes_graph *graph, nes_error *error)
{
    if (item.worker == 0) /* a slab is long enough to keep a signal waiting */
        NES_TRY(nes_job_progress(&work->engine->job, work->sorted->n_cells, error));
    NES_TRY(nes_store_get(work->directed, part, &worker->input, error));
    *graph = nes_graph_view(&worker->input.head, worker->input.bytes.data);
    return NES_OK;
}

static nes_status make_slab(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const building *work = context;
    nes_incoming *incoming = worker->state;
    int64_t n_todo, n_parts = nes_store_count(work->directed);
    const int64_t *todo = nes_store_todo(work->graph, &n_todo);
    int64_t first = todo[0] + item.index * work->parts_per_slab;
    int64_t last = NES_MIN(first + work->parts_per_slab - 1, todo[n_todo - 1]);
    NES_TRY(nes_incoming_begin(incoming, &worker->arena, rows_of(work, first, last), error));
    nes_graph graph;
    for (int64_t part = 0; part < n_parts; part++) {
        NES_TRY(get_directed(work, worker, item, part, &graph, error));
        nes_incoming_count(incoming, &graph);
    }
    NES_TRY(nes_incoming_reserve(incoming, &worker->arena, error));
    for (int64_t part = 0; part < n_parts; part++) {
        NES_TRY(get_directed(work, worker, item, part, &graph, error));
        nes_incoming_add(incoming, &graph);
    }
    for (const int64_t *part = todo; part < todo + n_todo; part++) {
        if (*part < first || *part > last)
            continue;
        NES_TRY(get_directed(work, worker, item, *part, &graph, error));
        NES_TRY(nes_graph_symmetrise(incoming, &graph, &worker->output, error));
        NES_TRY(nes_store_put(work->graph, *part, &worker->output, error));
    }
    return NES_OK;
}

static nes_status fill_graph(building *work, nes_error *error)
{
    const nes_engine *engine = work->engine;
    int64_t n_todo, n_threads = engine->job.n_threads;
    const int64_t *todo = nes_store_todo(work->graph, &n_todo);
    int64_t n_parts = n_todo ? todo[n_todo - 1] - todo[0] + 1 : 0;
    int64_t part_bytes = work->part_rows * (6 * (int64_t)work->affinities.k + 4),
            fixed = 8 * part_bytes;
    int64_t fit = (nes_spare_bytes(engine) / n_threads - fixed) / part_bytes * 3 / 4;
    work->parts_per_slab = NES_MAX(NES_MIN(nes_divide_up(n_parts, n_threads), fit), 4);
    NES_TRY(nes_engine_run(engine, (nes_span){0, nes_divide_up(n_parts, work->parts_per_slab)},
                           work->parts_per_slab * part_bytes + fixed, sizeof(nes_incoming),
                           make_slab, work, error));
    return nes_store_publish(work->graph, error);
}

nes_status nes_build_whole_graph(nes_engine *engine, const nes_points *sorted,
                                 const nes_regions *regions, nes_store **graph, nes_error *error)
{
    const nes_settings *settings = &engine->job.settings;
    building work = {engine,
                     sorted,
                     {regions},
                     nes_whole_affinities(settings, sorted->n_cells),
                     nes_graph_part_rows(sorted->n_cells)};
    nes_store_spec spec = {"graph", nes_whole_graph_key(settings, sorted),
                           nes_divide_up(sorted->n_cells, work.part_rows), true};
    nes_job_stage(&engine->job, "neighbours", sorted->n_cells, "cells");
    NES_TRY(nes_store_open(engine, spec, graph, error));
    work.graph = *graph;
    nes_arena arena = {0};
    nes_status status =
        nes_store_complete(*graph) ? NES_OK : fill_directed(&work, spec, &arena, error);
    nes_arena_free(&arena);
    nes_store_close(work.neighbours);
    if (status == NES_OK) {
        nes_store_remove(engine, "neighbours");
        status = fill_graph(&work, error);
    }
    nes_store_close(work.directed);
    if (status == NES_OK)
        nes_store_remove(engine, "affinities");
    return status;
}
