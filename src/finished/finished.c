/* embedding.h5ad is read like any input. */
#include "finished/finished.h"

#include "base/h5.h"
#include "write/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static nes_status read_places(hid_t file, int64_t *n_cells, int *dims, float **places,
                              nes_error *error)
{
    int64_t version = 0, shape[2];
    nes_h5_attribute(file, "neuralee_format_version", H5T_NATIVE_INT64, 1, &version);
    if (version > NES_EMBEDDING_VERSION)
        return NES_H5_FAIL(error, file, NULL, "was written by a later neuralee-stream");
    hid_t set;
    NES_TRY(nes_h5_child(file, NES_PLACES_PATH, &set, error));
    nes_status status = NES_OK;
    if (nes_h5_shape(set, shape) != 2 || shape[0] < 1 || shape[0] > INT32_MAX || shape[1] < 1 ||
        shape[1] > 1000 || H5Dget_storage_size(set) < (hsize_t)(shape[0] * shape[1] / 1000))
        status = NES_H5_FAIL(error, set, NULL, "is not a table of places");
    else if (!(*places = malloc(shape[0] * shape[1] * sizeof **places)))
        status = NES_FAIL_MEMORY(error);
    else if (H5Dread(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, *places) < 0)
        status = NES_H5_FAIL(error, set, NULL, "cannot be read: %s", nes_h5_cause().message);
    if (status == NES_OK) {
        *n_cells = shape[0];
        *dims = (int)shape[1];
    }
    nes_h5_close(set);
    return status;
}

nes_status nes_read_places(const char *folder, int64_t *n_cells, int *dims, float **places,
                           nes_error *error)
{
    *places = NULL;
    hid_t file;
    NES_TRY(nes_h5_open(nes_path_join(folder, NES_EMBEDDING_FILE).text, &file, error));
    nes_status status = read_places(file, n_cells, dims, places, error);
    nes_h5_close(file);
    if (status != NES_OK) {
        free(*places);
        *places = NULL;
    }
    return status;
}

nes_status nes_finished_open(nes_finished *run, const nes_job *job, const char *folder,
                             nes_error *error)
{
    *run = (nes_finished){.job = *job, .folder = folder, .lookup.names = &run->names};
    nes_path path = nes_path_join(folder, NES_EMBEDDING_FILE);
    if (access(path.text, F_OK) && (errno == ENOENT || errno == ENOTDIR))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: not the folder of a finished run: it has no %s",
                        folder, NES_EMBEDDING_FILE);
    float *places;
    NES_TRY(nes_read_places(folder, &run->map.n_cells, &run->map.dims, &places, error));
    run->map.places = places;

    run->job.monitor.message = NULL;
    nes_settings *settings = &run->job.settings;
    NES_TRY(nes_settings_resolve(settings, NULL, error));
    settings->use = (nes_word){NES_PLACES_PATH};
    settings->min_counts = 0;
    nes_input input = {(const char *[]){path.text}, 1, NULL};
    NES_TRY(nes_source_open(&run->job, &input, &run->map.source, error));
    if (nes_source_describe(run->map.source)->n_cells != run->map.n_cells)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: changed while it was read", path.text);
    return NES_OK;
}

void nes_finished_close(nes_finished *run)
{
    nes_source_close(run->map.source);
    free((float *)run->map.places);
    nes_lookup_free(&run->lookup);
    nes_names_free(&run->names);
}

nes_status nes_finished_afford(const nes_finished *run, int64_t bytes, int n_name_lists,
                               nes_error *error)
{
    /* A name has its text and its start, and up to four slots in the index. */
    const nes_map *map = &run->map;
    int64_t per_cell = 4 * (int64_t)map->dims;
    if (n_name_lists) {
        nes_names some = {0};
        nes_span span = nes_span_of(0, map->n_cells);
        nes_status status = nes_source_cell_names(map->source, span, &some, error);
        per_cell += n_name_lists * (nes_divide_up((int64_t)some.text.size, span.end) + 12) + 16;
        nes_names_free(&some);
        NES_TRY(status);
    }
    bytes += NES_PROGRAM_MIB * NES_MIB + nes_source_describe(map->source)->held_bytes;
    return nes_job_afford(&run->job, bytes + map->n_cells * per_cell, error);
}

nes_status nes_finished_index(nes_finished *run, nes_error *error)
{
    if (run->names.count == 0)
        NES_TRY(nes_source_cell_names(run->map.source, (nes_span){0, run->map.n_cells}, &run->names,
                                      error));
    return nes_lookup_update(&run->lookup, error);
}

int64_t nes_finished_find(const nes_finished *run, const char *name, int64_t guess)
{
    bool right = guess >= 0 && guess < run->names.count &&
                 strcmp(nes_names_get(&run->names, guess), name) == 0;
    return right ? guess : nes_lookup_find(&run->lookup, name);
}

nes_error nes_finished_columns(const nes_finished *run)
{
    nes_error list = {"it has no annotations"};
    size_t length = 0;
    for (int64_t i = 0; i < nes_map_n_columns(&run->map) && length < 600; i++)
        length += snprintf(list.message + length, sizeof list.message - length, "%s%.80s",
                           i ? ", " : "its annotations are ", nes_map_column_name(&run->map, i));
    if (length >= 600)
        snprintf(list.message + length, sizeof list.message - length, ", ...");
    return list;
}
