/* Unique cell names without holding them all. One pass copies them to a scratch file, in pages,
 * and notes a fingerprint of each. Only if one repeats is the file written again: with the sample
 * before every name if there are several inputs, then with -1, -2, ... after the repeats that
 * remain, skipping any suffix that would give a name already in use. */
#include "read/join.h"

#include "base/h5.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { PAGE_CELLS = 16 * NES_SPAN_CELLS };

struct nes_name_file {
    int fd;
    int64_t *starts; /* of each page in the file */
    int64_t page;    /* the one in `names` */
    nes_names names;
    nes_arena arena;
};

typedef struct name_writer {
    const nes_parts *parts;
    nes_name_file *file;
    bool prefixed, renaming;
    uint32_t *prints; /* open addressing; 0 is free */
    int64_t n_prints;
    nes_names suspects; /* names whose fingerprint came twice */
    nes_lookup lookup;
    int32_t *suffixes; /* the next one to try for each suspect; 0 until its first bearer */
    int64_t n_renamed;
    nes_names rows, page;
    uint64_t *hashes; /* of a page */
} name_writer;

static uint32_t *home_of(const name_writer *writer, uint64_t hash)
{
    return writer->prints + (int64_t)((unsigned __int128)hash * (uint64_t)writer->n_prints >> 64);
}

static uint32_t *slot_of(const name_writer *writer, uint64_t hash)
{
    uint32_t *slot = home_of(writer, hash);
    while (*slot && *slot != ((uint32_t)hash | 1))
        slot = slot + 1 < writer->prints + writer->n_prints ? slot + 1 : writer->prints;
    return slot;
}

static nes_status note_page(name_writer *writer, nes_error *error)
{
    enum { AHEAD = 16 };
    const nes_names *page = &writer->page;
    for (int64_t i = 0; i < page->count; i++)
        writer->hashes[i] = XXH3_64bits(nes_names_get(page, i), strlen(nes_names_get(page, i)));
    for (int64_t i = 0; i < page->count; i++) {
        if (i + AHEAD < page->count)
            __builtin_prefetch(home_of(writer, writer->hashes[i + AHEAD]));
        uint32_t *slot = slot_of(writer, writer->hashes[i]);
        const char *name = nes_names_get(page, i);
        if (*slot && nes_lookup_find(&writer->lookup, name) < 0) {
            NES_TRY(nes_names_add_text(&writer->suspects, name, error));
            NES_TRY(nes_lookup_update(&writer->lookup, error));
        }
        *slot = (uint32_t)writer->hashes[i] | 1;
    }
    return NES_OK;
}

static nes_status add_cell(name_writer *writer, int part, int64_t row, nes_span rows,
                           nes_error *error)
{
    const char *name = nes_names_get(&writer->rows, row - rows.first);
    char number[24];
    if (!*name) {
        snprintf(number, sizeof number, "%lld", (long long)row);
        name = number;
    }
    char text[NES_MAX_NAME_BYTES + NAME_MAX + 64];
    size_t length = strlen(name);
    if (length > NES_MAX_NAME_BYTES)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: the cell name \"%.40s...\" is over the limit of %d bytes",
                        writer->parts->items[part].path, name, NES_MAX_NAME_BYTES);
    if (!writer->prefixed && !writer->renaming)
        return nes_names_add(&writer->page, name, length, error);
    length = (size_t)sprintf(text, "%.*s%s%s", writer->prefixed ? NAME_MAX + 16 : 0,
                             nes_names_get(&writer->parts->samples, part),
                             writer->prefixed ? "_" : "", name);
    int64_t suspect = writer->renaming ? nes_lookup_find(&writer->lookup, text) : -1;
    if (suspect >= 0 && writer->suffixes[suspect] == 0) {
        writer->suffixes[suspect] = 1;
    } else if (suspect >= 0) {
        size_t stem = length;
        do
            length = stem + (size_t)sprintf(text + stem, "-%d", writer->suffixes[suspect]++);
        while (*slot_of(writer, XXH3_64bits(text, length)));
        writer->n_renamed++;
    }
    return nes_names_add(&writer->page, text, length, error);
}

static nes_status fill_page(name_writer *writer, nes_span span, nes_error *error)
{
    nes_names_clear(&writer->page);
    for (int i = 0; i < writer->parts->count; i++) {
        const nes_part *part = &writer->parts->items[i];
        nes_span own = nes_part_cells(part, span);
        for (int64_t cell = own.first, end = own.end; cell < end;) {
            nes_span rows = {nes_part_row(part, cell), nes_part_row(part, end - 1) + 1};
            rows.end = NES_MIN(rows.end, rows.first + 4 * PAGE_CELLS);
            nes_names_clear(&writer->rows);
            NES_TRY(nes_part_row_names(part, rows, &writer->rows, error));
            for (; cell < end && nes_part_row(part, cell) < rows.end; cell++)
                NES_TRY(add_cell(writer, i, nes_part_row(part, cell), rows, error));
        }
    }
    return NES_OK;
}

static nes_status write_pass(name_writer *writer, nes_error *error)
{
    const nes_job *job = writer->parts->job;
    int64_t n_cells = writer->parts->n_cells, *starts = writer->file->starts;
    const nes_buffer *text = &writer->page.text;
    for (int64_t first = 0; first < n_cells; first += PAGE_CELLS, starts++) {
        if (!omp_in_parallel())
            NES_TRY(nes_job_progress(job, 0, error));
        NES_TRY(fill_page(writer, (nes_span){first, NES_MIN(first + PAGE_CELLS, n_cells)}, error));
        if (!writer->renaming)
            NES_TRY(note_page(writer, error));
        NES_TRY(nes_write_at(writer->file->fd, text->data, text->size, starts[0], job->scratch.text,
                             error));
        starts[1] = starts[0] + (int64_t)text->size;
    }
    return NES_OK;
}

