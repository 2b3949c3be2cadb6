/* A model of brain tissue that gives the counts of any cell by its number. */
#ifndef NES_SIMULATE_TISSUE_H
#define NES_SIMULATE_TISSUE_H

#include "job/job.h"

enum { NES_TISSUE_GENES = 27998, NES_TISSUE_LIBRARIES = 133 };

typedef struct nes_tissue nes_tissue;

typedef struct nes_gene_count {
    uint16_t gene, count;
} nes_gene_count;

typedef struct nes_tissue_cell {
    const char *type; /* owned by the tissue */
    int n_genes;
} nes_tissue_cell;

/* Follows the job's seed. The arena owns the result. */
NES_MUST_USE nes_status nes_tissue_create(const nes_job *job, nes_arena *arena, nes_tissue **tissue,
                                          nes_error *error);
/* Fills `counts`, which has room for every gene, with genes descending. For any thread. */
nes_tissue_cell nes_tissue_draw(const nes_tissue *tissue, int64_t cell, int library,
                                nes_gene_count *counts);

#endif
