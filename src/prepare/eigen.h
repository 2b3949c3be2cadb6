/* The largest eigenpairs of a symmetric operator. */
#ifndef NES_PREPARE_EIGEN_H
#define NES_PREPARE_EIGEN_H

#include "job/job.h"

typedef struct nes_eigenproblem {
    int32_t n, count;
    void (*apply)(void *context, const double *x, double *y);
    void *context;
    double tolerance; /* of each residual, relative to its eigenvalue */
    bool wide_gaps;   /* so that a short basis will do */
} nes_eigenproblem;

/* Gives `count` values, descending, and their unit vectors one after another, each signed so that
 * its largest element is positive. */
NES_MUST_USE nes_status nes_eigen_largest(const nes_job *job, const nes_eigenproblem *problem,
                                          double *values, double *vectors, nes_error *error);

/* A threaded BLAS sums in an order that depends on its thread count. It has one thread while any
 * caller is between these two. */
void nes_blas_hold(void);
void nes_blas_release(void);

#endif
