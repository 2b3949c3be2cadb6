/* Reads an array stripe by stripe: fetch ahead, decode, convert. Decoded chunks stay shuffled;
 * converting unshuffles them on the way out. */
#include "read/layout.h"

#include "read/convert.h"
#include "read/fetch.h"

#include <libdeflate.h>
#include <lzf.h>
#include <string.h>
#include <zstd.h>

typedef struct chunk_view {
    const uint8_t *bytes; /* decoded, or as fetched if there was nothing to decode */
    bool shuffled;
} chunk_view;

struct nes_array_reader {
    const nes_array *array;
    nes_arena arena;
    nes_fetcher *fetcher;
    struct libdeflate_decompressor *inflater;
    ZSTD_DCtx *zstd;
    nes_buffer extents, stored;
    nes_span started; /* being fetched: stripes, or the elements of a contiguous array */
    int64_t stripe;   /* the one in `decoded`, or -1 */
    uint8_t *decoded;
    chunk_view *views; /* per chunk of the stripe */
};

nes_status nes_array_reader_open(const nes_array *array, nes_array_reader **reader,
                                 nes_error *error)
{
    nes_arena arena = {0};
    nes_array_reader *self = *reader = NES_NEW(&arena, nes_array_reader, 1);
    NES_TRY(NES_CHECK_ARENA(&arena, error));
    *self = (nes_array_reader){.array = array, .arena = arena, .stripe = -1};
    if (array->access != NES_CONTIGUOUS)
        self->decoded = NES_NEW(&self->arena, uint8_t, array->chunks_across * array->chunk_bytes);
    self->views = NES_NEW(&self->arena, chunk_view, array->chunks_across);
    self->inflater = libdeflate_alloc_decompressor();
    if (array->codec == NES_FILTER_ZSTD)
        self->arena.failed |= !(self->zstd = ZSTD_createDCtx());
    nes_status status =
        self->arena.failed || !self->inflater
            ? NES_FAIL_MEMORY(error)
            : nes_fetcher_open(array->fd, array->name, array->io, &self->fetcher, error);
    if (status != NES_OK) {
        nes_array_reader_close(self);
        *reader = NULL;
    }
    return status;
}

void nes_array_reader_close(nes_array_reader *reader)
{
    if (!reader)
        return;
    nes_fetcher_close(reader->fetcher);
    libdeflate_free_decompressor(reader->inflater);
    ZSTD_freeDCtx(reader->zstd);
    nes_buffer_free(&reader->extents);
    nes_buffer_free(&reader->stored);
    nes_arena_free(&reader->arena);
}

static int64_t stripe_elements(const nes_array *array)
{
    return array->facts.chunk_rows * array->facts.n_columns;
}

static int64_t rows_in_stripe(const nes_array *array, int64_t stripe)
{
    return NES_MIN(array->facts.chunk_rows, array->facts.n_rows - stripe * array->facts.chunk_rows);
}

/* The stripes that `range` needs, other than a first one that is `held` already. */
static nes_span stripes_of(const nes_array *array, nes_span range, int64_t held)
{
    if (range.first >= range.end)
        return (nes_span){0, 0};
    int64_t first = range.first / stripe_elements(array);
    return (nes_span){first + (first == held), nes_divide_up(range.end, stripe_elements(array))};
}

static nes_status start_fetching(nes_array_reader *reader, nes_span stripes, nes_error *error)
{
    const nes_array *array = reader->array;
    int64_t n_extents = (stripes.end - stripes.first) * array->chunks_across;
    reader->started = (nes_span){0, 0};
    NES_TRY(nes_buffer_resize(&reader->extents, n_extents * sizeof(nes_extent), error));
    nes_extent *extents = reader->extents.data;
    for (int64_t i = 0; i < n_extents; i++) {
        nes_chunk chunk = array->chunks[stripes.first * array->chunks_across + i];
        extents[i] = (nes_extent){chunk.offset, chunk.size};
    }
    NES_TRY(nes_fetcher_start(reader->fetcher, extents, n_extents, error));
    reader->started = stripes;
    return NES_OK;
}

static bool decompress(nes_array_reader *reader, const uint8_t *in, size_t size, uint8_t *out)
{
    size_t expected = (size_t)reader->array->chunk_bytes;
    if (reader->array->codec == NES_FILTER_LZF)
        return lzf_decompress(in, (unsigned)size, out, (unsigned)expected) == expected;
    if (reader->array->codec == NES_FILTER_ZSTD)
        return ZSTD_decompressDCtx(reader->zstd, out, expected, in, size) == expected;
    return libdeflate_zlib_decompress(reader->inflater, in, size, out, expected, NULL) ==
           LIBDEFLATE_SUCCESS;
}

