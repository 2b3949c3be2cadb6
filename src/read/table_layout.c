/* Every decision here is checked later, on every row, by the parser; only the orientation cannot
 * be, so that one needs evidence or the user's word. */
#include "read/table_layout.h"

#include "read/bounds.h"
#include "read/labels.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MOST_LINES = 100, FEWEST_LINES = 8, MOST_BYTES = 1 << 20, SURVEY_FIELDS = 4096 };

typedef struct survey {
    nes_job *job;
    const char *path;
    nes_text *text;
    nes_table_layout *layout;
    nes_names lines; /* the first that are not blank */
    int64_t numbers[MOST_LINES];
    int64_t width, first_row; /* fields in a row of values, and the first such among `lines` */
    nes_names header;
    nes_heading corner;
} survey;

typedef struct line_shape {
    int64_t n_fields; /* without empty ones at the end */
    int64_t n_filled, n_numbers, n_decimal_commas;
} line_shape;

static nes_slice line_at(const survey *table, int64_t index)
{
    const char *line = nes_names_get(&table->lines, index);
    return (nes_slice){line, line + strlen(line)};
}

/* "1,234" may be a thousand and more, so it is no evidence. */
static bool has_decimal_comma(nes_slice number)
{
    const char *comma = memchr(number.first, ',', nes_slice_size(number));
    return comma && comma + 1 < number.end &&
           (number.end - comma != 4 || number.first[*number.first == '-'] == '0');
}

static line_shape shape_of(nes_slice line, char separator, int64_t most_fields)
{
    line_shape shape = {0};
    for (int64_t at = 1; line.first && at <= most_fields; at++) {
        nes_slice field = nes_take_field(&line, separator).text;
        double value;
        if (field.first == field.end)
            continue;
        shape.n_fields = at;
        shape.n_filled++;
        if (nes_is_number(field, '.', &value)) {
            shape.n_numbers++;
        } else if (nes_is_number(field, ',', &value)) {
            shape.n_numbers++;
            shape.n_decimal_commas += at > 1 && has_decimal_comma(field);
        }
    }
    return shape;
}

static nes_status read_first_lines(survey *table, nes_error *error)
{
    nes_names *lines = &table->lines;
    while (lines->count < MOST_LINES &&
           (lines->count < FEWEST_LINES || lines->text.size < MOST_BYTES)) {
        nes_slice line;
        NES_TRY(nes_text_line(table->text, &line, error));
        if (!line.first)
            break;
        if (nes_is_empty_row(line))
            continue;
        NES_TRY(nes_check_memory(table->job, table->path, 4 * (int64_t)lines->text.size, error));
        table->numbers[lines->count] = nes_text_line_number(table->text);
        NES_TRY(nes_names_add(lines, line.first, nes_slice_size(line), error));
    }
    return lines->count ? NES_OK
                        : NES_FAIL(error, NES_BAD_INPUT, "%s: the table is empty", table->path);
}

/* The separator is the one that yields most numbers or, among equals, most fields. */
static void find_separator(survey *table)
{
    line_shape best = {.n_numbers = -1};
    for (const char *separator = "\t;,| "; *separator; separator++) {
        line_shape sum = {0};
        for (int64_t i = 0; i < table->lines.count; i++) {
            line_shape shape = shape_of(line_at(table, i), *separator, SURVEY_FIELDS);
            sum.n_fields += *separator == ' ' ? 0 : shape.n_fields;
            sum.n_numbers += shape.n_numbers;
            sum.n_decimal_commas += shape.n_decimal_commas;
        }
        if (*separator == ' ')
            sum.n_numbers /= best.n_numbers > 0 ? 2 : 1; /* names and titles have spaces too */
        if (sum.n_numbers > best.n_numbers ||
            (sum.n_numbers == best.n_numbers && sum.n_fields > best.n_fields)) {
            best = sum;
            table->layout->separator = *separator;
        }
    }
    table->layout->point = best.n_decimal_commas ? ',' : '.';
}

/* The table's width is its commonest. Titles above it fill far fewer fields. */
static void find_top(survey *table)
{
    line_shape shapes[MOST_LINES];
    int64_t count = table->lines.count, most = -1;
    for (int64_t i = 0; i < count; i++)
        shapes[i] = shape_of(line_at(table, i), table->layout->separator, NES_MAX_CELLS);
    for (int64_t i = 0; i < count; i++) {
        int64_t same = 0;
        for (int64_t j = 0; j < count; j++)
            same += shapes[j].n_fields == shapes[i].n_fields && shapes[j].n_numbers;
        if (same > most || (same == most && shapes[i].n_fields > table->width)) {
            most = same;
            table->width = shapes[i].n_fields;
        }
    }
    for (; table->first_row + 1 < count; table->first_row++) {
        line_shape shape = shapes[table->first_row];
        bool comment = *line_at(table, table->first_row).first == '#';
        if (comment ? shape.n_fields == table->width && shapes[table->first_row + 1].n_numbers
                    : shape.n_filled >= table->width - 1 || 2 * shape.n_filled > table->width)
            break;
    }
}

