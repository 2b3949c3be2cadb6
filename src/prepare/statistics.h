/* The first pass over the input: what its numbers are, the cells' totals, the genes' moments. */
#ifndef NES_PREPARE_STATISTICS_H
#define NES_PREPARE_STATISTICS_H

#include "prepare/recipe.h"

/* Starts as {0}. */
typedef struct nes_value_range {
    float least, most;
    int32_t fractions; /* whether any value is not whole */
} nes_value_range;

void nes_value_range_add(nes_value_range *range, const float *values, int64_t count);
void nes_value_range_join(nes_value_range *range, nes_value_range other);
/* Gives `form` its name and kind of values, from the settings and the evidence. */
void nes_classify(const nes_settings *settings, int64_t n_features, nes_value_range range,
                  nes_recipe_form *form);
/* The range of the first span. */
NES_MUST_USE nes_status nes_glimpse_values(const nes_source *source, nes_value_range *range,
                                           nes_error *error);

/* Sums of a gene's share of its cell's total under `standard` and `zheng17`, of its unlogged value
 * if the input is logged, and of the value that will be standardised under `paper`. */
typedef struct nes_gene_sums {
    double sum, squares;
    int32_t n_cells;
    int32_t last_cells[2];
} nes_gene_sums;

typedef struct nes_statistics {
    nes_gene_sums *genes;
    float *totals;     /* over the genes that are kept */
    int32_t min_cells; /* genes seen in fewer are not kept */
    nes_arena arena;
} nes_statistics;

/* Corrects `form` if the whole input contradicts it. */
NES_MUST_USE nes_status nes_gather_statistics(nes_engine *engine, const nes_source *source,
                                              uint64_t key, nes_recipe_form *form,
                                              nes_statistics *statistics, nes_error *error);

/* Spans to a record, for a pass that sums over the cells into about `n_records` of them. */
static inline int64_t nes_spans_per_record(int64_t n_spans, int64_t n_records, int64_t fewest,
                                           int64_t most)
{
    return NES_CLAMP(nes_divide_up(n_spans, n_records), fewest, most);
}

#endif
