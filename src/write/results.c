/* embedding.csv, novelty.csv, embedding.h5ad and embedding.png. */
#include "write/results.h"

#include "plot/scatter.h"
#include "write/columns.h"
#include "write/csv.h"
#include "write/h5ad.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { PIECE_CELLS = 8 * NES_SPAN_CELLS, PIECE_VALUES = 1 << 16 };

/* ---- The tables ---- */

typedef struct table_worker {
    nes_names names;
    nes_buffer text;
} table_worker;

typedef struct table_writer {
    const nes_map *map;
    bool novelty; /* which table */
    int64_t piece_cells;
    pthread_mutex_t source_lock;
    table_worker workers[NES_MOST_WRITERS];
    nes_output output;
} table_writer;

static nes_status format_row(const table_writer *table, int64_t cell, nes_buffer *text,
                             nes_error *error)
{
    const nes_map *map = table->map;
    int n_values = table->novelty ? 1 : map->dims;
    const float *values = table->novelty ? &map->novelty[cell] : &map->places[cell * map->dims];
    size_t start = text->size;
    NES_TRY(nes_buffer_resize(text, start + (n_values + 1) * (NES_FLOAT_CHARS + 1), error));
    char *to = (char *)text->data + start;
    for (int i = 0; i < n_values; i++) {
        *to++ = ',';
        to = nes_csv_float(to, values[i]);
    }
    if (table->novelty)
        to = stpcpy(to, *values > 1 ? ",True" : ",False");
    *to++ = '\n';
    text->size = (size_t)(to - (char *)text->data);
    return NES_OK;
}

static nes_status format_rows(void *context, nes_item item, nes_error *error)
{
    table_writer *table = context;
    table_worker *worker = &table->workers[item.worker];
    nes_span span = nes_piece_of(item.index, table->piece_cells, table->map->n_cells);
    pthread_mutex_lock(&table->source_lock);
    nes_status status = nes_source_cell_names(table->map->source, span, &worker->names, error);
    pthread_mutex_unlock(&table->source_lock);
    NES_TRY(status);
    worker->text.size = 0;
    for (int64_t cell = span.first; cell < span.end; cell++) {
        NES_TRY(
            nes_csv_name(&worker->text, nes_names_get(&worker->names, cell - span.first), error));
        NES_TRY(format_row(table, cell, &worker->text, error));
    }
    return NES_OK;
}

static nes_status append_rows(void *context, nes_item item, nes_error *error)
{
    table_writer *table = context;
    const nes_buffer *text = &table->workers[item.worker].text;
    return nes_output_append(&table->output, text->data, text->size, error);
}

static nes_status append_header(table_writer *table, nes_error *error)
{
    char header[16 * 1024], *to = stpcpy(header, "Barcode");
    for (int dim = 1; !table->novelty && dim <= table->map->dims; dim++)
        to += sprintf(to, ",NEE_%d", dim);
    to = stpcpy(to, table->novelty ? ",novelty,novel\n" : "\n");
    return nes_output_append(&table->output, header, (size_t)(to - header), error);
}

static nes_status write_table(const nes_job *job, const char *folder, const nes_map *map,
                              bool novelty, nes_error *error)
{
    table_writer table = {map, novelty, NES_MIN(PIECE_CELLS, PIECE_VALUES / map->dims),
                          .source_lock = PTHREAD_MUTEX_INITIALIZER};
    nes_path path = nes_path_join(folder, novelty ? "novelty.csv" : "embedding.csv");
    NES_TRY(nes_output_open(&table.output, path.text, error));
    nes_loop loop = {0,           nes_divide_up(map->n_cells, table.piece_cells),
                     &table,      format_rows,
                     append_rows, NES_MOST_WRITERS};
    nes_status status = append_header(&table, error);
    if (status == NES_OK)
        status = nes_job_run(job, &loop, error);
    for (int i = 0; i < NES_MOST_WRITERS; i++) {
        nes_names_free(&table.workers[i].names);
        nes_buffer_free(&table.workers[i].text);
    }
    return nes_output_finish(&table.output, status, error);
}

/* ---- embedding.h5ad ---- */

/* Without `file`, measures the names for `index`; with it, writes them. */
static nes_status pass_over_names(const nes_job *job, const nes_map *map, nes_h5ad_texts *index,
                                  nes_h5w *file, nes_error *error)
{
    nes_names names = {0};
    const char *texts[PIECE_CELLS];
    nes_status status = NES_OK;
    for (int64_t first = 0; status == NES_OK && first < map->n_cells; first += PIECE_CELLS) {
        nes_span span = {first, NES_MIN(first + PIECE_CELLS, map->n_cells)};
        status = nes_job_progress(job, 0, error);
        if (status == NES_OK)
            status = nes_source_cell_names(map->source, span, &names, error);
        for (int64_t i = 0; status == NES_OK && i < names.count; i++)
            texts[i] = nes_names_get(&names, i);
        for (int64_t i = 0; status == NES_OK && !file && i < names.count; i++) {
            int64_t length = (int64_t)strlen(texts[i]);
            index->longest = NES_MAX(index->longest, length);
            index->total_length += length;
        }
        if (status == NES_OK && file)
            nes_h5ad_texts_put(file, index, span, texts);
    }
    nes_names_free(&names);
    return status;
}

