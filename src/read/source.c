/* A source is a row of parts, one for each input. */
#include "read/source.h"

#include "read/join.h"
#include "read/labels.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct nes_source {
    nes_source_facts facts;
    nes_parts parts;
    nes_keeping keeping;
    nes_names annotations;
    nes_name_file *name_file;
    nes_arena arena;
};

struct nes_cursor {
    const nes_parts *parts;
    nes_part_reader reader; /* of the part that was read last */
};

/* The path's component that lies `depth` folders above its last, without extensions. */
static nes_path label_of(const char *path, int depth)
{
    nes_path whole, label;
    snprintf(whole.text, sizeof whole.text, "%s", path);
    char *rest = whole.text;
    for (int i = 0; i < depth; i++)
        rest = dirname(rest);
    snprintf(label.text, sizeof label.text, "%s", basename(rest));
    static const char *const endings[] = {".gz",  ".h5",  ".h5ad", ".loom", ".mtx",
                                          ".csv", ".tsv", ".txt",  ".npy",  "_matrix"};
    for (int i = 0; depth == 0 && i < NES_COUNT(endings); i++)
        nes_cut_ending(label.text, endings[i]);
    return label;
}

/* Files are often named alike, as in s1/outs/filtered_feature_bc_matrix.h5, so the label comes from
 * the nearest level that tells all inputs apart. Failing that, labels are numbered. */
static nes_status label_samples(nes_parts *parts, const char *const *paths, nes_error *error)
{
    enum { DEEPEST = 6 };
    bool unique = false;
    for (int depth = 0; !unique; depth++) {
        nes_names_clear(&parts->samples);
        unique = true;
        for (int i = 0; i < parts->count; i++) {
            nes_path label = label_of(paths[i], depth % DEEPEST);
            size_t length = strlen(label.text);
            if (depth == DEEPEST)
                snprintf(label.text + length, sizeof label.text - length, "-%d", i + 1);
            for (int j = 0; j < i; j++)
                unique &= strcmp(nes_names_get(&parts->samples, j), label.text) != 0;
            NES_TRY(nes_names_add_text(&parts->samples, label.text, error));
        }
    }
    return NES_OK;
}

static nes_status open_parts(nes_source *source, const nes_input *input, nes_error *error)
{
    nes_parts *parts = &source->parts;
    int count = input->matrix ? 1 : input->n_paths;
    if (count < 1 || (input->matrix && input->n_paths))
        return NES_FAIL(error, NES_BAD_USAGE, "give either input files or a matrix");
    parts->items = NES_NEW(&source->arena, nes_part, count);
    NES_TRY(NES_CHECK_ARENA(&source->arena, error));
    while (parts->count < count) {
        const char *path = input->matrix ? NES_ARRAY_NAME : input->paths[parts->count];
        nes_part *part = &parts->items[parts->count++];
        *part = (nes_part){.job = parts->job,
                           .number = parts->count,
                           .keeping = &source->keeping,
                           .source = &source->facts};
        part->path = nes_arena_format(&source->arena, "%s", path);
        NES_TRY(NES_CHECK_ARENA(&source->arena, error));
        NES_TRY(input->matrix ? nes_part_open_matrix(part, input->matrix, error)
                              : nes_part_open(part, error));
        NES_TRY(nes_add_features(parts, &source->facts, error));
        NES_TRY(nes_job_progress(parts->job, 0, error));
    }
    return label_samples(parts, input->matrix ? &parts->items[0].path : input->paths, error);
}

static void count_part(nes_source_facts *facts, nes_part *part)
{
    const nes_stored *matrix = &part->matrix;
    part->first = facts->n_cells;
    facts->n_cells += part->n_cells;
    facts->n_entries += matrix->n_entries;
    facts->held_bytes += nes_stored_held_bytes(matrix) + (part->kept ? 4 * part->n_cells : 0) +
                         (part->feature_map ? 4 * matrix->n_columns : 0) +
                         (int64_t)(part->cell_names.text.size + part->cell_names.starts.size);
    int64_t cursor_bytes =
        nes_stored_reader_bytes(matrix) + nes_canon_bytes(facts->n_features, matrix->longest_row);
    facts->cursor_bytes = NES_MAX(facts->cursor_bytes, cursor_bytes);
}

