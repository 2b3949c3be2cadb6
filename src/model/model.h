/* A trained model and its file, model.h5, which docs/formats.md describes. */
#ifndef NES_MODEL_MODEL_H
#define NES_MODEL_MODEL_H

#include "partition/searcher.h"
#include "prepare/recipe.h"
#include "train/network.h"

#define NES_MODEL_FILE "model.h5"
#define NES_MODEL_FORMAT "neuralee-stream model"
enum { NES_MODEL_VERSION = 1 };

struct nes_model {
    nes_names feature_ids, feature_names; /* of all the training input's features, or none */
    nes_recipe recipe;
    nes_network network;
    /* A refined model keeps the cells, in region order. One without keeps the centres alone. */
    nes_regions regions;
    nes_points cells; /* n_cells is 0 without */
    const float *places;
    float usual_distance; /* the remoteness that 99% of the training cells stay within */

    /* A loaded model also has these. */
    nes_arena arena;
    nes_path path;
    void *file;
    size_t file_bytes;
    uint64_t key;
};

NES_MUST_USE nes_status nes_model_write(const nes_job *job, const nes_model *model,
                                        const char *path, nes_error *error);

/* Where a layer's array lies in the file, and the names of the four that hold a number per unit. */
nes_word nes_layer_path(const char *array, int layer);
extern const char *const nes_unit_arrays[4];

/* The model's recipe for the features of `source`, which are matched by identifier or symbol. It
 * borrows the model's arrays; the caller frees its arena. */
NES_MUST_USE nes_status nes_model_match(const nes_engine *engine, const nes_model *model,
                                        const nes_source *source, nes_recipe *recipe,
                                        nes_error *error);

/* Collective. For each point its remoteness from the training cells and, if the model is refined
 * and `places` is given, its place among them. */
NES_MUST_USE nes_status nes_model_place(nes_engine *engine, const nes_model *model,
                                        const nes_points *points, float *places, float *remoteness,
                                        nes_error *error);
/* What each of its workers takes, for n_cells in all. The model's file is mapped besides. */
int64_t nes_placing_bytes(const nes_model *model, int64_t n_cells);
/* Sets usual_distance and, for a model without cells, the centres, in `arena`. */
NES_MUST_USE nes_status nes_model_calibrate(const nes_engine *engine, nes_model *model,
                                            const nes_points *points, nes_arena *arena,
                                            nes_error *error);

#endif
