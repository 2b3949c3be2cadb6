/* CSV fields, the result files and the pictures. */
#include "check.h"

#include "base/random.h"
#include "finished/labels.h"
#include "plot/dots.h"
#include "write/csv.h"

#include <dirent.h>
#include <png.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static char folder[] = "/tmp/neuralee-test-XXXXXX";

/* Counts the folder's files, and removes them. */
static int clear_folder(void)
{
    int count = 0;
    DIR *list = opendir(folder);
    CHECK(list, "no folder");
    for (struct dirent *entry; (entry = readdir(list));)
        count += unlink(nes_path_join(folder, entry->d_name).text) == 0;
    closedir(list);
    return count;
}

static nes_buffer contents_of(const char *name)
{
    nes_buffer text = {0};
    CHECK_OK(nes_read_file(nes_path_join(folder, name).text, &text, &error));
    CHECK_OK(nes_buffer_append(&text, "", 1, &error));
    return text;
}

static const char *text_of(float value, char text[NES_FLOAT_CHARS + 1])
{
    *nes_csv_float(text, value) = '\0';
    return text;
}

static void floats_read_back(void **state)
{
    (void)state;
    char text[NES_FLOAT_CHARS + 1];
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 2003) {
        float value;
        memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
        if (isfinite(value))
            CHECK(strtof(text_of(value, text), NULL) == value && (float)strtod(text, NULL) == value,
                  "%.9g became %s", value, text);
    }
    assert_string_equal(text_of(0, text), "0");
    assert_string_equal(text_of(-0.1F, text), "-0.1");
    assert_string_equal(text_of(1000, text), "1000");
    assert_string_equal(text_of(0.00125F, text), "0.00125");
}

static void names_stay_text(void **state)
{
    (void)state;
    const char *cases[][2] = {{"AAAC-1", "AAAC-1"},
                              {"żółć 細胞", "żółć 細胞"},
                              {"a,b", "\"a,b\""},
                              {"5\" x", "\"5\"\" x\""},
                              {"a\nb", "\"a\nb\""},
                              {"=1+1", "\"'=1+1\""},
                              {" @SUM(A1)", "\"' @SUM(A1)\""},
                              {"-2+3", "\"'-2+3\""},
                              {"a;=1", "\"a;=1\""},
                              {"", ""}};
    for (int i = 0; i < NES_COUNT(cases); i++) {
        nes_buffer text = {0};
        CHECK_OK(nes_csv_name(&text, cases[i][0], &error));
        CHECK_OK(nes_buffer_append(&text, "", 1, &error));
        assert_string_equal(text.data, cases[i][1]);
        nes_buffer_free(&text);
    }
    assert_string_equal(nes_csv_unguard("'=1+1"), "=1+1");
    assert_string_equal(nes_csv_unguard("'quoted'"), "'quoted'");
}

/* ---- The result files ---- */

static float *random_values(int64_t count)
{
    float *values = calloc(count, sizeof *values);
    CHECK(values, "no memory");
    nes_random random = {1};
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)nes_random_normal(&random);
    return values;
}

static nes_status write_all(nes_job *job, nes_map map)
{
    nes_matrix matrix = {map.n_cells, map.dims, .values = map.places};
    CHECK_OK(nes_source_open(job, &(nes_input){.matrix = &matrix}, &map.source, &error));
    nes_job_stage(job, "write", map.n_cells, "cells");
    nes_status status = nes_write_embedding(job, folder, &map, &error);
    if (status == NES_OK)
        status = nes_write_page(job, folder, &map, NULL, &error);
    nes_job_end_stage(job);
    nes_source_close(map.source);
    return status;
}

