/* Turns entries that arrive in any order into rows of cells, out of core. */
#ifndef NES_READ_SPOOL_H
#define NES_READ_SPOOL_H

#include "read/source.h"

/* A block comes from one bucket, and has one cell or at most NES_SPOOL_BLOCK entries. */
enum { NES_BUCKET_CELLS = 256, NES_SPOOL_BLOCK = 1 << 21, NES_SPOOL_PAGE = 1 << 14 };

typedef struct nes_entry {
    uint32_t cell, feature;
    float value;
} nes_entry;

typedef struct nes_spool nes_spool;

/* `name` is for messages. `n_cells` may be 0 if unknown. */
NES_MUST_USE nes_status nes_spool_open(const nes_job *job, const char *name, int64_t n_cells,
                                       nes_spool **spool, nes_error *error);
void nes_spool_close(nes_spool *spool);
/* Makes room for cells below `n_cells`. */
NES_MUST_USE nes_status nes_spool_reserve(nes_spool *spool, int64_t n_cells, nes_error *error);
/* For one thread at a time. Cells must have room, and features be below 2^23. */
NES_MUST_USE nes_status nes_spool_add(nes_spool *spool, const nes_entry *entries, int64_t count,
                                      nes_error *error);
/* Ends the writing. Then the cells have their offsets, which the spool owns. */
NES_MUST_USE nes_status nes_spool_finish(nes_spool *spool, nes_error *error);
const int64_t *nes_spool_offsets(const nes_spool *spool, int64_t *n_cells);
int64_t nes_spool_held_bytes(const nes_spool *spool);
/* Fills the entries of a block whose cells and offsets are set, each cell's in order of arrival.
 * `page` is the calling thread's space for NES_SPOOL_PAGE words. */
NES_MUST_USE nes_status nes_spool_read(const nes_spool *spool, nes_block *block, uint32_t *page,
                                       nes_error *error);

#endif
