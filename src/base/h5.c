/* Thin, checked calls of the HDF5 library. */
#include "base/h5.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STEP_BYTES = 1 << 20, USUAL_STRING_BYTES = 4096, MAX_STRINGS = 1 << 26 };

void nes_h5_quiet(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static herr_t keep_first_cause(unsigned depth, const H5E_error2_t *entry, void *context)
{
    if (depth == 0 && entry->desc)
        nes_error_set(context, "%s", entry->desc);
    return 0;
}

nes_error nes_h5_cause(void)
{
    nes_error cause = {"the file is damaged"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first_cause, &cause);
    return cause;
}

nes_status nes_h5_open(const char *path, hid_t *file, nes_error *error)
{
    nes_h5_quiet();
    nes_h5_add_filters();
    *file = H5I_INVALID_HID;
    if (access(path, R_OK))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: cannot open: %s", path, strerror(errno));
    hid_t properties = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(properties);
    H5Pset_file_locking(properties, false, true);
    /* A few chunks of any likely size, so that reading names in steps inflates each once. */
    H5Pset_cache(properties, 0, 3, 64 * NES_MIB, 1);
    *file = H5Fopen(path, H5F_ACC_RDONLY, properties);
    if (*file < 0)
        nes_error_set(error, "%s: cannot read it as HDF5: %s", path, nes_h5_cause().message);
    nes_h5_close(properties);
    return *file < 0 ? NES_BAD_INPUT : NES_OK;
}

void nes_h5_close(hid_t id)
{
    if (id > 0)
        H5Idec_ref(id);
}

void nes_h5_error_set(nes_error *error, hid_t object, const char *name, const char *format, ...)
{
    nes_error what;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what.message, sizeof what.message, format, arguments);
    va_end(arguments);
    char file[PATH_MAX] = "", place[256] = "";
    H5Fget_name(object, file, sizeof file);
    H5Iget_name(object, place, sizeof place);
    const char *inside = place + (*place == '/');
    nes_error_set(error, "%s: %s%s%s%s%s", file, inside, *inside && name ? "/" : "",
                  name ? name : "", *inside || name ? ": " : "", what.message);
}

H5I_type_t nes_h5_kind(hid_t parent, const char *name)
{
    hid_t child = H5Oopen(parent, name, H5P_DEFAULT);
    H5I_type_t kind = child < 0 ? H5I_BADID : H5Iget_type(child);
    nes_h5_close(child);
    return kind;
}

nes_status nes_h5_child(hid_t parent, const char *name, hid_t *child, nes_error *error)
{
    *child = H5Oopen(parent, name, H5P_DEFAULT);
    if (*child >= 0)
        return NES_OK;
    nes_error cause = nes_h5_cause();
    return H5Lexists(parent, name, H5P_DEFAULT) > 0
               ? NES_H5_FAIL(error, parent, name, "cannot open: %s", cause.message)
               : NES_H5_FAIL(error, parent, name, "is missing");
}

static herr_t add_member(hid_t group, const char *name, const H5L_info_t *link, void *names)
{
    (void)group, (void)link;
    return nes_names_add_text(names, name, &(nes_error){0}) == NES_OK ? 0 : -1;
}

nes_status nes_h5_members(hid_t object, nes_names *names, nes_error *error)
{
    if (H5Iget_type(object) != H5I_DATASET)
        return H5Literate(object, H5_INDEX_NAME, H5_ITER_INC, NULL, add_member, names) < 0
                   ? NES_H5_FAIL(error, object, NULL, "cannot list: %s", nes_h5_cause().message)
                   : NES_OK;
    hid_t type = H5Dget_type(object);
    int count = H5Tget_class(type) == H5T_COMPOUND ? H5Tget_nmembers(type) : 0;
    nes_status status = NES_OK;
    for (int i = 0; i < count && status == NES_OK; i++) {
        char *name = H5Tget_member_name(type, (unsigned)i);
        status = name ? nes_names_add_text(names, name, error) : NES_FAIL_MEMORY(error);
        H5free_memory(name);
    }
    nes_h5_close(type);
    return status;
}

/* Results must be UTF-8, or no other program opens them. Nothing tells which encoding other bytes
 * have, so they are spelt out, as in "caf\xe9". */