static void files_do_not_depend_on_threads(void **state)
{
    (void)state;
    enum { N = 70001, FILES = 5 };
    const char *names[FILES] = {"embedding.csv", "embedding.h5ad", "embedding.png", "novelty.csv",
                                "report.html"};
    float *values = random_values(3 * N);
    nes_buffer first[FILES];
    for (int run = 0; run < 2; run++) {
        nes_job job;
        CHECK_OK(start_job(&job, "threads", run ? "5" : "1", NULL));
        CHECK_OK(write_all(&job, (nes_map){NULL, N, 2, values, values + 2 * N}));
        for (int i = 0; i < FILES; i++) {
            nes_buffer bytes = contents_of(names[i]);
            if (run == 0) {
                first[i] = bytes;
                continue;
            }
            CHECK(bytes.size == first[i].size && !memcmp(bytes.data, first[i].data, bytes.size),
                  "%s differs", names[i]);
            nes_buffer_free(&bytes);
            nes_buffer_free(&first[i]);
        }
        assert_int_equal(clear_folder(), FILES);
    }
    free(values);
}

static nes_status read_labels(const nes_job *job, const char *name, nes_annotation *labels)
{
    nes_finished run;
    CHECK_OK(nes_finished_open(&run, job, folder, &error));
    nes_status status = nes_read_labels(job, &run, name, labels, &error);
    nes_finished_close(&run);
    return status;
}

static void places_of_any_shape_come_back(void **state)
{
    (void)state;
    const int shapes[][2] = {{1, 2}, {300, 1}, {150, 1000}};
    for (int i = 0; i < NES_COUNT(shapes); i++) {
        nes_job job;
        CHECK_OK(start_job(&job, NULL));
        int64_t count = shapes[i][0] * shapes[i][1], n_cells;
        float *values = random_values(count), *places;
        CHECK_OK(write_all(&job, (nes_map){NULL, shapes[i][0], shapes[i][1], values, NULL}));
        int dims;
        CHECK_OK(nes_read_places(folder, &n_cells, &dims, &places, &error));
        assert_int_equal(n_cells, shapes[i][0]);
        assert_int_equal(dims, shapes[i][1]);
        assert_memory_equal(places, values, count * sizeof *values);

        nes_buffer table = contents_of("embedding.csv");
        char *at = strchr(table.data, '\n');
        for (int64_t k = 0; k < count; k++)
            CHECK(strtof(strchr(at, ',') + 1, &at) == values[k], "value %d", (int)k);
        assert_string_equal(at, "\n");
        nes_annotation labels = {0};
        CHECK_OK(read_labels(&job, "", &labels));
        assert_null(labels.codes);
        CHECK_FAILS(read_labels(&job, "type", &labels), NES_BAD_INPUT,
                    "neither a file nor an annotation");
        nes_buffer_free(&table);
        free(places);
        free(values);
        assert_int_equal(clear_folder(), 4);
    }
}

static void novel_is_above_one(void **state)
{
    (void)state;
    nes_job job;
    CHECK_OK(start_job(&job, NULL));
    CHECK_OK(write_all(&job, (nes_map){NULL, 3, 1, (float[]){0, 1, 2}, (float[]){0.5F, 1, 1.25F}}));
    nes_buffer table = contents_of("novelty.csv");
    assert_string_equal(table.data, "Barcode,novelty,novel\n0,0.5,False\n1,1,False\n2,1.25,True\n");
    nes_buffer_free(&table);
    nes_annotation labels = {0};
    CHECK_FAILS(read_labels(&job, "novelty", &labels), NES_BAD_INPUT, "not labels");
    nes_annotation_free(&labels);
    clear_folder();
}

static int cancel(void *user, const char *stage, int64_t done, int64_t total, const char *unit)
{
    (void)user, (void)stage, (void)done, (void)total, (void)unit;
    return 1;
}

static void failures_leave_nothing(void **state)
{
    (void)state;
    enum { N = 5000 };
    float *values = random_values(2 * N);
    nes_job job;
    CHECK_OK(start_job(&job, "threads", "1", NULL));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t limit = 0; limit < 200000; limit = 3 * limit + 50) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        nes_status status = write_all(&job, (nes_map){NULL, N, 2, values, NULL});
        setrlimit(RLIMIT_FSIZE, &usual);
        CHECK_FAILS(status, NES_IO_FAILED, "embedding.h5ad: cannot write: File too large");
        assert_int_equal(clear_folder(), 0);
    }
    job.monitor.progress = cancel;
    CHECK_FAILS(write_all(&job, (nes_map){NULL, N, 2, values, NULL}), NES_STOPPED, "stopped");
    assert_int_equal(clear_folder(), 0);
    free(values);
}

