/* A refinement step. CUB sorts the cells by bin; a thread then takes one cell through the strips
 * around it, and neighbouring threads read nearly the same sources. */
#include "cuda/attract.cuh"

#include <cub/device/device_radix_sort.cuh>

enum { BOUND_BLOCKS = 128 };

struct bounds {
    float low[NES_MAX_DIMS], high[NES_MAX_DIMS];

    __host__ __device__ void add(const float *lows, const float *highs, int dims)
    {
        for (int d = 0; d < NES_MAX_DIMS; d++) {
            low[d] = d < dims ? fminf(low[d], lows[d]) : 0;
            high[d] = d < dims ? fmaxf(high[d], highs[d]) : 0;
        }
    }
};

static __global__ void find_bounds(nes_motion motion, bounds *by_block)
{
    __shared__ bounds all[BLOCK];
    bounds own = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (int64_t cell = thread_index(); cell < motion.n_cells; cell += (int64_t)gridDim.x * BLOCK)
        own.add(motion.places + cell * motion.dims, motion.places + cell * motion.dims,
                motion.dims);
    all[threadIdx.x] = own;
    for (unsigned distance = BLOCK / 2; distance; distance /= 2) {
        __syncthreads();
        if (threadIdx.x < distance)
            all[threadIdx.x].add(all[threadIdx.x + distance].low, all[threadIdx.x + distance].high,
                                 motion.dims);
    }
    if (threadIdx.x == 0)
        by_block[blockIdx.x] = all[0];
}

struct sorted_cells {
    nes_bins bins;
    int32_t n_bins;
    const uint32_t *keys;
    const int32_t *cells;
    int32_t *starts;
    float *places;
};

static __global__ void name_bins(nes_motion motion, nes_bins bins, uint32_t *keys, int32_t *cells)
{
    int64_t cell = thread_index();
    if (cell >= motion.n_cells)
        return;
    keys[cell] = (uint32_t)nes_bin_of(&bins, motion.places + cell * motion.dims, motion.dims);
    cells[cell] = (int32_t)cell;
}

/* Thread i copies the i-th sorted cell's place, and finds where bin i starts. */
static __global__ void index_bins(nes_motion motion, sorted_cells sorted)
{
    int64_t at = thread_index();
    for (int d = 0; at < motion.n_cells && d < motion.dims; d++)
        sorted.places[at * motion.dims + d] =
            motion.places[(int64_t)sorted.cells[at] * motion.dims + d];
    if (at > sorted.n_bins)
        return;
    int32_t low = 0;
    for (int32_t high = motion.n_cells; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (sorted.keys[middle] < at)
            low = middle + 1;
        else
            high = middle;
    }
    sorted.starts[at] = low;
}

template <int DIMS>
static __global__ void push_cells(nes_motion motion, sorted_cells sorted, int32_t first,
                                  int32_t end)
{
    int64_t at = thread_index(), cell = at < motion.n_cells ? sorted.cells[at] : -1;
    if (cell < first || cell >= end)
        return;
    const nes_bins &bins = sorted.bins;
    float own[DIMS], sums[DIMS] = {}, stiffness = 0,
                     at_reach = 1 / (1 + motion.reach * motion.reach);
    for (int d = 0; d < DIMS; d++)
        own[d] = sorted.places[at * DIMS + d];
    nes_window window = nes_window_of(&bins, motion.reach, DIMS, own, own);
    for (int32_t z = window.first[2]; z <= window.last[2]; z++) {
        for (int32_t y = window.first[1]; y <= window.last[1]; y++) {
            int32_t from, to;
            nes_bins_within(&bins, motion.reach, &window, y, z, &from, &to);
            int32_t stop = sorted.starts[to];
            nes_run_of_sources run = nes_sources_in(&motion, sorted.starts[from], stop);
            for (int64_t source = run.start; source < stop; source += run.stride) {
                float delta[DIMS], s = 1;
                for (int d = 0; d < DIMS; d++) {
                    delta[d] = own[d] - sorted.places[source * DIMS + d];
                    s += delta[d] * delta[d];
                }
                float q = fmaxf(__fdividef(1, s) - at_reach, 0), weight = q * q * run.weight;
                for (int d = 0; d < DIMS; d++)
                    sums[d] += weight * delta[d];
                stiffness += weight;
            }
        }
    }
    for (int d = 0; d < DIMS; d++)
        motion.next[cell * DIMS + d] = sums[d];
    motion.stiffness[cell] = stiffness;
}

