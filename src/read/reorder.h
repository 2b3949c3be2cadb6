/* Copies stored matrices to a spool: those with genes in rows, those whose chunks cut across many
 * cells, and those that are only some of an input's features. */
#ifndef NES_READ_REORDER_H
#define NES_READ_REORDER_H

#include "read/part.h"

typedef struct nes_placement {
    bool transposed;
    const uint32_t *cells; /* the spool's number for each cell; NULL for the same */
    uint32_t first_feature;
} nes_placement;

/* Afterwards `matrix` can only be closed. */
NES_MUST_USE nes_status nes_spool_matrix(nes_job *job, const char *name, nes_stored *matrix,
                                         nes_placement placement, nes_spool *spool,
                                         nes_error *error);
/* Spools the part's matrix if it is `transposed`, or too slow to read by cell as it lies. */
NES_MUST_USE nes_status nes_order_by_cell(nes_part *part, bool transposed, nes_error *error);

#endif
