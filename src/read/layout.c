/* Opens an array: asks HDF5 for its type, shape and filters, and picks the fastest safe access. */
#include "read/layout.h"

#include "read/convert.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PLAIN_STRIPE_BYTES = 64 << 10 };
#define MAX_CHUNKS ((int64_t)1 << 27)

/* False for big-endian and unusual numbers, which the library must convert. */
static bool find_type(hid_t stored, nes_type *type)
{
    const hid_t known[] = {H5T_IEEE_F32LE, H5T_IEEE_F64LE, H5T_STD_B8LE,  H5T_STD_I8LE,
                           H5T_STD_I16LE,  H5T_STD_I32LE,  H5T_STD_I64LE, H5T_STD_U8LE,
                           H5T_STD_U16LE,  H5T_STD_U32LE,  H5T_STD_U64LE};
    for (*type = 0; (int)*type < NES_COUNT(known); ++*type)
        if (*type != NES_FLOAT16 && H5Tequal(stored, known[*type]) > 0)
            return true;
    if (H5Tget_class(stored) == H5T_ENUM && H5Tget_size(stored) == 1) {
        *type = NES_INT8; /* booleans */
        return true;
    }
    *type = NES_FLOAT16;
    return H5Tget_class(stored) == H5T_FLOAT && H5Tget_size(stored) == 2 &&
           H5Tget_ebias(stored) == 15 && H5Tget_order(stored) == H5T_ORDER_LE;
}

/* We decode [shuffle] [gzip|LZF|Zstandard] [Fletcher-32]. A checksum counts only behind gzip,
 * whose own check then stands in for it. */
static bool find_filters(nes_array *array, hid_t creation)
{
    int n_filters = H5Pget_nfilters(creation);
    for (int at = 0; at < n_filters; at++) {
        int id = H5Pget_filter2(creation, (unsigned)at, NULL, NULL, NULL, 0, NULL, NULL);
        bool compresses = id == H5Z_FILTER_DEFLATE || id == NES_FILTER_LZF || id == NES_FILTER_ZSTD;
        if (id == H5Z_FILTER_SHUFFLE && at == 0) {
            array->shuffle_bit = 1;
        } else if (compresses && !array->codec) {
            array->codec = id;
            array->codec_bit = 1U << at;
        } else if (id == H5Z_FILTER_FLETCHER32 && array->codec == H5Z_FILTER_DEFLATE &&
                   !array->checksum_bit) {
            array->checksum_bit = 1U << at;
        } else {
            return false;
        }
    }
    return true;
}

static void leave_to_library(nes_array *array, int64_t chunk_rows)
{
    array->type = NES_FLOAT64;
    int64_t row_bytes = NES_MAX(array->facts.n_columns, 1) * (int64_t)nes_type_bytes(array->type);
    array->access = NES_LIBRARY_VALUES;
    array->facts.chunk_rows = chunk_rows * NES_MAX(PLAIN_STRIPE_BYTES / row_bytes / chunk_rows, 1);
    array->chunk_columns = array->facts.n_columns;
    array->chunks_across = 1;
    array->chunk_bytes = array->facts.chunk_rows * row_bytes;
    array->shuffle_bit = array->codec_bit = array->checksum_bit = 0;
}

static bool list_chunks(nes_array *array, nes_chunk_grid *grid)
{
    hid_t file = H5Iget_file_id(array->dataset), creation = H5Fget_create_plist(file);
    size_t address_bytes = 0, length_bytes = 0;
    hsize_t user_block = 0;
    H5Pget_sizes(creation, &address_bytes, &length_bytes);
    H5Pget_userblock(creation, &user_block);
    H5Pclose(creation);
    H5Fclose(file);
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t object;
    haddr_t header = HADDR_UNDEF;
    if (H5Oget_info3(array->dataset, &object, H5O_INFO_BASIC) < 0 ||
        H5VLnative_token_to_addr(array->dataset, object.token, &header) < 0)
        return false;
#else
    H5O_info_t object;
    if (H5Oget_info2(array->dataset, &object, H5O_INFO_BASIC) < 0)
        return false;
    haddr_t header = object.addr;
#endif
    grid->base = (int64_t)user_block;
    grid->header = (int64_t)header;
    return address_bytes == 8 && length_bytes == 8 && nes_chunks_list(grid, array->chunks);
}

