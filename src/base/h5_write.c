/* HDF5 writing over an nes_output.
 *
 * HDF5 does not survive a failed close: the half-freed file crashes the process at exit. So it
 * writes through a driver of ours, which keeps the first error and tells HDF5 that all went well.
 * The driver takes no locks, which network file systems refuse. */
#include "base/h5_write.h"

#include "base/h5.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The driver ---- */

typedef struct draft_file {
    H5FD_t public;
    nes_h5w *writer;
    haddr_t allocated;
} draft_file;

static H5FD_t *draft_open(const char *name, unsigned flags, hid_t access, haddr_t most)
{
    (void)name, (void)flags, (void)most;
    draft_file *draft = calloc(1, sizeof *draft);
    if (draft)
        draft->writer = *(nes_h5w *const *)H5Pget_driver_info(access);
    return (H5FD_t *)draft;
}

static herr_t draft_close(H5FD_t *file)
{
    free(file);
    return 0;
}

static haddr_t draft_allocated(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const draft_file *)file)->allocated;
}

static herr_t draft_allocate(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((draft_file *)file)->allocated = end;
    return 0;
}

static haddr_t draft_size(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return (haddr_t)((const draft_file *)file)->writer->output.size;
}

static herr_t draft_read(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t at, size_t size,
                         void *bytes)
{
    (void)type, (void)transfer;
    nes_h5w *writer = ((draft_file *)file)->writer;
    memset(bytes, 0, size);
    size = (size_t)NES_CLAMP(writer->output.size - (int64_t)at, 0, (int64_t)size);
    nes_error error;
    nes_status status =
        nes_read_at(writer->output.fd, bytes, size, (int64_t)at, writer->output.path.text, &error);
    if (status != NES_OK && writer->status == NES_OK) {
        writer->status = status;
        writer->error = error;
    }
    return 0;
}

static herr_t draft_write(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t at, size_t size,
                          const void *bytes)
{
    (void)type, (void)transfer;
    nes_h5w *writer = ((draft_file *)file)->writer;
    if (writer->status == NES_OK)
        writer->status = nes_write_at(writer->output.fd, bytes, size, (int64_t)at,
                                      writer->output.path.text, &writer->error);
    writer->output.size = NES_MAX(writer->output.size, (int64_t)(at + size));
    return 0;
}

static herr_t draft_truncate(H5FD_t *file, hid_t transfer, hbool_t closing)
{
    (void)transfer, (void)closing;
    nes_h5w *writer = ((draft_file *)file)->writer;
    writer->output.size = (int64_t)((draft_file *)file)->allocated;
    if (writer->status == NES_OK && ftruncate(writer->output.fd, writer->output.size))
        writer->status =
            NES_FAIL_SYSTEM(&writer->error, "%s: cannot write", writer->output.path.text);
    return 0;
}

static const H5FD_class_t draft_driver = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* 256 to 511 are for private use */
#endif
    .name = "neuralee",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(nes_h5w *),
    .open = draft_open,
    .close = draft_close,
    .get_eoa = draft_allocated,
    .set_eoa = draft_allocate,
    .get_eof = draft_size,
    .read = draft_read,
    .write = draft_write,
    .truncate = draft_truncate,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

/* ---- Files and groups ---- */

/* Passes an HDF5 result through, and keeps the failure if it is one. */
static hid_t checked(nes_h5w *writer, const char *what, hid_t result)
{
    if (result < 0 && writer->status == NES_OK)
        writer->status = NES_FAIL(&writer->error, NES_IO_FAILED, "%s: HDF5 cannot write %s",
                                  writer->output.path.text, what);
    return result;
}

/* Also silences HDF5's own reports, which is a setting of each thread. */
static bool usable(const nes_h5w *writer)
{
    nes_h5_quiet();
    return writer->status == NES_OK;
}

static hid_t without_times(hid_t list_class)
{
    hid_t list = H5Pcreate(list_class);
    H5Pset_obj_track_times(list, false);
    return list;
}

nes_status nes_h5w_extend(nes_h5w *writer, const nes_output *output, nes_error *error)
{
    *writer = (nes_h5w){.output = *output};
    usable(writer);
    writer->driver = H5FDregister(&draft_driver);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = without_times(H5P_FILE_CREATE);
    H5Pset_alignment(access, 1, 64);
    const char *name = writer->output.draft.text;
    if (H5Pset_driver(access, writer->driver, &writer) < 0)
        writer->file = H5I_INVALID_HID;
    else if (output->size)
        writer->file = H5Fopen(name, H5F_ACC_RDWR, access);
    else
        writer->file = H5Fcreate(name, H5F_ACC_TRUNC, creation, access);
    checked(writer, "this file", writer->file);
    H5Pclose(creation);
    H5Pclose(access);
    return writer->status == NES_OK ? NES_OK : nes_h5w_finish(writer, NES_OK, error);
}

