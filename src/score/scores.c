/* The neighbours of the sampled cells are exact: a sweep over all cells, in pieces, finds them. */
#include "score/scores.h"

#include "score/tree.h"

#include <stdlib.h>

enum { NEIGHBOURS = 10, LABEL_QUERIES = 30000, DISTANCE_CELLS = 1000, PAIRS_PER_CALL = 1 << 28 };
/* Fewer queries do not repay a tree. */
enum { MANY_QUERIES = 1024, TREE_DIMS = 3, TREE_CELLS = 1 << 18 };

/* Some cells and, once swept, the NEIGHBOURS + 1 nearest of each, itself usually among them. */
typedef struct sweep {
    const nes_engine *engine;
    const nes_points *points;
    const int32_t *cells;
    int32_t count;
    float *rows;
    uint64_t *found;
} sweep;

static nes_search search_of(const sweep *work, const nes_visit *visit)
{
    return (nes_search){
        work->rows, work->count, work->points->n_features, NEIGHBOURS + 1, -1, visit,
        1,          work->found};
}

static nes_status sweep_by_trees(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    (void)item;
    const sweep *work = context;
    const nes_points *points = work->points;
    uint64_t *nodes = NES_NEW(&worker->arena, uint64_t, NES_MIN(TREE_CELLS, points->n_cells));
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    for (int64_t first = 0; first < points->n_cells; first += TREE_CELLS) {
        NES_TRY(nes_job_progress(&work->engine->job, first, error));
        nes_visit visit = {points->memory + first * points->n_features,
                           (int32_t)NES_MIN(TREE_CELLS, points->n_cells - first), (int32_t)first,
                           NULL, work->count};
        nes_search search = search_of(work, &visit);
        nes_search_by_tree(&search, nodes);
    }
    return NES_OK;
}

static nes_status sweep_points(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    (void)item;
    const sweep *work = context;
    const nes_points *points = work->points;
    int64_t most = NES_MIN(8 * NES_MIB / nes_points_bytes(points, 1), PAIRS_PER_CALL / work->count);
    int64_t step = nes_round_up(most + 1, NES_SPAN_CELLS);
    float *rows =
        NES_NEW(&worker->arena, float, NES_MIN(step, points->n_cells) * points->n_features);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    nes_mirror mirror = {0};
    for (int64_t first = 0; first < points->n_cells; first += step) {
        nes_span some = {first, NES_MIN(first + step, points->n_cells)};
        NES_TRY(nes_job_progress(&work->engine->job, first, error));
        NES_TRY(nes_points_read(points, some, &worker->input, rows, error));
        NES_TRY(worker->ops->upload(worker->lane, &mirror, rows,
                                    nes_points_bytes(points, some.end - first), error));
        nes_visit visit = {mirror.data, (int32_t)(some.end - first), (int32_t)first, NULL,
                           work->count};
        nes_search search = search_of(work, &visit);
        NES_TRY(worker->ops->search(worker->lane, &search, error));
    }
    return NES_OK;
}

/* Gathers `n_rows` of the cells and finds the neighbours of the first `count`. */
static nes_status run_sweep(sweep *work, int64_t n_rows, nes_arena *arena, nes_error *error)
{
    work->rows = NES_NEW(arena, float, n_rows * work->points->n_features);
    work->found = NES_NEW(arena, uint64_t, (int64_t)work->count * (NEIGHBOURS + 1));
    NES_TRY(NES_CHECK_ARENA(arena, error));
    memset(work->found, 0xff, sizeof(uint64_t) * work->count * (NEIGHBOURS + 1));
    NES_TRY(nes_points_gather(work->engine, work->points, work->cells, n_rows, work->rows, error));
    bool by_trees = work->count >= MANY_QUERIES && work->points->memory &&
                    work->points->n_features <= TREE_DIMS;
    return nes_engine_run(work->engine, (nes_span){0, 1}, 0, 0,
                          by_trees ? sweep_by_trees : sweep_points, work, error);
}

static int neighbours_of(const sweep *work, int64_t query, int32_t *ids)
{
    int count = 0;
    const uint64_t *found = work->found + query * (NEIGHBOURS + 1);
    for (int at = 0; at <= NEIGHBOURS && count < NEIGHBOURS && found[at] != NES_NO_NEIGHBOUR; at++)
        if (nes_key_id(found[at]) != work->cells[query])
            ids[count++] = nes_key_id(found[at]);
    return count;
}

static double recall_of(const sweep *space, const sweep *map)
{
    double kept = 0, total = 0;
    for (int32_t query = 0; query < space->count; query++) {
        int32_t before[NEIGHBOURS], after[NEIGHBOURS];
        int n_before = neighbours_of(space, query, before),
            n_after = neighbours_of(map, query, after);
        for (int i = 0; i < n_before; i++)
            for (int j = 0; j < n_after; j++)
                kept += before[i] == after[j];
        total += n_before;
    }
    return kept / total;
}

