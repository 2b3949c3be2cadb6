/* Small data sets with a known shape, as dense h5ad files with the truth in obs. */
#include "base/random.h"
#include "simulate/simulate.h"
#include "write/h5ad.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct shape_truth {
    int32_t *labels, *in_patch;
    double *along, *across;
} shape_truth;

typedef struct shape_sample {
    const nes_settings *settings;
    int64_t n_cells;
    shape_truth truth;
} shape_sample;

typedef struct shape_kind {
    int n_features, n_labels;
    const char *label_prefix;
    const char *along, *across; /* names of the intrinsic coordinates; `across` may be NULL */
    void (*draw)(const shape_sample *sample, int64_t cell, nes_random *random, float *features);
} shape_kind;

/* ---- The artificial tree of Moon et al. 2019 ---- */

enum { BRANCHES = 10, BRANCH_DIMS = 4, TREE_DIMS = 60, BRANCH_POINTS = 100, NODE_POINTS = 40 };

static void draw_tree(const shape_sample *sample, int64_t cell, nes_random *random, float *features)
{
    static const int parents[BRANCHES] = {-1, 0, 0, 1, 1, 2, 2, 4, 4, 6};
    const double length = 100, noise = 7, on_branches = BRANCHES * BRANCH_POINTS;
    const double all_points = on_branches + (BRANCHES + 1) * NODE_POINTS;
    double point = ((double)cell + 0.5) * all_points / (double)sample->n_cells;
    int branch = (int)(point / BRANCH_POINTS);
    double along = point / BRANCH_POINTS - branch;
    if (point >= on_branches) {
        /* A node's points belong to the branch that ends there, and the root's to the first. */
        int node = (int)((point - on_branches) / NODE_POINTS);
        branch = NES_MAX(node - 1, 0);
        along = node > 0;
    }
    sample->truth.labels[cell] = branch;
    sample->truth.along[cell] = along;
    for (int dim = 0; dim < TREE_DIMS; dim++)
        features[dim] = (float)(noise * nes_random_normal(random));
    for (double share = along; branch >= 0; branch = parents[branch], share = 1)
        for (int dim = 0; dim < BRANCH_DIMS; dim++)
            features[branch * BRANCH_DIMS + dim] += (float)(share * length);
}

/* ---- The swiss roll, uniform by area ---- */

enum { ROLL_BANDS = 6 };

/* Of the spiral (t cos t, t sin t), from its centre. */
static double arc_length(double t)
{
    return (t * hypot(1, t) + asinh(t)) / 2;
}

static void draw_roll(const shape_sample *sample, int64_t cell, nes_random *random, float *features)
{
    /* The hole and the patch are the same rectangle: central, and a tenth of the area. */
    const double side = sqrt(0.1), height = 21, start = arc_length(1.5 * M_PI);
    const double length = arc_length(4.5 * M_PI) - start;
    int shape = sample->settings->shape;
    bool in_patch = shape == NES_ROLL_PATCH && cell % 2;
    double u, v;
    do {
        u = nes_random_uniform(random) - 0.5;
        v = nes_random_uniform(random) - 0.5;
    } while (shape != NES_ROLL_PLAIN && (fmax(fabs(u), fabs(v)) < side / 2) != in_patch);
    double arc = (u + 0.5) * length, t = sqrt(2 * (start + arc));
    for (int step = 0; step < 4; step++)
        t -= (arc_length(t) - start - arc) / hypot(1, t);
    sample->truth.labels[cell] = (int32_t)((u + 0.5) * ROLL_BANDS);
    sample->truth.along[cell] = arc;
    sample->truth.across[cell] = (v + 0.5) * height;
    sample->truth.in_patch[cell] = in_patch;
    features[0] = (float)(t * cos(t));
    features[1] = (float)sample->truth.across[cell];
    features[2] = (float)(t * sin(t));
}

/* ---- Writing ---- */

