/* Neighbours, calibration and symmetrisation for cells in memory. */
#include "weights/batch.h"

#include "partition/regions.h"

nes_affinities nes_affinities_for(double perplexity, int64_t neighbors, int64_t n_cells)
{
    int64_t others = NES_MAX(n_cells - 1, 1);
    perplexity = fmin(perplexity, fmax((double)others / 3, 1));
    int64_t k = neighbors == NES_AUTO  ? (int64_t)ceil(3 * perplexity)
                : neighbors == NES_ALL ? others
                                       : neighbors;
    return (nes_affinities){perplexity, (int32_t)NES_MIN(k, others)};
}

bool nes_batch_is_large(int64_t n_cells, nes_affinities affinities)
{
    return n_cells > NES_EXACT_CELLS || n_cells * affinities.k > 1 << 21;
}

int64_t nes_batch_builder_bytes(int64_t n_cells, int32_t n_features, nes_affinities affinities)
{
    /* Keys and the lane's lists, P, the incoming entries, and three forms of the record. */
    return n_cells *
           (affinities.k * (int64_t)(16 + 6 + 6 + 3 * 12) + 5 * 4 * (int64_t)n_features + 160);
}

/* The sum over all pairs is 2 n times the sum of squares about the mean. */
static double sum_of_distances(const float *rows, int64_t n_cells, int32_t n_features)
{
    enum { COLUMNS = 64 };
    double total = 0;
    for (int32_t first = 0; first < n_features; first += COLUMNS) {
        double sums[COLUMNS] = {0}, squares[COLUMNS] = {0};
        int32_t count = NES_MIN(COLUMNS, n_features - first);
        for (int64_t row = 0; row < n_cells; row++) {
            for (int32_t f = 0; f < count; f++) {
                double value = (double)rows[row * n_features + first + f] - rows[first + f];
                sums[f] += value;
                squares[f] += value * value;
            }
        }
        for (int32_t f = 0; f < count; f++)
            total += 2 * ((double)n_cells * squares[f] - sums[f] * sums[f]);
    }
    return total;
}

nes_status nes_batch_build(const nes_engine *engine, nes_worker *worker, nes_batch_builder *builder,
                           const float *rows, int32_t n_cells, int32_t n_features,
                           nes_affinities affinities, nes_error *error)
{
    nes_points points = {n_cells, n_features, .memory = rows};
    nes_span all = {0, n_cells};
    NES_RESERVE(&worker->arena, builder->found, (int64_t)n_cells * affinities.k);
    NES_TRY(NES_CHECK_ARENA(&worker->arena, error));
    nes_queries queries = {rows, n_cells, n_features, affinities.k, 0, builder->found};
    NES_TRY(nes_batch_is_large(n_cells, affinities)
                ? nes_find_neighbours(engine, &points, affinities.k, builder->found, error)
                : nes_search_among(worker, &builder->searcher, &queries, rows, n_cells, error));
    NES_TRY(nes_graph_calibrate(worker, builder->found, all, affinities.k, affinities.perplexity,
                                &worker->input, error));
    nes_graph directed = nes_graph_view(&worker->input.head, worker->input.bytes.data);
    NES_TRY(nes_incoming_begin(&builder->incoming, &worker->arena, all, error));
    nes_incoming_count(&builder->incoming, &directed);
    NES_TRY(nes_incoming_reserve(&builder->incoming, &worker->arena, error));
    nes_incoming_add(&builder->incoming, &directed);
    NES_TRY(nes_graph_symmetrise(&builder->incoming, &directed, &worker->output, error));
    worker->output.head.sum = sum_of_distances(rows, n_cells, n_features);
    static const float zeros[2 * NES_PAD];
    NES_TRY(
        nes_buffer_append(&worker->output.bytes, rows, nes_points_bytes(&points, n_cells), error));
    return nes_buffer_append(&worker->output.bytes, zeros, sizeof zeros, error);
}

nes_objective nes_batch_view(const nes_head *head, const void *resident, int32_t n_features)
{
    return (nes_objective){nes_graph_view(head, resident),
                           (const float *)((const char *)resident + nes_graph_bytes(head)),
                           n_features,
                           (float)head->sum,
                           1,
                           false};
}
