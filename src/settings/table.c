/* Every option, once. The parser, --help, the man page and report.json all follow this table;
 * the defaults are in configs/default.ini. */
#include "settings/table.h"

#define AT(field) offsetof(nes_settings, field)
#define TEXT(field) &nes_kind_text, AT(field), 0, sizeof((nes_settings *)0)->field
#define SWITCH(field) &nes_kind_switch, AT(field), 0, 0
#define CHOICE(field) &nes_kind_choice, AT(field), 0, 0
#define INTEGER(field, low, high) &nes_kind_integer, AT(field), low, high
#define REAL(field, low, high) &nes_kind_real, AT(field), low, high

#define RUN "Run"
#define READING NES_GROUP_READING
#define PREPARING NES_GROUP_PREPARING
#define METHOD NES_GROUP_METHOD
#define RESOURCES NES_GROUP_RESOURCES
#define COMMANDS "Other commands"

/* clang-format off */
const nes_option nes_option_table[] = {
    {{"output", "PATH", RUN, "the folder or file to write (a run's default: <input stem>.neuralee)"},
     TEXT(output)},
    {{"preset", "default|paper", RUN, "built-in settings"}, TEXT(preset)},
    {{"config", "FILE", RUN, "an INI file of settings; flags override it"}, TEXT(config)},
    {{"overwrite", NULL, RUN, "replace the result of a different command"},
     SWITCH(overwrite)},

    {{"use", "X|raw|layers/NAME|obsm/NAME", READING, "which matrix of an h5ad or loom file"},
     TEXT(use)},
    {{"feature-type", "NAME|all", READING, "which features (default: Gene Expression)"},
     TEXT(feature_type)},
    {{"genome", "NAME", READING, "one genome of a 10x file that has several (default: all)"},
     TEXT(genome)},
    {{"cells-in", "auto|rows|columns", READING, "where a table or array has its cells"},
     CHOICE(orientation)},
    {{"join", "shared|all", READING, "features that all inputs have, or that any has"},
     CHOICE(join)},
    {{"min-counts", "auto|N", READING,
      "drop barcodes with fewer counts; auto: a raw matrix's empty droplets"},
     INTEGER(min_counts, 0, 1e9)},

    {{"recipe", "auto|standard|paper|zheng17|none", PREPARING, "preprocessing"}, CHOICE(recipe)},
    {{"count-recipe", "auto|standard|paper|zheng17", PREPARING,
      "what --recipe auto takes for expression values"}, CHOICE(count_recipe)},
    {{"genes", "auto|all|N", PREPARING, "variable genes to keep"}, INTEGER(genes, 1, 65535)},
    {{"pcs", "auto|N", PREPARING, "principal components; 0 for no PCA"}, INTEGER(pcs, 0, 1000)},

    {{"method", "neuralee|ee|pca|lle|isomap|eigenmaps|hlle", METHOD,
      "how to embed; to select, neuralee means eigenmaps"}, CHOICE(method)},
    {{"batch", "N|FRACTION|all", METHOD, "cells per batch"}, &nes_kind_share, AT(batch), 0, 0},
    {{"lambda", "X", METHOD, "weight of the repulsion"}, REAL(lambda, 1e-6, 1e9)},
    {{"lambda-start", "X", METHOD,
      "lambda rises from here over half of training; 0: constant"},
     REAL(lambda_start, 0, 1e9)},
    {{"stress", "X", METHOD, "weight of keeping long distances in proportion"}, REAL(stress, 0, 1e6)},
    {{"perplexity", "X", METHOD, "effective number of neighbours in a batch"},
     REAL(perplexity, 1, 1e4)},
    {{"neighbors", "auto|all|N", METHOD, "neighbours per cell; auto: 3 x perplexity, or by method"},
     INTEGER(neighbors, 1, 1e6)},
    {{"affinity", "entropic|gaussian", METHOD, "two names for one calibration of W+"},
     CHOICE(affinity)},
    {{"attraction", "quadratic|log", METHOD, "s or log(1 + s) of the squared distance"},
     CHOICE(attraction)},
    {{"sampling", "uniform|rare", METHOD, "batches as a partition, or favouring rare cells"},
     CHOICE(sampling)},
    {{"dims", "N", METHOD, "dimensions of the map: 2 or 3 for neuralee and ee"},
     INTEGER(dims, 1, 1000)},
    {{"hidden", "N,N,...", METHOD, "widths of the hidden layers"},
     &nes_kind_widths, AT(hidden), 1, NES_MAX_WIDTH},
    {{"epochs", "auto|N", METHOD, "passes over the batches"}, INTEGER(epochs, 0, 1e6)},
    {{"lr", "X", METHOD, "Adam's learning rate"}, REAL(lr, 1e-9, 10)},
    {{"lr-schedule", "constant|cosine", METHOD, "how the learning rate falls"},
     CHOICE(lr_schedule)},
    {{"refine", "auto|STEPS", METHOD, "steps on free coordinates; 0 for the network alone"},
     INTEGER(refine, 0, 1e6)},
    {{"refine-perplexity", "X", METHOD, "effective number of neighbours in refinement"},
     REAL(refine_perplexity, 1, 100)},
    {{"seed", "N", METHOD, "the same seed gives the same result"}, INTEGER(seed, 0, 9e15)},
    {{"train-on", "FRACTION|COUNT|selection.csv", METHOD, "train on some cells and map all"},
     TEXT(train_on)},
    {{"init", "MODEL", METHOD, "go on training from a model"}, TEXT(init)},

    {{"device", "auto|cpu|cuda[:N]", RESOURCES, "where to compute"}, TEXT(device)},
    {{"threads", "auto|N", RESOURCES, "auto follows the CPU affinity and the cgroup quota"},
     INTEGER(threads, 1, 1024)},
    {{"memory", "auto|SIZE", RESOURCES,
      "peak memory, such as 512M or 4G; auto follows the cgroup and Slurm"},
     &nes_kind_size, AT(memory), 1, 1e18},
    {{"cache-dir", "DIR", RESOURCES, "where the cache goes (default: the run's folder)"},
     TEXT(cache_dir)},
    {{"checkpoint-every", "SECONDS", RESOURCES, "time between checkpoints"},
     REAL(checkpoint_seconds, 0, 1e9)},
    {{"ranks", "alone|together", RESOURCES,
      "whether tasks of srun or mpirun share one run (the program's default) or not"},
     CHOICE(ranks)},
    {{"io", "auto|uring|pread", RESOURCES, "how the input is read"}, CHOICE(io)},
    {{"simd", "auto|portable|avx2|avx512", RESOURCES, "the CPU's instruction set"}, CHOICE(simd)},

    {{"count", "K", COMMANDS, "select: how many cells"}, INTEGER(count, 1, 2e9)},
    {{"ridge", "X", COMMANDS, "select: added to the matrix's diagonal (default: by method)"},
     REAL(ridge, 1e-6, 1e3)},
    {{"weighting", "auto|equal|rare", COMMANDS, "select: whether small groups count for more"},
     CHOICE(weighting)},
    {{"labels", "COLUMN|FILE.csv", COMMANDS, "score, plot: annotation, or table by barcode"},
     TEXT(labels)},
    {{"color", "COLUMN|GENE", COMMANDS, "plot: what to colour by"}, TEXT(color)},
    {{"cells", "auto|N", COMMANDS, "simulate: how many cells"}, INTEGER(cells, 1, 2e9)},
    {{"shape", "plain|hole|patch", COMMANDS, "simulate swiss-roll: the variant"}, CHOICE(shape)},
};
/* clang-format on */

const int nes_n_options = NES_COUNT(nes_option_table);

const nes_option_info *nes_option_describe(int index)
{
    return index >= 0 && index < nes_n_options ? &nes_option_table[index].info : NULL;
}

const char *nes_method_name(int method)
{
    static const char *const names[] = {"neuralee", "ee",        "pca", "lle",
                                        "isomap",   "eigenmaps", "hlle"};
    return names[method];
}
