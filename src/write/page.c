/* report.html: page.html, then the data, then page.js.
 *
 * All data, the report included, is deflated and in base64, so no name from the input is ever
 * parsed as HTML. It comes in named parts, each a series of blocks:
 *   about     JSON: the report, and each column's scale
 *   places    uint16 x and y per cell
 *   crowding  if thinned: per square of the map, as float32, the cells that one shown stands for
 *   names     a NUL after each
 *   titlesN   column N's name and its categories, a NUL after each
 *   valuesN   per cell, a float32, or a uint16 that is the category + 1 */
#include "base/embed.h"
#include "plot/dots.h"
#include "write/columns.h"

#include <libdeflate.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

NES_EMBED(nes_page_html, "src/write/page.html");
NES_EMBED(nes_page_script, "src/write/page.js");
NES_EMBED(nes_page_text_script, "src/write/page_text.js");

enum {
    BLOCK_CELLS = 32 * NES_SPAN_CELLS,
    MOST_SHOWN = 2000000,
    MOST_VALUES = 16000000, /* cells shown x columns */
    MOST_CATEGORIES = 2000,
    SIDE = 1 << 16,
    GRID = 512,
    RAMP_STEPS = 256
};

typedef struct page_worker {
    struct libdeflate_compressor *compressor;
    nes_names names;
    nes_buffer raw, packed, text;
} page_worker;

typedef struct page_writer page_writer;
typedef nes_status block_filler(page_writer *page, nes_span span, page_worker *worker,
                                nes_error *error);

struct page_writer {
    const nes_job *job;
    const nes_map *map;
    nes_output output;
    nes_frame frame;
    bool *shown; /* NULL for all cells */
    int64_t n_shown;
    char part[32];
    block_filler *fill;
    nes_annotation column;
    pthread_mutex_t source_lock;
    page_worker workers[NES_MOST_WRITERS];
    nes_arena arena;
};

/* ---- Thinning ---- */

static int square_of(const nes_frame *frame, int64_t cell)
{
    nes_point at = nes_frame_place(frame, cell);
    return (int)at.y / (SIDE / GRID) * GRID + (int)at.x / (SIDE / GRID);
}

/* The largest quota of cells a square that keeps the page within MOST_SHOWN. */
static int64_t find_quota(const int32_t *counts)
{
    int64_t low = 1, high = MOST_SHOWN;
    while (low < high) {
        int64_t quota = (low + high + 1) / 2, total = 0;
        for (int square = 0; square < GRID * GRID; square++)
            total += NES_MIN(counts[square], quota);
        if (total <= MOST_SHOWN)
            low = quota;
        else
            high = quota - 1;
    }
    return low;
}

/* Only crowded squares of the map lose cells, evenly along the input, so no group vanishes.
 * Leaves the crowding in the first worker's raw bytes. */
static nes_status thin(page_writer *page, nes_error *error)
{
    int64_t n_cells = page->n_shown = page->map->n_cells;
    if (n_cells <= MOST_SHOWN)
        return NES_OK;
    page->shown = NES_NEW(&page->arena, bool, n_cells);
    int32_t *counts = NES_NEW(&page->arena, int32_t, GRID * GRID);
    int64_t *credits = NES_NEW(&page->arena, int64_t, GRID * GRID);
    NES_TRY(NES_CHECK_ARENA(&page->arena, error));
    for (int64_t cell = 0; cell < n_cells; cell++)
        counts[square_of(&page->frame, cell)]++;
    int64_t quota = find_quota(counts);
    page->n_shown = 0;
    for (int64_t cell = 0; cell < n_cells; cell++) {
        int square = square_of(&page->frame, cell);
        credits[square] += quota;
        if (credits[square] >= counts[square]) {
            credits[square] -= counts[square];
            page->shown[cell] = true;
            page->n_shown++;
        }
    }
    nes_buffer *raw = &page->workers->raw;
    NES_TRY(nes_buffer_resize(raw, sizeof(float) * GRID * GRID, error));
    for (int square = 0; square < GRID * GRID; square++)
        ((float *)raw->data)[square] = fmaxf(1, (float)counts[square] / (float)quota);
    return NES_OK;
}

static bool is_shown(const page_writer *page, int64_t cell)
{
    return !page->shown || page->shown[cell];
}

/* ---- Blocks ---- */

static nes_status append_text(nes_buffer *buffer, const char *text, nes_error *error)
{
    return nes_buffer_append(buffer, text, strlen(text), error);
}

/* Turns the worker's raw bytes into its text. */
static nes_status pack(const char *part, page_worker *worker, nes_error *error)
{
    if (!worker->compressor && !(worker->compressor = libdeflate_alloc_compressor(1)))
        return NES_FAIL_MEMORY(error);
    const nes_buffer *raw = &worker->raw;
    nes_buffer *packed = &worker->packed, *text = &worker->text;
    NES_TRY(nes_buffer_resize(packed, libdeflate_zlib_compress_bound(NULL, raw->size), error));
    packed->size = libdeflate_zlib_compress(worker->compressor, raw->data, raw->size, packed->data,
                                            packed->size);
    char tag[96];
    snprintf(tag, sizeof tag, "<script type=\"text/plain\" class=\"%s\">", part);
    text->size = 0;
    NES_TRY(append_text(text, tag, error));
    NES_TRY(nes_base64(text, packed->data, packed->size, error));
    return append_text(text, "</script>\n", error);
}

