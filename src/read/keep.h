/* Rewriting an input by cell once for a run, however often it is resumed and on how many ranks. */
#ifndef NES_READ_KEEP_H
#define NES_READ_KEEP_H

#include "read/part.h"

typedef struct nes_conversion {
    int64_t n_cells, n_features; /* one may be 0, for `fill` to set */
    nes_names labels[2];         /* any names that `fill` finds, which the caller then frees */
    void *context;
    /* Adds all entries to the part's spool. */
    nes_status (*fill)(void *context, nes_error *error);
} nes_conversion;

/* Gives the part, whose matrix is still {0}, a spooled one: that of an earlier attempt, or else one
 * from `fill`. Either way `conversion` is then complete. */
NES_MUST_USE nes_status nes_part_convert(nes_part *part, nes_conversion *conversion,
                                         nes_error *error);

#endif