static nes_status write_features(const nes_job *job, const shape_kind *kind,
                                 const shape_sample *sample, float *rows, nes_h5w *file,
                                 nes_error *error)
{
    int64_t n_cells = sample->n_cells;
    nes_h5w_shape shape = {NES_FLOAT32, .n_rows = n_cells, .n_columns = kind->n_features};
    nes_h5ad_array(file, "X", shape, NULL);
    for (int64_t index = 0; index * NES_SPAN_CELLS < n_cells; index++) {
        nes_span span = nes_span_of(index, n_cells);
        NES_TRY(nes_job_progress(job, span.first, error));
        for (int64_t cell = span.first; cell < span.end; cell++) {
            nes_random random = nes_random_stream(job->settings.seed, "point", cell);
            kind->draw(sample, cell, &random, rows + (cell - span.first) * kind->n_features);
        }
        nes_h5w_rows(file, "X", span.first, span.end - span.first, rows);
        NES_TRY(nes_h5w_check(file, error));
    }
    return NES_OK;
}

static nes_status write_truth(const shape_kind *kind, const shape_sample *sample, nes_h5w *file,
                              nes_error *error)
{
    const shape_truth *truth = &sample->truth;
    int64_t n_cells = sample->n_cells;
    nes_annotation labels = {NES_CATEGORIES, .codes = truth->labels};
    nes_status status = NES_OK;
    for (int i = 0; status == NES_OK && i < kind->n_labels; i++) {
        char name[32];
        int length = snprintf(name, sizeof name, "%s %d", kind->label_prefix, i + 1);
        status = nes_names_add(&labels.categories, name, length, error);
    }
    nes_names columns = {0};
    nes_h5ad_frame(file, "var", &columns);
    nes_h5ad_numbered(file, "var/" NES_H5AD_INDEX, "x", kind->n_features);
    nes_h5ad_numbered(file, "obs/" NES_H5AD_INDEX, "cell", n_cells);
    nes_h5ad_column(file, &columns, "label", &labels, n_cells);
    nes_h5ad_column(file, &columns, kind->along,
                    &(nes_annotation){NES_REALS, .reals = truth->along}, n_cells);
    if (kind->across) {
        nes_h5ad_column(file, &columns, kind->across,
                        &(nes_annotation){NES_REALS, .reals = truth->across}, n_cells);
        nes_h5ad_column(file, &columns, "in_patch",
                        &(nes_annotation){NES_BOOLEANS, .codes = truth->in_patch}, n_cells);
    }
    nes_h5ad_frame(file, "obs", &columns);
    nes_names_free(&columns);
    nes_names_free(&labels.categories);
    return status;
}

static nes_status write_shape(const nes_job *job, const shape_kind *kind, int64_t n_cells,
                              nes_error *error)
{
    const char *path = job->settings.output.text;
    nes_arena arena = {0};
    shape_sample sample = {&job->settings,
                           n_cells,
                           {NES_NEW(&arena, int32_t, n_cells), NES_NEW(&arena, int32_t, n_cells),
                            NES_NEW(&arena, double, n_cells), NES_NEW(&arena, double, n_cells)}};
    float *rows = NES_NEW(&arena, float, NES_SPAN_CELLS * kind->n_features);
    nes_h5w file;
    nes_status status = arena.failed ? NES_FAIL_MEMORY(error) : nes_h5w_create(&file, path, error);
    if (status == NES_OK) {
        nes_h5ad_start(&file);
        nes_h5w_integer_attribute(&file, "/", NES_SIMULATED_MARK, 1);
        status = write_features(job, kind, &sample, rows, &file, error);
        if (status == NES_OK)
            status = write_truth(kind, &sample, &file, error);
        status = nes_h5w_finish(&file, status, error);
    }
    nes_arena_free(&arena);
    if (status == NES_OK)
        nes_job_say(job, "%s: %" PRId64 " simulated points in %d dimensions", path, n_cells,
                    kind->n_features);
    return status;
}

nes_status nes_simulate_tree(nes_job *job, int64_t n_cells, nes_error *error)
{
    static const shape_kind tree = {TREE_DIMS, BRANCHES, "branch", "position", NULL, draw_tree};
    return write_shape(job, &tree, n_cells, error);
}

nes_status nes_simulate_roll(nes_job *job, int64_t n_cells, nes_error *error)
{
    static const shape_kind roll = {3, ROLL_BANDS, "band", "arc", "height", draw_roll};
    return write_shape(job, &roll, n_cells, error);
}