static nes_status add_string(nes_names *names, const char *text, size_t length, nes_error *error)
{
    if (nes_is_utf8(text, length))
        return nes_names_add(names, text, length, error);
    char *spelt = malloc(4 * length + 1), *end = spelt;
    if (!spelt)
        return NES_FAIL_MEMORY(error);
    for (size_t i = 0; i < length; i++)
        end += sprintf(end, text[i] & 0x80 ? "\\x%02x" : "%c", (unsigned char)text[i]);
    nes_status status = nes_names_add(names, spelt, (size_t)(end - spelt), error);
    free(spelt);
    return status;
}

/* Appends `count` strings as HDF5 delivered them, and releases the variable ones. */
static nes_status add_strings(hid_t type, void *strings, int64_t count, nes_names *names,
                              nes_error *error)
{
    bool variable = H5Tis_variable_str(type) > 0;
    bool spaces = !variable && H5Tget_strpad(type) == H5T_STR_SPACEPAD;
    size_t width = H5Tget_size(type);
    nes_status status = NES_OK;
    for (int64_t i = 0; i < count; i++) {
        char *text = variable ? ((char **)strings)[i] : (char *)strings + (size_t)i * width;
        /* A fixed string may fill its width, whatever its type says of a terminator. */
        size_t length = !text ? 0 : variable ? strlen(text) : strnlen(text, width);
        while (spaces && length && text[length - 1] == ' ')
            length--;
        if (status == NES_OK)
            status = add_string(names, text, length, error);
        if (variable)
            free(text);
    }
    return status;
}

nes_status nes_h5_attribute_strings(hid_t object, const char *name, nes_names *names,
                                    nes_error *error)
{
    hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    int64_t count = H5Sget_simple_extent_npoints(space);
    nes_status status = NES_OK;
    nes_arena arena = {0};
    if (count > 0 && H5Tget_class(type) == H5T_STRING) {
        void *strings = nes_arena_take(&arena, count, H5Tget_size(type));
        if (!strings)
            status = NES_FAIL_MEMORY(error);
        else if (H5Aread(attribute, type, strings) < 0)
            status = NES_H5_FAIL(error, object, name, "cannot read: %s", nes_h5_cause().message);
        else
            status = add_strings(type, strings, count, names, error);
    }
    nes_arena_free(&arena);
    nes_h5_close(space);
    nes_h5_close(type);
    nes_h5_close(attribute);
    return status;
}

bool nes_h5_attribute_text(hid_t object, const char *name, char *text, size_t size)
{
    nes_names names = {0};
    bool found =
        nes_h5_attribute_strings(object, name, &names, &(nes_error){0}) == NES_OK && names.count;
    snprintf(text, size, "%s", found ? nes_names_get(&names, 0) : "");
    nes_names_free(&names);
    return found;
}

bool nes_h5_attribute(hid_t object, const char *name, hid_t type, int64_t count, void *out)
{
    hid_t attribute = H5Aopen(object, name, H5P_DEFAULT), space = H5Aget_space(attribute);
    bool found = H5Sget_simple_extent_npoints(space) == count && H5Aread(attribute, type, out) >= 0;
    nes_h5_close(space);
    nes_h5_close(attribute);
    return found;
}

int nes_h5_shape(hid_t dataset, int64_t shape[2])
{
    hid_t space = H5Dget_space(dataset);
    hsize_t sizes[H5S_MAX_RANK] = {1, 1};
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    for (int i = 0; i < 2; i++)
        shape[i] = (int64_t)NES_MIN(sizes[i], INT64_MAX);
    nes_h5_close(space);
    return rank > 2 ? -1 : rank;
}

hid_t nes_h5_type(hid_t dataset, const char *field)
{
    hid_t whole = H5Dget_type(dataset);
    if (!field)
        return whole;
    hid_t type = H5Tget_member_type(whole, (unsigned)H5Tget_member_index(whole, field));
    nes_h5_close(whole);
    return type;
}

