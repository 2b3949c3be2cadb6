/* The sparse kernels, the neighbour search and W+, on every back end, against the reference. */
#include "backends.h"

#include "base/h5.h"
#include "weights/whole.h"

static const int32_t awkward[] = {1, 2, 3, 7, 9, 15, 16, 17, 33, 63, 65, 130};

static nes_sparse random_sparse(int32_t n_rows, int32_t n_genes, float **dense)
{
    int64_t most = (int64_t)n_rows * n_genes;
    nes_sparse rows = {n_rows, n_genes, NES_NEW(arena, uint32_t, n_rows + 1),
                       NES_NEW(arena, uint16_t, most), NES_NEW(arena, float, most)};
    *dense = random_floats(most, 1);
    for (int32_t row = 0, count = 0; row < n_rows; rows.offsets[++row] = (uint32_t)count) {
        for (int32_t gene = 0; gene < n_genes; gene++) {
            float *value = *dense + (int64_t)row * n_genes + gene;
            *value *= (float)(row % 5 != 4 &&
                              nes_random_below(&chance, 3) == 0); /* some rows are empty */
            rows.genes[count] = (uint16_t)gene;
            rows.values[count] = *value;
            count += *value != 0;
        }
    }
    return rows;
}

static void covariance_and_projection(void **state)
{
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(awkward); trial++) {
        int32_t n = trial % 2 ? 1100 : awkward[NES_COUNT(awkward) - 1 - trial],
                n_genes = awkward[trial], stride = nes_padded(n_genes);
        int n_pcs = awkward[(trial + 5) % NES_COUNT(awkward)];
        float *dense, *sums = random_floats((int64_t)n_genes * stride, 1),
                      *points = poisoned((int64_t)n * n_pcs);
        float *loadings = random_floats((int64_t)n_genes * nes_padded(n_pcs), 1),
              *offset = random_floats(n_pcs, 1);
        double *before = as_doubles(sums, (int64_t)n_genes * stride);
        nes_sparse rows = random_sparse(n, n_genes, &dense);
        CHECK_OK(worker->ops->covariance(worker->lane, &rows, sums, &error));
        engine.backend.host->project(&rows, loadings, offset, n_pcs, points);
        for (int32_t at = 0; at < n_genes * stride; at++) {
            for (int64_t row = 0; at % stride <= at / stride && row < n; row++)
                before[at] +=
                    (double)dense[row * n_genes + at / stride] * dense[row * n_genes + at % stride];
            if (at % stride <= at / stride)
                CHECK_NEAR(sums[at], before[at], 1e-6 * (n + 4));
        }
        for (int32_t at = 0; at < n * n_pcs; at++) {
            double want = offset[at % n_pcs];
            for (int32_t gene = 0; gene < n_genes; gene++)
                want += (double)dense[at / n_pcs * n_genes + gene] *
                        loadings[gene * nes_padded(n_pcs) + at % n_pcs];
            CHECK_NEAR(points[at], want, 2e-5);
        }
    }
}

static void logarithm(void **state)
{
    start_backend(state);
    for (int count = 0; count < 40; count++) {
        float *values = random_floats(count, 12);
        for (int at = 0; at < count; at++)
            values[at] = at ? expf(values[at]) : 0;
        double *before = as_doubles(values, count);
        engine.backend.host->log1p(values, count, 0.25F);
        for (int at = 0; at < count; at++)
            CHECK_NEAR(values[at], log1p(before[at] / 4), 4e-7 * log1p(before[at] / 4));
    }
}

/* Whole coordinates make the distances exact and full of ties, so the keys must match exactly. */
static void search_finds_the_smallest_keys(void **state)
{
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(awkward); trial++) {
        int32_t n = trial == 5 ? 1100 : awkward[trial],
                width = awkward[(trial + 7) % NES_COUNT(awkward)];
        int32_t k = trial == 5 ? 150 : awkward[(trial + 3) % 10], n_queries = NES_MIN(n, 70),
                cut = n / 3;
        float *points = random_floats((int64_t)n * width, 1);
        for (int32_t at = 0; at < n * width; at++)
            points[at] = roundf(points[at]);
        int32_t *odd = NES_NEW(arena, int32_t, n_queries / 2);
        for (int32_t at = 0; at < n_queries / 2; at++)
            odd[at] = 2 * at + 1;
        const float *resident = mirror_of(points, sizeof(float) * n * width).data;
        nes_visit visits[] = {{resident + cut * width, n - cut, cut, NULL, n_queries},
                              {resident, cut, 0, odd, n_queries / 2}};
        uint64_t *found =
            memset(NES_NEW(arena, uint64_t, n_queries * k), 0xff, sizeof(uint64_t) * n_queries * k);
        nes_search search = {points, n_queries,         width, k, trial % 2 ? 0 : -1,
                             visits, trial % 3 ? 2 : 1, found};
        for (; search.visits < visits + 2; search.visits += search.n_visits)
            CHECK_OK(worker->ops->search(worker->lane, &search, &error));
        for (int32_t at = 0; at < n_queries * k; at++) {
            int32_t query = at / k;
            uint64_t best = NES_NO_NEIGHBOUR;
            for (int32_t id = query % 2 ? 0 : cut; id < n; id++) {
                uint64_t key = nes_key(
                    (float)reference_distance(points + query * width, points + id * width, width),
                    id);
                if ((id != query || search.first_id < 0) && (at % k == 0 || key > found[at - 1]))
                    best = NES_MIN(best, key);
            }
            assert_int_equal(found[at], best);
        }
    }
}

