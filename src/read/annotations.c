/* Joins the cell annotations of several inputs. A cell whose input lacks a column gets a
 * missing value; columns of different kinds join as reals or, failing that, as categories. */
#include "read/columns.h"
#include "read/join.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool listed(const nes_names *names, const char *name)
{
    for (int64_t i = 0; i < names->count; i++)
        if (strcmp(nes_names_get(names, i), name) == 0)
            return true;
    return false;
}

nes_status nes_list_annotations(const nes_parts *parts, nes_names *names, nes_error *error)
{
    for (const nes_part *part = parts->items; part < parts->items + parts->count; part++)
        for (int64_t i = 0; i < part->annotations.count; i++) {
            const char *name = nes_names_get(&part->annotations, i);
            if (!listed(names, name))
                NES_TRY(nes_names_add_text(names, name, error));
        }
    if (parts->count == 1)
        return NES_OK;
    /* The inputs' own column of that name is the user's data, and stays. */
    char name[32] = "sample";
    for (int suffix = 1; listed(names, name); suffix++)
        snprintf(name, sizeof name, "sample_%d", suffix);
    if (strcmp(name, "sample") != 0)
        nes_job_say(parts->job,
                    "the inputs have an annotation \"sample\", so \"%s\" names the input", name);
    return nes_names_add_text(names, name, error);
}

static nes_status label_by_sample(const nes_parts *parts, nes_annotation *annotation,
                                  nes_error *error)
{
    NES_TRY(nes_annotation_start(annotation, NES_CATEGORIES, parts->n_cells, error));
    for (int i = 0; i < parts->count; i++) {
        const char *label = nes_names_get(&parts->samples, i);
        NES_TRY(nes_names_add_text(&annotation->categories, label, error));
        for (int64_t cell = 0; cell < parts->items[i].n_cells; cell++)
            annotation->codes[parts->items[i].first + cell] = i;
    }
    return NES_OK;
}

static nes_status copy_piece(const nes_part *part, const nes_annotation *piece,
                             nes_annotation *whole, nes_lookup *lookup, nes_error *error)
{
    int32_t code;
    for (int64_t i = 0; piece->kind == NES_CATEGORIES && i < piece->categories.count; i++)
        NES_TRY(
            nes_annotation_code(whole, lookup, nes_names_get(&piece->categories, i), &code, error));
    for (int64_t cell = 0; cell < part->n_cells; cell++) {
        int64_t row = nes_part_row(part, cell), at = part->first + cell;
        char buffer[32];
        const char *text;
        if (whole->integers && piece->integers)
            whole->integers[at] = piece->integers[row];
        else if (whole->reals && piece->reals)
            whole->reals[at] = piece->reals[row];
        else if (whole->reals && piece->integers)
            whole->reals[at] =
                piece->integers[row] == NES_MISSING_INTEGER ? NAN : (double)piece->integers[row];
        else if (whole->kind == NES_BOOLEANS && piece->codes)
            whole->codes[at] = piece->codes[row];
        else if (whole->codes && (text = nes_annotation_text(piece, row, buffer)))
            NES_TRY(nes_annotation_code(whole, lookup, text, &whole->codes[at], error));
    }
    return NES_OK;
}

static nes_status read_piece(const nes_part *part, const char *name, nes_annotation *piece,
                             nes_error *error)
{
    NES_TRY(nes_read_column(part->cell_table, name, part->matrix.n_rows, piece, error));
    if (part->has_entities)
        nes_decode_entities(&piece->categories, 0);
    return NES_OK;
}

static nes_status join_pieces(const nes_parts *parts, const char *name, nes_annotation *pieces,
                              nes_annotation *whole, nes_error *error)
{
    unsigned kinds = 0, numbers = 1U << NES_INTEGERS | 1U << NES_REALS;
    nes_annotation_kind kind = NES_CATEGORIES;
    for (int i = 0; i < parts->count; i++) {
        const nes_part *part = &parts->items[i];
        if (!listed(&part->annotations, name))
            continue;
        NES_TRY(read_piece(part, name, &pieces[i], error));
        kind = pieces[i].kind;
        kinds |= 1U << kind;
    }
    if (kinds != 1U << kind)
        kind = kinds == numbers ? NES_REALS : NES_CATEGORIES;
    NES_TRY(nes_annotation_start(whole, kind, parts->n_cells, error));
    nes_lookup lookup = {.names = &whole->categories};
    nes_status status = NES_OK;
    for (int i = 0; i < parts->count && status == NES_OK; i++)
        if (listed(&parts->items[i].annotations, name))
            status = copy_piece(&parts->items[i], &pieces[i], whole, &lookup, error);
    nes_lookup_free(&lookup);
    whole->ordered = pieces[0].ordered && pieces[0].categories.count == whole->categories.count;
    return status;
}

nes_status nes_join_annotation(const nes_parts *parts, const nes_names *names, int64_t index,
                               nes_annotation *annotation, nes_error *error)
{
    const char *name = nes_names_get(names, index);
    if (parts->count > 1 && index == names->count - 1)
        return label_by_sample(parts, annotation, error);
    if (parts->count == 1 && !parts->items[0].kept)
        return read_piece(parts->items, name, annotation, error);
    nes_arena arena = {0};
    nes_annotation *pieces = NES_NEW(&arena, nes_annotation, parts->count);
    if (!pieces)
        return NES_FAIL_MEMORY(error);
    nes_status status = join_pieces(parts, name, pieces, annotation, error);
    for (int i = 0; i < parts->count; i++)
        nes_annotation_free(&pieces[i]);
    nes_arena_free(&arena);
    return status;
}
