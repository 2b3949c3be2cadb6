/* A finished run, read back from its folder. */
#ifndef NES_FINISHED_FINISHED_H
#define NES_FINISHED_FINISHED_H

#include "write/results.h"

/* The places in a run's embedding.h5ad. The caller frees *places. */
NES_MUST_USE nes_status nes_read_places(const char *folder, int64_t *n_cells, int *dims,
                                        float **places, nes_error *error);

/* Must stay where it is from open to close. */
typedef struct nes_finished {
    nes_job job; /* with the reading settings that suit embedding.h5ad */
    const char *folder;
    nes_map map;
    nes_names names; /* after nes_finished_index */
    nes_lookup lookup;
} nes_finished;

/* Close it after a failure too. */
NES_MUST_USE nes_status nes_finished_open(nes_finished *run, const nes_job *job, const char *folder,
                                          nes_error *error);
void nes_finished_close(nes_finished *run);

/* Refuses a budget that cannot hold the open run, `bytes`, and so many lists of the cells' names.
 */
NES_MUST_USE nes_status nes_finished_afford(const nes_finished *run, int64_t bytes,
                                            int n_name_lists, nes_error *error);

/* Loads the cells' names, which nes_finished_find needs. */
NES_MUST_USE nes_status nes_finished_index(nes_finished *run, nes_error *error);
/* The row of the cell of that name, or -1. Quick if it is `guess`, which may be any number. */
int64_t nes_finished_find(const nes_finished *run, const char *name, int64_t guess);
/* For messages: such as "its annotations are a, b, c". */
nes_error nes_finished_columns(const nes_finished *run);

#endif
