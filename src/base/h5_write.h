/* Writes an HDF5 file that appears under its name only when complete. The same calls give the same
 * bytes. Objects are named by path.
 *
 * The first failure sticks and later calls do nothing: put several things, then look once, with
 * nes_h5w_check or nes_h5w_finish. One thread at a time. */
#ifndef NES_BASE_H5_WRITE_H
#define NES_BASE_H5_WRITE_H

#include "base/file.h"
#include "base/names.h"

#include <hdf5.h>

/* Must stay where it is from create to finish. */
typedef struct nes_h5w {
    nes_output output;
    hid_t file, driver;
    nes_status status;
    nes_error error;
} nes_h5w;

/* After a failure of these two there is nothing to finish. */
NES_MUST_USE nes_status nes_h5w_create(nes_h5w *writer, const char *path, nes_error *error);
/* Takes over an output that holds an HDF5 file, to add to it. */
NES_MUST_USE nes_status nes_h5w_extend(nes_h5w *writer, const nes_output *output, nes_error *error);
NES_MUST_USE nes_status nes_h5w_check(const nes_h5w *writer, nes_error *error);
/* Closes the file and, if `status` and all calls were good, puts it in place. */
NES_MUST_USE nes_status nes_h5w_finish(nes_h5w *writer, nes_status status, nes_error *error);

void nes_h5w_group(nes_h5w *writer, const char *path);
bool nes_h5w_has(nes_h5w *writer, const char *path);
void nes_h5w_remove(nes_h5w *writer, const char *path);

/* The width of variable-length text, whose values are pointers to strings. */
enum { NES_H5W_VARIABLE = -1 };

typedef struct nes_h5w_shape {
    nes_type type;
    bool boolean;  /* instead of `type`: a byte each, stored as h5py does */
    int64_t width; /* instead of `type`: UTF-8 text, padded with NULs to this many bytes */
    int64_t n_rows;
    int64_t n_columns;  /* 0 for one dimension */
    int64_t chunk_rows; /* 0: contiguous, at a multiple of 64 bytes; else shuffle and gzip 1 */
    hid_t custom;       /* instead of `type`: any HDF5 type, which stays the caller's */
} nes_h5w_shape;

/* With `values` NULL, the rows follow through nes_h5w_rows or nes_h5w_chunks. */
void nes_h5w_array(nes_h5w *writer, const char *path, nes_h5w_shape shape, const void *values);
void nes_h5w_rows(nes_h5w *writer, const char *path, int64_t first, int64_t n_rows,
                  const void *values);
/* Grows a chunked 1-D array to `end` rows and stores chunks that are already filtered, from row
 * `first` on. They lie one after another in `bytes`. */
void nes_h5w_chunks(nes_h5w *writer, const char *path, int64_t first, int64_t end,
                    const void *bytes, const size_t *sizes);
/* As variable-length UTF-8. */
void nes_h5w_names(nes_h5w *writer, const char *path, const nes_names *names);

/* Attributes of the object at `path`, which is "/" for the root. */
void nes_h5w_text_attribute(nes_h5w *writer, const char *path, const char *name, const char *text);
void nes_h5w_names_attribute(nes_h5w *writer, const char *path, const char *name,
                             const nes_names *names);
void nes_h5w_integer_attribute(nes_h5w *writer, const char *path, const char *name, int64_t value);
void nes_h5w_real_attribute(nes_h5w *writer, const char *path, const char *name, double value);
void nes_h5w_boolean_attribute(nes_h5w *writer, const char *path, const char *name, bool value);

#endif
