/* The files that show a finished map. */
#ifndef NES_WRITE_RESULTS_H
#define NES_WRITE_RESULTS_H

#include "read/source.h"

#define NES_EMBEDDING_FILE "embedding.h5ad"
#define NES_PLACES_PATH "obsm/X_neuralee"
enum { NES_EMBEDDING_VERSION = 1 };

/* More threads than this would only wait for the disk. */
enum { NES_MOST_WRITERS = 16 };

typedef struct nes_map {
    nes_source *source; /* for the cells' names and annotations */
    int64_t n_cells;
    int dims;
    const float *places;  /* n_cells x dims */
    const float *novelty; /* or NULL */
} nes_map;

/* embedding.csv, embedding.h5ad, embedding.png and, with novelty, novelty.csv. The same map gives
 * the same bytes. */
NES_MUST_USE nes_status nes_write_embedding(nes_job *job, const char *folder, const nes_map *map,
                                            nes_error *error);
/* report.html, from the map and the contents of report.json. */
NES_MUST_USE nes_status nes_write_page(nes_job *job, const char *folder, const nes_map *map,
                                       const json_t *report, nes_error *error);

/* Memory that the writers need at their peak, beyond the map and the open source. */
int64_t nes_write_bytes(int64_t n_cells, int n_threads);

#endif
