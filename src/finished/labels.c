/* Labels from a run's annotations, or from a table as R, pandas, Loupe or a spreadsheet saves it.
 */
#include "finished/labels.h"

#include "read/columns.h"
#include "read/text.h"
#include "write/columns.h"
#include "write/csv.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FIELDS = 1 << 16 };

typedef struct table_reader {
    const nes_finished *run;
    nes_word *wanted;
    nes_annotation *labels;
    nes_lookup lookup; /* over the labels */
    nes_buffer header_line;
    nes_names header, row;
    char separator; /* 0 until a row names a cell of the run; then the columns are known too */
    int64_t key, value;
    int64_t n_labelled, last_cell;
} table_reader;

static nes_status split(nes_slice line, char separator, int64_t most, nes_names *fields,
                        nes_error *error)
{
    nes_names_clear(fields);
    while (line.first && fields->count < most)
        NES_TRY(nes_add_field(fields, nes_take_field(&line, separator), error));
    return NES_OK;
}

static int64_t cell_in(const table_reader *table, int64_t column)
{
    if (column < 0 || column >= table->row.count)
        return -1;
    const char *name = nes_names_get(&table->row, column);
    int64_t cell = nes_finished_find(table->run, name, table->last_cell + 1);
    if (cell >= 0 || nes_csv_unguard(name) == name)
        return cell;
    return nes_finished_find(table->run, nes_csv_unguard(name), -1);
}

/* R leaves out the heading of its row names. */
static const char *heading(const table_reader *table, int64_t column)
{
    column -= table->header.count == table->row.count - 1;
    return column >= 0 && column < table->header.count ? nes_names_get(&table->header, column) : "";
}

/* The barcodes are under the heading "barcode", or first. */
static int64_t find_key(const table_reader *table)
{
    for (int64_t column = 0; column < table->row.count; column++)
        if (strcasecmp(heading(table, column), "barcode") == 0 && cell_in(table, column) >= 0)
            return column;
    return cell_in(table, 0) >= 0 ? 0 : -1;
}

static nes_status choose_value(table_reader *table, nes_error *error)
{
    char *wanted = table->wanted->text;
    int best = -1, n_others = 0;
    for (int64_t column = 0; column < table->row.count; column++) {
        const char *name = heading(table, column);
        if (column == table->key || (*wanted && strcmp(name, wanted) != 0))
            continue;
        n_others += *name || (!table->header.count && *nes_names_get(&table->row, column));
        int rank = 2 * nes_label_rank(name) + (*name != 0);
        if (rank > best) {
            best = rank;
            table->value = column;
        }
    }
    if (best < 0)
        return NES_FAIL(error, NES_BAD_INPUT, "there is no column \"%s\"", wanted);
    if (best < 2 && n_others > 1 && !*wanted)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "there are several columns, and none is headed \"label\" or \"cell_type\"");
    snprintf(wanted, sizeof table->wanted->text, "%s", heading(table, table->value));
    return NES_OK;
}

/* The separator is the one with which the line names a cell. Until a line does, the header is the
 * first with something after a separator, which a title above it lacks. */
static nes_status find_layout(table_reader *table, nes_slice line, nes_error *error)
{
    const char *header = table->header_line.data;
    nes_slice headings = {header, header ? header + table->header_line.size : NULL};
    bool several = false;
    for (const char *separator = "\t,;"; *separator; separator++) {
        if (!memchr(line.first, *separator, nes_slice_size(line)) ||
            split(line, *separator, MOST_FIELDS, &table->row, error) != NES_OK ||
            table->row.count < 2)
            continue;
        several |= *nes_names_get(&table->row, 1) != 0;
        if (split(headings, *separator, MOST_FIELDS, &table->header, error) != NES_OK)
            nes_names_clear(&table->header);
        if ((table->key = find_key(table)) >= 0) {
            table->separator = *separator;
            return choose_value(table, error);
        }
    }
    if (header || !several)
        return NES_OK;
    return nes_buffer_append(&table->header_line, line.first, nes_slice_size(line), error);
}

static nes_status take_line(table_reader *table, nes_slice line, nes_error *error)
{
    if (!table->separator)
        NES_TRY(find_layout(table, line, error));
    if (!table->separator)
        return NES_OK;
    nes_names *row = &table->row;
    NES_TRY(split(line, table->separator, NES_MAX(table->key, table->value) + 1, row, error));
    int64_t cell = cell_in(table, table->key);
    if (cell < 0 || table->value >= row->count || !*nes_names_get(row, table->value))
        return NES_OK;
    table->last_cell = cell;
    int32_t code, *known = &table->labels->codes[cell];
    NES_TRY(nes_annotation_code(table->labels, &table->lookup, nes_names_get(row, table->value),
                                &code, error));
    if (*known >= 0 && *known != code)
        return NES_FAIL(error, NES_BAD_INPUT, "%s gets a second, different label",
                        nes_names_get(row, table->key));
    table->n_labelled += *known < 0;
    *known = code;
    return NES_OK;
}

