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

/* The push on the `count` sorted cells from `at`, which lie in one strip. */
INLINE void push_vector(const sorted_cells *sorted, int dims, int32_t at, int count, vec *sums)
{
    vec own[NES_MAX_DIMS];
    float low[NES_MAX_DIMS], high[NES_MAX_DIMS], reach = sorted->motion->reach;
    UNROLLED_FOR (int d = 0; d < dims; d++) {
        own[d] = v_keep(v_first(count), v_load(sorted->planes[d] + at)) +
                 v_keep(~v_first(count), v_set(sorted->planes[d][at]));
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

INLINE void push_strip(const sorted_cells *sorted, int dims, int32_t strip, int32_t part,
                       int32_t n_parts, int32_t first, int32_t end)
{
    const nes_motion *motion = sorted->motion;
    int32_t across = sorted->bins.counts[0], strip_end = sorted->starts[(strip + 1) * across];
    for (int32_t at = sorted->starts[strip * across] + part * LANES; at < strip_end;
         at += n_parts * LANES) {
        int count = NES_MIN(LANES, strip_end - at);
        ivec cells = (ivec)v_load(sorted->cells + at);
        vec wanted = v_keep(v_first(count) & (cells >= first) & (cells < end), v_set(-1));
        if (!v_not_above(wanted, v_set(-1)))
            continue;
        vec sums[NES_MAX_DIMS + 1] = {0};
        for (int lane = 0; lane < count; lane++) {
            __builtin_prefetch(motion->next + (int64_t)sorted->cells[at + lane] * dims, 1, 2);
            __builtin_prefetch(motion->stiffness + sorted->cells[at + lane], 1, 2);
        }
        push_vector(sorted, dims, at, count, sums);
        for (int lane = 0; lane < count; lane++) {
            int64_t cell = sorted->cells[at + lane];
            UNROLLED_FOR (int d = 0; d < dims; d++)
                motion->next[cell * dims + d] = sums[d][lane];
            motion->stiffness[cell] = sums[dims][lane];
        }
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
