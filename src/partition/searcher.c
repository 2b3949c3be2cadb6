/* Both levels of the search work alike: each query names the lists that it probes, those are turned
 * round into the queries that visit each list, and the back end runs the visits. */
#include "partition/searcher.h"

enum { GROUP_PROBES = 8, FEWEST_PROBES = 10, MOST_PROBES = 32 };

/* Small data can afford a wider search, and shows missed neighbours more. */
static int32_t region_probes(const nes_regions *regions)
{
    int32_t n_points = regions->starts[regions->n_regions];
    return NES_MIN(NES_CLAMP(5000000 / n_points, FEWEST_PROBES, MOST_PROBES), regions->n_regions);
}

int64_t nes_search_bytes(int64_t k, int64_t n_features)
{
    return 16 * k + 2 * n_features + 128 + 8 * GROUP_PROBES + 20 * MOST_PROBES;
}

static nes_search start_search(const nes_queries *queries, const nes_visit *visits)
{
    memset(queries->found, 0xff, (size_t)queries->count * queries->k * sizeof *queries->found);
    return (nes_search){queries->rows,
                        queries->count,
                        queries->n_features,
                        queries->k,
                        queries->first_id,
                        visits,
                        0,
                        queries->found};
}

nes_status nes_search_among(nes_worker *worker, nes_searcher *searcher, const nes_queries *queries,
                            const float *points, int32_t n_points, nes_error *error)
{
    NES_TRY(worker->ops->upload(worker->lane, &searcher->points, points,
                                (size_t)n_points * queries->n_features * sizeof *points, error));
    for (int64_t first = 0; first < queries->count; first += NES_MOST_QUERIES) {
        nes_queries some = *queries;
        some.rows += first * some.n_features;
        some.count = (int32_t)NES_MIN(NES_MOST_QUERIES, queries->count - first);
        some.first_id += some.first_id < 0 ? 0 : (int32_t)first;
        some.found += first * some.k;
        nes_visit visit = {searcher->points.data, n_points, 0, NULL, some.count};
        nes_search search = start_search(&some, &visit);
        search.n_visits = 1;
        NES_TRY(worker->ops->search(worker->lane, &search, error));
    }
    return NES_OK;
}

/* List i holds the points starts[i] to starts[i + 1], on the shelf or resident. */
typedef struct lists {
    int32_t count;
    const int32_t *starts;
    const nes_shelf *shelf;
    const float *resident;
} lists;

static void list_visitors(nes_searcher *searcher, const nes_queries *probes, int32_t n_lists)
{
    int64_t n_probes = (int64_t)probes->count * probes->k;
    int32_t *starts = memset(searcher->list_starts, 0, (size_t)(n_lists + 2) * sizeof(int32_t));
    for (int64_t at = 0; at < n_probes; at++)
        if (probes->found[at] != NES_NO_NEIGHBOUR)
            starts[nes_key_id(probes->found[at]) + 2]++;
    for (int32_t list = 0; list < n_lists; list++)
        starts[list + 2] += starts[list + 1];
    for (int32_t query = 0; query < probes->count; query++)
        for (int64_t at = (int64_t)query * probes->k, end = at + probes->k; at < end; at++)
            if (probes->found[at] != NES_NO_NEIGHBOUR)
                searcher->visitors[starts[nes_key_id(probes->found[at]) + 1]++] = query;
}

typedef struct tour {
    nes_worker *worker;
    nes_searcher *searcher;
    nes_search search;
    int64_t span; /* the last one fetched, and its rows */
    const void *rows;
    int n_trays;
} tour;

/* Runs the visits so far when their trays are needed again. */
static nes_status fetch_span(tour *trip, const nes_shelf *shelf, int64_t span, nes_error *error)
{
    if (span == trip->span)
        return NES_OK;
    trip->span = span;
    if (!nes_shelf_keeps(shelf, span) && trip->n_trays++ == NES_SEARCH_TRAYS) {
        NES_TRY(trip->worker->ops->search(trip->worker->lane, &trip->search, error));
        trip->search.n_visits = 0;
        trip->n_trays = 1;
    }
    return nes_shelf_get(shelf, span, trip->worker,
                         &trip->searcher->trays[NES_MAX(trip->n_trays - 1, 0)], &trip->rows, error);
}

static nes_status visit_lists(nes_worker *worker, nes_searcher *searcher,
                              const nes_queries *queries, const nes_queries *probes, lists from,
                              nes_error *error)
{
    NES_RESERVE(&worker->arena, searcher->list_starts, from.count + 2);
    NES_RESERVE(&worker->arena, searcher->visitors, (int64_t)probes->count * probes->k);
    NES_RESERVE(&worker->arena, searcher->visits,
                from.count + from.starts[from.count] / NES_SPAN_CELLS + 1);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    list_visitors(searcher, probes, from.count);
    tour trip = {worker, searcher, start_search(queries, searcher->visits), -1, from.resident, 0};
    for (int32_t list = 0; list < from.count; list++) {
        int32_t first = searcher->list_starts[list],
                n_visitors = searcher->list_starts[list + 1] - first;
        for (int32_t at = from.starts[list], end = from.starts[list + 1]; n_visitors && at < end;) {
            int64_t stop = end, row = at;
            if (from.shelf) {
                NES_TRY(fetch_span(&trip, from.shelf, at / NES_SPAN_CELLS, error));
                stop = nes_span_of(at / NES_SPAN_CELLS, end).end;
                row = at % NES_SPAN_CELLS;
            }
            searcher->visits[trip.search.n_visits++] =
                (nes_visit){(const float *)trip.rows + row * queries->n_features,
                            (int32_t)(stop - at), at, searcher->visitors + first, n_visitors};
            at = (int32_t)stop;
        }
    }
    return worker->ops->search(worker->lane, &trip.search, error);
}

static nes_queries probes_of(const nes_queries *queries, int32_t k, uint64_t *found)
{
    return (nes_queries){queries->rows, queries->count, queries->n_features, k, -1, found};
}

nes_status nes_search_centres(nes_worker *worker, nes_searcher *searcher,
                              const nes_queries *queries, const nes_regions *regions,
                              nes_error *error)
{
    NES_RESERVE(&worker->arena, searcher->group_probes, (int64_t)queries->count * GROUP_PROBES);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    nes_queries probes =
        probes_of(queries, NES_MIN(GROUP_PROBES, regions->n_groups), searcher->group_probes);
    NES_TRY(nes_search_among(worker, searcher, &probes, regions->group_centres, regions->n_groups,
                             error));
    if (!searcher->centres.data)
        NES_TRY(worker->ops->upload(
            worker->lane, &searcher->centres, regions->centres,
            (size_t)regions->n_regions * regions->n_features * sizeof(float), error));
    return visit_lists(
        worker, searcher, queries, &probes,
        (lists){regions->n_groups, regions->group_starts, NULL, searcher->centres.data}, error);
}

nes_status nes_search_regions(nes_worker *worker, nes_searcher *searcher,
                              const nes_queries *queries, const nes_region_points *points,
                              nes_error *error)
{
    const nes_regions *regions = points->regions;
    int32_t n_probes = region_probes(regions);
    NES_RESERVE(&worker->arena, searcher->probes, (int64_t)queries->count * n_probes);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    nes_queries probes = probes_of(queries, n_probes, searcher->probes);
    NES_TRY(nes_search_centres(worker, searcher, &probes, regions, error));
    return visit_lists(
        worker, searcher, queries, &probes,
        (lists){regions->n_regions, regions->starts, points->shelf, points->resident}, error);
}
