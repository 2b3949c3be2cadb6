/* The sizes that an input may have, and the memory that reading it may take. */
#ifndef NES_READ_BOUNDS_H
#define NES_READ_BOUNDS_H

#include "job/job.h"

/* The stated limits; docs/inputs.md lists them. */
#define NES_MAX_CELLS ((int64_t)INT32_MAX - 1)
#define NES_MAX_FEATURES ((int64_t)1 << 23)
#define NES_MAX_ENTRIES ((int64_t)1 << 42)
#define NES_MAX_CELL_ENTRIES ((int64_t)1 << 25)
#define NES_MAX_NAME_BYTES 4096
#define NES_MAX_LINE_BYTES (256 * NES_MIB)

/* Refuses a matrix that is empty or past the limits. `name` is for messages. */
NES_MUST_USE nes_status nes_check_size(const char *name, int64_t n_cells, int64_t n_features,
                                       int64_t n_entries, nes_error *error);
/* Refuses at once what a declared size would take beyond the job's memory. */
NES_MUST_USE nes_status nes_check_memory(const nes_job *job, const char *name, int64_t bytes,
                                         nes_error *error);
/* How many workers of this size fit in a quarter of the job's memory; at least one. */
int nes_reading_workers(const nes_job *job, int64_t worker_bytes);

#endif