static nes_bins plan_bins(nes_lane *lane, const nes_motion *motion)
{
    bounds by_block[BOUND_BLOCKS] = {}, *resident = take<bounds>(lane, BOUND_BLOCKS);
    unsigned n_blocks = min(blocks_for(motion->n_cells, BLOCK), (unsigned)BOUND_BLOCKS);
    launch(lane, find_bounds, n_blocks, BLOCK, *motion, resident);
    copy_out(lane, by_block, resident, n_blocks * sizeof *resident);
    for (unsigned block = 1; block < n_blocks; block++)
        by_block[0].add(by_block[block].low, by_block[block].high, motion->dims);
    return nes_bins_of(motion, by_block[0].low, by_block[0].high);
}

nes_status gpu_repel(nes_lane *lane, const nes_motion *motion, int32_t first, int32_t end,
                     nes_error *error)
{
    begin(lane);
    int32_t n = motion->n_cells;
    sorted_cells sorted = {plan_bins(lane, motion)};
    sorted.n_bins = sorted.bins.counts[0] * sorted.bins.counts[1] * sorted.bins.counts[2];
    sorted.starts = take<int32_t>(lane, nes_most_bins(n) + 1);
    sorted.places = take<float>(lane, (int64_t)n * motion->dims);
    uint32_t *keys = take<uint32_t>(lane, 2 * (int64_t)n);
    int32_t *cells = take<int32_t>(lane, 2 * (int64_t)n);
    NES_TRY(report(lane, error));
    launch(lane, name_bins, blocks_for(n, BLOCK), BLOCK, *motion, sorted.bins, keys, cells);

    /* The sort is stable, so cells of one bin stay in order, as on the CPU. */
    size_t scratch_bytes = 0;
    int n_bits = 32 - __builtin_clz((unsigned)sorted.n_bins);
    auto sort = [&](void *scratch) {
        return cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, keys + n, cells,
                                               cells + n, n, 0, n_bits, lane->stream);
    };
    check(lane, sort(nullptr));
    void *scratch = take_bytes(lane, scratch_bytes);
    NES_TRY(report(lane, error));
    check(lane, sort(scratch));
    sorted.keys = keys + n;
    sorted.cells = cells + n;
    launch(lane, index_bins, blocks_for(max(n, sorted.n_bins + 1), BLOCK), BLOCK, *motion, sorted);
    launch(lane, motion->dims == 2 ? push_cells<2> : push_cells<3>, blocks_for(n, BLOCK), BLOCK,
           *motion, sorted, first, end);
    return finish(lane, error);
}

static __global__ void move_cells(nes_motion motion, nes_graph graph)
{
    int64_t row = thread_index() / ROW_THREADS;
    pull pulled = attract(graph, row, motion.places, motion.dims, true);
    if (threadIdx.x % ROW_THREADS == 0 && row < graph.n_rows)
        nes_move_cell(&motion, graph.first_row + row, pulled.along, pulled.stiffness);
}

nes_status gpu_move(nes_lane *lane, const nes_motion *motion, const nes_graph *graph,
                    nes_error *error)
{
    begin(lane);
    launch(lane, move_cells, blocks_for((int64_t)graph->n_rows * ROW_THREADS, BLOCK), BLOCK,
           *motion, *graph);
    return finish(lane, error);
}
