/* anndata's on-disk encodings. */
#include "write/h5ad.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE = 1 << 14, FEW_TEXTS = 1 << 16 };

static void encode(nes_h5w *file, const char *path, const char *type, const char *version)
{
    nes_h5w_text_attribute(file, path, "encoding-type", type);
    nes_h5w_text_attribute(file, path, "encoding-version", version);
}

/* NULL once the writer has failed. */
static void *allocate(nes_h5w *file, int64_t count, size_t item_bytes)
{
    void *memory = file->status == NES_OK ? calloc(count + 1, item_bytes) : NULL;
    if (!memory && file->status == NES_OK)
        file->status = NES_FAIL_MEMORY(&file->error);
    return memory;
}

void nes_h5ad_dict(nes_h5w *file, const char *path)
{
    nes_h5w_group(file, path);
    encode(file, path, "dict", "0.1.0");
}

void nes_h5ad_start(nes_h5w *file)
{
    encode(file, "/", "anndata", "0.1.0");
    nes_h5w_group(file, "obs");
    nes_h5w_group(file, "var");
    nes_h5ad_dict(file, "obsm");
}

void nes_h5ad_array(nes_h5w *file, const char *path, nes_h5w_shape shape, const void *values)
{
    nes_h5w_array(file, path, shape, values);
    encode(file, path, "array", "0.2.0");
}

void nes_h5ad_frame(nes_h5w *file, const char *frame, const nes_names *columns)
{
    encode(file, frame, "dataframe", "0.2.0");
    nes_h5w_text_attribute(file, frame, "_index", NES_H5AD_INDEX);
    nes_h5w_names_attribute(file, frame, "column-order", columns);
}

/* ---- Text ---- */

/* The specification asks for variable-length strings, which HDF5 writes and reads ten times slower
 * than fixed ones. anndata reads both, so long arrays are fixed unless that is mostly padding. */
static int64_t width_of(const nes_h5ad_texts *array)
{
    bool fixed = array->count > FEW_TEXTS && array->longest > 0 &&
                 array->longest * array->count <= 4 * array->total_length;
    return fixed ? array->longest : NES_H5W_VARIABLE;
}

void nes_h5ad_texts_start(nes_h5w *file, const nes_h5ad_texts *array)
{
    nes_h5w_shape shape = {.width = width_of(array), .n_rows = array->count};
    nes_h5w_array(file, array->path, shape, NULL);
    encode(file, array->path, "string-array", "0.2.0");
}

void nes_h5ad_texts_put(nes_h5w *file, const nes_h5ad_texts *array, nes_span rows,
                        const char *const *texts)
{
    int64_t width = width_of(array), n_rows = rows.end - rows.first;
    if (width == NES_H5W_VARIABLE) {
        nes_h5w_rows(file, array->path, rows.first, n_rows, texts);
        return;
    }
    char *padded = allocate(file, n_rows, width);
    for (int64_t i = 0; padded && i < n_rows; i++)
        memcpy(padded + i * width, texts[i], strnlen(texts[i], width));
    nes_h5w_rows(file, array->path, rows.first, n_rows, padded);
    free(padded);
}

void nes_h5ad_numbered(nes_h5w *file, const char *path, const char *prefix, int64_t count)
{
    int64_t longest = snprintf(NULL, 0, "%s%" PRId64, prefix, count);
    nes_h5ad_texts array = {path, count, longest, count * longest};
    nes_h5ad_texts_start(file, &array);
    char *text = allocate(file, PIECE, longest + 1);
    const char **texts = allocate(file, PIECE, sizeof *texts);
    for (int64_t first = 0; text && texts && first < count; first += PIECE) {
        nes_span rows = nes_piece_of(first / PIECE, PIECE, count);
        for (int64_t i = 0; i < rows.end - first; i++) {
            texts[i] = text + i * (longest + 1);
            snprintf(text + i * (longest + 1), longest + 1, "%s%" PRId64, prefix, first + i);
        }
        nes_h5ad_texts_put(file, &array, rows, texts);
    }
    free(texts);
    free(text);
}

/* The names that `codes` picks, or the first `count` names if it is NULL. */
static void put_names(nes_h5w *file, const char *path, const nes_names *names, const int32_t *codes,
                      int64_t count)
{
    nes_h5ad_texts array = {.path = path, .count = count};
    for (int64_t i = 0; i < count; i++) {
        int64_t length = (int64_t)strlen(nes_names_get(names, codes ? codes[i] : i));
        array.longest = NES_MAX(array.longest, length);
        array.total_length += length;
    }
    nes_h5ad_texts_start(file, &array);
    const char **texts = allocate(file, PIECE, sizeof *texts);
    for (int64_t first = 0; texts && first < count; first += PIECE) {
        nes_span rows = nes_piece_of(first / PIECE, PIECE, count);
        for (int64_t i = first; i < rows.end; i++)
            texts[i - first] = nes_names_get(names, codes ? codes[i] : i);
        nes_h5ad_texts_put(file, &array, rows, texts);
    }
    free(texts);
}