static nes_status use_chunks(nes_array *array, const hsize_t *shape, int64_t file_bytes,
                             nes_error *error)
{
    nes_chunk_grid grid = {.fd = array->fd, .file_bytes = file_bytes, .rank = array->rank};
    grid.shape[0] = array->facts.chunk_rows = (int64_t)shape[0];
    grid.shape[1] = array->chunk_columns = (int64_t)shape[1];
    grid.counts[0] = nes_divide_up(array->facts.n_rows, grid.shape[0]);
    grid.counts[1] = array->chunks_across = nes_divide_up(array->facts.n_columns, grid.shape[1]);
    array->chunk_bytes = grid.shape[0] * grid.shape[1] * (int64_t)nes_type_bytes(array->type);
    int64_t n_chunks = grid.counts[0] * grid.counts[1];
    if (n_chunks > MAX_CHUNKS)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has %lld chunks; the limit is %lld", array->name,
                        (long long)n_chunks, (long long)MAX_CHUNKS);
    array->grid_across = grid.counts[1];
    array->facts.tiled = true;
    array->chunks = NES_NEW(&array->arena, nes_chunk, n_chunks);
    NES_TRY(NES_CHECK_ARENA(&array->arena, error));
    array->facts.held_bytes = n_chunks * (int64_t)sizeof(nes_chunk);
    array->access = list_chunks(array, &grid) ? NES_LISTED_CHUNKS : NES_LIBRARY_CHUNKS;
    return NES_OK;
}

static nes_status check_filters(const nes_array *array, hid_t creation, nes_error *error)
{
    for (int at = 0; at < H5Pget_nfilters(creation); at++) {
        char name[40] = "";
        int id = H5Pget_filter2(creation, (unsigned)at, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(id) <= 0)
            return NES_FAIL(error, NES_BAD_INPUT,
                            "%s: needs HDF5 filter %d (%s); save it with gzip, LZF or Zstandard, "
                            "or name the filter's folder in HDF5_PLUGIN_PATH",
                            array->name, id, name);
    }
    return NES_OK;
}

static nes_status choose_access(nes_array *array, hid_t stored, hid_t creation, nes_error *error)
{
    H5T_class_t kind = H5Tget_class(stored);
    if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: does not hold numbers", array->name);
    NES_TRY(check_filters(array, creation, error));
    struct stat file;
    if (fstat(array->fd, &file))
        return NES_FAIL_SYSTEM(error, "%s: cannot read", array->name);
    bool plain = find_type(stored, &array->type);
    hsize_t shape[2] = {1, 1};
    bool chunked = H5Pget_layout(creation) == H5D_CHUNKED;
    if (chunked && (H5Pget_chunk(creation, 2, shape) != array->rank || !shape[0] || !shape[1] ||
                    shape[0] > UINT32_MAX / shape[1]))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has an impossible chunk shape", array->name);
    if (plain && chunked && find_filters(array, creation)) {
        H5Pget_fill_value(creation, stored, array->fill);
        return use_chunks(array, shape, file.st_size, error);
    }
    haddr_t start = chunked || !H5Dget_storage_size(array->dataset) ? HADDR_UNDEF
                                                                    : H5Dget_offset(array->dataset);
    if (plain && start < (haddr_t)file.st_size) {
        array->start = (int64_t)start;
        array->access = NES_CONTIGUOUS;
        array->facts.chunk_rows = 1;
    } else {
        leave_to_library(array, (int64_t)shape[0]);
    }
    return NES_OK;
}

static nes_status inspect(nes_array *array, nes_error *error)
{
    hid_t space = H5Dget_space(array->dataset);
    hsize_t dims[H5S_MAX_RANK] = {0, 1};
    array->rank = H5Sget_simple_extent_dims(space, dims, NULL);
    H5Sclose(space);
    if (array->rank != 1 && array->rank != 2)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has %d dimensions, not 1 or 2", array->name,
                        array->rank);
    if (dims[1] > INT32_MAX || dims[0] > ((hsize_t)1 << 56) / NES_MAX(dims[1], 1))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: declares an impossible size", array->name);
    array->facts.n_rows = (int64_t)dims[0];
    array->facts.n_columns = (int64_t)dims[1];
    hid_t stored = H5Dget_type(array->dataset), creation = H5Dget_create_plist(array->dataset);
    nes_status status = choose_access(array, stored, creation, error);
    H5Pclose(creation);
    H5Tclose(stored);
    return status;
}

