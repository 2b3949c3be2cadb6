/* The source's blocks against plain dense references, at sizes that need the spool and 64 bits. */
#include "check.h"

#include "base/h5.h"
#include "base/random.h"
#include "read/decimal.h"
#include "read/source.h"
#include "read/spool.h"
#include "run/fingerprint.h"

#include <stdio.h>
#include <unistd.h>

/* What the visited blocks hold, and which cell comes next. */
typedef struct dense {
    int64_t first, next, n_features;
    float *values;
} dense;

static nes_status densify(void *context, const nes_block *block, nes_error *unused)
{
    (void)unused;
    dense *out = context;
    assert_int_equal(block->first, out->next);
    assert_int_equal(block->offsets[0], 0);
    for (int64_t cell = 0; cell < block->n_cells; cell++, out->next++)
        for (int64_t at = block->offsets[cell]; at < block->offsets[cell + 1]; at++) {
            assert_true(at == block->offsets[cell] ||
                        block->features[at - 1] < block->features[at]);
            assert_true(block->values[at] != 0);
            out->values[(out->next - out->first) * out->n_features + block->features[at]] =
                block->values[at];
        }
    return NES_OK;
}

static nes_status read_cells(nes_job *job, nes_input input, nes_span span, float *values)
{
    nes_source *source;
    nes_cursor *cursor;
    NES_TRY(nes_source_open(job, &input, &source, &error));
    dense out = {span.first, span.first, nes_source_describe(source)->n_features, values};
    CHECK_OK(nes_cursor_open(source, &cursor, &error));
    nes_status status = nes_cursor_read(cursor, span, (nes_span){0}, densify, &out, &error);
    assert_true(status != NES_OK || out.next == span.end);
    nes_cursor_close(cursor);
    nes_source_close(source);
    return status;
}

/* Cells ascend, descend, are shuffled, or have repeats; some values are zero or cancel. */
static void test_any_order_of_entries_is_canonical(void **state)
{
    (void)state;
    enum { CELLS = 1200, FEATURES = 300 };
    nes_arena arena = {0};
    int32_t *indices = NES_NEW(&arena, int32_t, CELLS * FEATURES), offsets[CELLS + 1] = {0};
    double *values = NES_NEW(&arena, double, CELLS *FEATURES);
    float *wanted = NES_NEW(&arena, float, CELLS *FEATURES);
    float *got = NES_NEW(&arena, float, CELLS *FEATURES);
    CHECK_OK(NES_CHECK_ARENA(&arena, &error));
    nes_random random = {1};
    for (int cell = 0; cell < CELLS; cell++) {
        int count = cell / 4 % FEATURES, order = cell % 4;
        int32_t *row = indices + offsets[cell];
        for (int i = 0; i < count; i++)
            row[i] = order == 3   ? (int32_t)nes_random_below(&random, FEATURES)
                     : order == 1 ? FEATURES - 1 - i * FEATURES / count
                                  : i * FEATURES / count;
        if (order == 2)
            nes_random_draw(&random, row, count, count);
        for (int i = 0; i < count; i++) {
            values[offsets[cell] + i] = (double)nes_random_below(&random, 7) - 2;
            wanted[cell * FEATURES + row[i]] += (float)values[offsets[cell] + i];
        }
        offsets[cell + 1] = offsets[cell] + count;
    }
    nes_matrix sparse = {.n_cells = CELLS,
                         .n_features = FEATURES,
                         .values = values,
                         .indptr = offsets,
                         .indices = indices,
                         .value_type = NES_FLOAT64,
                         .indptr_type = NES_INT32,
                         .index_type = NES_INT32};
    nes_matrix full = {.n_cells = CELLS, .n_features = FEATURES, .values = wanted};
    nes_job job;
    CHECK_OK(start_job(&job, NULL));
    for (int i = 0; i < 2; i++) {
        memset(got, 0, sizeof *got * CELLS * FEATURES);
        CHECK_OK(read_cells(&job, (nes_input){.matrix = i ? &full : &sparse}, (nes_span){0, CELLS},
                            got));
        assert_memory_equal(got, wanted, sizeof *got * CELLS * FEATURES);
    }
    values[offsets[41]] = NAN;
    CHECK_FAILS(read_cells(&job, (nes_input){.matrix = &sparse}, (nes_span){0, CELLS}, got),
                NES_BAD_INPUT, "cell 41, feature 299 is NaN");
    indices[offsets[20]] = -1;
    CHECK_FAILS(read_cells(&job, (nes_input){.matrix = &sparse}, (nes_span){0, CELLS}, got),
                NES_BAD_INPUT, "cell 20 has the feature index -1");
    nes_arena_free(&arena);
}

