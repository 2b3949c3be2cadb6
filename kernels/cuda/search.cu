/* Nearest neighbours and their calibration. A thread takes one query through one piece of a visit
 * and keeps a heap of its own; a second kernel merges each query's heaps. Keys have one total
 * order, so the result does not depend on how the work was cut. */
#include "cuda/lane.cuh"

#include <algorithm>
#include <new>
#include <vector>

enum { QUERIES = 64, POINTS = 32, FEATURES = 32, PIECE_POINTS = 1024, MOST_KEYS = 1 << 23 };

/* The work of one block: the pairs from first_pair on. */
struct piece {
    const float *points;
    int32_t n_points, first_id, first_pair, n_pairs;
};

/* A max-heap of k keys whose slots are `stride` apart. It starts full of NES_NO_NEIGHBOUR. */
struct heap {
    uint64_t *keys;
    int64_t stride;
    int32_t k;

    __device__ void replace_top(uint64_t key) const
    {
        int32_t at = 0;
        for (int32_t child; (child = 2 * at + 1) < k; at = child) {
            uint64_t larger = keys[child * stride];
            if (child + 1 < k && keys[(child + 1) * stride] > larger)
                larger = keys[++child * stride];
            if (larger <= key)
                break;
            keys[at * stride] = larger;
        }
        keys[at * stride] = key;
    }
};

/* sums[p] = the squared distance from `query` to the point first + p. The whole block calls it. */
static __device__ void measure(const piece &work, int32_t first, const float *query, int32_t width,
                               float *sums)
{
    __shared__ __align__(16) float tile[FEATURES][POINTS + 4];
    for (int32_t start = 0; start < width; start += FEATURES) {
        int32_t count = min((int32_t)FEATURES, width - start);
        __syncthreads();
        for (int at = threadIdx.x; at < POINTS * FEATURES; at += QUERIES) {
            int p = at / FEATURES, f = at % FEATURES;
            tile[f][p] = first + p < work.n_points && f < count
                             ? work.points[(int64_t)(first + p) * width + start + f]
                             : 0;
        }
        __syncthreads();
        for (int f = 0; f < count; f++) {
            float value = query[start + f];
#pragma unroll
            for (int p = 0; p < POINTS; p++)
                sums[p] = fmaf(value - tile[f][p], value - tile[f][p], sums[p]);
        }
    }
}

static __global__ void __launch_bounds__(QUERIES)
    scan_pieces(nes_search search, const piece *pieces, const int32_t *pair_queries, uint64_t *keys,
                int32_t n_pairs)
{
    const piece work = pieces[blockIdx.x];
    bool active = (int32_t)threadIdx.x < work.n_pairs;
    int32_t pair = work.first_pair + (active ? threadIdx.x : 0), query = pair_queries[pair];
    int32_t own_id = search.first_id < 0 ? -1 : search.first_id + query;
    heap best = {keys + pair, n_pairs, search.k};
    for (int32_t slot = 0; active && slot < search.k; slot++)
        best.keys[slot * best.stride] = NES_NO_NEIGHBOUR;
    uint64_t limit = active ? search.found[(int64_t)query * search.k + search.k - 1] : 0;
    for (int32_t first = 0; first < work.n_points; first += POINTS) {
        float sums[POINTS] = {};
        measure(work, first, search.queries + (int64_t)query * search.n_features, search.n_features,
                sums);
#pragma unroll
        for (int p = 0; p < POINTS; p++) {
            int32_t id = work.first_id + first + p;
            if (nes_key(sums[p], id) < limit && first + p < work.n_points && id != own_id) {
                best.replace_top(nes_key(sums[p], id));
                limit = best.keys[0] < limit ? best.keys[0] : limit;
            }
        }
    }
}

/* A sorted row, read backwards, is a heap; taking its top again and again sorts it anew. */
static __global__ void merge_pairs(nes_search search, const int32_t *starts, const int32_t *pairs,
                                   const uint64_t *keys, int32_t n_pairs)
{
    int64_t query = thread_index();
    if (query >= search.n_queries || starts[query] == starts[query + 1])
        return;
    uint64_t *row = search.found + query * search.k;
    for (int32_t low = 0, high = search.k - 1; low < high; low++, high--) {
        uint64_t kept = row[low];
        row[low] = row[high];
        row[high] = kept;
    }
    heap best = {row, 1, search.k};
    for (int32_t at = starts[query]; at < starts[query + 1]; at++)
        for (int64_t slot = 0; slot < search.k; slot++)
            if (keys[slot * n_pairs + pairs[at]] < row[0])
                best.replace_top(keys[slot * n_pairs + pairs[at]]);
    while (--best.k > 0) {
        uint64_t last = row[best.k];
        row[best.k] = row[0];
        best.replace_top(last);
    }
}

struct round_of_pieces {
    std::vector<piece> pieces;
    std::vector<int32_t> pair_queries;
};

