/* The table of the picks, and their picture on the first two principal components. */
#include "select/select.h"

#include "base/order.h"
#include "plot/scatter.h"
#include "prepare/eigen.h"
#include "write/csv.h"

#include <stdio.h>
#include <stdlib.h>

/* The components come from a sample of this many numbers at most. */
enum { SAMPLE_NUMBERS = 1 << 19, AXES = 2 };

typedef struct writing {
    nes_engine *engine;
    const nes_points *points;
    const nes_selection *selection;
    nes_names span_names, names;
    nes_buffer text;
    int64_t n_sampled;
    float *sample, *places;
    double *mean, *axes;
    nes_arena arena;
} writing;

static nes_status write_table(writing *self, nes_source *source, const char *path, nes_error *error)
{
    const nes_selection *selection = self->selection;
    uint64_t *by_row = NES_NEW(&self->arena, uint64_t, selection->count);
    int32_t *name_of = NES_NEW(&self->arena, int32_t, selection->count);
    NES_TRY(NES_CHECK_ARENA(&self->arena, error));
    for (int64_t pick = 0; pick < selection->count; pick++)
        by_row[pick] = (uint64_t)selection->rows[pick] << 32 | (uint64_t)pick;
    qsort(by_row, (size_t)selection->count, sizeof *by_row, nes_order_uint64);
    nes_span span = {0, 0};
    for (int32_t at = 0; at < selection->count; at++) {
        int64_t row = (int64_t)(by_row[at] >> 32);
        if (row >= span.end) {
            span = nes_span_of(row / NES_SPAN_CELLS, self->points->n_cells);
            NES_TRY(nes_source_cell_names(source, span, &self->span_names, error));
        }
        const char *name = nes_names_get(&self->span_names, row - span.first);
        NES_TRY(nes_names_add(&self->names, name, strlen(name), error));
        name_of[nes_key_id(by_row[at])] = at;
    }
    static const char header[] = "Barcode,index,gain\n";
    NES_TRY(nes_buffer_append(&self->text, header, strlen(header), error));
    for (int64_t pick = 0; pick < selection->count; pick++) {
        char rest[64];
        int length = snprintf(rest, sizeof rest, ",%lld,%.10g\n", (long long)selection->rows[pick],
                              selection->gains[pick]);
        NES_TRY(nes_csv_name(&self->text, nes_names_get(&self->names, name_of[pick]), error));
        NES_TRY(nes_buffer_append(&self->text, rest, (size_t)length, error));
    }
    return nes_write_file(path, self->text.data, self->text.size, error);
}

static double project(const writing *self, const float *row, const double *axis)
{
    double sum = 0;
    for (int32_t f = 0; f < self->points->n_features; f++)
        sum += (row[f] - self->mean[f]) * axis[f];
    return sum;
}

/* The identity on top keeps the operator from vanishing when all cells are alike. */
static void apply_covariance(void *context, const double *x, double *y)
{
    const writing *self = context;
    int64_t width = self->points->n_features;
    for (int64_t f = 0; f < width; f++)
        y[f] = 1e-30 * x[f];
    for (const float *row = self->sample; row < self->sample + self->n_sampled * width;
         row += width) {
        double along = project(self, row, x);
        for (int64_t f = 0; f < width; f++)
            y[f] += along * (row[f] - self->mean[f]);
    }
}

static nes_status project_span(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const writing *self = context;
    int64_t width = self->points->n_features;
    nes_span span = nes_span_of(item.index, self->points->n_cells);
    const float *rows;
    NES_TRY(nes_points_span(self->points, item.index, &worker->input, &rows, error));
    for (int64_t cell = span.first; cell < span.end; cell++, rows += width)
        for (int axis = 0; axis < AXES; axis++)
            self->places[cell * AXES + axis] =
                (float)project(self, rows, self->axes + axis * width);
    return NES_OK;
}

static nes_status draw(writing *self, const char *path, nes_error *error)
{
    const nes_points *points = self->points;
    int32_t width = points->n_features;
    int64_t n = self->n_sampled = NES_MIN(NES_MAX(SAMPLE_NUMBERS / width, 32), points->n_cells);
    int32_t *cells = nes_draw_cells(&self->arena, 0, "picture", points->n_cells, n);
    self->sample = NES_NEW(&self->arena, float, n *width);
    self->mean = NES_NEW(&self->arena, double, width);
    self->axes = NES_NEW(&self->arena, double, (int64_t)AXES *width);
    self->places = NES_NEW(&self->arena, float, points->n_cells *AXES);
    NES_TRY(NES_CHECK_ARENA(&self->arena, error));
    NES_TRY(nes_points_gather(self->engine, points, cells, n, self->sample, error));
    for (int64_t at = 0; at < n * width; at++)
        self->mean[at % width] += self->sample[at] / (double)n;
    double variances[AXES];
    nes_eigenproblem problem = {width, NES_MIN(width, AXES), apply_covariance, self, 1e-4};
    NES_TRY(nes_eigen_largest(&self->engine->job, &problem, variances, self->axes, error));
    NES_TRY(nes_engine_run(self->engine, (nes_span){0, nes_count_spans(points->n_cells)},
                           nes_points_bytes(points, NES_SPAN_CELLS), 0, project_span, self, error));
    nes_scatter scatter = {points->n_cells,
                           AXES,
                           self->places,
                           "Summary cells",
                           "PC",
                           .marked = self->selection->rows,
                           .n_marked = self->selection->count};
    return nes_draw_scatter(&scatter, (nes_picture_paths){path, NULL}, error);
}

nes_status nes_write_selection(nes_engine *engine, const char *folder, nes_source *source,
                               const nes_points *points, const nes_selection *selection,
                               nes_error *error)
{
    writing self = {engine, points, selection};
    nes_job_stage(&engine->job, "write", points->n_cells, "cells");
    nes_status status =
        write_table(&self, source, nes_path_join(folder, "selection.csv").text, error);
    if (status == NES_OK)
        status = draw(&self, nes_path_join(folder, "selection.png").text, error);
    nes_names_free(&self.span_names);
    nes_names_free(&self.names);
    nes_buffer_free(&self.text);
    nes_arena_free(&self.arena);
    return status;
}