/* With `borrow`, a chunk that is not compressed stays where it is. */
static bool decode_chunk(nes_array_reader *reader, const uint8_t *in, nes_chunk chunk,
                         int64_t column, bool borrow)
{
    const nes_array *array = reader->array;
    uint8_t *out = reader->decoded + column * array->chunk_bytes;
    reader->views[column] = (chunk_view){out, chunk.size && (array->shuffle_bit & ~chunk.skipped)};
    if (!chunk.size) {
        size_t width = nes_type_bytes(array->type);
        for (int64_t at = 0; at < array->chunk_bytes; at += (int64_t)width)
            memcpy(out + at, array->fill, width);
        return true;
    }
    int64_t size = (int64_t)chunk.size - (array->checksum_bit & ~chunk.skipped ? 4 : 0);
    if (array->codec_bit & ~chunk.skipped)
        return size > 0 && decompress(reader, in, (size_t)size, out);
    if (borrow)
        reader->views[column].bytes = in;
    else if (size == array->chunk_bytes)
        memcpy(out, in, (size_t)size);
    return size == array->chunk_bytes;
}

static bool read_chunk_by_library(nes_array_reader *reader, int64_t stripe, int64_t column,
                                  nes_chunk *chunk)
{
    const nes_array *array = reader->array;
    int64_t index = stripe * array->chunks_across + column;
    hsize_t origin[] = {index / array->grid_across * array->facts.chunk_rows,
                        index % array->grid_across * array->chunk_columns};
    hsize_t size = 0;
    nes_error ignored;
    haddr_t address = HADDR_UNDEF;
    /* The quick call also fails for a chunk that was never written; the slow one tells which. */
    if (H5Dget_chunk_storage_size(array->dataset, origin, &size) < 0 &&
        (H5Dget_chunk_info_by_coord(array->dataset, origin, NULL, &address, &size) < 0 ||
         address != HADDR_UNDEF))
        return false;
    *chunk = (nes_chunk){.size = (uint32_t)size};
    return !size || (size <= 2 * (hsize_t)array->chunk_bytes + 1024 &&
                     nes_buffer_resize(&reader->stored, size, &ignored) == NES_OK &&
                     H5Dread_chunk(array->dataset, H5P_DEFAULT, origin, &chunk->skipped,
                                   reader->stored.data) >= 0);
}

static bool read_values_by_library(nes_array_reader *reader, int64_t stripe)
{
    const nes_array *array = reader->array;
    hsize_t origin[] = {stripe * array->facts.chunk_rows, 0};
    hsize_t shape[] = {rows_in_stripe(array, stripe), array->facts.n_columns};
    hid_t stored = H5Dget_space(array->dataset), held = H5Screate_simple(array->rank, shape, NULL);
    bool read =
        H5Sselect_hyperslab(stored, H5S_SELECT_SET, origin, NULL, shape, NULL) >= 0 &&
        H5Dread(array->dataset, H5T_NATIVE_DOUBLE, held, stored, H5P_DEFAULT, reader->decoded) >= 0;
    H5Sclose(held);
    H5Sclose(stored);
    return read;
}

static bool read_by_library(nes_array_reader *reader, int64_t stripe, int64_t column,
                            nes_chunk *chunk)
{
    bool read;
    /* HDF5 may be built without thread safety. */
#pragma omp critical(nes_hdf5)
    {
        nes_h5_quiet();
        read = reader->array->access == NES_LIBRARY_VALUES
                   ? read_values_by_library(reader, stripe)
                   : read_chunk_by_library(reader, stripe, column, chunk);
    }
    return read;
}

/* `extent` is the stripe's first among those fetched. A stripe that is `used_up` by this read need
 * not outlive the fetched bytes. */
static bool decode_stripe(nes_array_reader *reader, int64_t stripe, int64_t extent, bool used_up)
{
    const nes_array *array = reader->array;
    nes_chunk chunk = {0};
    reader->views[0].bytes = reader->decoded;
    if (array->access == NES_LIBRARY_VALUES)
        return read_by_library(reader, stripe, 0, &chunk);
    for (int64_t column = 0; column < array->chunks_across; column++) {
        bool decoded =
            array->access == NES_LISTED_CHUNKS
                ? decode_chunk(reader, nes_fetcher_bytes(reader->fetcher, extent + column),
                               array->chunks[stripe * array->chunks_across + column], column,
                               used_up)
                : read_by_library(reader, stripe, column, &chunk) &&
                      decode_chunk(reader, reader->stored.data, chunk, column, false);
        if (!decoded)
            return false;
    }
    return true;
}