static nes_status take_lines(nes_text *text, table_reader *table, nes_error *error)
{
    for (;;) {
        nes_slice line;
        NES_TRY(nes_text_line(text, &line, error));
        if (!line.first)
            return NES_OK;
        nes_status status = take_line(table, line, error);
        if (status != NES_OK)
            return nes_text_blame(text, status, error);
        if (nes_text_line_number(text) % (1 << 16) == 0)
            NES_TRY(nes_job_progress(&table->run->job, 0, error));
    }
}

static int compare_names(const void *a, const void *b, void *names)
{
    return strverscmp(nes_names_get(names, *(const int32_t *)a),
                      nes_names_get(names, *(const int32_t *)b));
}

/* So that the order of the table's rows plays no part. */
static nes_status sort_categories(nes_annotation *labels, int64_t n_cells, nes_error *error)
{
    int64_t count = labels->categories.count;
    int32_t *order = NES_NEW(&labels->arena, int32_t, 2 * count);
    if (!order)
        return NES_FAIL_MEMORY(error);
    int32_t *new_codes = order + count;
    for (int32_t code = 0; code < count; code++)
        order[code] = code;
    nes_names unsorted = labels->categories;
    labels->categories = (nes_names){0};
    qsort_r(order, count, sizeof *order, compare_names, &unsorted);
    nes_status status = NES_OK;
    for (int32_t code = 0; status == NES_OK && code < count; code++) {
        const char *name = nes_names_get(&unsorted, order[code]);
        new_codes[order[code]] = code;
        status = nes_names_add(&labels->categories, name, strlen(name), error);
    }
    for (int64_t cell = 0; cell < n_cells; cell++)
        if (labels->codes[cell] >= 0)
            labels->codes[cell] = new_codes[labels->codes[cell]];
    nes_names_free(&unsorted);
    return status;
}

nes_status nes_read_label_table(const nes_job *job, nes_finished *run, const char *path,
                                nes_word *column, nes_annotation *labels, nes_error *error)
{
    int64_t n_cells = run->map.n_cells;
    NES_TRY(nes_finished_index(run, error));
    NES_TRY(nes_annotation_start(labels, NES_CATEGORIES, n_cells, error));
    table_reader table = {run, column, labels, .last_cell = -1};
    table.lookup.names = &labels->categories;
    nes_text *text = NULL;
    nes_status status = nes_text_open(&run->job, path, &text, error);
    if (status == NES_OK)
        status = take_lines(text, &table, error);
    nes_text_close(text);
    nes_lookup_free(&table.lookup);
    nes_buffer_free(&table.header_line);
    nes_names_free(&table.header);
    nes_names_free(&table.row);
    NES_TRY(status);
    if (table.n_labelled == 0)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: labels none of the cells of %s, which have names such as \"%s\"", path,
                        run->folder, nes_names_get(&run->names, 0));
    if (table.n_labelled < n_cells)
        nes_job_say(job, "%s labels %" PRId64 " of the %" PRId64 " cells", path, table.n_labelled,
                    n_cells);
    return sort_categories(labels, n_cells, error);
}

nes_status nes_read_labels(const nes_job *job, nes_finished *run, const char *name,
                           nes_annotation *labels, nes_error *error)
{
    const nes_map *map = &run->map;
    int64_t index = nes_map_find_column(map, name);
    if (!*name) {
        NES_TRY(nes_map_cell_types(map, &index, labels, error));
        if (index < 0)
            return NES_OK;
        nes_job_say(job, "labels: the annotation \"%s\"", nes_map_column_name(map, index));
    } else if (index >= 0) {
        NES_TRY(nes_map_column(map, index, labels, error));
    } else if (access(name, F_OK) == 0) {
        return nes_read_label_table(job, run, name, &(nes_word){""}, labels, error);
    } else {
        return NES_FAIL(error, NES_BAD_INPUT,
                        "\"%s\" is neither a file nor an annotation of %s; %s", name, run->folder,
                        nes_finished_columns(run).message);
    }
    return nes_as_categories(labels, map->n_cells, name, error);
}
