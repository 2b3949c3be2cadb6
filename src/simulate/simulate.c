/* Chooses a simulator by name. */
#include "simulate/simulate.h"

#include "base/h5.h"

#include <string.h>

static const struct {
    const char *name;
    int64_t usual_cells;
    nes_status (*write)(nes_job *job, int64_t n_cells, nes_error *error);
} kinds[] = {
    {"brain", 1306127, nes_simulate_brain},
    {"tree", 1440, nes_simulate_tree},
    {"swiss-roll", 1500, nes_simulate_roll},
};

static bool is_simulated(hid_t file)
{
    return H5Aexists(file, NES_SIMULATED_MARK) > 0;
}

nes_status nes_simulate(const char *kind, const nes_request *request, nes_error *error)
{
    nes_job job;
    NES_TRY(nes_job_start(&job, request, error));
    for (int i = 0; i < NES_COUNT(kinds); i++) {
        if (strcmp(kind, kinds[i].name) != 0)
            continue;
        if (!*job.settings.output.text)
            return NES_FAIL(error, NES_BAD_USAGE, "simulate needs -o FILE");
        if (!job.settings.overwrite)
            NES_TRY(nes_h5_check_replaceable(job.settings.output.text, is_simulated,
                                             "is not marked as simulated", error));
        int64_t n_cells = job.settings.cells > 0 ? job.settings.cells : kinds[i].usual_cells;
        nes_job_stage(&job, "simulate", n_cells, "cells");
        return kinds[i].write(&job, n_cells, error);
    }
    return NES_FAIL(error, NES_BAD_USAGE,
                    "cannot simulate \"%s\": choose brain, tree or swiss-roll", kind);
}
