/* Each hot loop's rate on one thread, beside the floor that bounds it. Built for this machine's
 * CPU:
 *
 *     ninja -C build bench-kernels && build/bench-kernels [cpu|cuda] [auto|portable|avx2|avx512] */
#include "base/machine.h"
#include "base/random.h"
#include "cpu/vector.h"
#include "read/convert.h"
#include "train/network.h"
#include "weights/batch.h"

#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 5000, WIDTH = 50, GENES = 2000, MAP_CELLS = 200000, EDGES = 26, CHUNK = 8192 };

static nes_engine engine;
static nes_worker *worker;
static nes_error error;
static nes_random chance;
static double peak_flops, peak_bytes;

static void must(nes_status status)
{
    if (status == NES_OK && !(worker && worker->arena.failed))
        return;
    fprintf(stderr, "bench-kernels: %s\n", status == NES_OK ? "out of memory" : error.message);
    exit(EXIT_FAILURE);
}

/* Sets `best` to the shortest of several runs of the statement. */
#define TIME(best, statement)                                            \
    for (int run = 0; run < 20; run++) {                                 \
        double started = nes_seconds();                                  \
        statement;                                                       \
        (best) = fmin(run ? (best) : INFINITY, nes_seconds() - started); \
    }

static void *take(int64_t count, size_t item_bytes)
{
    void *array = nes_arena_take(&worker->arena, count, item_bytes);
    must(NES_OK);
    return array;
}

static float *random_floats(int64_t count, double sd)
{
    float *values = take(count, sizeof(float));
    for (int64_t at = 0; at < count; at++)
        values[at] = (float)(sd * nes_random_normal(&chance));
    return values;
}

static void *resident(const void *host, size_t size)
{
    nes_mirror mirror = {0};
    must(worker->ops->upload(worker->lane, &mirror, host, size, &error));
    return mirror.data;
}

static void show(const char *name, double seconds, double amount, const char *unit, double peak)
{
    printf("| %s | %.2f ms | %.1f %s | %.0f%% |\n", name, 1e3 * seconds, amount / seconds / 1e9,
           unit, 100 * amount / seconds / peak);
}

static void multiply_add(int64_t rounds)
{
    vec sums[12], factor = v_set(0.999F);
    for (int at = 0; at < 12; at++)
        sums[at] = v_set((float)(at + rounds));
    for (int64_t round = 0; round < rounds; round++)
        UNROLLED_FOR (int at = 0; at < 12; at++)
            sums[at] = v_fma(sums[at], factor, factor);
    for (int at = 0; at < 12; at++)
        chance.state += (uint64_t)v_sum(sums[at]);
}

static void measure_floors(void)
{
    enum { ROUNDS = 1 << 20, BYTES = 128 << 20 };
    double seconds = 0;
    TIME(seconds, multiply_add(ROUNDS))
    peak_flops = 2.0 * 12 * LANES * ROUNDS / seconds;
    char *bytes = memset(take(2, BYTES), 1, (size_t)2 * BYTES);
    TIME(seconds, memcpy(bytes, bytes + BYTES, BYTES))
    peak_bytes = 2.0 * BYTES / seconds;
    printf("%s. One CPU thread peaks at %.0f GFLOP/s and %.0f GB/s.\n\n| Loop | Time | Rate | Of "
           "the peak |\n|---|---|---|---|\n",
           engine.backend.name, peak_flops / 1e9, peak_bytes / 1e9);
}

/* A chunk of descending 64-bit gene indices, as in the 1.3M-cell file. The floor is libdeflate
 * alone. */
