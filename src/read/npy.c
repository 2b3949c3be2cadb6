/* NumPy's .npy files: https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html */
#include "read/convert.h"
#include "read/part.h"
#include "read/reorder.h"

#include <stdlib.h>
#include <string.h>

typedef struct header {
    nes_type type;
    bool fortran;
    int64_t shape[2], data_offset;
} header;

/* What follows `key` in a Python dictionary, or empty text. */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_type(const char *text, nes_type *type)
{
    static const char *const codes[] = {"f4", "f8", "f2", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8", "b1"};
    for (int i = 0; *text && strchr("<|=", *text) && i < NES_COUNT(codes); i++)
        if (strncmp(text + 1, codes[i], 2) == 0 && (text[3] == '\'' || text[3] == '"')) {
            *type = i > NES_UINT64 ? NES_UINT8 : (nes_type)i;
            return true;
        }
    return false;
}

static bool parse_shape(const char *text, int64_t shape[2])
{
    if (*text++ != '(')
        return false;
    int rank = 0;
    for (shape[1] = 1; rank < 2 && *text >= '0' && *text <= '9'; text += strspn(text, "L, "))
        shape[rank++] = strtoll(text, (char **)&text, 10);
    return rank && *text == ')';
}

static nes_status parse_header(const char *path, const char *start, header *found, nes_error *error)
{
    int length_bytes = start[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, start + 8, (size_t)length_bytes);
    found->data_offset = 8 + length_bytes + (int64_t)length;
    const char *dictionary = start + 8 + length_bytes;
    const char *type = value_of(dictionary, "descr"), *shape = value_of(dictionary, "shape");
    const char *order = value_of(dictionary, "fortran_order");
    found->fortran = *order == 'T';
    if (start[6] < 1 || start[6] > 3 || !*type || (*order != 'T' && *order != 'F') ||
        !memchr(dictionary, '}', strnlen(dictionary, length)))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: the .npy header is truncated or damaged", path);
    if (!parse_type(type, &found->type))
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: has the type %.*s, not little-endian numbers; save it with "
                        "astype(\"float32\")",
                        path, (int)NES_MIN(strcspn(type, "'\""), 20), type);
    if (!parse_shape(shape, found->shape))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has the shape %.*s), which is not a matrix's",
                        path, (int)NES_MIN(strcspn(shape, ")"), 60), shape);
    return NES_OK;
}

nes_status nes_open_npy(nes_part *part, const char *start, int64_t file_bytes, nes_error *error)
{
    header found;
    NES_TRY(parse_header(part->path, start, &found, error));
    bool in_columns = part->job->settings.orientation == NES_CELLS_IN_COLUMNS;
    NES_TRY(
        nes_check_size(part->path, found.shape[in_columns], found.shape[!in_columns], 0, error));
    int64_t needed =
        found.data_offset + found.shape[0] * found.shape[1] * (int64_t)nes_type_bytes(found.type);
    if (needed > file_bytes)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: is truncated: it has %lld of its %lld bytes",
                        part->path, (long long)file_bytes, (long long)needed);
    NES_TRY(nes_array_open_plain(part->job, part->path, found.data_offset, found.type,
                                 found.shape[found.fortran], found.shape[!found.fortran],
                                 &part->matrix.values, error));
    nes_stored_set_dense(&part->matrix);
    part->format = ".npy";
    return nes_order_by_cell(part, found.fortran != in_columns, error);
}
