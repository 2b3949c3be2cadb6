/* A refinement step. With the cells sorted into strips, a vector of neighbours in that order meets
 * the same few runs of sources, one for each strip around it. */
#include "cpu/strips.h"

INLINE void add_run(const sorted_cells *sorted, int dims, int32_t first, int32_t end,
                    const vec *own, vec *totals)
{
    nes_run_of_sources run = nes_sources_in(sorted->motion, first, end);
    float at_reach = 1 / (1 + sorted->motion->reach * sorted->motion->reach);
    vec sums[NES_MAX_DIMS + 1] = {0};
    for (int64_t source = run.start; source < end; source += run.stride) {
        vec delta[NES_MAX_DIMS], s = v_set(1);
        UNROLLED_FOR (int d = 0; d < dims; d++) {
            delta[d] = own[d] - sorted->planes[d][source];
            s = v_fma(delta[d], delta[d], s);
        }
        vec q = v_max(v_reciprocal(s) - at_reach, v_set(0));
        q *= q;
        UNROLLED_FOR (int d = 0; d < dims; d++)
            sums[d] = v_fma(q, delta[d], sums[d]);
        sums[dims] += q;
    }
    UNROLLED_FOR (int d = 0; d <= dims; d++)
        totals[d] += sums[d] * run.weight;
}

/* The push on a vector of places that lie close together, then its stiffness. */
INLINE void push_vector(const sorted_cells *sorted, int dims, const vec *own, vec *sums)
{
    float low[NES_MAX_DIMS], high[NES_MAX_DIMS], reach = sorted->motion->reach;
    UNROLLED_FOR (int d = 0; d < dims; d++) {
        low[d] = -v_greatest(-own[d]);
        high[d] = v_greatest(own[d]);
    }
    nes_window window = nes_window_of(&sorted->bins, reach, dims, low, high);
    for (int32_t z = window.first[2]; z <= window.last[2]; z++) {
        for (int32_t y = window.first[1]; y <= window.last[1]; y++) {
            int32_t from, to;
            nes_bins_within(&sorted->bins, reach, &window, y, z, &from, &to);
            add_run(sorted, dims, sorted->starts[from], sorted->starts[to], own, sums);
        }
    }
}

INLINE void prefetch_push(const sorted_cells *sorted, int dims, int32_t at)
{
    __builtin_prefetch(sorted->motion->next + (int64_t)sorted->cells[at] * dims, 1, 2);
    __builtin_prefetch(sorted->motion->stiffness + sorted->cells[at], 1, 2);
}

/* The `count` sorted cells from `at`, at most a vector. */
INLINE void push_cells(const sorted_cells *sorted, int dims, int32_t at, int count)
{
    vec own[NES_MAX_DIMS], sums[NES_MAX_DIMS + 1] = {0};
    UNROLLED_FOR (int d = 0; d < dims; d++)
        own[d] = v_keep(v_first(count), v_load(sorted->planes[d] + at)) +
                 v_keep(~v_first(count), v_set(sorted->planes[d][at]));
    for (int lane = 0; lane < count; lane++)
        prefetch_push(sorted, dims, at + lane);
    push_vector(sorted, dims, own, sums);
    for (int lane = 0; lane < count; lane++) {
        int64_t cell = sorted->cells[at + lane];
        UNROLLED_FOR (int d = 0; d < dims; d++)
            sorted->motion->next[cell * dims + d] = sums[d][lane];
        sorted->motion->stiffness[cell] = sums[dims][lane];
    }
}

/* While few cells repel, a bin in 2-D holds far more cells than it takes nodes to sample the push
 * over it, at three to a width of the kernel. */
enum { NODES_PER_UNIT = 3, MOST_NODES = 256 };
typedef float node __attribute__((vector_size(16)));

INLINE int nodes_along(const nes_bins *bins, int axis)
{
    return (int)fminf(NODES_PER_UNIT / bins->per_unit[axis] + 1.9F, MOST_NODES);
}