static nes_status blame(const survey *table, int64_t line, nes_status status, nes_error *error)
{
    return nes_blame_line(table->path, table->numbers[line], status, error);
}

static nes_status split_top_line(survey *table, nes_error *error)
{
    nes_slice line = line_at(table, table->first_row);
    char separator = table->layout->separator;
    int64_t count = shape_of(line, separator, NES_MAX_CELLS).n_fields;
    NES_TRY(nes_check_memory(table->job, table->path, 48 * count, error));
    while (table->header.count < NES_MAX(count, 1)) {
        nes_status status = nes_add_field(&table->header, nes_take_field(&line, separator), error);
        NES_TRY(blame(table, table->first_row, status, error));
    }
    /* In "gene_a,gene_b" the first is a name like the others. */
    table->corner = nes_heading_of(nes_names_get(&table->header, 0));
    if (strcmp(nes_names_get(&table->header, 0), "0") == 0 ||
        strcasecmp(nes_names_get(&table->header, 0), "v1") == 0 ||
        (count > 1 && table->corner == nes_heading_of(nes_names_get(&table->header, count - 1)) &&
         table->corner != NES_PLAIN_HEADING))
        table->corner = NES_NO_HEADING;
    return NES_OK;
}

static bool is_value(const survey *table, nes_slice field, double *value)
{
    *value = NAN;
    return nes_is_number(field, table->layout->point, value) ||
           (nes_slice_size(field) == 2 && memcmp(field.first, "NA", 2) == 0);
}

/* Names that are numbers count up from 0 or 1, or are many and all differ, unlike counts. */
static nes_status top_line_is_header(const survey *table, bool *header, nes_error *error)
{
    const nes_names *fields = &table->header;
    bool whole = true, counting = fields->count > 2;
    double value, previous = 0;
    *header = table->corner || fields->count == table->width - 1;
    for (int64_t i = fields->count > 1; i < fields->count && !*header; i++) {
        const char *field = nes_names_get(fields, i);
        *header = !is_value(table, (nes_slice){field, field + strlen(field)}, &value) && *field;
        whole &= value >= 0 && value == floor(value);
        counting &= i == 1 ? value == 0 || value == 1 : value == previous + 1;
        previous = value;
    }
    if (*header || !whole || (*header = counting) || fields->count < 32)
        return NES_OK;
    nes_lookup lookup = {.names = fields};
    nes_status status = nes_lookup_update(&lookup, error);
    *header = true;
    for (int64_t i = 0; i < fields->count && *header; i++)
        *header = nes_lookup_find(&lookup, nes_names_get(fields, i)) == i;
    nes_lookup_free(&lookup);
    return status;
}

static bool column_has_text(const survey *table, int column)
{
    for (int64_t i = table->first_row; i < table->lines.count; i++) {
        nes_slice line = line_at(table, i), field = {0};
        for (int at = 0; at <= column && line.first; at++)
            field = nes_take_field(&line, table->layout->separator).text;
        double value;
        if (field.first != field.end && !is_value(table, field, &value))
            return true;
    }
    return false;
}

static nes_status find_columns(survey *table, nes_error *error)
{
    nes_table_layout *layout = table->layout;
    const nes_names *header = &table->header;
    bool headed;
    NES_TRY(split_top_line(table, error));
    NES_TRY(top_line_is_header(table, &headed, error));
    bool cornerless = headed && header->count == table->width - 1;
    if (headed && !cornerless && header->count != table->width)
        return blame(table, table->first_row,
                     NES_FAIL(error, NES_BAD_INPUT,
                              "the header has %lld fields, but rows have %lld",
                              (long long)header->count, (long long)table->width),
                     error);
    table->first_row += headed;
    if (table->first_row == table->lines.count)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has no rows of numbers", table->path);
    layout->n_head_lines = table->numbers[table->first_row] - 1;
    if (cornerless)
        table->corner = NES_NO_HEADING;
    layout->n_labels = cornerless || table->corner || column_has_text(table, 0);
    if (headed && layout->n_labels && table->width > 2 && column_has_text(table, 1)) {
        /* A gene's identifier and its symbol. Any other text is the parser's to report. */
        nes_heading second = nes_heading_of(nes_names_get(header, 1 - cornerless));
        layout->n_labels += second == NES_GENE_HEADING || second == NES_PLAIN_HEADING;
    }
    layout->n_values = table->width - layout->n_labels;
    if (layout->n_values < 1)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: is not a table of numbers, nor another format that can be read; line "
                        "%lld is \"%.*s\"",
                        table->path, (long long)table->numbers[table->first_row],
                        NES_QUOTE(line_at(table, table->first_row)));
    for (int64_t i = header->count - layout->n_values; headed && i < header->count; i++)
        NES_TRY(nes_names_add_text(&layout->columns, nes_names_get(header, i), error));
    return NES_OK;
}