static nes_status make_block(void *context, nes_item item, nes_error *error)
{
    page_writer *page = context;
    page_worker *worker = &page->workers[item.worker];
    nes_span span = nes_piece_of(item.index, BLOCK_CELLS, page->map->n_cells);
    /* Room for four bytes a cell, which the fillers of numbers use unchecked. */
    NES_TRY(nes_buffer_resize(&worker->raw, 4 * (size_t)(span.end - span.first), error));
    worker->raw.size = 0;
    NES_TRY(page->fill(page, span, worker, error));
    return pack(page->part, worker, error);
}

static nes_status append_block(void *context, nes_item item, nes_error *error)
{
    page_writer *page = context;
    const nes_buffer *text = &page->workers[item.worker].text;
    return nes_output_append(&page->output, text->data, text->size, error);
}

static nes_status write_cells(page_writer *page, const char *part, block_filler *fill,
                              nes_error *error)
{
    snprintf(page->part, sizeof page->part, "%s", part);
    page->fill = fill;
    nes_loop loop = {0,
                     nes_divide_up(page->map->n_cells, BLOCK_CELLS),
                     page,
                     make_block,
                     append_block,
                     NES_MOST_WRITERS};
    return nes_job_run(page->job, &loop, error);
}

/* A part of one block: the first worker's raw bytes. */
static nes_status write_single(page_writer *page, const char *part, nes_error *error)
{
    NES_TRY(pack(part, page->workers, error));
    return append_block(page, (nes_item){0}, error);
}

static void put_number(nes_buffer *raw, const void *number, size_t size)
{
    memcpy((char *)raw->data + raw->size, number, size);
    raw->size += size;
}

static nes_status fill_places(page_writer *page, nes_span span, page_worker *worker,
                              nes_error *error)
{
    (void)error;
    for (int64_t cell = span.first; cell < span.end; cell++) {
        nes_point at = nes_frame_place(&page->frame, cell);
        if (is_shown(page, cell))
            put_number(&worker->raw, (uint16_t[]){(uint16_t)at.x, (uint16_t)at.y}, 4);
    }
    return NES_OK;
}

static nes_status fill_names(page_writer *page, nes_span span, page_worker *worker,
                             nes_error *error)
{
    pthread_mutex_lock(&page->source_lock);
    nes_status status = nes_source_cell_names(page->map->source, span, &worker->names, error);
    pthread_mutex_unlock(&page->source_lock);
    for (int64_t cell = span.first; status == NES_OK && cell < span.end; cell++) {
        const char *name = nes_names_get(&worker->names, cell - span.first);
        if (is_shown(page, cell))
            status = nes_buffer_append(&worker->raw, name, strlen(name) + 1, error);
    }
    return status;
}

static nes_status fill_values(page_writer *page, nes_span span, page_worker *worker,
                              nes_error *error)
{
    (void)error;
    const nes_annotation *column = &page->column;
    for (int64_t cell = span.first; cell < span.end; cell++) {
        if (is_shown(page, cell) && column->codes)
            put_number(&worker->raw, &(uint16_t){column->codes[cell] + 1}, 2);
        else if (is_shown(page, cell))
            put_number(&worker->raw, &(float){(float)nes_number_at(column, cell)}, 4);
    }
    return NES_OK;
}

/* ---- Columns ---- */

static nes_status write_titles(page_writer *page, const char *part, const char *name,
                               const nes_scale *scale, nes_error *error)
{
    nes_buffer *raw = &page->workers->raw;
    raw->size = 0;
    for (int64_t code = -1; code < scale->n_categories; code++) {
        const char *title = code < 0 ? name : nes_category_name(&page->column, code);
        NES_TRY(nes_buffer_append(raw, title, strlen(title) + 1, error));
    }
    return write_single(page, part, error);
}

static json_t *describe(const nes_scale *scale)
{
    json_t *categories = json_array();
    for (int64_t code = 0; code < scale->n_categories; code++)
        json_array_append_new(categories, json_pack("{sIsisf}", "cells",
                                                    (json_int_t)scale->categories[code].n_cells,
                                                    "color", (int)scale->categories[code].color,
                                                    "handicap", scale->categories[code].handicap));
    return json_pack("{sbsIsosfsfsbsb}", "numeric", scale->numeric, "missing",
                     (json_int_t)scale->n_missing, "categories", categories, "low", scale->low,
                     "high", scale->high, "clippedLow", scale->clipped_low, "clippedHigh",
                     scale->clipped_high);
}