static void run_round(nes_lane *lane, const nes_search &resident, round_of_pieces *round)
{
    int32_t n_pairs = (int32_t)round->pair_queries.size();
    std::vector<int32_t> starts(resident.n_queries + 2), pairs(n_pairs);
    for (int32_t query : round->pair_queries)
        starts[query + 2]++;
    for (int32_t query = 0; query < resident.n_queries; query++)
        starts[query + 2] += starts[query + 1];
    for (int32_t pair = 0; pair < n_pairs; pair++)
        pairs[starts[round->pair_queries[pair] + 1]++] = pair;

    int n_taken = lane->n_taken;
    const piece *pieces = take_copy(lane, round->pieces.data(), (int64_t)round->pieces.size());
    const int32_t *pair_queries = take_copy(lane, round->pair_queries.data(), n_pairs);
    uint64_t *keys = take<uint64_t>(lane, (int64_t)n_pairs * resident.k);
    launch(lane, scan_pieces, (unsigned)round->pieces.size(), QUERIES, resident, pieces,
           pair_queries, keys, n_pairs);
    const int32_t *resident_starts = take_copy(lane, starts.data(), resident.n_queries + 1);
    const int32_t *resident_pairs = take_copy(lane, pairs.data(), n_pairs);
    launch(lane, merge_pairs, blocks_for(resident.n_queries, QUERIES), QUERIES, resident,
           resident_starts, resident_pairs, keys, n_pairs);
    lane->n_taken = n_taken;
    round->pieces.clear();
    round->pair_queries.clear();
}

static void run_visits(nes_lane *lane, const nes_search &resident)
{
    round_of_pieces round;
    int32_t piece_points = std::max<int32_t>(PIECE_POINTS, 8 * resident.k);
    /* The heaps of 64 lanes take at most a quarter of the GPU. */
    size_t most_keys =
        std::clamp<int64_t>(lane->backend->memory_bytes / (4 * 64 * 8), MOST_KEYS / 16, MOST_KEYS);
    for (const nes_visit *visit = resident.visits; visit < resident.visits + resident.n_visits;
         visit++) {
        for (int64_t first = 0; first < visit->n_points; first += piece_points) {
            for (int32_t start = 0; start < visit->n_queries; start += QUERIES) {
                int32_t count = std::min<int32_t>(QUERIES, visit->n_queries - start);
                round.pieces.push_back(
                    {visit->points + first * resident.n_features,
                     (int32_t)std::min<int64_t>(piece_points, visit->n_points - first),
                     visit->first_id + (int32_t)first, (int32_t)round.pair_queries.size(), count});
                for (int32_t at = start; at < start + count; at++)
                    round.pair_queries.push_back(visit->queries ? visit->queries[at] : at);
                if (round.pair_queries.size() * resident.k >= most_keys)
                    run_round(lane, resident, &round);
            }
        }
    }
    if (!round.pieces.empty())
        run_round(lane, resident, &round);
}

nes_status gpu_search(nes_lane *lane, const nes_search *search, nes_error *error)
{
    begin(lane);
    int64_t n_keys = (int64_t)search->n_queries * search->k;
    nes_search resident = *search;
    resident.queries =
        take_copy(lane, search->queries, (int64_t)search->n_queries * search->n_features);
    resident.found = take_copy(lane, search->found, n_keys);
    try {
        run_visits(lane, resident);
    } catch (const std::bad_alloc &) {
        return NES_FAIL_MEMORY(error);
    }
    copy_out(lane, search->found, resident.found, n_keys * sizeof *search->found);
    return finish(lane, error);
}

static __global__ void calibrate_rows(const uint64_t *found, int32_t n_rows, int32_t k,
                                      float perplexity, float *p)
{
    if (thread_index() >= n_rows)
        return;
    const uint64_t *keys = found + thread_index() * k;
    float *row = p + thread_index() * k, mean = 0;
    int32_t n = nes_count_found(keys, k);
    for (int32_t j = 0; j < n; j++)
        mean += row[j] = nes_key_distance(keys[j]) - nes_key_distance(keys[0]);
    float unit = mean > 1e-30F ? (float)n / mean : 0, beta = 0, sum = 1;
    nes_entropy_root root = nes_entropy_start();
    for (int step = 0; n && step < NES_ENTROPY_STEPS; step++) {
        float first = 0, second = 0;
        beta = expf(root.u);
        sum = 0;
        for (int32_t j = 0; j < n; j++) {
            float t = row[j] * unit, term = expf(-beta * t);
            sum += term;
            first += term * t;
            second += term * t * t;
        }
        if (nes_entropy_step(&root, beta, sum, first, second, logf(perplexity)))
            break;
    }
    for (int32_t j = 0; j < k; j++)
        row[j] = j < n ? expf(-beta * (row[j] * unit)) / sum : 0;
}

nes_status gpu_calibrate(nes_lane *lane, const uint64_t *found, int32_t n_rows, int32_t k,
                         float perplexity, float *p, nes_error *error)
{
    begin(lane);
    int64_t count = (int64_t)n_rows * k;
    const uint64_t *keys = take_copy(lane, found, count);
    float *rows = take<float>(lane, count);
    launch(lane, calibrate_rows, blocks_for(n_rows, QUERIES), QUERIES, keys, n_rows, k, perplexity,
           rows);
    copy_out(lane, p, rows, count * sizeof *p);
    return finish(lane, error);
}
