/* One gene's values for the cells of a finished run, read from the run's input. */
#ifndef NES_FINISHED_GENE_H
#define NES_FINISHED_GENE_H

#include "finished/finished.h"
#include "store/engine.h"

typedef struct nes_gene_values {
    nes_annotation values; /* reals; the caller's to free */
    bool from_counts;      /* then log(1 + counts per 10,000), and NaN for no counts */
} nes_gene_values;

/* `name` is a symbol or an identifier. The budget must also hold `other_bytes`. */
NES_MUST_USE nes_status nes_read_gene(const nes_engine *engine, nes_finished *run, const char *name,
                                      int64_t other_bytes, nes_gene_values *gene, nes_error *error);

#endif