/* Adds page->column, unless it has too many categories to colour by. */
static nes_status write_column(page_writer *page, int64_t index, json_t *columns, nes_error *error)
{
    if (page->column.categories.count > MOST_CATEGORIES)
        return NES_OK;
    nes_scale scale;
    NES_TRY(nes_scale_fit(&page->column, page->map->n_cells, &page->column.arena, &scale, error));
    char part[32];
    snprintf(part, sizeof part, "titles%zu", json_array_size(columns));
    NES_TRY(write_titles(page, part, nes_map_column_name(page->map, index), &scale, error));
    snprintf(part, sizeof part, "values%zu", json_array_size(columns));
    NES_TRY(write_cells(page, part, fill_values, error));
    return json_array_append_new(columns, describe(&scale)) ? NES_FAIL_MEMORY(error) : NES_OK;
}

/* The cell types come first, so that they are never the ones left out. */
static nes_status write_columns(page_writer *page, json_t *columns, bool *has_types,
                                nes_error *error)
{
    int64_t types;
    NES_TRY(nes_map_cell_types(page->map, &types, &page->column, error));
    if (types >= 0)
        NES_TRY(write_column(page, types, columns, error));
    *has_types = json_array_size(columns) > 0;
    for (int64_t index = 0; index < nes_map_n_columns(page->map); index++) {
        if (index == types || (int64_t)json_array_size(columns) >= MOST_VALUES / page->n_shown)
            continue;
        nes_status status = nes_map_column(page->map, index, &page->column, error);
        if (status == NES_BAD_INPUT) /* nes_write_embedding has said so */
            continue;
        NES_TRY(status);
        NES_TRY(write_column(page, index, columns, error));
    }
    return NES_OK;
}

static int append_json(const char *text, size_t size, void *buffer)
{
    nes_error error;
    return nes_buffer_append(buffer, text, size, &error) == NES_OK ? 0 : -1;
}

static nes_status write_about(page_writer *page, const json_t *report, json_t *columns,
                              bool has_types, nes_error *error)
{
    json_t *ramp = json_array();
    for (int step = 0; step < RAMP_STEPS; step++)
        json_array_append_new(ramp, json_integer(nes_ramp((float)step / (RAMP_STEPS - 1))));
    const nes_map *map = page->map;
    json_t *about =
        json_pack("{sO?sIsIsisOsIsbsosi}", "report", report, "cells", (json_int_t)map->n_cells,
                  "shown", (json_int_t)page->n_shown, "dims", map->dims, "columns", columns,
                  "allColumns", (json_int_t)nes_map_n_columns(map), "colorFirst",
                  has_types || map->novelty, "ramp", ramp, "missingColor", NES_MISSING_COLOR);
    page->workers->raw.size = 0;
    bool failed = !about || json_dump_callback(about, append_json, &page->workers->raw, 0);
    json_decref(about);
    return failed ? NES_FAIL_MEMORY(error) : write_single(page, "about", error);
}

static nes_status write_parts(page_writer *page, const json_t *report, json_t *columns,
                              nes_error *error)
{
    const nes_map *map = page->map;
    page->frame = nes_frame_fit(map->places, map->n_cells, map->dims, SIDE, 1);
    NES_TRY(thin(page, error));
    NES_TRY(nes_output_append(&page->output, nes_page_html, strlen(nes_page_html), error));
    if (page->shown)
        NES_TRY(write_single(page, "crowding", error));
    NES_TRY(write_cells(page, "places", fill_places, error));
    /* The source may report on its first look at the names, so that is made on this thread. */
    NES_TRY(nes_source_cell_names(map->source, (nes_span){0, 1}, &page->workers->names, error));
    NES_TRY(write_cells(page, "names", fill_names, error));
    bool has_types = false;
    NES_TRY(write_columns(page, columns, &has_types, error));
    NES_TRY(write_about(page, report, columns, has_types, error));
    const char *const ending[] = {"<script>\n", nes_page_text_script, nes_page_script,
                                  "</script>\n</body>\n</html>\n"};
    for (int i = 0; i < NES_COUNT(ending); i++)
        NES_TRY(nes_output_append(&page->output, ending[i], strlen(ending[i]), error));
    return NES_OK;
}

nes_status nes_write_page(nes_job *job, const char *folder, const nes_map *map,
                          const json_t *report, nes_error *error)
{
    page_writer page = {job, map, .source_lock = PTHREAD_MUTEX_INITIALIZER};
    NES_TRY(nes_output_open(&page.output, nes_path_join(folder, "report.html").text, error));
    json_t *columns = json_array();
    nes_status status =
        columns ? write_parts(&page, report, columns, error) : NES_FAIL_MEMORY(error);
    json_decref(columns);
    for (page_worker *worker = page.workers; worker < page.workers + NES_MOST_WRITERS; worker++) {
        libdeflate_free_compressor(worker->compressor);
        nes_names_free(&worker->names);
        nes_buffer_free(&worker->raw);
        nes_buffer_free(&worker->packed);
        nes_buffer_free(&worker->text);
    }
    nes_annotation_free(&page.column);
    nes_arena_free(&page.arena);
    return nes_output_finish(&page.output, status, error);
}