/* Two tight clusters far apart, in units from tiny to huge: rounding the rows blurs far more than
 * the gaps between neighbours. The last trial has points enough for several batches. */
static void search_is_exact_at_any_scale(void **state)
{
    enum { QUERIES = 40, K = 5 };
    static const float units[] = {1e-15F, 1e-3F, 1, 1e12F, 1}, gaps[] = {30, 3, 1000, 100, 100};
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(units); trial++) {
        int32_t n = trial == 4 ? 15000 : 400, width = awkward[trial == 4 ? 1 : 2 * trial + 2];
        float *points = random_floats((int64_t)n * width, 1);
        for (int32_t at = 0; at < n * width; at++)
            points[at] = (points[at] + gaps[trial] * (float)(at / width % 2)) * units[trial];
        uint64_t *found = NES_NEW(arena, uint64_t, QUERIES * K);
        nes_queries queries = {points, QUERIES, width, K, 0, found};
        CHECK_OK(nes_search_among(worker, &(nes_searcher){0}, &queries, points, n, &error));
        for (int32_t query = 0; query < QUERIES; query++) {
            const float *own = points + query * width;
            uint64_t last = found[query * K + K - 1];
            double limit = reference_distance(own, points + nes_key_id(last) * width, width);
            CHECK_NEAR(nes_key_distance(last), limit, 1e-5 * limit);
            int n_nearer = 0;
            for (int32_t id = 0; id < n; id++)
                n_nearer += id != query &&
                            reference_distance(own, points + id * width, width) < limit * 0.99999;
            assert_true(n_nearer < K);
        }
    }
}

static void calibration_reaches_the_perplexity(void **state)
{
    start_backend(state);
    enum { ROWS = 70 };
    for (int trial = 0; trial < NES_COUNT(awkward); trial++) {
        int32_t k = awkward[trial];
        uint64_t *keys = NES_NEW(arena, uint64_t, ROWS * k);
        float *p = poisoned(ROWS * k), perplexity = fmaxf(1.5F, (float)k / 3);
        double *distances = NES_NEW(arena, double, ROWS *k), *want = NES_NEW(arena, double, k);
        for (int32_t at = 0; at < ROWS * k;
             at++) { /* row 0 is all ties, row 1 half empty, and the units vary */
            int32_t row = at / k;
            float step = (float)(nes_random_uniform(&chance) * pow(10, row % 17 - 8));
            distances[at] = row ? (float)(at % k ? distances[at - 1] : 0) + step : 3;
            keys[at] =
                row == 1 && at % k >= k / 2 ? NES_NO_NEIGHBOUR : nes_key((float)distances[at], at);
        }
        CHECK_OK(worker->ops->calibrate(worker->lane, keys, ROWS, k, perplexity, p, &error));
        for (int32_t row = 0; row < ROWS; row++) {
            int count = row == 1 ? k / 2 : k;
            reference_affinities(distances + row * k, count, perplexity, want);
            for (int32_t j = 0; j < k; j++)
                CHECK_NEAR(p[row * k + j], j < count ? want[j] : 0, 3e-4);
        }
    }
}

