/* The one step that makes a stored block canonical (see source.h), in place. */
#ifndef NES_READ_CANONICAL_H
#define NES_READ_CANONICAL_H

#include "read/source.h"

#define NES_LEFT_OUT UINT32_MAX

/* One thread's rules and work space. */
typedef struct nes_canon {
    bool dense;          /* blocks come with every value and no features */
    int64_t n_stored;    /* features as stored */
    int64_t n_features;  /* and after the map */
    const uint32_t *map; /* stored feature to feature or NES_LEFT_OUT; NULL for no change */
    uint64_t *seen, *keys;
    float *by_feature;
} nes_canon;

/* The first entry that cannot be read: its row within the block, and the cause. */
typedef struct nes_flaw {
    int64_t row;
    bool out_of_range; /* `feature` is a stored index past the last; else `value` is not finite */
    uint32_t feature;
    float value;
} nes_flaw;

/* Takes work space for a `canon` whose rules are set. */
void nes_canon_prepare(nes_canon *canon, int64_t longest_row, nes_arena *arena);
int64_t nes_canon_bytes(int64_t n_features, int64_t longest_row);
bool nes_canon_apply(nes_canon *canon, nes_block *block, nes_flaw *flaw);

#endif
