/* The plot command: chooses the colouring and the files. */
#include "finished/gene.h"
#include "finished/labels.h"
#include "plot/palette.h"
#include "plot/scatter.h"
#include "read/columns.h"
#include "write/columns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEW_NUMBERS = 12 };

typedef struct colouring {
    nes_annotation values; /* none for density */
    nes_word name;
    const char *unit, *missing;
} colouring;

/* A table's column is text. It is taken as numbers if it cannot be cluster numbers. */
static nes_status recognise_numbers(nes_annotation *column, int64_t n_cells, nes_error *error)
{
    int64_t count = column->categories.count;
    double *numbers = NES_NEW(&column->arena, double, count);
    if (!numbers)
        return NES_FAIL_MEMORY(error);
    bool measured = count > NES_PALETTE_SIZE;
    for (int64_t code = 0; code < count; code++) {
        const char *name = nes_names_get(&column->categories, code);
        char *end;
        numbers[code] = strtod(name, &end);
        if (strcmp(name, "NA") == 0)
            numbers[code] = NAN;
        else if (*end)
            return NES_OK;
        measured |= numbers[code] > floor(numbers[code]) && count > FEW_NUMBERS;
    }
    if (!measured)
        return NES_OK;
    NES_TRY(nes_annotation_start(column, NES_REALS, n_cells, error));
    for (int64_t cell = 0; cell < n_cells; cell++)
        if (column->codes[cell] >= 0)
            column->reals[cell] = numbers[column->codes[cell]];
    return NES_OK;
}

/* Whole numbers are labels if their name says so, or if there are few. */
static nes_status recognise_labels(colouring *colors, int64_t n_cells, nes_error *error)
{
    nes_annotation *column = &colors->values;
    if (column->kind != NES_INTEGERS)
        return NES_OK;
    int64_t most = nes_label_rank(colors->name.text) ? 10 * NES_PALETTE_SIZE : FEW_NUMBERS;
    for (int64_t cell = 0; cell < n_cells; cell++) {
        int64_t value = column->integers[cell];
        if (value != NES_MISSING_INTEGER && (value < -1 || value > most))
            return NES_OK;
    }
    return nes_as_categories(column, n_cells, colors->name.text, error);
}

static nes_status read_gene(const nes_engine *engine, nes_finished *run, int64_t other_bytes,
                            colouring *colors, nes_error *error)
{
    nes_gene_values gene = {0};
    nes_status status = nes_read_gene(engine, run, colors->name.text, other_bytes, &gene, error);
    colors->values = gene.values;
    colors->unit = gene.from_counts ? ", log(1 + counts per 10,000)" : "";
    colors->missing = "no counts";
    return status;
}

static nes_status choose_colors(const nes_engine *engine, nes_finished *run, colouring *colors,
                                nes_error *error)
{
    const nes_map *map = &run->map;
    const nes_job *job = &engine->job;
    const char *labels = job->settings.labels.text;
    colors->name = job->settings.color;
    int64_t bytes = nes_write_bytes(map->n_cells, 1);
    if (*labels && (*colors->name.text || nes_map_find_column(map, labels) < 0)) {
        NES_TRY(nes_finished_afford(run, bytes, 1, error));
        NES_TRY(nes_read_label_table(job, run, labels, &colors->name, &colors->values, error));
        if (!*colors->name.text)
            colors->name = (nes_word){"label"};
        return recognise_numbers(&colors->values, map->n_cells, error);
    }
    const char *name = *labels ? labels : colors->name.text;
    int64_t index = nes_map_find_column(map, name);
    if (*name && index < 0)
        return read_gene(engine, run, bytes, colors, error);
    NES_TRY(nes_finished_afford(run, bytes, 0, error));
    NES_TRY(*name ? nes_map_column(map, index, &colors->values, error)
                  : nes_map_cell_types(map, &index, &colors->values, error));
    snprintf(colors->name.text, sizeof colors->name.text, "%s",
             index < 0 ? "density" : nes_map_column_name(map, index));
    return recognise_labels(colors, map->n_cells, error);
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), size = strlen(ending);
    return length >= size && strcasecmp(text + length - size, ending) == 0;
}

/* Whatever a shell or a file system would trip over becomes an underscore. */
static nes_path picture_path(const char *folder, const char *name, const char *extension)
{
    char file[NAME_MAX];
    snprintf(file, sizeof file, "plot_%.200s.%s", name, extension);
    for (char *at = file; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("/\\:*?\"'`<>|&;$!#(){}[]", *at))
            *at = '_';
    return nes_path_join(folder, file);
}

static nes_status draw(const nes_job *job, const nes_finished *run, const colouring *colors,
                       nes_error *error)
{
    const char *output = job->settings.output.text, *folder = *output ? output : run->folder;
    nes_path png = picture_path(folder, colors->name.text, "png");
    nes_path svg = picture_path(folder, colors->name.text, "svg");
    nes_picture_paths paths = {png.text, svg.text};
    if (ends_with(output, ".png"))
        paths = (nes_picture_paths){.png = output};
    else if (ends_with(output, ".svg"))
        paths = (nes_picture_paths){.svg = output};
    else if (ends_with(output, ".pdf") || ends_with(output, ".jpg") || ends_with(output, ".tiff"))
        return NES_FAIL(error, NES_BAD_USAGE, "-o takes a .png file, a .svg file or a folder");
    else
        NES_TRY(nes_make_folder(folder, error));

    const nes_annotation *values = &colors->values;
    bool colored = values->codes || values->integers || values->reals;
    char title[2 * sizeof colors->name];
    snprintf(title, sizeof title, "%s%s", colored ? colors->name.text : "Cell density",
             colors->unit);
    nes_scatter scatter = {run->map.n_cells,
                           run->map.dims,
                           run->map.places,
                           title,
                           .colors = colored ? values : NULL,
                           .missing = colors->missing};
    NES_TRY(nes_draw_scatter(&scatter, paths, error));
    nes_job_say(job, "wrote %s%s%s", paths.png ? paths.png : "",
                paths.png && paths.svg ? " and " : "", paths.svg ? paths.svg : "");
    return NES_OK;
}

nes_status nes_plot(const nes_request *request, nes_error *error)
{
    if (request->input.n_paths != 1)
        return NES_FAIL(error, NES_BAD_USAGE, "plot takes the folder of one run");
    nes_engine engine;
    NES_TRY(nes_engine_start(&engine, request, error));
    nes_job_stage(&engine.job, "plot", 0, "cells");
    nes_finished run;
    colouring colors = {.unit = ""};
    nes_status status = nes_finished_open(&run, &engine.job, request->input.paths[0], error);
    if (status == NES_OK)
        status = choose_colors(&engine, &run, &colors, error);
    if (status == NES_OK)
        status = draw(&engine.job, &run, &colors, error);
    nes_annotation_free(&colors.values);
    nes_finished_close(&run);
    return status;
}
