/* A matrix as a file or the caller holds it: dense, compressed by row, or spooled. Its rows come
 * out as they were stored, unchecked but for their offsets. */
#ifndef NES_READ_STORED_H
#define NES_READ_STORED_H

#include "read/array.h"
#include "read/bounds.h"
#include "read/spool.h"

/* Starts as {0}. */
typedef struct nes_stored {
    int64_t n_rows, n_columns, n_entries, longest_row;
    const int64_t *offsets; /* NULL if dense */
    nes_array *indices, *values;
    nes_spool *spool; /* instead of both arrays */
    nes_arena arena;
} nes_stored;

/* Completes a dense matrix whose `values` are set. */
void nes_stored_set_dense(nes_stored *matrix);
/* Completes a sparse matrix whose shape, `indices` and `values` are set, and checks `offsets`. */
NES_MUST_USE nes_status nes_stored_set_offsets(const nes_job *job, const char *name,
                                               nes_stored *matrix, const nes_array *offsets,
                                               nes_error *error);
/* Opens the data, indices and indptr of `group` as a sparse matrix whose shape is set. */
NES_MUST_USE nes_status nes_stored_open_sparse(const nes_job *job, const char *path, hid_t group,
                                               nes_stored *matrix, nes_error *error);
/* Completes a matrix whose `spool` is finished, and one whose `spool` has all its entries. */
void nes_stored_set_spooled(nes_stored *matrix, int64_t n_features);
NES_MUST_USE nes_status nes_stored_finish_spool(nes_stored *matrix, int64_t n_features,
                                                nes_error *error);
void nes_stored_close(nes_stored *matrix);
int64_t nes_stored_held_bytes(const nes_stored *matrix);
int64_t nes_stored_reader_bytes(const nes_stored *matrix);

/* One thread's buffers. Starts as {0}. */
typedef struct nes_stored_reader {
    const nes_stored *matrix;
    nes_array_reader *indices, *values;
    uint32_t *page;
    nes_block block;
    nes_arena arena;
} nes_stored_reader;

NES_MUST_USE nes_status nes_stored_reader_open(nes_stored_reader *reader, const nes_stored *matrix,
                                               nes_error *error);
void nes_stored_reader_close(nes_stored_reader *reader);
/* Fills reader->block with as many of `rows` as suit the cache, and at least one. `ahead` is what
 * follows the last of `rows`. Of a dense matrix it fills the offsets and values only. */
NES_MUST_USE nes_status nes_stored_read(nes_stored_reader *reader, nes_span rows, nes_span ahead,
                                        nes_error *error);

#endif
