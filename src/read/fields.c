/* The fields of one line, quoted as in RFC 4180. */
#include "read/bounds.h"
#include "read/decimal.h"
#include "read/text.h"

static bool is_blank(char c, char separator)
{
    return c == ' ' || c == '\r' || (c == '\t' && separator != '\t');
}

static const char *skip_blanks(const char *at, const char *end, char separator)
{
    while (at < end && is_blank(*at, separator))
        at++;
    return at;
}

static const char *find_separator(const char *at, const char *end, char separator)
{
    while (at < end && *at != separator && !(separator == ' ' && *at == '\t'))
        at++;
    return at;
}

bool nes_is_empty_row(nes_slice line)
{
    while (line.first < line.end && *line.first && strchr(" \t\r,;|\"", *line.first))
        line.first++;
    return line.first == line.end;
}

nes_field nes_take_field(nes_slice *line, char separator)
{
    const char *first = skip_blanks(line->first, line->end, separator), *at = first;
    const char *end = line->end, *close = NULL;
    nes_field field = {0};
    if (at < end && *at == '"') {
        for (at++;
             (close = memchr(at, '"', (size_t)(end - at))) && close + 1 < end && close[1] == '"';
             at = close + 2)
            field.escaped = true;
        field.unclosed = !close;
        at = close ? close : end;
    }
    at = find_separator(at, end, separator);
    field.text = (nes_slice){first, at};
    while (field.text.end > first && is_blank(field.text.end[-1], separator))
        field.text.end--;
    if (close && close + 1 == field.text.end)
        field.text = (nes_slice){first + 1, close};
    else
        field.escaped = false;
    line->first = at < end ? at + 1 : NULL;
    return field;
}

nes_status nes_add_field(nes_names *names, nes_field field, nes_error *error)
{
    size_t size = nes_slice_size(field.text);
    if (!nes_is_utf8(field.text.first, size) || memchr(field.text.first, 0, size))
        return NES_FAIL(error, NES_BAD_INPUT, "a name is not UTF-8 text; save the file as UTF-8");
    if (field.unclosed)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "the quote of %.*s is not closed; a name cannot hold a line break",
                        NES_QUOTE(field.text));
    if (size > NES_MAX_NAME_BYTES)
        return NES_FAIL(error, NES_BAD_INPUT, "the name \"%.*s...\" is over the limit of %d bytes",
                        NES_QUOTE(field.text), NES_MAX_NAME_BYTES);
    if (!field.escaped)
        return nes_names_add(names, field.text.first, size, error);
    char name[NES_MAX_NAME_BYTES];
    size = 0;
    for (const char *at = field.text.first; at < field.text.end; at += 1 + (*at == '"'))
        name[size++] = *at;
    return nes_names_add(names, name, size, error);
}

bool nes_is_number(nes_slice text, char point, double *value)
{
    return text.first < text.end && nes_parse_real(text.first, text.end, point, value) == text.end;
}
