/* Reading HDF5 files: opening, attributes, and small or textual datasets. Failures are
 * NES_BAD_INPUT, with the file, the object and HDF5's cause. Large arrays are for read/array.h. */
#ifndef NES_BASE_H5_H
#define NES_BASE_H5_H

#include "base/names.h"

#include <hdf5.h>

enum { NES_FILTER_LZF = 32000, NES_FILTER_ZSTD = 32015 };

/* Lets the library decode these two. nes_h5_open calls it. */
void nes_h5_add_filters(void);
/* Stops HDF5 printing its errors, for the calling thread. nes_h5_open calls it. */
void nes_h5_quiet(void);
/* Read-only and without a lock, which network file systems may refuse. */
NES_MUST_USE nes_status nes_h5_open(const char *path, hid_t *file, nes_error *error);
/* Closes an identifier of any kind, and ignores one that is 0 or negative. */
void nes_h5_close(hid_t id);

/* "<file>: <object>: <what>", for an object, or for its child `name` unless that is NULL. */
NES_PRINTF(4)
void nes_h5_error_set(nes_error *error, hid_t object, const char *name, const char *format, ...);
#define NES_H5_FAIL(error, ...) (nes_h5_error_set(error, __VA_ARGS__), NES_BAD_INPUT)
/* The cause that the last HDF5 call of this thread gave. Any other HDF5 call erases it. */
nes_error nes_h5_cause(void);

/* H5I_GROUP, H5I_DATASET, or H5I_BADID where `name`, which may have slashes, leads nowhere. */
H5I_type_t nes_h5_kind(hid_t parent, const char *name);
/* Opens a group or a dataset. */
NES_MUST_USE nes_status nes_h5_child(hid_t parent, const char *name, hid_t *child,
                                     nes_error *error);
/* Appends the names in a group, or the fields of a compound dataset. */
NES_MUST_USE nes_status nes_h5_members(hid_t object, nes_names *names, nes_error *error);

/* Appends an attribute's strings; nothing if it is absent or not text. */
NES_MUST_USE nes_status nes_h5_attribute_strings(hid_t object, const char *name, nes_names *names,
                                                 nes_error *error);
/* Its first string, cut to `size`; false, with empty text, if there is none. */
bool nes_h5_attribute_text(hid_t object, const char *name, char *text, size_t size);
/* False unless the attribute has `count` elements that convert to `type`. */
bool nes_h5_attribute(hid_t object, const char *name, hid_t type, int64_t count, void *out);

/* Gives the rank, or -1 above 2. A dimension that the dataset lacks is 1. */
int nes_h5_shape(hid_t dataset, int64_t shape[2]);
/* The type of a dataset or, unless `field` is NULL, of that field. The caller closes it. */
hid_t nes_h5_type(hid_t dataset, const char *field);
/* Rows `first` to `end` of a dataset with one element a row, converted to `type`. */
NES_MUST_USE nes_status nes_h5_read(hid_t dataset, const char *field, int64_t first, int64_t end,
                                    hid_t type, void *out, nes_error *error);
/* Appends the same rows as text: fixed or variable strings, or numbers written out. */
NES_MUST_USE nes_status nes_h5_read_strings(hid_t dataset, const char *field, int64_t first,
                                            int64_t end, nes_names *names, nes_error *error);
/* Appends the whole dataset `name`. */
NES_MUST_USE nes_status nes_h5_strings(hid_t parent, const char *name, nes_names *names,
                                       nes_error *error);

/* An output's name may be a slip for a file of real data. Refuses a file that is there, unless it
 * `is_ours`; the message then says `otherwise` of it. */
NES_MUST_USE nes_status nes_h5_check_replaceable(const char *path, bool (*is_ours)(hid_t file),
                                                 const char *otherwise, nes_error *error);

#endif