/* ---- Columns ---- */

static bool is_missing(const nes_annotation *column, int64_t cell)
{
    return column->kind == NES_INTEGERS ? column->integers[cell] == NES_MISSING_INTEGER
                                        : column->codes[cell] < 0;
}

static bool has_missing(const nes_annotation *column, int64_t n_cells)
{
    for (int64_t cell = 0; cell < n_cells; cell++)
        if (is_missing(column, cell))
            return true;
    return false;
}

typedef enum { SMALL_CODES, TRUTHS, MASK } byte_meaning;

static void put_bytes(nes_h5w *file, const char *path, const nes_annotation *column,
                      int64_t n_cells, byte_meaning meaning)
{
    int8_t *bytes = allocate(file, n_cells, 1);
    for (int64_t cell = 0; bytes && cell < n_cells; cell++)
        bytes[cell] = (int8_t)(meaning == MASK     ? is_missing(column, cell)
                               : meaning == TRUTHS ? column->codes[cell] > 0
                                                   : column->codes[cell]);
    nes_h5w_shape shape = {NES_INT8, .boolean = meaning != SMALL_CODES, .n_rows = n_cells};
    nes_h5ad_array(file, path, shape, bytes);
    free(bytes);
}

static void put_categorical(nes_h5w *file, const char *path, const nes_annotation *column,
                            int64_t n_cells)
{
    nes_h5w_group(file, path);
    encode(file, path, "categorical", "0.2.0");
    nes_h5w_boolean_attribute(file, path, "ordered", column->ordered);
    put_names(file, nes_path_join(path, "categories").text, &column->categories, NULL,
              column->categories.count);
    nes_path codes = nes_path_join(path, "codes");
    if (column->categories.count < INT8_MAX)
        put_bytes(file, codes.text, column, n_cells, SMALL_CODES);
    else
        nes_h5ad_array(file, codes.text, (nes_h5w_shape){NES_INT32, .n_rows = n_cells},
                       column->codes);
}

static void put_whole_numbers(nes_h5w *file, nes_path path, const nes_annotation *column,
                              int64_t n_cells)
{
    bool booleans = column->kind == NES_BOOLEANS;
    if (has_missing(column, n_cells)) {
        nes_h5w_group(file, path.text);
        encode(file, path.text, booleans ? "nullable-boolean" : "nullable-integer", "0.1.0");
        put_bytes(file, nes_path_join(path.text, "mask").text, column, n_cells, MASK);
        path = nes_path_join(path.text, "values");
    }
    if (booleans)
        put_bytes(file, path.text, column, n_cells, TRUTHS);
    else
        nes_h5ad_array(file, path.text, (nes_h5w_shape){NES_INT64, .n_rows = n_cells},
                       column->integers);
}

static nes_path free_column_path(nes_h5w *file, const char *name)
{
    bool reserved = !*name || strcmp(name, ".") == 0 || strcmp(name, NES_H5AD_INDEX) == 0;
    nes_path path;
    int length = snprintf(path.text, sizeof path.text, "obs/%.1000s%s", name, reserved ? "_" : "");
    for (char *slash = path.text + strlen("obs/"); (slash = strchr(slash, '/'));)
        *slash = '_';
    for (int copy = 1; nes_h5w_has(file, path.text); copy++)
        snprintf(path.text + length, sizeof path.text - length, "-%d", copy);
    return path;
}

void nes_h5ad_column(nes_h5w *file, nes_names *columns, const char *name,
                     const nes_annotation *values, int64_t n_cells)
{
    nes_path path = free_column_path(file, name);
    name = path.text + strlen("obs/");
    if (file->status == NES_OK)
        file->status = nes_names_add(columns, name, strlen(name), &file->error);
    if (values->kind == NES_REALS)
        nes_h5ad_array(file, path.text, (nes_h5w_shape){NES_FLOAT64, .n_rows = n_cells},
                       values->reals);
    else if (values->kind == NES_INTEGERS || values->kind == NES_BOOLEANS)
        put_whole_numbers(file, path, values, n_cells);
    else if (values->kind == NES_TEXT && !has_missing(values, n_cells))
        put_names(file, path.text, &values->categories, values->codes, n_cells);
    else
        put_categorical(file, path.text, values, n_cells);
}