/* Converts the elements [first, end) of the decoded stripe. */
static void convert_stripe(const nes_array_reader *reader, int64_t first, int64_t end, nes_type to,
                           char *out)
{
    const nes_array *array = reader->array;
    int64_t n_columns = array->facts.n_columns, across = array->chunk_columns;
    int64_t width = (int64_t)nes_type_bytes(array->type);
    while (first < end) {
        int64_t column = first % n_columns, chunk = column / across;
        int64_t at = first / n_columns * across + column % across, count = end - first;
        if (across != n_columns)
            count = NES_MIN(count, NES_MIN((chunk + 1) * across, n_columns) - column);
        const uint8_t *bytes = reader->views[chunk].bytes;
        if (reader->views[chunk].shuffled)
            nes_convert_shuffled(bytes + at, array->chunk_bytes / width, array->type, count, to,
                                 out);
        else
            nes_convert(bytes + at * width, array->type, count, to, out);
        first += count;
        out += count * nes_type_bytes(to);
    }
}

static nes_status fetch_elements(nes_array_reader *reader, nes_span range, nes_error *error)
{
    int64_t width = (int64_t)nes_type_bytes(reader->array->type);
    nes_extent extent = {reader->array->start + range.first * width,
                         NES_MAX(range.end - range.first, 0) * width};
    reader->started = range;
    return nes_fetcher_start(reader->fetcher, &extent, 1, error);
}

static nes_status read_contiguous(nes_array_reader *reader, nes_span range, nes_span ahead,
                                  nes_type to, void *out, nes_error *error)
{
    if (range.first != reader->started.first || range.end != reader->started.end)
        NES_TRY(fetch_elements(reader, range, error));
    NES_TRY(nes_fetcher_finish(reader->fetcher, error));
    nes_convert(nes_fetcher_bytes(reader->fetcher, 0), reader->array->type, range.end - range.first,
                to, out);
    return fetch_elements(reader, ahead, error);
}

static nes_status read_stripes(nes_array_reader *reader, nes_span range, nes_span ahead,
                               nes_type to, char *out, nes_error *error)
{
    const nes_array *array = reader->array;
    nes_span needed = stripes_of(array, range, reader->stripe);
    if (array->access == NES_LISTED_CHUNKS) {
        if (needed.first != reader->started.first || needed.end != reader->started.end)
            NES_TRY(start_fetching(reader, needed, error));
        NES_TRY(nes_fetcher_finish(reader->fetcher, error));
        NES_TRY(start_fetching(reader, stripes_of(array, ahead, needed.end - 1), error));
    }
    int64_t size = stripe_elements(array);
    for (int64_t at = range.first; at < range.end;) {
        int64_t stripe = at / size, end = NES_MIN(range.end, (stripe + 1) * size);
        int64_t held = reader->stripe, extent = (stripe - needed.first) * array->chunks_across;
        bool used_up = end == (stripe + 1) * size;
        reader->stripe = -1;
        if (stripe != held && !decode_stripe(reader, stripe, extent, used_up))
            return NES_FAIL(error, NES_BAD_INPUT,
                            "%s: cannot decode the chunk at row %lld: the file is damaged",
                            array->name, (long long)(stripe * array->facts.chunk_rows));
        reader->stripe = used_up ? -1 : stripe;
        convert_stripe(reader, at - stripe * size, end - stripe * size, to,
                       out + (at - range.first) * nes_type_bytes(to));
        at = end;
    }
    return NES_OK;
}

nes_status nes_array_read(nes_array_reader *reader, nes_span range, nes_span ahead, nes_type to,
                          void *out, nes_error *error)
{
    const nes_array *array = reader->array;
    if (range.first >= range.end)
        return NES_OK;
    if (array->access == NES_CONTIGUOUS)
        return read_contiguous(reader, range, ahead, to, out, error);
    if (array->access != NES_IN_MEMORY)
        return read_stripes(reader, range, ahead, to, out, error);
    nes_convert(array->memory + range.first * nes_type_bytes(array->type), array->type,
                range.end - range.first, to, out);
    return NES_OK;
}
