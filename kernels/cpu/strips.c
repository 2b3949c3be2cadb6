/* A stable counting sort in two levels: into about a thousand buckets of bins, then within each
 * bucket. Both stay in the CPU's caches at any number of cells, and both split over the threads. */
#include "cpu/strips.h"

enum { BUCKETS = 1024, BLOCK = 512 };

INLINE void find_bounds(const nes_motion *motion, int dims, int64_t first, int64_t end, float *low,
                        float *high)
{
    /* Lane l of vector v holds the axis (v LANES + l) mod dims. */
    vec lows[NES_MAX_DIMS] = {0}, highs[NES_MAX_DIMS] = {0};
    UNROLLED_FOR (int v = 0; v < NES_MAX_DIMS; v++)
        highs[v] = -(lows[v] = v_set(INFINITY));
    for (; first + LANES <= end; first += LANES) {
        UNROLLED_FOR (int v = 0; v < dims; v++) {
            lows[v] = v_min(v_load(motion->places + first * dims + v * LANES), lows[v]);
            highs[v] = v_max(v_load(motion->places + first * dims + v * LANES), highs[v]);
        }
    }
    for (int at = 0; at < dims * LANES; at++) {
        float last = first * dims + at < end * dims ? motion->places[first * dims + at] : NAN;
        low[at % dims] = fminf(fminf(low[at % dims], lows[at / LANES][at % LANES]), last);
        high[at % dims] = fmaxf(fmaxf(high[at % dims], highs[at / LANES][at % LANES]), last);
    }
}

/* The calling thread's share. */
static void share_cells(const nes_motion *motion, int64_t *first, int64_t *end)
{
    *first = (int64_t)motion->n_cells * omp_get_thread_num() / omp_get_num_threads();
    *end = (int64_t)motion->n_cells * (omp_get_thread_num() + 1) / omp_get_num_threads();
}

static nes_bins plan_bins(nes_lane *lane, const nes_motion *motion)
{
    float low[] = {INFINITY, INFINITY, INFINITY}, high[] = {-INFINITY, -INFINITY, -INFINITY};
#pragma omp parallel num_threads(lane->n_threads) reduction(min : low) reduction(max : high)
    {
        int64_t first, end;
        share_cells(motion, &first, &end);
        if (motion->dims == 2)
            find_bounds(motion, 2, first, end, low, high);
        else
            find_bounds(motion, 3, first, end, low, high);
    }
    return nes_bins_of(motion, low, high);
}

INLINE void name_bins(nes_bins bins, int dims, const float *restrict places, int64_t count,
                      int32_t *restrict names)
{
    for (int64_t cell = 0; cell < count; cell++)
        names[cell] = nes_bin_of(&bins, places + cell * dims, dims);
}

/* Leaves the places in `next` and the cells in `stiffness`, by bucket. `cursors` has a row for each
 * thread, the last of which then tells where the buckets end. */
INLINE void fill_buckets(const sorted_cells *sorted, int dims, int shift, int32_t *cursors)
{
    const float *restrict places = sorted->motion->places;
    float *restrict bucketed = sorted->motion->next;
    int32_t *restrict cells = (int32_t *)sorted->motion->stiffness, *restrict names = sorted->cells;
    int32_t *own = memset(cursors + omp_get_thread_num() * BUCKETS, 0, BUCKETS * sizeof *own);
    int64_t first, end;
    share_cells(sorted->motion, &first, &end);
    name_bins(sorted->bins, dims, places + first * dims, end - first, names + first);
    for (int64_t cell = first; cell < end; cell++)
        own[names[cell] >> shift]++;
#pragma omp barrier
#pragma omp single
    for (int32_t bucket = 0, total = 0, n_threads = omp_get_num_threads(); bucket < BUCKETS;
         bucket++) {
        for (int32_t at = bucket; at < n_threads * BUCKETS; at += BUCKETS) {
            total += cursors[at];
            cursors[at] = total - cursors[at];
        }
    }
    for (int64_t cell = first; cell < end; cell++) {
        int64_t at = own[names[cell] >> shift]++;
        cells[at] = (int32_t)cell;
        memcpy(bucketed + at * dims, places + cell * dims, dims * sizeof(float));
    }
#pragma omp barrier
}

INLINE void sort_bucket(const sorted_cells *sorted, int dims, int32_t low_bin, int32_t high_bin,
                        int32_t first, int32_t end)
{
    const float *places = sorted->motion->next;
    const int32_t *cells = (const int32_t *)sorted->motion->stiffness;
    int32_t *cursors = sorted->starts + 1, names[BLOCK];
    memset(cursors + low_bin, 0, (size_t)(high_bin - low_bin) * sizeof *cursors);
    name_bins(sorted->bins, dims, places + (int64_t)first * dims, end - first,
              sorted->cells + first);
    for (int32_t at = first; at < end; at++)
        cursors[sorted->cells[at]]++;
    for (int32_t bin = low_bin, total = first; bin < high_bin; bin++) {
        total += cursors[bin];
        cursors[bin] = total - cursors[bin];
    }
    for (int64_t block = first; block < end; block += BLOCK) {
        int64_t count = NES_MIN(BLOCK, end - block);
        name_bins(sorted->bins, dims, places + block * dims, count, names);
        for (int64_t i = 0; i < count; i++) {
            int32_t at = cursors[names[i]]++;
            sorted->cells[at] = cells[block + i];
            UNROLLED_FOR (int d = 0; d < dims; d++)
                sorted->planes[d][at] = places[(block + i) * dims + d];
        }
    }
}

/* Inside a parallel region. */
INLINE void sort_cells(sorted_cells sorted, int dims, int32_t *cursors)
{
    int shift = 0;
    while ((sorted.n_bins - 1) >> shift >= BUCKETS)
        shift++;
    fill_buckets(&sorted, dims, shift, cursors);
    const int32_t *ends = cursors + (omp_get_num_threads() - 1) * BUCKETS;
#pragma omp for schedule(dynamic, 8)
    for (int32_t bucket = 0; bucket <= (sorted.n_bins - 1) >> shift; bucket++)
        sort_bucket(&sorted, dims, bucket << shift, NES_MIN((bucket + 1) << shift, sorted.n_bins),
                    bucket ? ends[bucket - 1] : 0, ends[bucket]);
}

nes_status CPU(sort_cells)(nes_lane *lane, const nes_motion *motion, sorted_cells *sorted,
                           nes_error *error)
{
    *sorted = (sorted_cells){.motion = motion, .bins = plan_bins(lane, motion)};
    sorted->n_bins = sorted->bins.counts[0] * sorted->bins.counts[1] * sorted->bins.counts[2];
    int64_t padded = (int64_t)motion->n_cells + LANES;
    lane->n_taken = 0;
    sorted->starts = TAKE(lane, int32_t, nes_most_bins(motion->n_cells) + 1);
    sorted->cells = nes_will_fill(TAKE(lane, int32_t, padded), padded * sizeof(int32_t));
    for (int d = 0; d < motion->dims; d++)
        sorted->planes[d] = nes_will_fill(TAKE(lane, float, padded), padded * sizeof(float));
    int32_t *cursors = TAKE(lane, int32_t, lane->n_threads * BUCKETS);
    NES_TRY(NES_CHECK_ARENA(&lane->arena, error));
    sorted->starts[0] = 0;
    PARALLEL(lane)
    {
        if (motion->dims == 2)
            sort_cells(*sorted, 2, cursors);
        else
            sort_cells(*sorted, 3, cursors);
    }
    return NES_OK;
}