/* ---- Pictures ---- */

/* Counts the pixels near each of two colours, left of the legend. */
static void count_pixels(const nes_scatter *scatter, const uint32_t colors[2], int counts[2])
{
    nes_path path = nes_path_join(folder, "picture.png");
    CHECK_OK(nes_draw_scatter(scatter, (nes_picture_paths){.png = path.text}, &error));
    png_image image = {.version = PNG_IMAGE_VERSION};
    CHECK(png_image_begin_read_from_file(&image, path.text), "%s", image.message);
    image.format = PNG_FORMAT_RGB;
    uint8_t *pixels = malloc((size_t)3 * image.width * image.height);
    CHECK(pixels && png_image_finish_read(&image, NULL, pixels, 0, NULL), "%s", image.message);
    counts[0] = counts[1] = 0;
    for (uint32_t at = 0; at < image.width * image.height; at++) {
        for (int k = 0; k < 2 && at % image.width < 1480; k++) {
            int distance = 0;
            for (int i = 0; i < 3; i++)
                distance += abs(pixels[3 * at + i] - (int)(colors[k] >> (16 - 8 * i) & 255));
            counts[k] += distance < 40;
        }
    }
    free(pixels);
    clear_folder();
}

static void pictures_are_fair_and_show_the_rare(void **state)
{
    (void)state;
    enum { N = 400000, RARE = 40 };
    float *places = random_values(2 * N);
    places[2 * N - 1] = 20; /* an outlier packs the rest tightly */
    nes_annotation types = {NES_BOOLEANS, .codes = calloc(N, sizeof(int32_t))};
    CHECK(types.codes, "no memory");
    nes_scatter scatter = {N, 2, places, .colors = &types};
    uint32_t colors[2];
    nes_palette(2, colors);
    int counts[2];

    /* First in the input and deep inside the crowd, where plain painting would bury them. */
    for (int cell = 0; cell < RARE; cell++)
        types.codes[cell] = 1;
    count_pixels(&scatter, colors, counts);
    assert_in_range(counts[1], 15 * RARE, 40 * RARE);

    /* Two well-mixed batches of 60% and 40%, one after the other in the input. */
    for (int cell = 0; cell < N; cell++)
        types.codes[cell] = cell >= 0.6 * N;
    count_pixels(&scatter, colors, counts);
    CHECK_NEAR((double)counts[1] / (counts[0] + counts[1]), 0.35, 0.1);

    scatter = (nes_scatter){N, 2, places, .marked = (int64_t[]){0, N - 1}, .n_marked = 2};
    count_pixels(&scatter, (uint32_t[]){0xd55e00, NES_MISSING_COLOR}, counts);
    assert_in_range(counts[0], 500, 800);
    assert_true(counts[1] > 50000);
    free(types.codes);
    free(places);
}

static void palette_has_no_repeats(void **state)
{
    (void)state;
    uint32_t colors[NES_PALETTE_SIZE], few[10];
    nes_palette(NES_PALETTE_SIZE, colors);
    nes_palette(NES_COUNT(few), few);
    assert_memory_equal(colors, few, sizeof few);
    for (int i = 0; i < NES_PALETTE_SIZE; i++)
        for (int j = 0; j < i; j++)
            assert_int_not_equal(colors[i], colors[j]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_read_back),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(files_do_not_depend_on_threads),
        cmocka_unit_test(places_of_any_shape_come_back),
        cmocka_unit_test(novel_is_above_one),
        cmocka_unit_test(failures_leave_nothing),
        cmocka_unit_test(pictures_are_fair_and_show_the_rare),
        cmocka_unit_test(palette_has_no_repeats),
    };
    if (!mkdtemp(folder))
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    clear_folder();
    rmdir(folder);
    return failed;
}
