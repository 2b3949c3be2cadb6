/* The rows of a CSV or TSV table. */
#include "read/decimal.h"
#include "read/keep.h"
#include "read/labels.h"
#include "read/table_layout.h"

typedef struct table {
    nes_part *part;
    nes_table_layout layout;
    nes_text *text;
    nes_conversion rows;
    int64_t n_rows;
    uint64_t zeros[2]; /* eight bytes of "0," and of "0.0," */
} table;

/* Where a row's parsing stands. Until they are committed, entries have their row in `cell`. */
typedef struct row {
    nes_slice rest;
    int64_t column;
    nes_entry *entry;
    uint32_t number;
} row;

static inline void put_value(row *self, float value)
{
    *self->entry = (nes_entry){self->number, (uint32_t)self->column++, value};
    self->entry += value != 0;
}

/* Takes plain numbers, each with its separator, up to the first field that is anything else. */
static void take_usual_fields(const table *file, row *state)
{
    const char separator = file->layout.separator, point = file->layout.point;
    const uint64_t whole_zeros = file->zeros[0], real_zeros = file->zeros[1];
    const int64_t n_values = file->layout.n_values;
    row self = *state;
    const char *at = self.rest.first;
    while (self.column + 4 < n_values) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        if (word == whole_zeros || word == real_zeros) {
            self.column += word == whole_zeros ? 4 : 2;
            at += 8;
            continue;
        }
        int n_zeros = __builtin_ctzll(word ^ whole_zeros) / 16;
        self.column += n_zeros;
        at += 2 * n_zeros;
        uint32_t count;
        const char *end = at + nes_parse_digits(at, &count);
        double value = count;
        if (end == at || *end != separator)
            end = point == separator ? NULL : nes_parse_real(at, self.rest.end, point, &value);
        if (!end || *end != separator)
            break;
        put_value(&self, (float)value);
        at = end + 1;
    }
    self.rest.first = at;
    *state = self;
}

static nes_status refuse_field(const table *file, int64_t column, nes_slice field, nes_error *error)
{
    const nes_table_layout *layout = &file->layout;
    nes_error place;
    nes_error_set(&place, layout->columns.count ? "column %lld (\"%.60s\")" : "column %lld%s",
                  (long long)column + layout->n_labels + 1,
                  layout->columns.count ? nes_names_get(&layout->columns, column) : "");
    if (field.first == field.end)
        return NES_FAIL(error, NES_BAD_INPUT, "%s is empty; a matrix needs every value",
                        place.message);
    double value;
    bool other_mark = nes_is_number(field, layout->point == '.' ? ',' : '.', &value);
    return NES_FAIL(error, NES_BAD_INPUT, "%s has \"%.*s\", which %s", place.message,
                    NES_QUOTE(field),
                    other_mark ? "may have a decimal or a thousands mark; save the table with "
                                 "decimal points and no thousands marks"
                               : "is not a number");
}

static nes_status parse_row(const table *file, nes_slice line, nes_piece *piece, nes_error *error)
{
    const nes_table_layout *layout = &file->layout;
    row self = {line, 0, piece->entries + piece->n_entries, (uint32_t)piece->n_rows};
    for (int i = 0; i < layout->n_labels && self.rest.first; i++)
        NES_TRY(
            nes_add_field(&piece->labels[i], nes_take_field(&self.rest, layout->separator), error));
    while (self.column < layout->n_values) {
        if (!self.rest.first)
            return NES_FAIL(error, NES_BAD_INPUT, "\"%.*s\" has %lld values, but rows have %lld",
                            NES_QUOTE(line), (long long)self.column, (long long)layout->n_values);
        take_usual_fields(file, &self);
        nes_slice field = nes_take_field(&self.rest, layout->separator).text;
        double value;
        if (!nes_is_number(field, layout->point, &value))
            return refuse_field(file, self.column, field, error);
        put_value(&self, (float)value);
    }
    while (self.rest.first)
        if (nes_slice_size(nes_take_field(&self.rest, layout->separator).text))
            return NES_FAIL(error, NES_BAD_INPUT, "has more values than the %lld of other rows",
                            (long long)layout->n_values);
    piece->n_entries = self.entry - piece->entries;
    piece->n_rows++;
    return NES_OK;
}

static nes_status parse_piece(void *context, nes_piece *piece, nes_error *error)
{
    for (const char *at = piece->lines.first; at < piece->lines.end; piece->n_lines++) {
        nes_slice line = {at, rawmemchr(at, '\n')};
        if (!nes_is_empty_row(line))
            NES_TRY(parse_row(context, line, piece, error));
        at = line.end + 1;
    }
    return NES_OK;
}

