/* Maps without a network: free elastic embedding, LLE, Isomap, eigenmaps and Hessian LLE. */
#ifndef NES_MANIFOLD_MANIFOLD_H
#define NES_MANIFOLD_MANIFOLD_H

#include "store/points.h"

/* What the settings' method takes for n cells at most, and with the fewest landmarks. */
int64_t nes_manifold_most_bytes(const nes_settings *settings, int64_t n_cells, int64_t n_features);
int64_t nes_manifold_least_bytes(const nes_settings *settings, int64_t n_cells, int64_t n_features);

/* Collective; rank 0 computes. `places` are zeros at first. The method may take `room_bytes`, and
 * works on landmarks if that is too little. */
NES_MUST_USE nes_status nes_manifold_embed(nes_engine *engine, const nes_points *points,
                                           int64_t room_bytes, float *places, json_t *report,
                                           nes_error *error);

#endif
