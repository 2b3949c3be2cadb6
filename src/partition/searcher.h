/* Nearest neighbours through one worker's lane: among all of some points, or in the regions nearest
 * to each query. Searches of different queries overlap, so region borders leave no trace. */
#ifndef NES_PARTITION_SEARCHER_H
#define NES_PARTITION_SEARCHER_H

#include "store/shelf.h"

/* k-means regions, in groups so that finding a cell's regions stays cheap at any size. Points are
 * numbered in region order. */
typedef struct nes_regions {
    int32_t n_features, n_groups, n_regions;
    float *group_centres, *centres;
    int32_t *group_starts; /* each group's first region, and one more */
    int32_t *starts;       /* each region's first point, and one more */
} nes_regions;

/* The points of the regions: a shelf of spans or, without one, one resident array. */
typedef struct nes_region_points {
    const nes_regions *regions;
    const nes_shelf *shelf;
    const float *resident;
} nes_region_points;

typedef struct nes_queries {
    const float *rows;
    int32_t count, n_features, k;
    int32_t first_id; /* as in nes_search */
    uint64_t *found;  /* count x k */
} nes_queries;

enum { NES_SEARCH_TRAYS = 48, NES_MOST_QUERIES = 16384 };

/* Starts as {0}; lives as long as its worker and serves one set of regions. */
typedef struct nes_searcher {
    nes_mirror points, centres;
    uint64_t *group_probes, *probes;
    int32_t *list_starts, *visitors;
    nes_visit *visits;
    nes_tray trays[NES_SEARCH_TRAYS];
} nes_searcher;

/* Exact. The lane takes at most NES_MOST_QUERIES at a time. */
NES_MUST_USE nes_status nes_search_among(nes_worker *worker, nes_searcher *searcher,
                                         const nes_queries *queries, const float *points,
                                         int32_t n_points, nes_error *error);
/* The neighbours are the regions' centres. */
NES_MUST_USE nes_status nes_search_centres(nes_worker *worker, nes_searcher *searcher,
                                           const nes_queries *queries, const nes_regions *regions,
                                           nes_error *error);
NES_MUST_USE nes_status nes_search_regions(nes_worker *worker, nes_searcher *searcher,
                                           const nes_queries *queries,
                                           const nes_region_points *points, nes_error *error);

/* Memory that a searcher and its lane take for each query. */
int64_t nes_search_bytes(int64_t k, int64_t n_features);

#endif