/* The sorted cells [first, end) of the bin in that column and strip. */
static void push_crowd(const sorted_cells *sorted, int32_t column, int32_t strip, int32_t first,
                       int32_t end)
{
    const nes_bins *bins = &sorted->bins;
    int counts[] = {nodes_along(bins, 0), nodes_along(bins, 1)}, n_nodes = counts[0] * counts[1];
    float corner[2], per_unit[2];
    for (int d = 0; d < 2; d++) {
        corner[d] = bins->low[d] + (float)(d ? strip : column) / bins->per_unit[d];
        per_unit[d] = bins->per_unit[d] * (float)(counts[d] - 1);
    }
    node nodes[MOST_NODES];
    for (int at = 0, x = 0, y = 0; at < n_nodes; at += LANES) {
        float own[2][LANES];
        vec sums[3] = {0};
        for (int lane = 0; lane < LANES; lane++) {
            own[0][lane] = corner[0] + (float)x / per_unit[0];
            own[1][lane] = corner[1] + (float)y / per_unit[1];
            x = x + 1 < counts[0] ? x + 1 : 0;
            y += !x && y + 1 < counts[1];
        }
        push_vector(sorted, 2, (vec[]){v_load(own[0]), v_load(own[1])}, sums);
        for (int lane = 0; lane < LANES; lane++)
            nodes[at + lane] = (node){sums[0][lane], sums[1][lane], sums[2][lane]};
    }
    for (int32_t at = first; at < end; at++) {
        prefetch_push(sorted, 2, NES_MIN(at + 24, end - 1));
        float share[2];
        int below[2];
        UNROLLED_FOR (int d = 0; d < 2; d++) {
            share[d] = (sorted->planes[d][at] - corner[d]) * per_unit[d];
            below[d] = NES_CLAMP((int)share[d], 0, counts[d] - 2);
            share[d] -= (float)below[d];
        }
        const node *low = nodes + below[1] * counts[0] + below[0], *high = low + counts[0];
        node left = low[0] + (high[0] - low[0]) * share[1],
             right = low[1] + (high[1] - low[1]) * share[1],
             push = left + (right - left) * share[0];
        memcpy(sorted->motion->next + 2 * (int64_t)sorted->cells[at], &push, 2 * sizeof(float));
        sorted->motion->stiffness[sorted->cells[at]] = push[2];
    }
}

INLINE bool holds_any(const sorted_cells *sorted, int32_t at, int32_t stop, int32_t first,
                      int32_t end)
{
    while (at < stop && (sorted->cells[at] < first || sorted->cells[at] >= end))
        at++;
    return at < stop;
}

/* The strip is cut into crowds and vectors in one way, whatever the parts and the cells wanted. */
INLINE void push_strip(const sorted_cells *sorted, int dims, int32_t strip, int32_t part,
                       int32_t n_parts, int32_t first, int32_t end)
{
    const nes_bins *bins = &sorted->bins;
    const int32_t *starts = sorted->starts + strip * bins->counts[0];
    int32_t n_nodes = nodes_along(bins, 0) * nodes_along(bins, 1),
            strip_end = starts[bins->counts[0]];
    bool smooth = dims == 2 && sorted->motion->stride > 1 && n_nodes <= MOST_NODES;
    for (int32_t at = starts[0], piece = 0, stop; at < strip_end; at = stop, piece++) {
        int32_t column = nes_bin_along(bins, 0, sorted->planes[0][at]);
        bool crowd = smooth && starts[column + 1] - at > n_nodes * 5 / 4;
        stop = crowd ? starts[column + 1] : at + NES_MIN(LANES, strip_end - at);
        if (piece % n_parts != part || !holds_any(sorted, at, stop, first, end))
            continue;
        if (crowd)
            push_crowd(sorted, column, strip, at, stop);
        else
            push_cells(sorted, dims, at, stop - at);
    }
}

INLINE void repel(const sorted_cells *sorted, int dims, int32_t first, int32_t end)
{
    int32_t n_strips = sorted->n_bins / sorted->bins.counts[0];
    int32_t n_parts = 8 * omp_get_num_threads() / n_strips + 1;
#pragma omp for schedule(dynamic)
    for (int32_t piece = 0; piece < n_strips * n_parts; piece++)
        push_strip(sorted, dims, piece / n_parts, piece % n_parts, n_parts, first, end);
}

nes_status CPU(repel)(nes_lane *lane, const nes_motion *motion, int32_t first, int32_t end,
                      nes_error *error)
{
    sorted_cells sorted;
    NES_TRY(CPU(sort_cells)(lane, motion, &sorted, error));
    PARALLEL(lane)
    {
        if (motion->dims == 2)
            repel(&sorted, 2, first, end);
        else
            repel(&sorted, 3, first, end);
    }
    return NES_OK;
}

enum { ROWS = 256 };

INLINE void move_rows(nes_motion motion, int dims, const nes_graph *graph, int32_t first)
{
    float pull[ROWS * (NES_MAX_DIMS + 1)];
    int32_t count = NES_MIN(ROWS, graph->n_rows - first);
    motion.dims = dims; /* a constant for the compiler */
    CPU(attract)(graph, first, first + count, motion.places, dims, true, false, pull);
    for (int32_t i = 0; i < count; i++)
        nes_move_cell(&motion, graph->first_row + first + i, pull + i * (dims + 1),
                      pull[i * (dims + 1) + dims]);
}

nes_status CPU(move)(nes_lane *lane, const nes_motion *motion, const nes_graph *graph,
                     nes_error *error)
{
    (void)lane, (void)error;
    for (int32_t first = 0; first < graph->n_rows; first += ROWS) {
        if (motion->dims == 2)
            move_rows(*motion, 2, graph, first);
        else
            move_rows(*motion, 3, graph, first);
    }
    return NES_OK;
}
