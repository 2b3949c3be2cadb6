/* A column in memory, and its encodings in a file: plain, nullable, and three generations of
 * categorical. */
#include "read/columns.h"

#include "base/h5.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { STEP = 1 << 14 };

typedef struct column {
    hid_t values, mask, categories; /* datasets; the last two may be absent */
    const char *field;
    int ordered;
} column;

void nes_annotation_free(nes_annotation *annotation)
{
    nes_names_free(&annotation->categories);
    nes_arena_free(&annotation->arena);
    *annotation = (nes_annotation){0};
}

nes_status nes_annotation_start(nes_annotation *annotation, nes_annotation_kind kind,
                                int64_t n_rows, nes_error *error)
{
    annotation->kind = kind;
    void *values = nes_arena_take(&annotation->arena, n_rows, kind >= NES_INTEGERS ? 8 : 4);
    if (!values)
        return NES_FAIL_MEMORY(error);
    if (kind == NES_INTEGERS) {
        annotation->integers = values;
        for (int64_t row = 0; row < n_rows; row++)
            annotation->integers[row] = NES_MISSING_INTEGER;
    } else if (kind == NES_REALS) {
        annotation->reals = values;
        for (int64_t row = 0; row < n_rows; row++)
            annotation->reals[row] = NAN;
    } else {
        annotation->codes = memset(values, 0xff, (size_t)n_rows * sizeof(int32_t));
    }
    return NES_OK;
}

const char *nes_annotation_text(const nes_annotation *annotation, int64_t row, char buffer[32])
{
    if (annotation->integers) {
        snprintf(buffer, 32, "%lld", (long long)annotation->integers[row]);
        return annotation->integers[row] == NES_MISSING_INTEGER ? NULL : buffer;
    }
    if (annotation->reals) {
        snprintf(buffer, 32, "%.15g", annotation->reals[row]);
        return isnan(annotation->reals[row]) ? NULL : buffer;
    }
    int32_t code = annotation->codes ? annotation->codes[row] : -1;
    if (code < 0)
        return NULL;
    if (annotation->kind == NES_BOOLEANS)
        return code ? "True" : "False";
    return nes_names_get(&annotation->categories, code);
}

nes_status nes_annotation_code(nes_annotation *annotation, nes_lookup *lookup, const char *label,
                               int32_t *code, nes_error *error)
{
    *code = (int32_t)nes_lookup_find(lookup, label);
    if (*code >= 0)
        return NES_OK;
    *code = (int32_t)annotation->categories.count;
    NES_TRY(nes_names_add_text(&annotation->categories, label, error));
    return nes_lookup_update(lookup, error);
}

static bool is_compound(hid_t table)
{
    return H5Iget_type(table) == H5I_DATASET;
}

bool nes_has_column(hid_t table, const char *name)
{
    if (!is_compound(table))
        return nes_h5_kind(table, name) != H5I_BADID;
    hid_t type = nes_h5_type(table, name);
    nes_h5_close(type);
    return type >= 0;
}

const char *nes_find_column(hid_t table, const char *const *names)
{
    while (*names && !nes_has_column(table, *names))
        names++;
    return *names;
}

static H5T_class_t class_of(const column *parts)
{
    hid_t type = nes_h5_type(parts->values, parts->field);
    H5T_class_t class = H5Tget_class(type);
    nes_h5_close(type);
    return class;
}

static nes_status open_group_column(hid_t group, column *parts, nes_error *error)
{
    if (nes_h5_kind(group, "codes") == H5I_DATASET) {
        nes_h5_attribute(group, "ordered", H5T_NATIVE_INT, 1, &parts->ordered);
        bool nullable = nes_h5_kind(group, "categories") == H5I_GROUP;
        NES_TRY(nes_h5_child(group, nullable ? "categories/values" : "categories",
                             &parts->categories, error));
        return nes_h5_child(group, "codes", &parts->values, error);
    }
    if (nes_h5_kind(group, "values") == H5I_DATASET) {
        NES_TRY(nes_h5_child(group, "mask", &parts->mask, error));
        return nes_h5_child(group, "values", &parts->values, error);
    }
    char encoding[64];
    nes_h5_attribute_text(group, "encoding-type", encoding, sizeof encoding);
    return NES_H5_FAIL(error, group, NULL, "has the unknown encoding \"%s\"", encoding);
}