nes_status nes_h5w_create(nes_h5w *writer, const char *path, nes_error *error)
{
    nes_output output;
    NES_TRY(nes_output_open(&output, path, error));
    return nes_h5w_extend(writer, &output, error);
}

nes_status nes_h5w_check(const nes_h5w *writer, nes_error *error)
{
    if (writer->status != NES_OK)
        *error = writer->error;
    return writer->status;
}

nes_status nes_h5w_finish(nes_h5w *writer, nes_status status, nes_error *error)
{
    usable(writer);
    checked(writer, "the end of the file", H5Fclose(writer->file));
    H5FDunregister(writer->driver);
    if (status == NES_OK)
        status = nes_h5w_check(writer, error);
    return nes_output_finish(&writer->output, status, error);
}

void nes_h5w_group(nes_h5w *writer, const char *path)
{
    if (!usable(writer))
        return;
    hid_t creation = without_times(H5P_GROUP_CREATE);
    H5Gclose(
        checked(writer, path, H5Gcreate2(writer->file, path, H5P_DEFAULT, creation, H5P_DEFAULT)));
    H5Pclose(creation);
}

bool nes_h5w_has(nes_h5w *writer, const char *path)
{
    return usable(writer) && H5Lexists(writer->file, path, H5P_DEFAULT) > 0;
}

void nes_h5w_remove(nes_h5w *writer, const char *path)
{
    if (usable(writer))
        checked(writer, path, H5Ldelete(writer->file, path, H5P_DEFAULT));
}

/* ---- Arrays ---- */

/* A type and a dataspace, which the function that stores them closes. */
typedef struct form {
    hid_t type, space;
} form;

static hid_t text_type(size_t width)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, width);
    H5Tset_cset(type, H5T_CSET_UTF8);
    if (width != H5T_VARIABLE)
        H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
}

static hid_t boolean_type(void)
{
    hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(type, "FALSE", &(int8_t){0});
    H5Tenum_insert(type, "TRUE", &(int8_t){1});
    return type;
}

static hid_t number_type(nes_type type)
{
    const hid_t types[] = {[NES_FLOAT32] = H5T_NATIVE_FLOAT, [NES_FLOAT64] = H5T_NATIVE_DOUBLE,
                           [NES_FLOAT16] = H5I_INVALID_HID,  [NES_INT8] = H5T_NATIVE_INT8,
                           [NES_INT16] = H5T_NATIVE_INT16,   [NES_INT32] = H5T_NATIVE_INT32,
                           [NES_INT64] = H5T_NATIVE_INT64,   [NES_UINT8] = H5T_NATIVE_UINT8,
                           [NES_UINT16] = H5T_NATIVE_UINT16, [NES_UINT32] = H5T_NATIVE_UINT32,
                           [NES_UINT64] = H5T_NATIVE_UINT64};
    return H5Tcopy(types[type]);
}

static form scalar_form(hid_t type)
{
    return (form){type, H5Screate(H5S_SCALAR)};
}