static void measure_decoding(void)
{
    uint8_t *planes = take(CHUNK, 8), *packed = take(CHUNK, 9);
    for (int at = 0, gene = 0; at < CHUNK; at++) {
        gene = (gene + 27997 - (int)(-13 * log(nes_random_uniform(&chance)))) % 27998;
        planes[at] = (uint8_t)gene;
        planes[CHUNK + at] = (uint8_t)(gene >> 8);
    }
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(1);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    size_t size = libdeflate_zlib_compress(deflater, planes, 8 * CHUNK, packed, 9 * CHUNK);
    double inflating = 0, converting = 0;
    TIME(inflating, libdeflate_zlib_decompress(inflater, packed, size, planes, 8 * CHUNK, NULL))
    uint32_t *genes = take(CHUNK, sizeof *genes);
    TIME(converting, nes_convert_shuffled(planes, CHUNK, NES_INT64, CHUNK, NES_UINT32, genes))
    show("Inflate and unshuffle a chunk (peak: libdeflate alone)", inflating + converting,
         8 * CHUNK, "GB/s", 8 * CHUNK / inflating);
    libdeflate_free_compressor(deflater);
    libdeflate_free_decompressor(inflater);
}

static void measure_sparse(void)
{
    enum { ROWS = 8192, STEP = 10, ENTRIES = ROWS * GENES / STEP };
    nes_sparse rows = {ROWS, GENES, take(ROWS + 1, 4), take(ENTRIES, 2), random_floats(ENTRIES, 1)};
    for (uint32_t e = 0; e < ENTRIES; e++) {
        rows.genes[e] = (uint16_t)(e % (GENES / STEP) * STEP + nes_random_below(&chance, STEP));
        rows.offsets[e / (GENES / STEP) + 1] = e + 1;
    }
    float *sums = take(GENES * GENES, 4), *loadings = random_floats(GENES * 64, 1),
          *points = take(ROWS * WIDTH, 4);
    double seconds = 0;
    TIME(seconds, must(worker->ops->covariance(worker->lane, &rows, sums, &error)))
    show("Covariance, 8,192 cells x 2,000 genes, a tenth non-zero", seconds,
         (double)ENTRIES * GENES, "GFLOP/s", peak_flops);
    TIME(seconds, engine.backend.host->project(&rows, loadings, loadings, WIDTH, points))
    show("Projection of the same on 50 PCs", seconds, 2.0 * ENTRIES * WIDTH, "GFLOP/s", peak_flops);
}

static void measure_search(const float *cells)
{
    enum { K = 15 };
    nes_searcher searcher = {0};
    nes_queries queries = {cells, BATCH, WIDTH, K, 0, take(BATCH * K, 8)};
    float *p = take(BATCH * K, 4);
    double seconds = 0;
    TIME(seconds, must(nes_search_among(worker, &searcher, &queries, cells, BATCH, &error)))
    /* The sieve's 16-bit multiply-adds go two to a lane. */
    show("15 nearest of 5,000 x 5,000 x 50 (peak: twice that of floats)", seconds,
         2.0 * BATCH * BATCH * WIDTH, "GOP/s", 2 * peak_flops);
    TIME(seconds,
         must(worker->ops->calibrate(worker->lane, queries.found, BATCH, K, 12, p, &error)))
    show("Calibration of those", seconds, 12.0 * BATCH * K, "GB/s", peak_bytes);
}