static nes_status open_source(nes_source *source, const nes_input *input, nes_error *error)
{
    nes_parts *parts = &source->parts;
    nes_source_facts *facts = &source->facts;
    NES_TRY(open_parts(source, input, error));
    facts->name = parts->items[0].path;
    facts->format = parts->items[0].format;
    if (parts->count > 1)
        facts->name =
            nes_arena_format(&source->arena, "%s and %d more", facts->name, parts->count - 1);
    NES_TRY(NES_CHECK_ARENA(&source->arena, error));
    NES_TRY(nes_join_features(parts, facts, error));
    for (int i = 0; i < parts->count; i++) {
        if (!input->matrix)
            NES_TRY(nes_drop_droplets(&parts->items[i], error));
        count_part(facts, &parts->items[i]);
        if (strcmp(facts->format, parts->items[i].format) != 0)
            facts->format = "several formats";
    }
    facts->held_bytes += (int64_t)(facts->feature_ids.text.size + facts->feature_names.text.size) +
                         16 * facts->feature_ids.count;
    parts->n_cells = facts->n_cells;
    NES_TRY(nes_check_size(facts->name, facts->n_cells, facts->n_features, 0, error));
    return nes_list_annotations(parts, &source->annotations, error);
}

nes_status nes_source_open_kept(nes_job *job, const nes_input *input, const nes_keeping *keeping,
                                nes_source **source, nes_error *error)
{
    *source = calloc(1, sizeof **source);
    if (!*source)
        return NES_FAIL_MEMORY(error);
    (*source)->parts.job = job;
    (*source)->keeping = *keeping;
    nes_status status = open_source(*source, input, error);
    if (status != NES_OK) {
        nes_source_close(*source);
        *source = NULL;
    }
    return status;
}

nes_status nes_source_open(nes_job *job, const nes_input *input, nes_source **source,
                           nes_error *error)
{
    return nes_source_open_kept(job, input, &(nes_keeping){0}, source, error);
}

void nes_source_close(nes_source *source)
{
    if (!source)
        return;
    for (int i = 0; i < source->parts.count; i++)
        nes_part_close(&source->parts.items[i]);
    nes_name_file_close(source->name_file);
    nes_names_free(&source->parts.samples);
    nes_names_free(&source->annotations);
    nes_names_free(&source->facts.feature_ids);
    nes_names_free(&source->facts.feature_names);
    nes_arena_free(&source->arena);
    free(source);
}

const nes_source_facts *nes_source_describe(const nes_source *source)
{
    return &source->facts;
}

nes_status nes_cursor_open(const nes_source *source, nes_cursor **cursor, nes_error *error)
{
    *cursor = calloc(1, sizeof **cursor);
    if (!*cursor)
        return NES_FAIL_MEMORY(error);
    (*cursor)->parts = &source->parts;
    return NES_OK;
}

void nes_cursor_close(nes_cursor *cursor)
{
    if (cursor)
        nes_part_reader_close(&cursor->reader);
    free(cursor);
}

nes_status nes_cursor_read(nes_cursor *cursor, nes_span span, nes_span ahead,
                           nes_block_function *visit, void *context, nes_error *error)
{
    for (int i = 0; i < cursor->parts->count; i++) {
        const nes_part *part = &cursor->parts->items[i];
        nes_span cells = nes_part_cells(part, span);
        if (cells.first >= cells.end)
            continue;
        if (cursor->reader.part != part) {
            nes_part_reader_close(&cursor->reader);
            NES_TRY(nes_part_reader_open(&cursor->reader, part, error));
        }
        NES_TRY(nes_part_read(&cursor->reader, cells, nes_part_cells(part, ahead), visit, context,
                              error));
    }
    return NES_OK;
}

nes_status nes_source_cell_names(nes_source *source, nes_span span, nes_names *names,
                                 nes_error *error)
{
    nes_names_clear(names);
    return nes_join_names(&source->parts, &source->name_file, span, names, error);
}

const nes_names *nes_source_annotations(const nes_source *source)
{
    return &source->annotations;
}

nes_status nes_source_annotation(nes_source *source, int64_t index, nes_annotation *annotation,
                                 nes_error *error)
{
    nes_annotation_free(annotation);
    nes_status status =
        nes_join_annotation(&source->parts, &source->annotations, index, annotation, error);
    if (status != NES_OK)
        nes_annotation_free(annotation);
    return status;
}