/* A pool of fewer pages than buckets, and blocks that are parts of a bucket. */
static void test_spool_keeps_every_entry_in_little_memory(void **state)
{
    (void)state;
    enum { CELLS = 3000, FEATURES = 40 };
    nes_job job;
    nes_spool *spool;
    CHECK_OK(start_job(&job, NULL));
    job.budget_bytes = 64 << 10;
    CHECK_OK(nes_spool_open(&job, "spool", CELLS, &spool, &error));
    for (uint32_t feature = 0; feature < FEATURES; feature++)
        for (uint32_t cell = feature % 2; cell < CELLS; cell += 2)
            CHECK_OK(nes_spool_add(
                spool, &(nes_entry){cell, feature, (float)(cell % 150 + feature)}, 1, &error));
    CHECK_OK(nes_spool_finish(spool, &error));
    const int64_t *offsets = nes_spool_offsets(spool, &(int64_t){0});
    static uint32_t page[NES_SPOOL_PAGE];
    for (int64_t first = 0; first < CELLS; first += 2) {
        uint32_t features[FEATURES];
        float values[FEATURES];
        assert_int_equal(offsets[first + 2], (first + 2) * FEATURES / 2);
        nes_block block = {first, 2, (int64_t[]){0, FEATURES / 2, FEATURES}, features, values};
        CHECK_OK(nes_spool_read(spool, &block, page, &error));
        for (int at = 0; at < FEATURES; at++) {
            int cell = at / (FEATURES / 2), feature = at % (FEATURES / 2) * 2 + cell;
            assert_int_equal(features[at], feature);
            assert_true(values[at] == (float)((first + cell) % 150 + feature));
        }
    }
    nes_spool_close(spool);
}

static void put_numbers(hid_t dataset, hsize_t first, hsize_t count, const int64_t *numbers)
{
    hid_t stored = H5Dget_space(dataset), held = H5Screate_simple(1, &count, NULL);
    H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL);
    assert_true(H5Dwrite(dataset, H5T_NATIVE_INT64, held, stored, H5P_DEFAULT, numbers) >= 0);
    nes_h5_close(held);
    nes_h5_close(stored);
}

static hid_t make_dataset(hid_t group, const char *name, hsize_t length)
{
    hid_t space = H5Screate_simple(1, &length, NULL), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 1, &(hsize_t){NES_MIN(length, 1 << 16)});
    H5Pset_shuffle(creation);
    H5Pset_deflate(creation, 1);
    hid_t dataset =
        H5Dcreate2(group, name, H5T_STD_I64LE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    nes_h5_close(creation);
    nes_h5_close(space);
    return dataset;
}

