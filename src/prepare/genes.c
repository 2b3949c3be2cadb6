/* Three scores: the variance (`paper`, and values that are already scaled), the dispersion as a
 * z-score within bins of the mean (`standard`), and its robust form (`zheng17`). */
#include "prepare/genes.h"

#include "base/order.h"

#include <stdlib.h>

enum { N_BINS = 20 };

typedef struct candidate {
    double mean, dispersion, score;
    int32_t feature, bin;
} candidate;

/* Interpolating, as NumPy does. */
static double quantile_of_sorted(const double *values, int64_t count, double share)
{
    double at = share * (double)(count - 1), below = floor(at);
    return values[(int64_t)below] +
           (at - below) * (values[(int64_t)ceil(at)] - values[(int64_t)below]);
}

static double median_of(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, nes_order_double);
    return quantile_of_sorted(values, count, 0.5);
}

static void score_by_z(candidate *genes, int64_t count)
{
    double low = INFINITY, high = -INFINITY, sums[N_BINS] = {0}, squares[N_BINS] = {0};
    double sizes[N_BINS] = {0};
    for (candidate *gene = genes; gene < genes + count; gene++) {
        gene->mean = log1p(gene->mean);
        gene->dispersion = log(gene->dispersion);
        low = fmin(low, gene->mean);
        high = fmax(high, gene->mean);
    }
    for (candidate *gene = genes; gene < genes + count; gene++) {
        double bin = high > low ? ceil((gene->mean - low) / (high - low) * N_BINS) - 1 : 0;
        gene->bin = (int32_t)NES_CLAMP(bin, 0, N_BINS - 1);
        if (isfinite(gene->dispersion)) {
            sizes[gene->bin]++;
            sums[gene->bin] += gene->dispersion;
            squares[gene->bin] += gene->dispersion * gene->dispersion;
        }
    }
    for (candidate *gene = genes; gene < genes + count; gene++) {
        double size = sizes[gene->bin], mean = sums[gene->bin] / size;
        double sd = sqrt(fmax(squares[gene->bin] - size * mean * mean, 0) / (size - 1));
        /* A gene alone in its bin scores 1, as in Seurat. */
        gene->score = size == 1 && isfinite(gene->dispersion) ? 1 : (gene->dispersion - mean) / sd;
    }
}

static void score_by_mad(candidate *genes, int64_t count, double *scratch)
{
    for (int64_t i = 0; i < count; i++)
        scratch[i] = genes[i].mean;
    qsort(scratch, (size_t)count, sizeof *scratch, nes_order_double);
    for (int percent = 10; percent < 100; percent += 5) {
        double edge = quantile_of_sorted(scratch, count, percent / 100.0);
        for (int64_t i = 0; i < count; i++)
            genes[i].bin += genes[i].mean > edge;
    }
    for (int32_t bin = 0; bin < N_BINS; bin++) {
        int64_t size = 0;
        for (int64_t i = 0; i < count; i++)
            if (genes[i].bin == bin)
                scratch[size++] = genes[i].dispersion;
        if (!size)
            continue;
        double median = median_of(scratch, size);
        for (int64_t i = 0; i < size; i++)
            scratch[i] = fabs(scratch[i] - median);
        double spread = median_of(scratch, size) / 0.6745;
        for (int64_t i = 0; i < count; i++)
            if (genes[i].bin == bin)
                genes[i].score = fabs(genes[i].dispersion - median) / spread;
    }
}

/* Best first; a score that is no number is the worst, and ties go to the earlier gene. */
static int compare_scores(const void *a, const void *b)
{
    const candidate *left = a, *right = b;
    double x = isnan(left->score) ? -INFINITY : left->score;
    double y = isnan(right->score) ? -INFINITY : right->score;
    return x != y ? (x < y) - (x > y) : left->feature - right->feature;
}

static int64_t list_candidates(const nes_statistics *statistics, double n, double factor,
                               int64_t n_features, candidate *genes)
{
    int64_t count = 0;
    for (int32_t feature = 0; feature < n_features; feature++) {
        const nes_gene_sums *sums = &statistics->genes[feature];
        double mean = sums->sum / n * factor, squares = sums->squares * factor * factor;
        double variance = fmax(squares - n * mean * mean, 0) / fmax(n - 1, 1);
        if (sums->n_cells >= statistics->min_cells)
            genes[count++] =
                (candidate){mean, mean > 0 ? variance / mean : 0, variance, feature, 0};
    }
    return count;
}

nes_status nes_choose_genes(const nes_statistics *statistics, int64_t n_cells, double median_total,
                            int64_t n_wanted, nes_recipe *recipe, nes_error *error)
{
    nes_arena arena = {0};
    candidate *genes = NES_NEW(&arena, candidate, recipe->n_features);
    double *scratch = NES_NEW(&arena, double, recipe->n_features);
    if (arena.failed) {
        nes_arena_free(&arena);
        return NES_FAIL_MEMORY(error);
    }
    int64_t count = list_candidates(statistics, (double)n_cells,
                                    median_total > 0 ? median_total : 1, recipe->n_features, genes);
    int name = recipe->form.values == NES_SCALED ? NES_PAPER : recipe->form.name;
    if (name == NES_STANDARD)
        score_by_z(genes, count);
    else if (name == NES_ZHENG17)
        score_by_mad(genes, count, scratch);
    qsort(genes, (size_t)count, sizeof *genes, compare_scores);

    for (int64_t feature = 0; feature < recipe->n_features; feature++)
        recipe->slots[feature] = NES_IGNORED;
    /* zheng17 scales the cells again, by their totals over the chosen genes. */
    for (int64_t at = 0; at < count; at++)
        recipe->slots[genes[at].feature] = at < n_wanted          ? 0
                                           : name == NES_STANDARD ? NES_ONLY_IN_TOTAL
                                                                  : NES_IGNORED;
    for (int64_t feature = 0; feature < recipe->n_features; feature++)
        if (recipe->slots[feature] == 0)
            recipe->slots[feature] = recipe->form.n_genes++;
    nes_arena_free(&arena);
    return NES_OK;
}