static nes_status find_datasets(hid_t table, const char *name, column *parts, nes_error *error)
{
    nes_error place;
    if (nes_h5_kind(table, name) == H5I_GROUP && !is_compound(table)) {
        hid_t group;
        NES_TRY(nes_h5_child(table, name, &group, error));
        nes_status status = open_group_column(group, parts, error);
        nes_h5_close(group);
        return status;
    }
    if (is_compound(table)) {
        H5Iinc_ref(parts->values = table);
        parts->field = name;
        nes_error_set(&place, "/uns/%s_categories", name);
    } else {
        NES_TRY(nes_h5_child(table, name, &parts->values, error));
        nes_error_set(&place, "__categories/%s", name);
    }
    if (class_of(parts) != H5T_INTEGER || nes_h5_kind(table, place.message) != H5I_DATASET)
        return NES_OK;
    NES_TRY(nes_h5_child(table, place.message, &parts->categories, error));
    nes_h5_attribute(parts->categories, "ordered", H5T_NATIVE_INT, 1, &parts->ordered);
    return NES_OK;
}

/* The column is the caller's to close even after a failure. */
static nes_status open_column(hid_t table, const char *name, int64_t n_rows, column *parts,
                              nes_error *error)
{
    *parts = (column){0};
    NES_TRY(find_datasets(table, name, parts, error));
    int64_t shape[2];
    H5T_class_t class = class_of(parts);
    if (nes_h5_shape(parts->values, shape) < 0 || shape[1] != 1 ||
        (class != H5T_STRING && class != H5T_INTEGER && class != H5T_FLOAT && class != H5T_ENUM))
        return NES_H5_FAIL(error, table, name, "is not a column of numbers or text");
    if (shape[0] != n_rows)
        return NES_H5_FAIL(error, table, name, "has %lld rows, but the matrix needs %lld",
                           (long long)shape[0], (long long)n_rows);
    return NES_OK;
}

static void close_column(column *parts)
{
    nes_h5_close(parts->values);
    nes_h5_close(parts->mask);
    nes_h5_close(parts->categories);
}

static nes_status read_text(const column *parts, int64_t n_rows, const int8_t *mask,
                            nes_annotation *annotation, nes_error *error)
{
    nes_names step = {0};
    nes_lookup lookup = {.names = &annotation->categories};
    nes_status status = nes_annotation_start(annotation, NES_TEXT, n_rows, error);
    for (int64_t first = 0; first < n_rows && status == NES_OK; first += STEP) {
        nes_names_clear(&step);
        status = nes_h5_read_strings(parts->values, parts->field, first,
                                     NES_MIN(first + STEP, n_rows), &step, error);
        for (int64_t i = 0; i < step.count && status == NES_OK; i++)
            if (!mask || !mask[first + i])
                status = nes_annotation_code(annotation, &lookup, nes_names_get(&step, i),
                                             &annotation->codes[first + i], error);
    }
    nes_lookup_free(&lookup);
    nes_names_free(&step);
    return status;
}

static nes_status read_codes(const column *parts, int64_t n_rows, const int8_t *mask,
                             nes_annotation *annotation, nes_error *error)
{
    bool booleans = parts->categories <= 0;
    NES_TRY(
        nes_annotation_start(annotation, booleans ? NES_BOOLEANS : NES_CATEGORIES, n_rows, error));
    annotation->ordered = parts->ordered;
    if (!booleans)
        NES_TRY(nes_h5_strings(parts->categories, ".", &annotation->categories, error));
    int32_t *codes = annotation->codes;
    NES_TRY(nes_h5_read(parts->values, parts->field, 0, n_rows, H5T_NATIVE_INT32, codes, error));
    for (int64_t i = 0; i < n_rows; i++) {
        codes[i] = (mask && mask[i]) || codes[i] < 0 ? -1 : booleans ? codes[i] != 0 : codes[i];
        if (!booleans && codes[i] >= annotation->categories.count)
            return NES_H5_FAIL(error, parts->values, parts->field,
                               "has the code %d, but only %lld categories", codes[i],
                               (long long)annotation->categories.count);
    }
    return NES_OK;
}

