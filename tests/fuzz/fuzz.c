/* See fuzz.h. */
#include "fuzz.h"

#include "read/source.h"

#include <assert.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

nes_path fuzz_file(const char *name, const void *bytes, size_t size)
{
    nes_path path = nes_path_join(".", name);
    unlink(path.text); /* ext4 sends a file that was truncated to the disk when it is closed */
    FILE *file = fopen(path.text, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
        abort();
    return path;
}

nes_job fuzz_job(void)
{
    static nes_job job;
    nes_error error;
    if (!job.n_threads && nes_job_start(&job, &(nes_request){0}, &error) != NES_OK)
        abort();
    job.n_threads = 1;
    job.budget_bytes = 64 * NES_MIB;
    job.settings.io = NES_IO_PREAD;
    return job;
}

static nes_status check_block(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    const nes_source_facts *facts = context;
    for (int64_t cell = 0; cell < block->n_cells; cell++)
        for (int64_t at = block->offsets[cell]; at < block->offsets[cell + 1]; at++) {
            assert(block->features[at] < facts->n_features);
            assert(at == block->offsets[cell] || block->features[at - 1] < block->features[at]);
            assert(block->values[at] != 0 && isfinite(block->values[at]));
        }
    return NES_OK;
}

void fuzz_read(const char *path, int orientation, int64_t budget_bytes)
{
    nes_job job = fuzz_job();
    job.budget_bytes = budget_bytes;
    job.settings.orientation = orientation;
    nes_error error;
    nes_source *source;
    nes_cursor *cursor;
    if (nes_source_open(&job, &(nes_input){.paths = &path, .n_paths = 1}, &source, &error))
        return;
    nes_source_facts facts = *nes_source_describe(source);
    nes_span all = {0, facts.n_cells};
    nes_names names = {0};
    if (nes_cursor_open(source, &cursor, &error) == NES_OK &&
        nes_cursor_read(cursor, all, (nes_span){0}, check_block, &facts, &error) == NES_OK &&
        nes_source_cell_names(source, nes_span_of(0, facts.n_cells), &names, &error) == NES_OK)
        assert(names.count == NES_MIN(facts.n_cells, NES_SPAN_CELLS));
    nes_names_free(&names);
    nes_cursor_close(cursor);
    nes_source_close(source);
}

nes_engine fuzz_engine(void)
{
    return (nes_engine){.job = fuzz_job(),
                        .team = {.size = 1},
                        .has_folders = true,
                        .cache = {"."},
                        .checkpoints = {"."}};
}

void fuzz_records(const char *name, const uint8_t *data, size_t size)
{
    nes_path path = fuzz_file(name, data, size);
    if (size % 2)
        return;
    nes_error error;
    nes_record_file file = {open(path.text, O_WRONLY), path.text, 0};
    nes_status status = nes_records_write_header(&file, &error);
    nes_frame frame;
    for (size_t at = NES_RECORDS_START; status == NES_OK && at + sizeof frame <= size;
         at += sizeof frame + (size_t)frame.stored_size) {
        memcpy(&frame, data + at, sizeof frame);
        if ((size_t)frame.stored_size > size - at - sizeof frame)
            break;
        status = nes_records_write(&file, (int64_t)at, &frame, data + at + sizeof frame, &error);
    }
    if (status != NES_OK || close(file.fd))
        abort();
}