/* Writes the names, and again with suffixes if some may repeat. */
static nes_status write_unique(name_writer *writer, nes_arena *arena, nes_error *error)
{
    writer->renaming = false;
    writer->n_renamed = 0;
    NES_TRY(write_pass(writer, error));
    if (!writer->suspects.count)
        return NES_OK;
    writer->suffixes = NES_NEW(arena, int32_t, writer->suspects.count);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    writer->renaming = true;
    return write_pass(writer, error);
}

static nes_status write_names(name_writer *writer, nes_arena *arena, nes_error *error)
{
    const nes_parts *parts = writer->parts;
    writer->n_prints = parts->n_cells + parts->n_cells / 2 + 1;
    writer->prints = NES_NEW(arena, uint32_t, writer->n_prints);
    writer->hashes = NES_NEW(arena, uint64_t, NES_MIN(parts->n_cells, PAGE_CELLS));
    NES_TRY(NES_CHECK_ARENA(arena, error));
    NES_TRY(nes_open_scratch(parts->job->scratch.text, &writer->file->fd, error));
    NES_TRY(write_unique(writer, arena, error));
    if (writer->n_renamed && parts->count > 1) {
        nes_job_say(parts->job, "cell names repeat, so each gets its sample's name in front");
        memset(writer->prints, 0, (size_t)writer->n_prints * sizeof *writer->prints);
        nes_names_clear(&writer->suspects);
        nes_lookup_free(&writer->lookup);
        writer->prefixed = true;
        NES_TRY(write_unique(writer, arena, error));
    }
    if (writer->n_renamed)
        nes_job_say(parts->job, "%lld repeated cell names get a suffix such as -1",
                    (long long)writer->n_renamed);
    return NES_OK;
}

static nes_status create_file(const nes_parts *parts, nes_name_file **made, nes_error *error)
{
    nes_arena arena = {0};
    name_writer *writer = NES_NEW(&arena, name_writer, 1);
    nes_name_file *file = writer ? calloc(1, sizeof *file) : NULL;
    if (!file) {
        nes_arena_free(&arena);
        return NES_FAIL_MEMORY(error);
    }
    *file = (nes_name_file){.fd = -1, .page = -1};
    file->starts = NES_NEW(&file->arena, int64_t, parts->n_cells / PAGE_CELLS + 2);
    nes_h5_quiet();
    writer->parts = parts;
    writer->file = file;
    writer->lookup.names = &writer->suspects;
    nes_status status = file->starts ? write_names(writer, &arena, error) : NES_FAIL_MEMORY(error);
    nes_lookup_free(&writer->lookup);
    nes_names_free(&writer->suspects);
    nes_names_free(&writer->rows);
    nes_names_free(&writer->page);
    nes_arena_free(&arena);
    if (status == NES_OK)
        *made = file;
    else
        nes_name_file_close(file);
    return status;
}

static nes_status load_page(const nes_parts *parts, nes_name_file *file, int64_t page,
                            nes_error *error)
{
    nes_names *names = &file->names;
    size_t size = (size_t)(file->starts[page + 1] - file->starts[page]);
    file->page = -1;
    names->count = NES_MIN(PAGE_CELLS, parts->n_cells - page * PAGE_CELLS);
    NES_TRY(nes_buffer_resize(&names->text, size, error));
    NES_TRY(nes_buffer_resize(&names->starts, (size_t)(names->count + 1) * sizeof(int64_t), error));
    NES_TRY(nes_read_at(file->fd, names->text.data, size, file->starts[page],
                        parts->job->scratch.text, error));
    int64_t *starts = names->starts.data;
    starts[0] = 0;
    for (int64_t i = 0; i < names->count; i++)
        starts[i + 1] = starts[i] + (int64_t)strlen(nes_names_get(names, i)) + 1;
    file->page = page;
    return NES_OK;
}

/* Appends some names of the loaded page in one copy. */
static nes_status append_run(const nes_names *page, nes_span run, nes_names *names,
                             nes_error *error)
{
    const int64_t *from = page->starts.data;
    int64_t shift = (int64_t)names->text.size - from[run.first];
    NES_TRY(nes_buffer_append(&names->text, nes_names_get(page, run.first),
                              (size_t)(from[run.end] - from[run.first]), error));
    NES_TRY(nes_buffer_resize(&names->starts,
                              (size_t)(names->count + run.end - run.first) * sizeof *from, error));
    for (int64_t i = run.first; i < run.end; i++)
        ((int64_t *)names->starts.data)[names->count++] = from[i] + shift;
    return NES_OK;
}

nes_status nes_join_names(const nes_parts *parts, nes_name_file **file, nes_span span,
                          nes_names *names, nes_error *error)
{
    const nes_part *only = parts->items;
    if (parts->count == 1 && !nes_part_has_names(only) && !only->kept)
        return nes_part_row_names(only, span, names, error);
    if (!*file)
        NES_TRY(create_file(parts, file, error));
    while (span.first < span.end) {
        int64_t page = span.first / PAGE_CELLS, base = page * PAGE_CELLS;
        nes_span run = {span.first - base, NES_MIN(span.end - base, PAGE_CELLS)};
        if ((*file)->page != page)
            NES_TRY(load_page(parts, *file, page, error));
        NES_TRY(append_run(&(*file)->names, run, names, error));
        span.first = base + run.end;
    }
    return NES_OK;
}

void nes_name_file_close(nes_name_file *file)
{
    if (!file)
        return;
    if (file->fd >= 0)
        close(file->fd);
    nes_names_free(&file->names);
    nes_arena_free(&file->arena);
    free(file);
}