static double *read_doubles(hid_t file, const char *name, int64_t count)
{
    double *values = NES_NEW(arena, double, count);
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    assert_true(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Dclose(dataset);
    return values;
}

static float *read_floats(hid_t file, const char *name, int64_t count)
{
    const double *doubles = read_doubles(file, name, count);
    float *values = NES_NEW(arena, float, count);
    for (int64_t at = 0; at < count; at++)
        values[at] = (float)doubles[at];
    return values;
}

/* The authors stop calibrating at an entropy error of 1e-3, which leaves their W+ 2e-4 from exact.
 */
static void a_batch_agrees_with_the_authors_package(void **state)
{
    enum { N = 256, WIDTH = 50 };
    start_backend(state);
    hid_t file;
    if (!getenv("NES_TEST_DATA") ||
        nes_h5_open(nes_path_join(getenv("NES_TEST_DATA"), "one_batch.h5").text, &file, &error) !=
            NES_OK) {
        skip();
        return;
    }
    const float *cells = read_floats(file, "Y", N * WIDTH), *places = read_floats(file, "X", N * 2);
    CHECK_OK(nes_batch_build(&engine, worker, &(nes_batch_builder){0}, cells, N, WIDTH,
                             nes_affinities_for(30, NES_ALL, N), &error));
    const nes_record *record = &worker->output;
    nes_objective batch = nes_batch_view(&record->head, record->bytes.data, WIDTH);
    float *plus = NES_NEW(arena, float, N *N), *minus = NES_NEW(arena, float, N *N),
          *gradient = poisoned(N * 2);
    for (int i = 0; i < N; i++) {
        for (uint32_t e = batch.graph.offsets[i]; e < batch.graph.offsets[i + 1]; e++)
            plus[i * N + batch.graph.columns[e]] += nes_weight_unpack(batch.graph.weights[e]) / N;
        for (int j = 0; j < N; j++)
            minus[i * N + j] = (float)reference_distance(batch.points + i * WIDTH,
                                                         batch.points + j * WIDTH, WIDTH) /
                               batch.distance_sum;
    }
    CHECK_NEAR(relative_error(plus, read_doubles(file, "W_plus", N * N), N * N), 0, 6e-4);
    CHECK_NEAR(relative_error(minus, read_doubles(file, "W_minus", N * N), N * N), 0, 1e-5);
    batch = nes_batch_view(&record->head, mirror_of(record->bytes.data, record->bytes.size).data,
                           WIDTH);
    for (int large = 0; large < 2; large++) {
        double loss, want = *read_doubles(file, large ? "loss_lambda10" : "loss_lambda1", 1);
        batch.lambda = large ? 10 : 1;
        CHECK_OK(worker->ops->loss(worker->lane, &batch, places, 2, gradient, &loss, &error));
        CHECK_NEAR(loss, want, 5e-4 * want);
        CHECK_NEAR(relative_error(
                       gradient,
                       read_doubles(file, large ? "gradient_lambda10" : "gradient_lambda1", N * 2),
                       N * 2),
                   0, 2e-3);
    }
    nes_h5_close(file);
}

#ifndef NES_ONLY_CUDA
/* In three dimensions the nearest regions hold nearly every true neighbour, border or not. */
static void regions_find_neighbours_across_their_borders(void **state)
{
    enum { N = 40000, K = 5, CHECKED = 300 };
    start_backend(state);
    float *rows = random_floats(N * 3, 1);
    memset(rows + N / 2 * 3, 0,
           sizeof(float) * 9000 * 3); /* more identical cells than a region holds */
    uint64_t *found = NES_NEW(arena, uint64_t, N * K);
    CHECK_OK(nes_find_neighbours(&engine, &(nes_points){N, 3, .memory = rows}, K, found, &error));
    int n_exact = 0;
    for (int cell = 0; cell < N; cell += N / CHECKED) {
        int32_t last = nes_key_id(found[cell * K + K - 1]), n_nearer = 0;
        double reach = reference_distance(rows + cell * 3, rows + last * 3, 3);
        CHECK_NEAR(nes_key_distance(found[cell * K + K - 1]), reach, 1e-6 * reach);
        for (int other = 0; other < N; other++)
            n_nearer +=
                other != cell && reference_distance(rows + cell * 3, rows + other * 3, 3) < reach;
        n_exact += n_nearer < K && last != cell;
    }
    assert_in_range(n_exact, CHECKED * 0.99, CHECKED + 1);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_BACKEND(covariance_and_projection),
        ON_EVERY_BACKEND(logarithm),
        ON_EVERY_BACKEND(search_finds_the_smallest_keys),
        ON_EVERY_BACKEND(search_is_exact_at_any_scale),
        ON_EVERY_BACKEND(calibration_reaches_the_perplexity),
        ON_EVERY_BACKEND(a_batch_agrees_with_the_authors_package),
#ifndef NES_ONLY_CUDA
        ON_EVERY_BACKEND(regions_find_neighbours_across_their_borders),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