/* Where commas are the decimal mark, a spreadsheet shows counts as 0, 750 and 1.500. */
static nes_status refuse_thousands(const survey *table, nes_error *error)
{
    const nes_table_layout *layout = table->layout;
    nes_slice suspect = {0};
    int64_t suspect_line = 0, n_whole = 0;
    for (int64_t i = table->first_row; i < table->lines.count; i++) {
        nes_slice line = line_at(table, i);
        for (int at = 0; line.first && at < SURVEY_FIELDS; at++) {
            nes_slice field = nes_take_field(&line, layout->separator).text;
            const char *point = memchr(field.first, '.', nes_slice_size(field));
            if (at < layout->n_labels || field.first == field.end)
                continue;
            if (!point && field.end - field.first > 3)
                return NES_OK;
            if (point && (field.end - point != 4 || point - field.first > 3 || *field.first < '1'))
                return NES_OK;
            n_whole += !point && *field.first != '0';
            if (point && !suspect.first) {
                suspect = field;
                suspect_line = i;
            }
        }
    }
    if (!suspect.first || !n_whole)
        return NES_OK;
    return blame(table, suspect_line,
                 NES_FAIL(error, NES_BAD_INPUT,
                          "\"%.*s\" among whole numbers may have a decimal or a thousands mark; "
                          "save the table without thousands marks, or with commas between values",
                          NES_QUOTE(suspect)),
                 error);
}

static void weigh_row(const survey *table, nes_slice line, nes_evidence *rows)
{
    char label[128] = "";
    nes_slice field = nes_take_field(&line, table->layout->separator).text;
    memcpy(label, field.first, NES_MIN(nes_slice_size(field), sizeof label - 1));
    if (*label)
        nes_weigh_label(rows, label);
}

static nes_status orient(survey *table, nes_error *error)
{
    nes_table_layout *layout = table->layout;
    nes_evidence rows = {0}, columns = {0};
    for (int64_t i = 0; i < layout->columns.count; i += 1 + layout->columns.count / (1 << 16))
        nes_weigh_label(&columns, nes_names_get(&layout->columns, i));
    for (int64_t i = table->first_row; layout->n_labels && i < table->lines.count; i++)
        weigh_row(table, line_at(table, i), &rows);
    int by_columns = nes_verdict(&columns);
    for (nes_slice line; layout->n_labels && !by_columns && !nes_verdict(&rows);) {
        NES_TRY(nes_text_line(table->text, &line, error));
        if (!line.first)
            break;
        weigh_row(table, line, &rows);
    }
    int by_rows = nes_verdict(&rows), lean = by_rows - by_columns;
    const char *reason = by_columns > 0   ? "the columns are named like cells"
                         : by_columns < 0 ? "the columns are named like features"
                         : by_rows > 0    ? "the rows are named like cells"
                         : by_rows < 0    ? "the rows are named like features"
                                          : "the heading of the first column says so";
    if (!by_rows && !by_columns)
        lean = (table->corner == NES_CELL_HEADING) - (table->corner == NES_GENE_HEADING);
    layout->cells_in_rows = lean > 0;
    if (lean)
        nes_job_say(table->job, "%s: cells are in %s, as %s (--cells-in overrides this)",
                    table->path, lean > 0 ? "rows" : "columns", reason);
    layout->ambiguous = !lean;
    return NES_OK;
}

static nes_status find_layout(survey *table, nes_error *error)
{
    NES_TRY(nes_text_open(table->job, table->path, &table->text, error));
    NES_TRY(read_first_lines(table, error));
    find_separator(table);
    find_top(table);
    if (table->first_row)
        nes_job_say(table->job, "%s: skipping the text above line %lld", table->path,
                    (long long)table->numbers[table->first_row]);
    NES_TRY(find_columns(table, error));
    if (table->layout->separator == ';' || table->layout->separator == '\t')
        NES_TRY(refuse_thousands(table, error));
    int told = table->job->settings.orientation;
    table->layout->cells_in_rows = told == NES_CELLS_IN_ROWS;
    return told == NES_ORIENTATION_AUTO ? orient(table, error) : NES_OK;
}

nes_status nes_find_table_layout(nes_job *job, const char *path, nes_table_layout *layout,
                                 nes_error *error)
{
    survey table = {.job = job, .path = path, .layout = layout};
    nes_status status = find_layout(&table, error);
    nes_text_close(table.text);
    nes_names_free(&table.lines);
    nes_names_free(&table.header);
    return status;
}
