/* Sparse symmetric matrices, and solving with the positive definite ones. */
#ifndef NES_MANIFOLD_CHOLESKY_H
#define NES_MANIFOLD_CHOLESKY_H

#include "job/job.h"

/* Both triangles, by rows. A row begins with its diagonal; the rest is in no order. */
typedef struct nes_symmetric {
    int32_t n;
    int32_t *starts, *columns;
    double *values;
} nes_symmetric;

/* Starts as {0}. One thread at a time may solve with it. */
typedef struct nes_cholesky {
    int32_t n, n_panels;
    int32_t *order, *place; /* the rows in order of elimination, and the inverse of that */
    double entries, flops;  /* of the factor, as foreseen by nes_cholesky_order */
    struct nes_panel *panels;
    nes_buffer rows;
    double *values;
    nes_arena arena;
} nes_cholesky;

enum { NES_SOLVE_WIDTH = 32 };

NES_MUST_USE nes_status nes_cholesky_order(nes_cholesky *factor, const nes_symmetric *matrix,
                                           nes_error *error);
/* After that: factorises matrix + shift I. The caller holds BLAS to one thread. */
NES_MUST_USE nes_status nes_cholesky_factorise(const nes_job *job, nes_cholesky *factor,
                                               const nes_symmetric *matrix, double shift,
                                               nes_error *error);
/* In place, for one vector or for n rows of NES_SOLVE_WIDTH. `work` is as large as `x`. */
void nes_cholesky_solve(const nes_cholesky *factor, double *x, double *work);
void nes_cholesky_solve_wide(const nes_cholesky *factor, double *x, double *work);
void nes_cholesky_free(nes_cholesky *factor);

#endif
