/* The simulated data sets. Each writes the job's "output". */
#ifndef NES_SIMULATE_SIMULATE_H
#define NES_SIMULATE_SIMULATE_H

#include "job/job.h"

/* A root attribute of every simulated file. */
#define NES_SIMULATED_MARK "neuralee_simulated"

NES_MUST_USE nes_status nes_simulate_brain(nes_job *job, int64_t n_cells, nes_error *error);
NES_MUST_USE nes_status nes_simulate_tree(nes_job *job, int64_t n_cells, nes_error *error);
NES_MUST_USE nes_status nes_simulate_roll(nes_job *job, int64_t n_cells, nes_error *error);

#endif
