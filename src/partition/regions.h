/* The partition of the cells into regions of similar cells. */
#ifndef NES_PARTITION_REGIONS_H
#define NES_PARTITION_REGIONS_H

#include "partition/searcher.h"
#include "store/points.h"

/* Up to this many cells form one region, so their neighbours are exact. */
enum { NES_EXACT_CELLS = 16384 };

/* About `n_regions` centres from a sample; `starts` stays NULL. Everything lives in the arena. */
NES_MUST_USE nes_status nes_regions_fit(const nes_engine *engine, const nes_points *points,
                                        int32_t n_regions, nes_arena *arena, nes_regions *regions,
                                        nes_error *error);
/* Collective. Fits regions and puts every cell in one. *order lists the cells in region order. */
NES_MUST_USE nes_status nes_regions_build(nes_engine *engine, const nes_points *points,
                                          nes_arena *arena, nes_regions *regions, int32_t **order,
                                          nes_error *error);

/* Points in regions of their own, ready to be searched. Must stay where it is. */
typedef struct nes_held_regions {
    nes_regions regions;
    nes_region_points among;
    int32_t *order;
    float *sorted;
} nes_held_regions;

/* All of it lives as long as `owner`. */
NES_MUST_USE nes_status nes_regions_hold(const nes_engine *engine, const nes_points *points,
                                         nes_worker *owner, nes_held_regions *held,
                                         nes_error *error);

/* The k nearest other rows of each row of points in memory, as keys: exact for up to
 * NES_EXACT_CELLS rows, by regions beyond. A row may find fewer than k. */
NES_MUST_USE nes_status nes_find_neighbours(const nes_engine *engine, const nes_points *points,
                                            int32_t k, uint64_t *found, nes_error *error);

#endif