static nes_status read_values(const column *parts, int64_t n_rows, const int8_t *mask,
                              nes_annotation *annotation, nes_error *error)
{
    H5T_class_t class = class_of(parts);
    if (parts->categories > 0 || class == H5T_ENUM)
        return read_codes(parts, n_rows, mask, annotation, error);
    if (class == H5T_STRING)
        return read_text(parts, n_rows, mask, annotation, error);
    bool real = class == H5T_FLOAT;
    NES_TRY(nes_annotation_start(annotation, real ? NES_REALS : NES_INTEGERS, n_rows, error));
    NES_TRY(nes_h5_read(parts->values, parts->field, 0, n_rows,
                        real ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64,
                        real ? (void *)annotation->reals : annotation->integers, error));
    for (int64_t i = 0; mask && i < n_rows; i++)
        if (mask[i] && real)
            annotation->reals[i] = NAN;
        else if (mask[i])
            annotation->integers[i] = NES_MISSING_INTEGER;
    return NES_OK;
}

nes_status nes_read_column(hid_t table, const char *name, int64_t n_rows,
                           nes_annotation *annotation, nes_error *error)
{
    column parts;
    int8_t *mask = NULL;
    nes_status status = open_column(table, name, n_rows, &parts, error);
    if (status == NES_OK && parts.mask > 0) {
        mask = NES_NEW(&annotation->arena, int8_t, n_rows);
        status = mask ? nes_h5_read(parts.mask, NULL, 0, n_rows, H5T_NATIVE_INT8, mask, error)
                      : NES_FAIL_MEMORY(error);
    }
    if (status == NES_OK)
        status = read_values(&parts, n_rows, mask, annotation, error);
    nes_arena_drop(&annotation->arena, mask);
    close_column(&parts);
    return status;
}

nes_status nes_read_column_text(hid_t table, const char *name, int64_t n_rows, nes_names *names,
                                nes_error *error)
{
    if (!name)
        return NES_OK;
    nes_annotation annotation = {0};
    nes_status status = nes_read_column(table, name, n_rows, &annotation, error);
    for (int64_t row = 0; row < n_rows && status == NES_OK; row++) {
        char buffer[32];
        const char *text = nes_annotation_text(&annotation, row, buffer);
        status = nes_names_add(names, text, text ? strlen(text) : 0, error);
    }
    nes_annotation_free(&annotation);
    return status;
}

static nes_status use_index(nes_part *part, const char *index, nes_error *error)
{
    column parts;
    int64_t n_rows = part->matrix.n_rows;
    nes_status status = open_column(part->cell_table, index, n_rows, &parts, error);
    if (status == NES_OK && parts.categories > 0) {
        status = nes_read_column_text(part->cell_table, index, n_rows, &part->cell_names, error);
    } else if (status == NES_OK) {
        H5Iinc_ref(part->name_dataset = parts.values);
        part->name_field = parts.field ? nes_arena_format(&part->arena, "%s", index) : NULL;
    }
    close_column(&parts);
    return status;
}

nes_status nes_use_cell_table(nes_part *part, const char *index, nes_error *error)
{
    hid_t table = part->cell_table;
    if (index)
        NES_TRY(use_index(part, index, error));
    nes_names names = {0};
    nes_status status = nes_h5_attribute_strings(table, "column-order", &names, error);
    if (status == NES_OK && !names.count)
        status = nes_h5_members(table, &names, error);
    for (int64_t i = 0; i < names.count && status == NES_OK; i++) {
        const char *name = nes_names_get(&names, i);
        if ((index && strcmp(name, index) == 0) || strcmp(name, "__categories") == 0)
            continue;
        column parts;
        nes_error cause;
        if (open_column(table, name, part->matrix.n_rows, &parts, &cause) == NES_OK)
            status = nes_names_add_text(&part->annotations, name, error);
        else
            nes_job_say(part->job, "%s; leaving out this annotation", cause.message);
        close_column(&parts);
    }
    nes_names_free(&names);
    return status;
}