/* Only the chunks of the cells that straddle each power of two are written. */
static void test_offsets_past_32_bits(void **state)
{
    (void)state;
    enum { CELLS = 8200, SHIFT = 20 };
    static int64_t offsets[CELLS + 1];
    for (int64_t cell = 1; cell <= CELLS; cell++)
        offsets[cell] = cell % 2 ? ((cell + 1) << (SHIFT - 1)) - 2 : (cell << (SHIFT - 1)) + 2;
    nes_job job;
    CHECK_OK(start_job(&job, "min-counts", "0", NULL));
    nes_path path = nes_path_join(job.scratch.text, "test_read-XXXXXX");
    close(mkstemp(path.text));
    hid_t file = H5Fcreate(path.text, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t group = H5Gcreate2(file, "mm10", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    hid_t ids[] = {make_dataset(group, "shape", 2),
                   make_dataset(group, "indptr", CELLS + 1),
                   make_dataset(group, "indices", (hsize_t)offsets[CELLS]),
                   make_dataset(group, "data", (hsize_t)offsets[CELLS]),
                   group,
                   file};
    put_numbers(ids[0], 0, 2, (int64_t[]){5, CELLS});
    put_numbers(ids[1], 0, CELLS + 1, offsets);
    for (int power = 31; power <= 32; power++) {
        put_numbers(ids[2], ((hsize_t)1 << power) - 2, 4, (int64_t[]){4, 3, 1, 0});
        put_numbers(ids[3], ((hsize_t)1 << power) - 2, 4, (int64_t[]){1, 2, 3, power});
    }
    for (int i = 0; i < NES_COUNT(ids); i++)
        nes_h5_close(ids[i]);
    for (int power = 31; power <= 32; power++) {
        float got[5] = {0}, wanted[5] = {(float)power, 3, 0, 2, 1};
        int64_t cell = ((int64_t)2 << (power - SHIFT)) - 1;
        CHECK_OK(read_cells(&job, (nes_input){.paths = (const char *[]){path.text}, .n_paths = 1},
                            (nes_span){cell, cell + 1}, got));
        assert_memory_equal(got, wanted, sizeof got);
    }
    unlink(path.text);
}

static void test_names_are_unique_across_pages(void **state)
{
    (void)state;
    enum { CELLS = 20000 };
    static char text[CELLS][16];
    static const char *list[CELLS];
    static float values[CELLS];
    for (int i = 0; i < CELLS; i++) {
        snprintf(text[i], sizeof *text, "c%d", i % 18000);
        list[i] = text[i];
    }
    list[19999] = "c0-1";
    nes_matrix matrix = {.n_cells = CELLS, .n_features = 1, .values = values, .cell_names = list};
    nes_job job;
    nes_source *source;
    nes_names names = {0};
    CHECK_OK(start_job(&job, NULL));
    CHECK_OK(nes_source_open(&job, &(nes_input){.matrix = &matrix}, &source, &error));
    CHECK_OK(nes_source_cell_names(source, (nes_span){1, CELLS}, &names, &error));
    assert_int_equal(names.count, CELLS - 1);
    for (int i = 1; i < 18000; i++)
        assert_string_equal(nes_names_get(&names, i - 1), list[i]);
    assert_string_equal(nes_names_get(&names, 17999), "c0-2");
    assert_string_equal(nes_names_get(&names, 18000), "c1-1");
    assert_string_equal(nes_names_get(&names, 19998), "c0-1");
    nes_names_free(&names);
    nes_source_close(source);
}

static void test_digits_stop_at_any_other_byte(void **state)
{
    (void)state;
    for (int count = 0; count <= 7; count++)
        for (int byte = 1; byte < 256; byte++) {
            char text[] = "908172639";
            uint32_t value;
            if (byte >= '0' && byte <= '9')
                continue;
            text[count] = (char)byte;
            assert_int_equal(nes_parse_digits(text, &value), count);
            assert_int_equal(value, count ? strtol(text, NULL, 10) : 0);
        }
}

/* A run with a folder hashes the caller's array before it opens it. */
static void test_a_bad_array_is_refused_before_it_is_hashed(void **state)
{
    (void)state;
    nes_job job;
    uint64_t key;
    CHECK_OK(start_job(&job, NULL));
    strcpy(job.settings.output.text, "folder");
    nes_matrix matrix = {.n_cells = 1,
                         .n_features = 2,
                         .values = (float[]){1, 2},
                         .indptr = (int32_t[]){0, 2},
                         .indptr_type = NES_INT32,
                         .index_type = NES_INT32};
    nes_input input = {.matrix = &matrix};
    assert_int_equal(nes_fingerprint_input(&job, &input, &key, &error), NES_BAD_USAGE);
    assert_non_null(strstr(error.message, "no indices"));
    matrix.indices = (int32_t[]){0, 1};
    CHECK_OK(nes_fingerprint_input(&job, &input, &key, &error));
    matrix.value_type = (nes_type)99;
    assert_int_equal(nes_fingerprint_input(&job, &input, &key, &error), NES_BAD_USAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_of_entries_is_canonical),
        cmocka_unit_test(test_a_bad_array_is_refused_before_it_is_hashed),
        cmocka_unit_test(test_spool_keeps_every_entry_in_little_memory),
        cmocka_unit_test(test_offsets_past_32_bits),
        cmocka_unit_test(test_names_are_unique_across_pages),
        cmocka_unit_test(test_digits_stop_at_any_other_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
