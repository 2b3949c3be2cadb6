/* Entropic affinities: p_j proportional to exp(-beta d_j), with the entropy log(perplexity). */
#include "cpu/lane.h"

/* `t` and `e` have room for k floats, rounded up to whole vectors. */
static void calibrate_row(const uint64_t *keys, int32_t k, float perplexity, float *t, float *e,
                          float *p)
{
    int32_t n = nes_count_found(keys, k);
    float mean = 0;
    for (int32_t j = 0; j < nes_padded(n); j++) {
        t[j] = j < n ? nes_key_distance(keys[j]) - nes_key_distance(keys[0]) : 0;
        mean += t[j];
    }
    float unit = mean > 1e-30F ? (float)n / mean : 0, target = logf(perplexity), sum = 1;
    nes_entropy_root root = nes_entropy_start();
    for (int step = 0; n && step < NES_ENTROPY_STEPS; step++) {
        float beta = expf(root.u);
        vec sums = {0}, firsts = {0}, seconds = {0};
        for (int32_t j = 0; j < n; j += LANES) {
            vec scaled = v_load(t + j) * unit, term = v_keep(v_first(n - j), v_exp(scaled * -beta));
            v_store(e + j, term);
            sums += term;
            firsts += term * scaled;
            seconds += term * scaled * scaled;
        }
        sum = v_sum(sums);
        if (nes_entropy_step(&root, beta, sum, v_sum(firsts), v_sum(seconds), target))
            break;
    }
    for (int32_t j = 0; j < k; j++)
        p[j] = j < n ? e[j] * (1 / sum) : 0;
}

nes_status CPU(calibrate)(nes_lane *lane, const uint64_t *found, int32_t n_rows, int32_t k,
                          float perplexity, float *p, nes_error *error)
{
    int64_t room = nes_padded(k);
    lane->n_taken = 0;
    float *scratch = TAKE(lane, float, 2 * room * lane->n_threads);
    NES_TRY(NES_CHECK_ARENA(&lane->arena, error));
    PARALLEL(lane)
    {
        float *mine = scratch + 2 * room * omp_get_thread_num();
#pragma omp for
        for (int64_t row = 0; row < n_rows; row++)
            calibrate_row(found + row * k, k, perplexity, mine, mine + room, p + row * k);
    }
    return NES_OK;
}
