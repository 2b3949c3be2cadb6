/* Four scores of a map, on a fixed random sample of cells. docs/quality.md defines them. */
#ifndef NES_SCORE_SCORES_H
#define NES_SCORE_SCORES_H

#include "store/points.h"

/* What scoring takes besides the cells. */
enum { NES_SCORE_BYTES = 32 << 20 };

/* Adds "recall", from `n_queries` cells, and "cpd" to a JSON object. `places` are in the order of
 * the points. Fewer than three cells have no scores. */
NES_MUST_USE nes_status nes_score_structure(const nes_engine *engine, const nes_points *points,
                                            const nes_points *places, int64_t n_queries,
                                            json_t *scores, nes_error *error);
/* Adds "accuracy" and "macro". Cells with the code -1 neither vote nor count. */
NES_MUST_USE nes_status nes_score_labels(const nes_engine *engine, const nes_points *places,
                                         const nes_annotation *labels, json_t *scores,
                                         nes_error *error);

#endif
