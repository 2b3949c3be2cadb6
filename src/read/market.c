/* Matrix Market files: https://math.nist.gov/MatrixMarket/formats.html */
#include "read/decimal.h"
#include "read/keep.h"
#include "read/market_lists.h"

#include <math.h>
#include <strings.h>

typedef struct market {
    nes_part *part;
    nes_text *text;
    bool dense, pattern, cells_in_rows;
    int64_t n_rows, n_columns, n_declared, n_read;
} market;

static bool take_word(nes_slice *line, const char *word)
{
    nes_slice rest = *line;
    nes_slice field = rest.first ? nes_take_field(&rest, ' ').text : rest;
    bool same = field.first && nes_slice_size(field) == strlen(word) &&
                strncasecmp(field.first, word, strlen(word)) == 0;
    if (same)
        *line = rest;
    return same;
}

static nes_status read_banner(market *file, nes_slice banner, nes_error *error)
{
    nes_slice rest = banner;
    bool known = (take_word(&rest, "%%MatrixMarket") || take_word(&rest, "%MatrixMarket")) &&
                 take_word(&rest, "matrix") &&
                 (take_word(&rest, "coordinate") || (file->dense = take_word(&rest, "array"))) &&
                 (take_word(&rest, "integer") || take_word(&rest, "unsigned-integer") ||
                  take_word(&rest, "real") || take_word(&rest, "double") ||
                  (file->pattern = !file->dense && take_word(&rest, "pattern"))) &&
                 take_word(&rest, "general");
    return known ? NES_OK
                 : NES_FAIL(error, NES_BAD_INPUT,
                            "\"%.*s\" does not declare a general Matrix Market matrix of integers "
                            "or reals",
                            NES_QUOTE(banner));
}

/* Reads exactly `wanted` numbers. Of a blank line or a comment it reads none, and says so. */
static nes_status read_numbers(nes_slice line, int wanted, double *numbers, bool *blank,
                               nes_error *error)
{
    int count = 0;
    for (nes_slice rest = line; rest.first;) {
        nes_slice field = nes_take_field(&rest, ' ').text;
        if (field.first == field.end || (!count && *field.first == '%'))
            break;
        if (!nes_is_number(field, '.', &numbers[NES_MIN(count, wanted - 1)]))
            return NES_FAIL(error, NES_BAD_INPUT, "\"%.*s\" is not a number", NES_QUOTE(field));
        count++;
    }
    *blank = count == 0;
    return count == 0 || count == wanted
               ? NES_OK
               : NES_FAIL(error, NES_BAD_INPUT,
                          "\"%.*s\" has %d numbers, not %d: the file is truncated or damaged",
                          NES_QUOTE(line), count, wanted);
}

static bool is_whole(double number, double low, double high)
{
    return number >= low && number <= high && number == floor(number);
}

static nes_status read_head(market *file, nes_text *text, nes_error *error)
{
    nes_slice line;
    NES_TRY(nes_text_line(text, &line, error));
    NES_TRY(nes_text_blame(text, read_banner(file, line, error), error));
    double sizes[3] = {0};
    for (bool blank = true; blank;) {
        NES_TRY(nes_text_line(text, &line, error));
        if (!line.first)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: is truncated: it has no line of sizes",
                            file->part->path);
        NES_TRY(
            nes_text_blame(text, read_numbers(line, 3 - file->dense, sizes, &blank, error), error));
    }
    if (file->dense)
        sizes[2] = sizes[0] * sizes[1];
    for (int i = 0; i < 3; i++)
        if (!is_whole(sizes[i], 0, 0x1p62))
            return nes_text_blame(
                text, NES_FAIL(error, NES_BAD_INPUT, "\"%.*s\" are not sizes", NES_QUOTE(line)),
                error);
    file->n_rows = (int64_t)sizes[0];
    file->n_columns = (int64_t)sizes[1];
    file->n_declared = (int64_t)sizes[2];
    return NES_OK;
}

static inline nes_entry entry_at(const market *file, uint32_t row, uint32_t column, float value)
{
    return file->cells_in_rows ? (nes_entry){row, column, value} : (nes_entry){column, row, value};
}

