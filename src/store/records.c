/* Frames, checksums and compression. Checksums are seeded with the file's key, so that leftovers of
 * an earlier file can never pass as records of this one. */
#include "store/records.h"

#include "base/file.h"
#include "read/convert.h"

#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include <xxhash.h>

#define MAGIC "NEE-REC\n"
#define KEY_SALT "0.1.0" /* part of format 1, whatever the release */

typedef struct file_header {
    char magic[8];
    uint64_t version, key, checksum;
} file_header;

_Static_assert(sizeof(file_header) == NES_RECORDS_START && sizeof(nes_frame) == 72, "the format");

uint64_t nes_key_mix(uint64_t key, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, key);
}

void nes_record_free(nes_record *record)
{
    nes_buffer_free(&record->bytes);
    nes_buffer_free(&record->planes);
    nes_buffer_free(&record->packed);
}

static uint64_t key_of(const nes_record_file *file)
{
    return nes_key_mix(file->key, KEY_SALT, strlen(KEY_SALT));
}

nes_status nes_records_write_header(const nes_record_file *file, nes_error *error)
{
    file_header header = {.version = NES_RECORDS_VERSION, .key = key_of(file)};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    header.checksum = nes_key_mix(0, &header, offsetof(file_header, checksum));
    return nes_write_at(file->fd, &header, sizeof header, 0, file->path, error);
}

nes_status nes_records_check_header(const nes_record_file *file, nes_file_state *state,
                                    nes_error *error)
{
    file_header header;
    nes_status status = nes_read_at(file->fd, &header, sizeof header, 0, file->path, error);
    *state = NES_FILE_EMPTY;
    if (status != NES_OK)
        return status == NES_BAD_INPUT ? NES_OK : status;
    bool ours = memcmp(header.magic, MAGIC, sizeof header.magic) == 0;
    /* A later version may keep its checksum elsewhere, so a plausible number is believed. */
    if (ours && header.version > NES_RECORDS_VERSION && header.version < 256)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: has format version %d, and this release reads version %d; use a newer "
                        "release, or delete the file",
                        file->path, (int)header.version, NES_RECORDS_VERSION);
    if (!ours || header.checksum != nes_key_mix(0, &header, offsetof(file_header, checksum)))
        *state = NES_FILE_DAMAGED;
    else
        *state = header.key == key_of(file) ? NES_FILE_CURRENT : NES_FILE_STALE;
    return NES_OK;
}

NES_VECTORISED static void split_planes(const uint32_t *restrict words, size_t count,
                                        uint8_t *restrict planes)
{
    for (size_t plane = 0; plane < 4; plane++)
        for (size_t i = 0; i < count; i++)
            planes[plane * count + i] = (uint8_t)(words[i] >> 8 * plane);
}

/* Indices and floats differ most in their low bytes; apart, the high bytes nearly vanish. */
nes_status nes_records_compress(nes_record *record, nes_frame *frame, const void **bytes,
                                nes_error *error)
{
    size_t size = (size_t)frame->size;
    if (size % 4)
        return NES_OK;
    NES_TRY(nes_buffer_resize(&record->planes, size, error));
    NES_TRY(nes_buffer_resize(&record->packed, size, error));
    split_planes(*bytes, size / 4, record->planes.data);
    size_t packed = ZSTD_compress(record->packed.data, size, record->planes.data, size, 1);
    if (!ZSTD_isError(packed) && packed < size) {
        frame->stored_size = (int64_t)packed;
        *bytes = record->packed.data;
    }
    return NES_OK;
}

static uint64_t checksum_of_frame(const nes_record_file *file, const nes_frame *frame)
{
    return nes_key_mix(key_of(file), frame, offsetof(nes_frame, frame_checksum));
}

nes_status nes_records_write(const nes_record_file *file, int64_t offset, nes_frame *frame,
                             const void *bytes, nes_error *error)
{
    frame->checksum = nes_key_mix(key_of(file), bytes, (size_t)frame->stored_size);
    frame->frame_checksum = checksum_of_frame(file, frame);
    NES_TRY(nes_write_at(file->fd, frame, sizeof *frame, offset, file->path, error));
    return nes_write_at(file->fd, bytes, (size_t)frame->stored_size,
                        offset + (int64_t)sizeof *frame, file->path, error);
}

static nes_status damaged(const nes_record_file *file, nes_error *error)
{
    return NES_FAIL(error, NES_BAD_INPUT,
                    "%s: a record is damaged; run the command again to rebuild it", file->path);
}

nes_status nes_records_read_frame(const nes_record_file *file, int64_t offset, nes_frame *frame,
                                  nes_error *error)
{
    struct stat facts;
    if (fstat(file->fd, &facts))
        return NES_FAIL_SYSTEM(error, "%s: cannot read", file->path);
    NES_TRY(nes_read_at(file->fd, frame, sizeof *frame, offset, file->path, error));
    bool sound = frame->frame_checksum == checksum_of_frame(file, frame) && frame->index >= 0 &&
                 frame->stored_size >= 0 && frame->stored_size <= frame->size &&
                 frame->stored_size <= facts.st_size - offset - (int64_t)sizeof *frame;
    return sound ? NES_OK : damaged(file, error);
}

nes_status nes_records_read_stored(const nes_record_file *file, int64_t offset,
                                   const nes_frame *frame, void *bytes, nes_error *error)
{
    size_t size = (size_t)frame->stored_size;
    NES_TRY(nes_read_at(file->fd, bytes, size, offset + (int64_t)sizeof *frame, file->path, error));
    return nes_key_mix(key_of(file), bytes, size) == frame->checksum ? NES_OK
                                                                     : damaged(file, error);
}

nes_status nes_records_read(const nes_record_file *file, int64_t offset, const nes_frame *frame,
                            nes_record *record, nes_error *error)
{
    size_t size = (size_t)frame->size, stored_size = (size_t)frame->stored_size;
    nes_buffer *stored = stored_size == size ? &record->bytes : &record->packed;
    record->head = frame->head;
    NES_TRY(nes_buffer_resize(stored, stored_size, error));
    NES_TRY(nes_records_read_stored(file, offset, frame, stored->data, error));
    if (stored_size == size)
        return NES_OK;
    if (size % 4 || ZSTD_getFrameContentSize(stored->data, stored_size) != size)
        return damaged(file, error);
    NES_TRY(nes_buffer_resize(&record->planes, size, error));
    NES_TRY(nes_buffer_resize(&record->bytes, size, error));
    if (ZSTD_decompress(record->planes.data, size, stored->data, stored_size) != size)
        return damaged(file, error);
    nes_convert_shuffled(record->planes.data, frame->size / 4, NES_UINT32, frame->size / 4,
                         NES_UINT32, record->bytes.data);
    return NES_OK;
}