nes_status nes_h5_read(hid_t dataset, const char *field, int64_t first, int64_t end, hid_t type,
                       void *out, nes_error *error)
{
    int64_t shape[2];
    int rank = nes_h5_shape(dataset, shape);
    if (rank < 0 || shape[1] != 1 || end > shape[0])
        return NES_H5_FAIL(error, dataset, field, "is not a list of at least %lld values",
                           (long long)end);
    if (first == end)
        return NES_OK;
    hsize_t start[2] = {(hsize_t)first, 0}, count[2] = {(hsize_t)(end - first), 1};
    hid_t stored = H5Dget_space(dataset), wanted = H5Screate_simple(1, count, NULL);
    hid_t record = field ? H5Tcreate(H5T_COMPOUND, H5Tget_size(type)) : H5I_INVALID_HID;
    nes_status status = NES_OK;
    if ((field && H5Tinsert(record, field, 0, type) < 0) ||
        (rank && H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        H5Dread(dataset, field ? record : type, wanted, stored, H5P_DEFAULT, out) < 0)
        status = NES_H5_FAIL(error, dataset, field, "cannot read: %s", nes_h5_cause().message);
    nes_h5_close(record);
    nes_h5_close(wanted);
    nes_h5_close(stored);
    return status;
}

static nes_status add_numbers(bool real, const void *numbers, int64_t count, nes_names *names,
                              nes_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        char text[32];
        int length = real ? snprintf(text, sizeof text, "%.15g", ((const double *)numbers)[i])
                          : snprintf(text, sizeof text, "%lld", ((const long long *)numbers)[i]);
        NES_TRY(nes_names_add(names, text, (size_t)length, error));
    }
    return NES_OK;
}

nes_status nes_h5_read_strings(hid_t dataset, const char *field, int64_t first, int64_t end,
                               nes_names *names, nes_error *error)
{
    hid_t stored = nes_h5_type(dataset, field);
    H5T_class_t class = H5Tget_class(stored);
    hid_t type = class == H5T_STRING  ? stored
                 : class == H5T_FLOAT ? H5T_NATIVE_DOUBLE
                                      : H5T_NATIVE_LLONG;
    int64_t width = (int64_t)NES_MAX(H5Tget_size(type), 1), step = STEP_BYTES / width + 1;
    int64_t shape[2];
    nes_h5_shape(dataset, shape);
    nes_buffer buffer = {0};
    nes_status status =
        width > USUAL_STRING_BYTES && shape[0] > 256 * NES_MIB / width
            ? NES_H5_FAIL(error, dataset, field,
                          "has over 256 MiB of strings, each over 4096 bytes")
            : nes_buffer_resize(&buffer, (size_t)(NES_MIN(step, end - first) * width), error);
    for (int64_t at = first; at < end && status == NES_OK; at += step) {
        int64_t count = NES_MIN(step, end - at);
        status = nes_h5_read(dataset, field, at, at + count, type, buffer.data, error);
        if (status == NES_OK)
            status = class == H5T_STRING
                         ? add_strings(type, buffer.data, count, names, error)
                         : add_numbers(class == H5T_FLOAT, buffer.data, count, names, error);
    }
    nes_buffer_free(&buffer);
    nes_h5_close(stored);
    return status;
}

nes_status nes_h5_strings(hid_t parent, const char *name, nes_names *names, nes_error *error)
{
    hid_t dataset;
    NES_TRY(nes_h5_child(parent, name, &dataset, error));
    int64_t shape[2];
    nes_status status = nes_h5_shape(dataset, shape) < 0 || shape[0] > MAX_STRINGS
                            ? NES_H5_FAIL(error, parent, name, "is not a list of up to 2^26 names")
                            : nes_h5_read_strings(dataset, NULL, 0, shape[0], names, error);
    nes_h5_close(dataset);
    return status;
}

nes_status nes_h5_check_replaceable(const char *path, bool (*is_ours)(hid_t file),
                                    const char *otherwise, nes_error *error)
{
    struct stat old;
    if (stat(path, &old) || !S_ISREG(old.st_mode) || !old.st_size)
        return NES_OK;
    hid_t file;
    if (nes_h5_open(path, &file, error) == NES_OK) {
        bool ours = is_ours(file);
        nes_h5_close(file);
        if (ours)
            return NES_OK;
    }
    return NES_FAIL(
        error, NES_BAD_INPUT,
        "%s: exists, and %s; choose another file with -o, or replace it with --overwrite", path,
        otherwise);
}