/* Takes any line, and names what is wrong with it. */
static nes_status parse_line(const market *file, nes_slice line, nes_piece *piece, nes_error *error)
{
    double numbers[3] = {1, 1, 1};
    bool blank;
    NES_TRY(file->dense ? read_numbers(line, 1, numbers + 2, &blank, error)
                        : read_numbers(line, 3 - file->pattern, numbers, &blank, error));
    if (blank)
        return NES_OK;
    if (!is_whole(numbers[0], 1, (double)file->n_rows) ||
        !is_whole(numbers[1], 1, (double)file->n_columns))
        return NES_FAIL(error, NES_BAD_INPUT,
                        "the entry \"%.*s\" is out of range for %lld rows and %lld columns, which "
                        "count from 1",
                        NES_QUOTE(line), (long long)file->n_rows, (long long)file->n_columns);
    piece->entries[piece->n_entries++] =
        entry_at(file, (uint32_t)numbers[0] - 1, (uint32_t)numbers[1] - 1, (float)numbers[2]);
    return NES_OK;
}

/* Takes lines as programs write them, up to the first that is not, and gives its start. */
static const char *parse_usual_lines(const market *file, const char *line, nes_piece *piece)
{
    const market copy = *file;
    const char *end = piece->lines.end;
    nes_entry *first = piece->entries + piece->n_entries, *entry = first;
    for (const char *at = line; line < end; line = ++at) {
        uint32_t row, column, count;
        at += nes_parse_digits(at, &row);
        if ((*at != ' ' && *at != '\t') || row - 1 >= copy.n_rows)
            break;
        at += 1 + nes_parse_digits(at + 1, &column);
        if ((*at != ' ' && *at != '\t') || column - 1 >= copy.n_columns)
            break;
        int n_digits = nes_parse_digits(++at, &count);
        double value = count;
        if (n_digits && at[n_digits] == '\n')
            at += n_digits;
        else if (!(at = nes_parse_real(at, end, '.', &value)) || *(at += *at == '\r') != '\n')
            break;
        *entry++ = entry_at(&copy, row - 1, column - 1, (float)value);
    }
    piece->n_entries += entry - first;
    piece->n_lines += entry - first;
    return line;
}

static nes_status parse_piece(void *context, nes_piece *piece, nes_error *error)
{
    const market *file = context;
    const char *at = piece->lines.first, *end = piece->lines.end;
    while (at < end) {
        if (!file->dense && !file->pattern && (at = parse_usual_lines(file, at, piece)) == end)
            break;
        nes_slice line = {at, rawmemchr(at, '\n')};
        NES_TRY(parse_line(file, line, piece, error));
        at = line.end + 1;
        piece->n_lines++;
    }
    return NES_OK;
}

static nes_status commit_piece(void *context, nes_piece *piece, nes_error *error)
{
    market *file = context;
    int64_t first = file->n_read, count = piece->n_entries;
    file->n_read += count;
    if (file->n_read > file->n_declared)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has more entries than the %lld it declares",
                        file->part->path, (long long)file->n_declared);
    if (file->dense) {
        count = 0;
        for (int64_t at = first; at < file->n_read; at++)
            if (piece->entries[at - first].value != 0)
                piece->entries[count++] =
                    entry_at(file, (uint32_t)(at % file->n_rows), (uint32_t)(at / file->n_rows),
                             piece->entries[at - first].value);
    }
    return nes_spool_add(file->part->matrix.spool, piece->entries, count, error);
}

static nes_status read_entries(void *context, nes_error *error)
{
    market *file = context;
    NES_TRY(nes_text_parse(file->text, parse_piece, commit_piece, file, error));
    if (file->n_read < file->n_declared)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: is truncated: it has %lld of its %lld entries",
                        file->part->path, (long long)file->n_read, (long long)file->n_declared);
    return NES_OK;
}

static nes_status read_matrix(nes_part *part, nes_text *text, nes_error *error)
{
    market file = {.part = part, .text = text};
    NES_TRY(read_head(&file, text, error));
    NES_TRY(nes_check_size(part->path, NES_MAX(file.n_rows, file.n_columns),
                           NES_MIN(file.n_rows, file.n_columns), file.n_declared, error));
    NES_TRY(nes_read_market_lists(part, file.n_rows, file.n_columns, &file.cells_in_rows, error));
    int64_t n_cells = file.cells_in_rows ? file.n_rows : file.n_columns;
    int64_t n_features = file.cells_in_rows ? file.n_columns : file.n_rows;
    NES_TRY(nes_check_size(part->path, n_cells, n_features, 0, error));
    part->format = nes_text_gzipped(text) ? "Matrix Market, gzip" : "Matrix Market";
    return nes_part_convert(
        part, &(nes_conversion){n_cells, n_features, .context = &file, .fill = read_entries},
        error);
}

nes_status nes_open_market(nes_part *part, nes_error *error)
{
    nes_text *text;
    nes_status status = nes_text_open(part->job, part->path, &text, error);
    if (status == NES_OK)
        status = read_matrix(part, text, error);
    nes_text_close(text);
    return status;
}
