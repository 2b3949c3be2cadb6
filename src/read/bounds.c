/* Sizes are checked as they are declared, before anything of that size is made. */
#include "read/bounds.h"

#include "base/machine.h"

nes_status nes_check_size(const char *name, int64_t n_cells, int64_t n_features, int64_t n_entries,
                          nes_error *error)
{
    if (n_cells < 1 || n_features < 1)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: the matrix is empty: %lld cells, %lld features",
                        name, (long long)n_cells, (long long)n_features);
    const struct {
        const char *what;
        int64_t count, limit;
    } sizes[] = {{"cells", n_cells, NES_MAX_CELLS},
                 {"features", n_features, NES_MAX_FEATURES},
                 {"entries", n_entries, NES_MAX_ENTRIES}};
    for (int i = 0; i < NES_COUNT(sizes); i++)
        if (sizes[i].count > sizes[i].limit)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: %lld %s are over the limit of %lld", name,
                            (long long)sizes[i].count, sizes[i].what, (long long)sizes[i].limit);
    return NES_OK;
}

nes_status nes_check_memory(const nes_job *job, const char *name, int64_t bytes, nes_error *error)
{
    if (bytes <= job->budget_bytes)
        return NES_OK;
    return NES_FAIL(error, NES_NO_MEMORY,
                    "%s: reading it needs %s of memory, and the budget is %s; raise --memory", name,
                    nes_format_size(bytes).text, nes_format_size(job->budget_bytes).text);
}

int nes_reading_workers(const nes_job *job, int64_t worker_bytes)
{
    return (int)NES_CLAMP(job->budget_bytes / 4 / worker_bytes, 1, job->n_threads);
}