static void measure_training(const float *cells)
{
    must(nes_batch_build(&engine, worker, &(nes_batch_builder){0}, cells, BATCH, WIDTH,
                         nes_affinities_for(30, NES_AUTO, BATCH), &error));
    const nes_record *record = &worker->output;
    nes_step step = {
        nes_batch_view(&record->head, resident(record->bytes.data, record->bytes.size), WIDTH),
        1e-9F, 1, 0};
    float *gradient = take(2 * BATCH, 4),
          *places[] = {random_floats(2 * BATCH, 1.5), random_floats(2 * BATCH, 20)};
    double seconds = 0, loss;
    for (int spread = 0; spread < 2; spread++) {
        TIME(seconds, must(worker->ops->loss(worker->lane, &step.objective, places[spread], 2,
                                             gradient, &loss, &error)))
        show(spread ? "Loss and gradient of a spread batch"
                    : "Loss and gradient of a compact batch",
             seconds, (double)record->bytes.size, "GB/s", peak_bytes);
    }
    nes_shape shape = nes_network_shape(WIDTH, &(nes_widths){2, {50, 50}}, 2);
    float *state = take(shape.losses + 1, 4);
    nes_network_randomise(&(nes_network){shape, .state = state}, 0);
    nes_mirror mirror = {resident(state, sizeof(float) * (shape.losses + 1))};
    TIME(seconds, must(worker->ops->train(worker->lane, &shape, mirror.data, &step, 1, &error));
         must(worker->ops->download(worker->lane, &mirror, state, 0, 4, &error)))
    show("A whole step of the paper's network", seconds, 2.0 * BATCH * (5 * WIDTH * 50 + 300),
         "GFLOP/s", peak_flops);
    TIME(seconds, must(worker->ops->forward(worker->lane, &shape, mirror.data, cells, BATCH,
                                            gradient, &error)))
    show("Mapping 5,000 cells through it", seconds, 2.0 * BATCH * (2 * WIDTH * 50 + 100), "GFLOP/s",
         peak_flops);
}

static void measure_refinement(void)
{
    const int64_t n = MAP_CELLS, n_edges = n * EDGES;
    const double density = 1.5, reach = 8;
    float *places = take(2 * n, 4);
    uint32_t *offsets = take(n + 1, 4), *columns = take(n_edges + NES_PAD, 4);
    for (int64_t at = 0; at < 2 * n; at++)
        places[at] = (float)(nes_random_uniform(&chance) * sqrt((double)n / density));
    for (int64_t e = 0; e < n_edges; e++) {
        columns[e] = (uint32_t)nes_random_below(&chance, n);
        offsets[e / EDGES + 1] = (uint32_t)e + 1;
    }
    nes_graph graph = {
        0, MAP_CELLS, resident(offsets, 4 * (n + 1)), resident(columns, 4 * (n_edges + NES_PAD)),
        resident(memset(take(n_edges + NES_PAD, 2), 0xc0, 2 * n_edges), 2 * (n_edges + NES_PAD))};
    nes_motion motion = {MAP_CELLS,
                         2,
                         resident(places, 8 * n),
                         resident(take(n, 8), 8 * n),
                         resident(take(n, 8), 8 * n),
                         resident(take(n, 4), 4 * n),
                         (float)reach,
                         0.1F,
                         1,
                         0,
                         1,
                         0.8F,
                         5,
                         1};
    double seconds = 0;
    TIME(seconds, must(worker->ops->repel(worker->lane, &motion, 0, MAP_CELLS, &error)))
    show("Repulsion of 200,000 places (11 operations a pair within reach)", seconds,
         2 * 11 * (double)n * density * M_PI * reach * reach, "GFLOP/s", peak_flops);
    TIME(seconds, must(worker->ops->move(worker->lane, &motion, &graph, &error)))
    show("Attraction and move of the same, 26 edges each", seconds, 14.0 * (double)n_edges, "GB/s",
         peak_bytes);
}

int main(int argc, char **argv)
{
    nes_options *options = nes_options_create();
    nes_crew crew;
    must(options ? nes_options_set(options, "threads", "1", &error) : NES_NO_MEMORY);
    must(nes_options_set(options, "device", argc > 1 ? argv[1] : "cpu", &error));
    must(nes_options_set(options, "simd", argc > 2 ? argv[2] : "auto", &error));
    must(nes_engine_start(&engine, &(nes_request){.options = options}, &error));
    nes_options_destroy(options);
    must(nes_engine_choose_device(&engine, &error));
    must(nes_crew_open(&crew, &engine, 1, 0, 0, &error));
    worker = crew.workers;
    const float *cells = random_floats(BATCH * WIDTH, 1);
    measure_floors();
    measure_decoding();
    measure_sparse();
    measure_search(cells);
    measure_training(cells);
    measure_refinement();
    nes_crew_close(&crew);
    return EXIT_SUCCESS;
}