static nes_status create(int io, const char *name, nes_array **array, nes_error *error)
{
    nes_arena arena = {0};
    nes_array *self = *array = NES_NEW(&arena, nes_array, 1);
    NES_TRY(NES_CHECK_ARENA(&arena, error));
    *self = (nes_array){.arena = arena, .fd = -1, .io = io, .dataset = H5I_INVALID_HID};
    self->name = nes_arena_format(&self->arena, "%s", name);
    return NES_CHECK_ARENA(&self->arena, error);
}

/* A decoded stripe, and two loads of stored bytes for a block of values. */
static void count_reader_bytes(nes_array *array)
{
    bool striped = array->access != NES_CONTIGUOUS && array->access != NES_IN_MEMORY;
    array->facts.reader_bytes =
        NES_MIB + (striped ? 3 * array->chunks_across * array->chunk_bytes : 0);
}

static nes_status finish_opening(nes_status status, nes_array **array)
{
    nes_array *self = *array;
    if (status != NES_OK) {
        nes_array_close(self);
        *array = NULL;
        return status;
    }
    self->facts.storage = self->access == NES_LIBRARY_VALUES  ? "through the HDF5 library"
                          : self->codec == H5Z_FILTER_DEFLATE ? "gzip"
                          : self->codec == NES_FILTER_LZF     ? "LZF"
                          : self->codec == NES_FILTER_ZSTD    ? "Zstandard"
                                                              : "uncompressed";
    count_reader_bytes(self);
    return NES_OK;
}

/* Borrows the library's descriptor: hundreds of inputs then fit the usual limit of open files, and
 * an external link leads to the right one. */
static nes_status open_dataset(nes_array *array, hid_t parent, const char *name, nes_error *error)
{
    NES_TRY(nes_h5_child(parent, name, &array->dataset, error));
    hid_t file = H5Iget_file_id(array->dataset);
    void *fd;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &fd) >= 0)
        array->fd = *(int *)fd;
    nes_h5_close(file);
    return inspect(array, error);
}

nes_status nes_array_open(const nes_job *job, hid_t parent, const char *name, nes_array **array,
                          nes_error *error)
{
    nes_error place;
    nes_h5_error_set(&place, parent, name, "%s", "");
    place.message[strlen(place.message) - strlen(": ")] = '\0';
    nes_status status = create(job->settings.io, place.message, array, error);
    if (status == NES_OK)
        status = open_dataset(*array, parent, name, error);
    return finish_opening(status, array);
}

nes_status nes_array_open_plain(const nes_job *job, const char *path, int64_t offset, nes_type type,
                                int64_t n_rows, int64_t n_columns, nes_array **array,
                                nes_error *error)
{
    nes_status status = create(job->settings.io, path, array, error);
    nes_array *self = *array;
    if (status == NES_OK) {
        self->facts = (nes_array_facts){.n_rows = n_rows, .n_columns = n_columns, .chunk_rows = 1};
        self->access = NES_CONTIGUOUS;
        self->type = type;
        self->start = offset;
        if ((self->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            status = NES_FAIL(error, NES_BAD_INPUT, "%s: cannot open: %s", path, strerror(errno));
    }
    return finish_opening(status, array);
}

nes_status nes_array_open_memory(const void *elements, nes_type type, int64_t n_rows,
                                 int64_t n_columns, nes_array **array, nes_error *error)
{
    nes_status status = create(NES_IO_PREAD, NES_ARRAY_NAME, array, error);
    nes_array *self = *array;
    if (status == NES_OK) {
        self->facts = (nes_array_facts){.n_rows = n_rows, .n_columns = n_columns, .chunk_rows = 1};
        self->access = NES_IN_MEMORY;
        self->type = type;
        self->memory = elements;
    }
    return finish_opening(status, array);
}

void nes_array_close(nes_array *array)
{
    if (!array)
        return;
    if (array->dataset >= 0)
        nes_h5_close(array->dataset);
    else if (array->fd >= 0)
        close(array->fd);
    nes_arena_free(&array->arena);
}

void nes_array_view_tiles(nes_array *array, int64_t tile[2])
{
    nes_array_facts *facts = &array->facts;
    tile[0] = facts->tiled ? facts->chunk_rows : facts->n_rows;
    tile[1] = facts->tiled ? array->chunk_columns : facts->n_columns;
    if (!facts->tiled)
        return;
    facts->n_rows = nes_round_up(facts->n_rows, tile[0]) * array->chunks_across;
    facts->n_columns = tile[1];
    array->chunks_across = 1;
    count_reader_bytes(array);
}

const nes_array_facts *nes_array_describe(const nes_array *array)
{
    return &array->facts;
}