static void store_array(nes_h5w *writer, const char *path, form array, const hsize_t *chunk,
                        const void *values)
{
    hid_t creation = without_times(H5P_DATASET_CREATE);
    if (chunk) {
        H5Pset_chunk(creation, H5Sget_simple_extent_ndims(array.space), chunk);
        H5Pset_shuffle(creation);
        H5Pset_deflate(creation, 1);
    }
    hid_t set = checked(writer, path,
                        H5Dcreate2(writer->file, path, array.type, array.space, H5P_DEFAULT,
                                   creation, H5P_DEFAULT));
    if (values)
        checked(writer, path, H5Dwrite(set, array.type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    checked(writer, path, H5Dclose(set));
    H5Pclose(creation);
    H5Sclose(array.space);
    H5Tclose(array.type);
}

void nes_h5w_array(nes_h5w *writer, const char *path, nes_h5w_shape shape, const void *values)
{
    if (!usable(writer))
        return;
    hsize_t sizes[] = {shape.n_rows, shape.n_columns}, most[] = {H5S_UNLIMITED, shape.n_columns};
    hsize_t chunk[] = {shape.chunk_rows, shape.n_columns};
    form array = {shape.custom    ? H5Tcopy(shape.custom)
                  : shape.width   ? text_type(shape.width)
                  : shape.boolean ? boolean_type()
                                  : number_type(shape.type),
                  H5Screate_simple(shape.n_columns ? 2 : 1, sizes, shape.chunk_rows ? most : NULL)};
    store_array(writer, path, array, shape.chunk_rows ? chunk : NULL, values);
}

void nes_h5w_rows(nes_h5w *writer, const char *path, int64_t first, int64_t n_rows,
                  const void *values)
{
    if (!usable(writer) || n_rows == 0)
        return;
    hid_t set = H5Dopen2(writer->file, path, H5P_DEFAULT);
    hid_t type = H5Dget_type(set), space = H5Dget_space(set);
    hsize_t start[] = {first, 0}, sizes[2] = {0};
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    sizes[0] = n_rows;
    hid_t rows = H5Screate_simple(rank, sizes, NULL);
    checked(writer, path, H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, sizes, NULL));
    checked(writer, path, H5Dwrite(set, type, rows, space, H5P_DEFAULT, values));
    H5Sclose(rows);
    H5Sclose(space);
    H5Tclose(type);
    checked(writer, path, H5Dclose(set));
}

void nes_h5w_chunks(nes_h5w *writer, const char *path, int64_t first, int64_t end,
                    const void *bytes, const size_t *sizes)
{
    if (!usable(writer))
        return;
    hid_t set = H5Dopen2(writer->file, path, H5P_DEFAULT), creation = H5Dget_create_plist(set);
    hsize_t chunk_rows = 0;
    checked(writer, path, H5Pget_chunk(creation, 1, &chunk_rows));
    checked(writer, path, H5Dset_extent(set, &(hsize_t){end}));
    for (hsize_t row = first; row < (hsize_t)end && writer->status == NES_OK; row += chunk_rows) {
        checked(writer, path, H5Dwrite_chunk(set, H5P_DEFAULT, 0, &row, *sizes, bytes));
        bytes = (const char *)bytes + *sizes++;
    }
    H5Pclose(creation);
    checked(writer, path, H5Dclose(set));
}

static form names_form(const nes_names *names)
{
    return (form){text_type(H5T_VARIABLE), H5Screate_simple(1, &(hsize_t){names->count}, NULL)};
}

/* The caller frees the pointers. NULL once the writer has failed. */
static const char **point_at(nes_h5w *writer, const nes_names *names)
{
    if (!usable(writer))
        return NULL;
    const char **texts = calloc(names->count + 1, sizeof *texts);
    if (!texts)
        writer->status = NES_FAIL_MEMORY(&writer->error);
    for (int64_t i = 0; texts && i < names->count; i++)
        texts[i] = nes_names_get(names, i);
    return texts;
}

void nes_h5w_names(nes_h5w *writer, const char *path, const nes_names *names)
{
    const char **texts = point_at(writer, names);
    if (texts)
        store_array(writer, path, names_form(names), NULL, texts);
    free(texts);
}

/* ---- Attributes ---- */

static void store_attribute(nes_h5w *writer, const char *path, const char *name, form value,
                            const void *bytes)
{
    if (usable(writer)) {
        hid_t attribute = H5Acreate_by_name(writer->file, path, name, value.type, value.space,
                                            H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        checked(writer, name, H5Awrite(attribute, value.type, bytes));
        checked(writer, name, H5Aclose(attribute));
    }
    H5Sclose(value.space);
    H5Tclose(value.type);
}

void nes_h5w_text_attribute(nes_h5w *writer, const char *path, const char *name, const char *text)
{
    store_attribute(writer, path, name, scalar_form(text_type(H5T_VARIABLE)), &text);
}

void nes_h5w_names_attribute(nes_h5w *writer, const char *path, const char *name,
                             const nes_names *names)
{
    const char **texts = point_at(writer, names);
    if (texts)
        store_attribute(writer, path, name, names_form(names), texts);
    free(texts);
}

void nes_h5w_integer_attribute(nes_h5w *writer, const char *path, const char *name, int64_t value)
{
    store_attribute(writer, path, name, scalar_form(number_type(NES_INT64)), &value);
}

void nes_h5w_real_attribute(nes_h5w *writer, const char *path, const char *name, double value)
{
    store_attribute(writer, path, name, scalar_form(number_type(NES_FLOAT64)), &value);
}

void nes_h5w_boolean_attribute(nes_h5w *writer, const char *path, const char *name, bool value)
{
    store_attribute(writer, path, name, scalar_form(boolean_type()), &(int8_t){value});
}
