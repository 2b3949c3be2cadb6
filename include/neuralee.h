/* neuralee-stream: 2-D maps of single-cell data of any size.
 *
 * Every fallible function returns an nes_status and, on failure, fills the caller's nes_error.
 * The library never prints and never exits. Calls on different objects may run in different
 * threads; calls that touch HDF5 files (any fit does) need a thread-safe HDF5 build for that.
 */
#ifndef NEURALEE_H
#define NEURALEE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NES_API __attribute__((visibility("default")))
#define NES_MUST_USE __attribute__((warn_unused_result))

typedef enum nes_status {
    NES_OK = 0,
    NES_BAD_INPUT,     /* a file or array is missing, damaged or not what was asked for */
    NES_BAD_USAGE,     /* an unknown option or an impossible value */
    NES_IO_FAILED,     /* the system refused a read or write; the run can be resumed */
    NES_NO_MEMORY,     /* the budget or the machine is too small */
    NES_DEVICE_FAILED, /* the GPU is absent or reported an error */
    NES_STOPPED        /* the progress callback cancelled; a run with a folder can be resumed */
} nes_status;

typedef struct nes_error {
    char message[1024];
} nes_error;

NES_API const char *nes_version(void);

/* ---- Options: the command line's long options, as text, without the dashes ---- */

typedef struct nes_options nes_options;

/* Returns NULL when memory runs out. */
NES_API nes_options *nes_options_create(void);
NES_API void nes_options_destroy(nes_options *options);
/* Copies both strings. Whatever the order of calls, "preset" applies first, then "config", then
 * the rest. The file that "config" names is read here. */
NES_API NES_MUST_USE nes_status nes_options_set(nes_options *options, const char *name,
                                                const char *value, nes_error *error);
/* The text that a call would take for an option: as set, or from the config file or the preset, or
 * empty if none of them has it. It is cut to `capacity` bytes. `options` may be NULL. */
NES_API NES_MUST_USE nes_status nes_options_get(const nes_options *options, const char *name,
                                                char *text, size_t capacity, nes_error *error);

typedef struct nes_option_info {
    const char *name;
    const char *value; /* such as "N" or "auto|cpu|cuda[:N]"; NULL for a switch ("true", "false") */
    const char *group;
    const char *help;
} nes_option_info;

/* Describes option number `index`, or returns NULL past the last one. */
NES_API const nes_option_info *nes_option_describe(int index);

/* ---- Input: files, or an array in memory ---- */

typedef enum nes_type {
    NES_FLOAT32,
    NES_FLOAT64,
    NES_FLOAT16,
    NES_INT8,
    NES_INT16,
    NES_INT32,
    NES_INT64,
    NES_UINT8,
    NES_UINT16,
    NES_UINT32,
    NES_UINT64
} nes_type;

/* Cells in rows. Borrowed for the length of the call and never changed. */
typedef struct nes_matrix {
    int64_t n_cells, n_features;
    const void *values; /* row-major when indptr is NULL, else the non-zeros of a CSR matrix */
    const void *indptr, *indices;
    nes_type value_type, indptr_type, index_type;
    const char *const *feature_ids;   /* optional, UTF-8 */
    const char *const *feature_names; /* optional */
    const char *const *cell_names;    /* optional */
    const char *const *feature_types; /* optional, for the option "feature-type" */
} nes_matrix;

/* Give either paths, which together are one data set, or a matrix. */
typedef struct nes_input {
    const char *const *paths;
    int n_paths;
    const nes_matrix *matrix;
} nes_input;

/* ---- Messages and progress ---- */

/* Both callbacks are optional and run only on the thread that called the library. */
typedef struct nes_monitor {
    void (*message)(void *user, const char *line);
    /* Called many times a second; `total` is 0 when unknown. Non-zero cancels the call. */
    int (*progress)(void *user, const char *stage, int64_t done, int64_t total, const char *unit);
    void *user;
} nes_monitor;

/* What a call works on. `options` and `monitor` may be NULL. */
typedef struct nes_request {
    nes_input input;
    const nes_options *options;
    const nes_monitor *monitor;
} nes_request;

/* ---- Fitting and mapping ---- */

typedef struct nes_model nes_model;

/* Owned by the caller, who hands it to nes_result_free. */
typedef struct nes_result {
    int64_t n_cells;
    int dims;
    float *places;  /* n_cells x dims, in input order */
    float *novelty; /* nes_transform only: per cell, above 1 for a cell unlike the training cells */
    char *report;   /* the text of report.json */
} nes_result;

NES_API void nes_result_free(nes_result *result);

/* Maps the input. With the option "output" it works in that folder, writes the result files there
 * and resumes an earlier attempt; without, it works in a temporary folder and leaves nothing.
 * `result` and `model` may be NULL. Methods that have no model set *model to NULL. */
NES_API NES_MUST_USE nes_status nes_fit(const nes_request *request, nes_result *result,
                                        nes_model **model, nes_error *error);

/* Places new cells; with the option "output" it also writes the result files. A model may serve
 * several calls at once. `result` may be NULL. */
NES_API NES_MUST_USE nes_status nes_transform(const nes_model *model, const nes_request *request,
                                              nes_result *result, nes_error *error);

/* The file stays mapped until the model is destroyed. */
NES_API NES_MUST_USE nes_status nes_model_load(const char *path, nes_model **model,
                                               nes_error *error);
NES_API NES_MUST_USE nes_status nes_model_save(const nes_model *model, const char *path,
                                               nes_error *error);
NES_API int nes_model_dims(const nes_model *model); /* of its map */
NES_API void nes_model_destroy(nes_model *model);

/* ---- Summary cells ---- */

/* Owned by the caller, who hands it to nes_selection_free. */
typedef struct nes_selection {
    int64_t count;
    int64_t *rows; /* zero-based, in order of picking */
    double *gains;
} nes_selection;

NES_API void nes_selection_free(nes_selection *selection);

/* Picks "count" summary cells; with "output" it also writes them there. `selection` may be NULL. */
NES_API NES_MUST_USE nes_status nes_select(const nes_request *request, nes_selection *selection,
                                           nes_error *error);

/* ---- Around a run. JSON text is the caller's, who releases it with free(). ---- */

/* Reads the whole input: what it holds, how it will be read and what a run needs. */
NES_API NES_MUST_USE nes_status nes_info(const nes_request *request, char **json, nes_error *error);

/* These three take a finished run's folder as the first path. nes_attach takes the .h5ad file as
 * the second and writes "output". */
NES_API NES_MUST_USE nes_status nes_score(const nes_request *request, char **json,
                                          nes_error *error);
NES_API NES_MUST_USE nes_status nes_plot(const nes_request *request, nes_error *error);
NES_API NES_MUST_USE nes_status nes_attach(const nes_request *request, nes_error *error);

/* Writes a simulated data set ("brain", "tree" or "swiss-roll") to "output"; takes no input. */
NES_API NES_MUST_USE nes_status nes_simulate(const char *kind, const nes_request *request,
                                             nes_error *error);

#ifdef __cplusplus
}
#endif

#endif
