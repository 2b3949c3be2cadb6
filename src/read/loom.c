/* Loom 2 and 3: a dense matrix of genes x cells. https://linnarssonlab.org/loompy/format/ */
#include "base/h5.h"
#include "read/columns.h"
#include "read/reorder.h"

#include <stdlib.h>
#include <string.h>

static char *put_utf8(char *out, unsigned long code)
{
    int n_more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    *out++ = (char)((n_more ? 0xff80U >> n_more : 0) | code >> 6 * n_more);
    while (n_more--)
        *out++ = (char)(0x80 | (code >> 6 * n_more & 0x3f));
    return out;
}

void nes_decode_entities(nes_names *names, int64_t first)
{
    for (int64_t i = first; i < names->count; i++) {
        char *out = strstr(nes_names_get(names, i), "&#"), *end;
        for (char *at = out; at && (*out++ = *at); at++) {
            if (at[0] != '&' || at[1] != '#')
                continue;
            unsigned long code = strtoul(at + 2 + (at[2] == 'x'), &end, at[2] == 'x' ? 16 : 10);
            if (*end == ';' && code && code < 0x110000 && (code < 0xd800 || code > 0xdfff)) {
                out = put_utf8(out - 1, code);
                at = end;
            }
        }
    }
}

/* These names are conventions only. */
static nes_status read_features(nes_part *part, hid_t table, nes_error *error)
{
    const char *ids =
        nes_find_column(table, (const char *[]){"Accession", "gene_ids", "ensembl_ids", NULL});
    const char *names = nes_find_column(
        table, (const char *[]){"Gene", "var_names", "gene_names", "GeneName", "gene", NULL});
    const char *types = nes_find_column(table, (const char *[]){"feature_types", NULL});
    int64_t count = part->matrix.n_columns;
    NES_TRY(nes_read_column_text(table, ids, count, &part->feature_ids, error));
    NES_TRY(nes_read_column_text(table, names, count, &part->feature_names, error));
    nes_decode_entities(&part->feature_ids, 0);
    nes_decode_entities(&part->feature_names, 0);
    return nes_read_column_text(table, types, count, &part->feature_types, error);
}

nes_status nes_open_loom(nes_part *part, nes_error *error)
{
    const char *use = part->job->settings.use.text;
    bool layer = strncmp(use, "layers/", 7) == 0, of_cells = strncmp(use, "obsm/", 5) == 0;
    nes_path name = nes_path_join(layer ? "layers" : "col_attrs", use + (layer ? 7 : 5));
    part->use_applied = layer || of_cells;
    part->has_entities = true;
    NES_TRY(nes_array_open(part->job, part->file, part->use_applied ? name.text : "matrix",
                           &part->matrix.values, error));
    nes_stored_set_dense(&part->matrix);
    part->format = nes_arena_format(&part->arena, "loom, %s",
                                    nes_array_describe(part->matrix.values)->storage);
    NES_TRY(nes_order_by_cell(part, !of_cells, error));
    if (nes_h5_kind(part->file, "col_attrs") == H5I_GROUP) {
        static const char *const indexes[] = {"CellID",  "obs_names", "cell_names", "CellName",
                                              "cell_id", "Barcode",   "barcode",    NULL};
        NES_TRY(nes_h5_child(part->file, "col_attrs", &part->cell_table, error));
        NES_TRY(nes_use_cell_table(part, nes_find_column(part->cell_table, indexes), error));
    }
    if (of_cells || nes_h5_kind(part->file, "row_attrs") != H5I_GROUP)
        return NES_OK;
    hid_t table;
    NES_TRY(nes_h5_child(part->file, "row_attrs", &table, error));
    nes_status status = read_features(part, table, error);
    nes_h5_close(table);
    return status;
}
