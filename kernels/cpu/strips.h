/* The cells of a refinement step, sorted by bin. */
#ifndef NES_KERNELS_CPU_STRIPS_H
#define NES_KERNELS_CPU_STRIPS_H

#include "cpu/lane.h"

/* The arrays are the lane's; `cells` and the planes may be read a vector past their end. */
typedef struct sorted_cells {
    const nes_motion *motion;
    nes_bins bins;
    int32_t n_bins;
    int32_t *starts; /* per bin, and one more */
    int32_t *cells;  /* ascending within a bin */
    float *planes[NES_MAX_DIMS];
} sorted_cells;

/* Uses the motion's `next` and `stiffness` as scratch. */
nes_status CPU(sort_cells)(nes_lane *lane, const nes_motion *motion, sorted_cells *sorted,
                           nes_error *error);

#endif