static nes_status commit_piece(void *context, nes_piece *piece, nes_error *error)
{
    table *file = context;
    nes_part *part = file->part;
    /* Coming after the first piece, this lets a file of annotations fail by its text. */
    if (file->layout.ambiguous)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: its labels do not tell whether cells are in rows or in columns; say "
                        "so with --cells-in rows or --cells-in columns",
                        part->path);
    uint32_t first = (uint32_t)file->n_rows;
    file->n_rows += piece->n_rows;
    if (file->layout.cells_in_rows)
        NES_TRY(nes_spool_reserve(part->matrix.spool, file->n_rows, error));
    else
        NES_TRY(nes_check_size(part->path, 1, NES_MAX(file->n_rows, 1), 0, error));
    NES_TRY(nes_check_memory(
        part->job, part->path,
        (int64_t)(file->rows.labels[0].text.size + file->rows.labels[1].text.size), error));
    for (int i = 0; i < file->layout.n_labels; i++)
        for (int64_t at = 0; at < piece->n_rows; at++) {
            const char *label = nes_names_get(&piece->labels[i], at);
            NES_TRY(nes_names_add_text(&file->rows.labels[i], label, error));
        }
    for (nes_entry *entry = piece->entries; entry < piece->entries + piece->n_entries; entry++)
        *entry = file->layout.cells_in_rows
                     ? (nes_entry){first + entry->cell, entry->feature, entry->value}
                     : (nes_entry){entry->feature, first + entry->cell, entry->value};
    return nes_spool_add(part->matrix.spool, piece->entries, piece->n_entries, error);
}

static nes_status refuse_totals(const char *path, const nes_names *labels, const char *axis,
                                nes_error *error)
{
    const char *last = labels->count ? nes_names_get(labels, labels->count - 1) : "";
    if (!nes_is_total(last))
        return NES_OK;
    return NES_FAIL(
        error, NES_BAD_INPUT,
        "%s: the last %s, \"%s\", sums up the others; remove it, or rename it if it is data", path,
        axis, last);
}

static void move_names(nes_names *to, nes_names *from)
{
    *to = *from;
    *from = (nes_names){0};
}

static nes_status read_rows(void *context, nes_error *error)
{
    table *file = context;
    const nes_table_layout *layout = &file->layout;
    const char s = layout->separator, p = layout->point;
    memcpy(&file->zeros[0], (char[]){'0', s, '0', s, '0', s, '0', s}, 8);
    memcpy(&file->zeros[1], p == s ? (void *)file->zeros : (char[]){'0', p, '0', s, '0', p, '0', s},
           8);
    for (int64_t i = 0; i < layout->n_head_lines; i++)
        NES_TRY(nes_text_line(file->text, &(nes_slice){0}, error));
    NES_TRY(nes_text_parse(file->text, parse_piece, commit_piece, file, error));
    *(layout->cells_in_rows ? &file->rows.n_cells : &file->rows.n_features) = file->n_rows;
    return NES_OK;
}

static nes_status read_table(table *file, nes_error *error)
{
    nes_part *part = file->part;
    nes_table_layout *layout = &file->layout;
    NES_TRY(nes_find_table_layout(part->job, part->path, layout, error));
    const bool by_cell = layout->cells_in_rows;
    NES_TRY(nes_check_size(part->path, layout->n_values, by_cell ? layout->n_values : 1, 0, error));
    *(by_cell ? &file->rows.n_features : &file->rows.n_cells) = layout->n_values;
    NES_TRY(nes_text_open(part->job, part->path, &file->text, error));
    NES_TRY(nes_part_convert(part, &file->rows, error));
    NES_TRY(refuse_totals(part->path, &file->rows.labels[0], "row", error));
    NES_TRY(refuse_totals(part->path, &layout->columns, "column", error));
    move_names(&part->cell_names, by_cell ? &file->rows.labels[0] : &layout->columns);
    move_names(&part->feature_ids, by_cell ? &layout->columns : &file->rows.labels[0]);
    if (!by_cell)
        move_names(&part->feature_names, &file->rows.labels[1]);
    part->format =
        nes_arena_format(&part->arena, "table, cells in %s%s", by_cell ? "rows" : "columns",
                         nes_text_gzipped(file->text) ? ", gzip" : "");
    return NES_OK;
}

nes_status nes_open_table(nes_part *part, nes_error *error)
{
    table file = {.part = part, .rows = {.context = &file, .fill = read_rows}};
    nes_status status = read_table(&file, error);
    nes_text_close(file.text);
    nes_names_free(&file.layout.columns);
    nes_names_free(&file.rows.labels[0]);
    nes_names_free(&file.rows.labels[1]);
    return status;
}
