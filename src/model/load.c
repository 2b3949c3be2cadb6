/* Loads model.h5, checking every size and index. The cells of a refined model stay in the mapped
 * file, so a model of any size opens at once. */
#include "model/model.h"

#include "base/h5.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct loading {
    const char *path;
    hid_t file;
    nes_model *model;
    nes_error *error;
} loading;

static nes_status damaged(const loading *in, const char *name)
{
    return NES_FAIL(in->error, NES_BAD_INPUT, "%s: the model is damaged: %s is missing or wrong",
                    in->path, name);
}

/* The number of rows, or -1. */
static int64_t count_rows(const loading *in, const char *name)
{
    int64_t shape[2] = {-1, 0};
    hid_t dataset = H5Dopen2(in->file, name, H5P_DEFAULT);
    bool sound = dataset >= 0 && nes_h5_shape(dataset, shape) > 0 && shape[0] <= INT32_MAX;
    nes_h5_close(dataset);
    return sound ? shape[0] : -1;
}

/* Gives the 4-byte elements of an array of this shape: in the file if they lie there as they are,
 * and else, after a tool has repacked it, in the arena. */
static nes_status get_array(const loading *in, const char *name, hid_t type, int64_t n_rows,
                            int64_t n_columns, void *pointer)
{
    nes_model *model = in->model;
    int64_t shape[2], count = n_rows * n_columns;
    hid_t dataset = H5Dopen2(in->file, name, H5P_DEFAULT), stored = H5Dget_type(dataset);
    void *values = NULL;
    if (dataset >= 0 && nes_h5_shape(dataset, shape) > 0 && shape[0] == n_rows &&
        shape[1] == n_columns) {
        haddr_t start = H5Dget_offset(dataset);
        if (H5Tequal(stored, type) > 0 && start % 4 == 0 && start < model->file_bytes &&
            (size_t)count <= (model->file_bytes - start) / 4)
            values = (char *)model->file + start;
        else if (!(values = NES_NEW(&model->arena, float, count)) ||
                 H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
            values = NULL;
    }
    nes_h5_close(stored);
    nes_h5_close(dataset);
    memcpy(pointer, &values, sizeof values);
    return values ? NES_OK : damaged(in, name);
}

static nes_status get_floats(const loading *in, const char *name, int64_t n_rows, int64_t n_columns,
                             float **values)
{
    NES_TRY(get_array(in, name, H5T_NATIVE_FLOAT, n_rows, n_columns, (void *)values));
    for (int64_t at = 0; at < n_rows * n_columns; at++)
        if (!isfinite((*values)[at]))
            return damaged(in, name);
    in->model->key =
        nes_key_mix(in->model->key, *values, (size_t)(n_rows * n_columns) * sizeof(float));
    return NES_OK;
}

static nes_status get_padded(const loading *in, const char *name, int64_t n_rows, int32_t n_columns,
                             float *padded)
{
    float *values;
    NES_TRY(get_floats(in, name, n_rows, n_columns, &values));
    for (int64_t row = 0; row < n_rows; row++)
        memcpy(padded + row * nes_padded(n_columns), values + row * n_columns,
               n_columns * sizeof *values);
    return NES_OK;
}

/* count + 1 numbers that rise from 0 to `end`. */
static nes_status get_starts(const loading *in, const char *name, int32_t count, int64_t end,
                             int32_t **starts)
{
    NES_TRY(get_array(in, name, H5T_NATIVE_INT32, (int64_t)count + 1, 1, (void *)starts));
    bool sound = count > 0 && (*starts)[0] == 0 && (*starts)[count] == end;
    for (int32_t at = 0; at < count; at++)
        sound &= (*starts)[at] < (*starts)[at + 1];
    return sound ? NES_OK : damaged(in, name);
}

static bool get_attribute(const loading *in, const char *group, const char *name, hid_t type,
                          void *value)
{
    hid_t object = H5Gopen2(in->file, group, H5P_DEFAULT);
    bool found = object >= 0 && nes_h5_attribute(object, name, type, 1, value);
    nes_h5_close(object);
    return found;
}

static nes_status get_form(const loading *in, nes_recipe_form *form)
{
    const char *group = "preprocess";
    form->n_genes = (int32_t)count_rows(in, "preprocess/mean");
    bool sound = get_attribute(in, group, "recipe", H5T_NATIVE_INT32, &form->name) &&
                 get_attribute(in, group, "values", H5T_NATIVE_INT32, &form->values) &&
                 get_attribute(in, group, "pcs", H5T_NATIVE_INT32, &form->n_pcs) &&
                 get_attribute(in, group, "logarithm", H5T_NATIVE_INT32, &form->logarithm) &&
                 get_attribute(in, group, "target_total", H5T_NATIVE_FLOAT, &form->target_total) &&
                 get_attribute(in, group, "clip", H5T_NATIVE_FLOAT, &form->clip) &&
                 form->name >= NES_STANDARD && form->name <= NES_RECIPE_NONE &&
                 form->values >= NES_COUNTS && form->values <= NES_COORDINATES &&
                 form->n_genes > 0 && form->n_genes <= UINT16_MAX && form->n_pcs >= 0 &&
                 form->n_pcs <= form->n_genes && isfinite(form->target_total) && form->clip > 0;
    return sound ? NES_OK : damaged(in, group);
}

static nes_status get_recipe(const loading *in)
{
    nes_model *model = in->model;
    nes_recipe *recipe = &model->recipe;
    const nes_recipe_form *form = &recipe->form;
    NES_TRY(get_form(in, &recipe->form));
    NES_TRY(nes_recipe_allocate(recipe, in->error));
    NES_TRY(get_floats(in, "preprocess/mean", form->n_genes, 1, &recipe->mean));
    NES_TRY(get_floats(in, "preprocess/scale", form->n_genes, 1, &recipe->scale));
    NES_TRY(get_floats(in, "preprocess/offset", nes_recipe_width(form), 1, &recipe->offset));
    if (form->n_pcs)
        NES_TRY(
            get_padded(in, "preprocess/loadings", form->n_genes, form->n_pcs, recipe->loadings));
    recipe->n_features = count_rows(in, "preprocess/slots");
    NES_TRY(get_array(in, "preprocess/slots", H5T_NATIVE_INT32, recipe->n_features, 1,
                      (void *)&recipe->slots));
    for (int64_t feature = 0; feature < recipe->n_features; feature++)
        if (recipe->slots[feature] < NES_IGNORED || recipe->slots[feature] >= form->n_genes)
            return damaged(in, "preprocess/slots");
    if (nes_h5_kind(in->file, "preprocess/feature_ids") != H5I_DATASET)
        return NES_OK;
    NES_TRY(nes_h5_strings(in->file, "preprocess/feature_ids", &model->feature_ids, in->error));
    NES_TRY(nes_h5_strings(in->file, "preprocess/feature_names", &model->feature_names, in->error));
    return model->feature_ids.count == recipe->n_features &&
                   model->feature_names.count == recipe->n_features
               ? NES_OK
               : damaged(in, "preprocess/feature_ids");
}

static nes_status get_network(const loading *in)
{
    nes_network *network = &in->model->network;
    int32_t *widths, width = nes_recipe_width(&in->model->recipe.form);
    nes_widths hidden = {(int)count_rows(in, "network/widths") - 1};
    NES_TRY(
        get_array(in, "network/widths", H5T_NATIVE_INT32, hidden.count + 1, 1, (void *)&widths));
    bool sound = hidden.count >= 1 && hidden.count <= NES_MAX_HIDDEN && widths[hidden.count] >= 2 &&
                 widths[hidden.count] <= NES_MAX_DIMS;
    for (int l = 0; sound && l < hidden.count; l++)
        sound = (hidden.widths[l] = widths[l]) > 0 && widths[l] <= NES_MAX_WIDTH;
    if (!sound)
        return damaged(in, "network/widths");
    NES_TRY(nes_network_create(network, width, &hidden, widths[hidden.count], in->error));
    NES_TRY(get_floats(in, "network/frame", width + 1, 1, &network->frame));
    for (int l = 0; l <= hidden.count; l++) {
        const nes_layer *layer = &network->shape.layers[l];
        NES_TRY(get_padded(in, nes_layer_path("weights", l).text, layer->n_in, layer->n_out,
                           network->state + layer->weights));
        const int32_t units[] = {layer->gain, layer->shift, layer->mean, layer->variance};
        for (int at = 0; l < hidden.count && at < NES_COUNT(units); at++) {
            float *values;
            NES_TRY(get_floats(in, nes_layer_path(nes_unit_arrays[at], l).text, layer->n_out, 1,
                               &values));
            memcpy(network->state + units[at], values, layer->n_out * sizeof *values);
        }
    }
    return NES_OK;
}

static nes_status get_cells(const loading *in)
{
    nes_model *model = in->model;
    nes_regions *regions = &model->regions;
    int32_t width = nes_recipe_width(&model->recipe.form);
    *regions = (nes_regions){width, (int32_t)count_rows(in, "regions/group_centres"),
                             (int32_t)count_rows(in, "regions/centres")};
    if (!get_attribute(in, "regions", "usual_distance", H5T_NATIVE_FLOAT, &model->usual_distance))
        return damaged(in, "regions");
    NES_TRY(
        get_floats(in, "regions/group_centres", regions->n_groups, width, &regions->group_centres));
    NES_TRY(get_floats(in, "regions/centres", regions->n_regions, width, &regions->centres));
    NES_TRY(get_starts(in, "regions/group_starts", regions->n_groups, regions->n_regions,
                       &regions->group_starts));
    if (nes_h5_kind(in->file, "cells") != H5I_GROUP)
        return NES_OK;
    int64_t n_cells = count_rows(in, "cells/places");
    float *places;
    model->cells = (nes_points){n_cells, width};
    NES_TRY(get_starts(in, "cells/starts", regions->n_regions, n_cells, &regions->starts));
    NES_TRY(get_floats(in, "cells/places", n_cells, nes_network_dims(&model->network), &places));
    model->places = places;
    return get_array(in, "cells/points", H5T_NATIVE_FLOAT, n_cells, width,
                     (void *)&model->cells.memory);
}

static nes_status map_file(const loading *in)
{
    struct stat facts;
    int fd = open(in->path, O_RDONLY | O_CLOEXEC);
    void *bytes = fd < 0 || fstat(fd, &facts)
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    nes_status status =
        bytes == MAP_FAILED ? NES_FAIL_SYSTEM(in->error, "%s: cannot read", in->path) : NES_OK;
    if (fd >= 0)
        close(fd);
    if (status == NES_OK) {
        snprintf(in->model->path.text, sizeof(nes_path), "%s", in->path);
        in->model->file = bytes;
        in->model->file_bytes = (size_t)facts.st_size;
    }
    return status;
}

static nes_status load(loading *in)
{
    NES_TRY(nes_h5_open(in->path, &in->file, in->error));
    char format[64];
    int64_t version = 0;
    nes_h5_attribute_text(in->file, "format", format, sizeof format);
    if (strcmp(format, NES_MODEL_FORMAT) != 0 ||
        !nes_h5_attribute(in->file, "format_version", H5T_NATIVE_INT64, 1, &version))
        return NES_FAIL(in->error, NES_BAD_INPUT,
                        "%s: not a neuralee-stream model; give a run's model.h5", in->path);
    if (version > NES_MODEL_VERSION)
        return NES_FAIL(in->error, NES_BAD_INPUT,
                        "%s: has model format version %lld, and this release reads version %d; use "
                        "a newer release",
                        in->path, (long long)version, NES_MODEL_VERSION);
    NES_TRY(map_file(in));
    NES_TRY(get_recipe(in));
    NES_TRY(get_network(in));
    return get_cells(in);
}

nes_status nes_model_load(const char *path, nes_model **model, nes_error *error)
{
    struct stat facts;
    nes_path inside = nes_path_join(path, NES_MODEL_FILE);
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    loading in = {is_folder ? inside.text : path, H5I_INVALID_HID, calloc(1, sizeof(nes_model)),
                  error};
    nes_status status = in.model ? load(&in) : NES_FAIL_MEMORY(error);
    nes_h5_close(in.file);
    if (status != NES_OK)
        nes_model_destroy(in.model);
    *model = status == NES_OK ? in.model : NULL;
    return status;
}

nes_status nes_model_save(const nes_model *model, const char *path, nes_error *error)
{
    return nes_write_file(path, model->file, model->file_bytes, error);
}

int nes_model_dims(const nes_model *model)
{
    return nes_network_dims(&model->network);
}

void nes_model_destroy(nes_model *model)
{
    if (!model)
        return;
    if (model->file)
        munmap(model->file, model->file_bytes);
    nes_names_free(&model->feature_ids);
    nes_names_free(&model->feature_names);
    nes_arena_free(&model->recipe.arena);
    nes_arena_free(&model->network.arena);
    nes_arena_free(&model->arena);
    free(model);
}