/* Sorts by distance, 11 bits at a time; the result is in `spare`. */
static void sort_by_distance(uint64_t *keys, uint64_t *spare, int64_t count)
{
    enum { BITS = 11, DIGITS = 1 << BITS };
    for (int shift = 32; shift < 64; shift += BITS) {
        int32_t starts[DIGITS + 1] = {0};
        for (int64_t at = 0; at < count; at++)
            starts[(keys[at] >> shift & (DIGITS - 1)) + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t at = 0; at < count; at++)
            spare[starts[keys[at] >> shift & (DIGITS - 1)]++] = keys[at];
        uint64_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
}

/* The centred ranks of the distances between the first n rows; ties share theirs. */
NES_VECTORISED static void rank_pairs(const sweep *work, int64_t n, uint64_t *keys, float *ranks)
{
    int64_t width = work->points->n_features, n_pairs = 0;
    for (const float *a = work->rows; a < work->rows + n * width; a += width) {
        for (const float *b = work->rows; b < a; b += width, n_pairs++) {
            float distance = 0;
#pragma omp simd reduction(+ : distance)
            for (int64_t f = 0; f < width; f++)
                distance += (a[f] - b[f]) * (a[f] - b[f]);
            keys[n_pairs] = nes_key(distance, (int32_t)n_pairs);
        }
    }
    uint64_t *sorted = keys + n_pairs;
    sort_by_distance(keys, sorted, n_pairs);
    for (int64_t first = 0, end = 0; first < n_pairs; first = end) {
        while (end < n_pairs && sorted[end] >> 32 == sorted[first] >> 32)
            end++;
        for (int64_t at = first; at < end; at++)
            ranks[nes_key_id(sorted[at])] = (float)(first + end - n_pairs) / 2;
    }
}

static nes_status score_structure(sweep *space, sweep *map, nes_arena *arena, json_t *scores,
                                  nes_error *error)
{
    int64_t n = NES_MIN(space->points->n_cells, DISTANCE_CELLS), n_pairs = n * (n - 1) / 2;
    int64_t n_rows = NES_MAX(n, space->count);
    space->cells = map->cells = nes_draw_cells(arena, 0, "scores", space->points->n_cells, n_rows);
    uint64_t *keys = NES_NEW(arena, uint64_t, 2 * n_pairs);
    float *before = NES_NEW(arena, float, n_pairs), *after = NES_NEW(arena, float, n_pairs);
    NES_TRY(run_sweep(space, n_rows, arena, error));
    NES_TRY(run_sweep(map, n_rows, arena, error));
    rank_pairs(space, n, keys, before);
    rank_pairs(map, n, keys, after);
    double both = 0, first = 0, second = 0;
    for (int64_t pair = 0; pair < n_pairs; pair++) {
        both += (double)before[pair] * after[pair];
        first += (double)before[pair] * before[pair];
        second += (double)after[pair] * after[pair];
    }
    json_object_set_new(scores, "recall", json_real(recall_of(space, map)));
    json_object_set_new(scores, "cpd", json_real(both ? both / sqrt(first * second) : 0));
    return NES_OK;
}

nes_status nes_score_structure(const nes_engine *engine, const nes_points *points,
                               const nes_points *places, int64_t n_queries, json_t *scores,
                               nes_error *error)
{
    if (points->n_cells < 3)
        return NES_OK;
    int32_t count = (int32_t)NES_MIN(n_queries, points->n_cells);
    sweep space = {engine, points, .count = count}, map = {engine, places, .count = count};
    nes_arena arena = {0};
    nes_status status = score_structure(&space, &map, &arena, scores, error);
    nes_arena_free(&arena);
    return status;
}

/* The commonest code among the neighbours; a tie goes to the name that sorts first. */
static int32_t vote(const nes_annotation *labels, const int32_t *neighbours, int count)
{
    int32_t winner = -1;
    for (int i = 0, most = 0; i < count; i++) {
        int32_t code = labels->codes[neighbours[i]];
        int votes = 0;
        for (int j = 0; code >= 0 && j < count; j++)
            votes += labels->codes[neighbours[j]] == code;
        if (votes > most || (votes && votes == most &&
                             strcmp(nes_names_get(&labels->categories, code),
                                    nes_names_get(&labels->categories, winner)) < 0)) {
            most = votes;
            winner = code;
        }
    }
    return winner;
}

static nes_status score_labels(sweep *map, const nes_annotation *labels, nes_arena *arena,
                               json_t *scores, nes_error *error)
{
    int64_t n_kinds = labels->categories.count;
    map->cells = nes_draw_cells(arena, 0, "scores", map->points->n_cells, map->count);
    double *right = NES_NEW(arena, double, n_kinds), *seen = NES_NEW(arena, double, n_kinds);
    NES_TRY(run_sweep(map, map->count, arena, error));
    for (int32_t query = 0; query < map->count; query++) {
        int32_t neighbours[NEIGHBOURS], truth = labels->codes[map->cells[query]];
        if (truth < 0)
            continue;
        right[truth] += vote(labels, neighbours, neighbours_of(map, query, neighbours)) == truth;
        seen[truth]++;
    }
    double all_right = 0, all_seen = 0, shares = 0, n_seen = 0;
    for (int64_t kind = 0; kind < n_kinds; kind++) {
        all_right += right[kind];
        all_seen += seen[kind];
        shares += seen[kind] ? right[kind] / seen[kind] : 0;
        n_seen += seen[kind] > 0;
    }
    if (!n_seen)
        return NES_FAIL(error, NES_BAD_INPUT, "none of the %d sampled cells has a label",
                        map->count);
    json_object_set_new(scores, "accuracy", json_real(all_right / all_seen));
    json_object_set_new(scores, "macro", json_real(shares / n_seen));
    return NES_OK;
}

nes_status nes_score_labels(const nes_engine *engine, const nes_points *places,
                            const nes_annotation *labels, json_t *scores, nes_error *error)
{
    sweep map = {engine, places, .count = (int32_t)NES_MIN(LABEL_QUERIES, places->n_cells)};
    nes_arena arena = {0};
    nes_status status = score_labels(&map, labels, &arena, scores, error);
    nes_arena_free(&arena);
    return status;
}
