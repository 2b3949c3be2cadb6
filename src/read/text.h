/* Text files, plain or gzipped: line by line, field by field, or in parallel pieces. */
#ifndef NES_READ_TEXT_H
#define NES_READ_TEXT_H

#include "read/spool.h"

/* Bytes that are not the caller's. */
typedef struct nes_slice {
    const char *first, *end;
} nes_slice;

static inline size_t nes_slice_size(nes_slice slice)
{
    return (size_t)(slice.end - slice.first);
}

/* For "%.*s" in a message. */
#define NES_QUOTE(slice) (int)NES_MIN(nes_slice_size(slice), 60), (slice).first

typedef struct nes_text nes_text;

/* Skips a byte-order mark, and refuses what is plainly not UTF-8 text. Close it even on failure. */
NES_MUST_USE nes_status nes_text_open(nes_job *job, const char *path, nes_text **text,
                                      nes_error *error);
void nes_text_close(nes_text *text);
bool nes_text_gzipped(const nes_text *text);
/* Lends the next line, without its ending, until the next call. At the end `first` is NULL. */
NES_MUST_USE nes_status nes_text_line(nes_text *text, nes_slice *line, nes_error *error);
/* Of the line that was lent last, from 1. */
int64_t nes_text_line_number(const nes_text *text);
/* Puts the path and a line's number before the message of a bad input. Returns `status`. */
nes_status nes_blame_line(const char *path, int64_t line, nes_status status, nes_error *error);
/* The same for the line that was lent last. */
nes_status nes_text_blame(const nes_text *text, nes_status status, nes_error *error);

/* Some whole lines, and what a parser makes of them. */
typedef struct nes_piece {
    nes_slice lines; /* each ends with '\n', and 8 more bytes are readable */
    int64_t n_lines; /* finished; after a failure, those before the line at fault */
    int64_t n_rows;
    nes_entry *entries; /* with room for one in every two bytes */
    int64_t n_entries;
    nes_names labels[2];
} nes_piece;

typedef nes_status nes_piece_function(void *context, nes_piece *piece, nes_error *error);

/* Cuts the rest of the file into pieces; `parse`s them in parallel and `commit`s them in order.
 * The messages of `parse` get the path and the line's number in front. */
NES_MUST_USE nes_status nes_text_parse(nes_text *text, nes_piece_function *parse,
                                       nes_piece_function *commit, void *context, nes_error *error);

/* Whether a line has only blanks, quotes and separators, as a spreadsheet saves an empty row. */
bool nes_is_empty_row(nes_slice line);

/* Takes the first field off `line`, without the blanks and quotes around it. After the last,
 * line->first is NULL. The separator ' ' stands for any run of blanks. A doubled quote inside
 * quotes stays doubled, and sets `escaped`. */
typedef struct nes_field {
    nes_slice text;
    bool escaped, unclosed;
} nes_field;

nes_field nes_take_field(nes_slice *line, char separator);
/* Appends a field as a name, which must be UTF-8 and within the limit. */
NES_MUST_USE nes_status nes_add_field(nes_names *names, nes_field field, nes_error *error);
bool nes_is_number(nes_slice text, char point, double *value);

#endif
