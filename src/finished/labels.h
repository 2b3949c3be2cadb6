/* A label for each cell of a finished run. */
#ifndef NES_FINISHED_LABELS_H
#define NES_FINISHED_LABELS_H

#include "finished/finished.h"

/* Categories from a column of the run's embedding.h5ad or, failing that, from a CSV file keyed by
 * barcode; cells that it does not list get -1. With "" it takes a column that looks like cell
 * types, or leaves `codes` NULL. `labels` starts as {0} and is the caller's to free in any case. */
NES_MUST_USE nes_status nes_read_labels(const nes_job *job, nes_finished *run,
                                        const char *column_or_csv, nes_annotation *labels,
                                        nes_error *error);

/* The CSV file alone. `column` names the column to take, or is empty; it gets the one taken. */
NES_MUST_USE nes_status nes_read_label_table(const nes_job *job, nes_finished *run,
                                             const char *path, nes_word *column,
                                             nes_annotation *labels, nes_error *error);

#endif
