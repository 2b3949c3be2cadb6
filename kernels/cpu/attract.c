/* The attraction along W+, for training and for refinement. The neighbours' places are first
 * copied into a run by plain loads, which beat gather instructions, then read as vectors. */
#include "cpu/lane.h"

enum { STAGED = 1024 };

typedef struct stage {
    uint32_t first, end; /* the edges it holds */
    float places[(STAGED + NES_PAD) * NES_MAX_DIMS];
} stage;

/* Pairs in 2-D; in 3-D, one plane for each axis. */
INLINE void fill_stage(stage *held, const nes_graph *graph, uint32_t first, uint32_t last,
                       const float *places, int dims)
{
    held->first = first;
    held->end = NES_MIN(first + STAGED, last);
    const uint32_t *columns = graph->columns + first;
    uint32_t count = held->end - first + LANES;
    if (dims == 2) {
#pragma GCC unroll 8
        for (uint64_t e = 0; e < count; e++) {
            uint64_t pair;
            memcpy(&pair, places + 2 * (uint64_t)columns[e], sizeof pair);
            __asm__("" : "+r"(pair)); /* or the compiler would assemble vectors, lane by lane */
            memcpy(held->places + 2 * e, &pair, sizeof pair);
        }
        return;
    }
    for (uint32_t e = 0; e < count; e++)
        for (int d = 0; d < dims; d++)
            held->places[d * (STAGED + NES_PAD) + e] = places[(uint64_t)columns[e] * dims + d];
}

/* A whole map outgrows the cache, so the next stage's places travel during the arithmetic. */
INLINE void fetch_ahead(const nes_graph *graph, uint32_t e, const float *places, int dims)
{
    uint32_t last = graph->offsets[graph->n_rows], later = NES_MIN(e + STAGED, last);
    __builtin_prefetch(graph->columns + NES_MIN(e + 2 * STAGED, last), 0, 2);
    __builtin_prefetch(graph->weights + later, 0, 2);
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        __builtin_prefetch(places + (uint64_t)graph->columns[later + lane] * dims, 0, 2);
}

INLINE double attract(const nes_graph *graph, int32_t first, int32_t end, const float *places,
                      int dims, bool logarithmic, bool with_loss, float *pull)
{
    stage held;
    held.first = held.end = 0;
    vec loss = {0};
    for (int32_t row = first; row < end; row++, pull += dims + 1) {
        const float *own = places + (int64_t)(graph->first_row + row) * dims;
        vec sums[NES_MAX_DIMS + 1] = {0};
        uint32_t row_end = graph->offsets[row + 1];
        for (uint32_t e = graph->offsets[row]; e < row_end; e += LANES) {
            if (e >= held.end)
                fill_stage(&held, graph, e, graph->offsets[end], places, dims);
            if (!with_loss)
                fetch_ahead(graph, e, places, dims);
            vec delta[NES_MAX_DIMS], s = {0};
            const float *at = held.places + (dims == 2 ? 2 : 1) * (e - held.first);
            if (dims == 2)
                v_unzip(v_load(at), v_load(at + LANES), &delta[0], &delta[1]);
            UNROLLED_FOR (int d = 0; d < dims; d++) {
                delta[d] = own[d] - (dims == 2 ? delta[d] : v_load(at + d * (STAGED + NES_PAD)));
                s = v_fma(delta[d], delta[d], s);
            }
            vec weight =
                v_keep(v_first((int32_t)(row_end - e)),
                       (vec)((v_widen(graph->weights + e) << NES_WEIGHT_SHIFT) + NES_WEIGHT_BIAS));
            if (with_loss)
                loss = v_fma(weight, logarithmic ? v_log1p(s) : s, loss);
            if (logarithmic)
                weight /= s + 1;
            UNROLLED_FOR (int d = 0; d < dims; d++)
                sums[d] = v_fma(weight, delta[d], sums[d]);
            sums[dims] += weight;
        }
        UNROLLED_FOR (int d = 0; d <= dims; d++)
            pull[d] = v_sum(sums[d]);
    }
    return v_sum(loss);
}

double CPU(attract)(const nes_graph *graph, int32_t first, int32_t end, const float *places,
                    int dims, bool logarithmic, bool with_loss, float *pull)
{
    return dims == 2 ? attract(graph, first, end, places, 2, logarithmic, with_loss, pull)
                     : attract(graph, first, end, places, 3, logarithmic, with_loss, pull);
}