static nes_status put_columns(const nes_job *job, const nes_map *map, nes_h5w *file,
                              nes_error *error)
{
    nes_names names = {0};
    nes_annotation column = {0};
    nes_status status = NES_OK;
    for (int64_t i = 0; status == NES_OK && i < nes_map_n_columns(map); i++) {
        status = nes_map_column(map, i, &column, error);
        if (status == NES_OK)
            nes_h5ad_column(file, &names, nes_map_column_name(map, i), &column, map->n_cells);
        if (status == NES_BAD_INPUT)
            nes_job_say(job, "embedding.h5ad goes without an annotation: %s", error->message);
        if (status == NES_OK || status == NES_BAD_INPUT)
            status = nes_job_progress(job, 0, error);
    }
    nes_h5ad_frame(file, "obs", &names);
    nes_annotation_free(&column);
    nes_names_free(&names);
    return status;
}

static nes_status write_h5ad(const nes_job *job, const char *folder, const nes_map *map,
                             nes_h5ad_texts *index, nes_error *error)
{
    nes_h5w file;
    NES_TRY(nes_h5w_create(&file, nes_path_join(folder, NES_EMBEDDING_FILE).text, error));
    nes_h5ad_start(&file);
    nes_h5w_integer_attribute(&file, "/", "neuralee_format_version", NES_EMBEDDING_VERSION);
    nes_h5ad_frame(&file, "var", &(nes_names){0});
    nes_h5ad_numbered(&file, "var/" NES_H5AD_INDEX, "", 0);
    nes_h5w_shape shape = {NES_FLOAT32, .n_rows = map->n_cells, .n_columns = map->dims};
    nes_h5ad_array(&file, NES_PLACES_PATH, shape, map->places);
    nes_h5ad_texts_start(&file, index);
    nes_status status = pass_over_names(job, map, index, &file, error);
    if (status == NES_OK)
        status = put_columns(job, map, &file, error);
    return nes_h5w_finish(&file, status, error);
}

/* ---- embedding.png, drawn on a thread of its own while the other files are written ---- */

typedef struct picture {
    nes_scatter scatter;
    nes_annotation colors;
    nes_path path;
    nes_status status;
    nes_error error;
} picture;

static nes_status plan_picture(const char *folder, const nes_map *map, picture *plan,
                               nes_error *error)
{
    plan->path = nes_path_join(folder, "embedding.png");
    plan->scatter = (nes_scatter){map->n_cells, map->dims, map->places, .title = "Cell density"};
    int64_t index;
    NES_TRY(nes_map_cell_types(map, &index, &plan->colors, error));
    if (index < 0 && map->novelty)
        NES_TRY(nes_map_column(map, index = 0, &plan->colors, error));
    if (index >= 0) {
        plan->scatter.colors = &plan->colors;
        plan->scatter.title = nes_map_column_name(map, index);
    }
    return NES_OK;
}

static void *draw_picture(void *context)
{
    picture *plan = context;
    plan->status =
        nes_draw_scatter(&plan->scatter, (nes_picture_paths){.png = plan->path.text}, &plan->error);
    return NULL;
}

static nes_status write_data(const nes_job *job, const char *folder, const nes_map *map,
                             nes_error *error)
{
    /* The source may report on its first look at the names, so that is made on this thread. */
    nes_h5ad_texts index = {.path = "obs/" NES_H5AD_INDEX, .count = map->n_cells};
    NES_TRY(pass_over_names(job, map, &index, NULL, error));
    NES_TRY(write_h5ad(job, folder, map, &index, error));
    if (map->novelty)
        NES_TRY(write_table(job, folder, map, true, error));
    return write_table(job, folder, map, false, error);
}

nes_status nes_write_embedding(nes_job *job, const char *folder, const nes_map *map,
                               nes_error *error)
{
    picture plan = {0};
    pthread_t artist;
    nes_status status = plan_picture(folder, map, &plan, error);
    bool beside = status == NES_OK && job->n_threads > 1 &&
                  pthread_create(&artist, NULL, draw_picture, &plan) == 0;
    if (status == NES_OK)
        status = write_data(job, folder, map, error);
    if (beside)
        pthread_join(artist, NULL);
    else if (status == NES_OK)
        draw_picture(&plan);
    if (status == NES_OK && (status = plan.status) != NES_OK)
        *error = plan.error;
    nes_annotation_free(&plan.colors);
    return status;
}

int64_t nes_write_bytes(int64_t n_cells, int n_threads)
{
    /* A cell: the picture's column, and one being copied with the reader's working copy. The rest
     * is the picture's pixels, or the page's cells, and the workers' text. */
    int64_t pixels =
        16 * NES_MIB + NES_MIN(4096 * n_cells, 24 * NES_MIB) + NES_MIN(20 * n_cells, 38 * NES_MIB);
    return 18 * n_cells + pixels + NES_MIN(n_threads, NES_MOST_WRITERS) * NES_MIB;
}
