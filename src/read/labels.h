/* What the labels of a table, and the names of files, tell. */
#ifndef NES_READ_LABELS_H
#define NES_READ_LABELS_H

#include "base/memory.h"

typedef enum nes_heading {
    NES_NO_HEADING,
    NES_PLAIN_HEADING,
    NES_CELL_HEADING,
    NES_GENE_HEADING
} nes_heading;

/* Whether a label heads a column of names, as "gene_id", "Barcode" and "index" do. */
nes_heading nes_heading_of(const char *label);

/* Whether a label is one that a spreadsheet gives a row or column of sums. */
bool nes_is_total(const char *label);

/* Removes `ending` from a file's name that has it and more. */
bool nes_cut_ending(char *name, const char *ending);

/* The labels of one axis, counted by what they look like. Starts as {0}. */
typedef struct nes_evidence {
    int64_t n_labels, n_cells, n_features, n_symbols;
} nes_evidence;

void nes_weigh_label(nes_evidence *evidence, const char *label);
/* Above 0 for cells, below for features, 0 if the labels do not tell. */
int nes_verdict(const nes_evidence *evidence);

#endif
