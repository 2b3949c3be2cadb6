/* Every input, whatever its format, as one matrix of cells that is read in blocks.
 *
 * Blocks are canonical: within a cell the features ascend, repeats are summed, and zeros are left
 * out; every value is finite. So the same numbers give the same blocks from any format. */
#ifndef NES_READ_SOURCE_H
#define NES_READ_SOURCE_H

#include "base/names.h"
#include "job/job.h"

/* The unit of work of every pass over the cells. Sums are formed span by span and added in order,
 * which makes them independent of the number of threads. */
enum { NES_SPAN_CELLS = 1024 };

typedef struct nes_span {
    int64_t first, end;
} nes_span;

/* Piece number `index` of `count` items that are cut into pieces of `size`. */
static inline nes_span nes_piece_of(int64_t index, int64_t size, int64_t count)
{
    return (nes_span){index * size, NES_MIN((index + 1) * size, count)};
}

static inline nes_span nes_span_of(int64_t index, int64_t n_cells)
{
    return nes_piece_of(index, NES_SPAN_CELLS, n_cells);
}

/* Cell first + i has the entries offsets[i] to offsets[i + 1]; offsets[0] is 0. */
typedef struct nes_block {
    int64_t first, n_cells;
    int64_t *offsets;
    uint32_t *features;
    float *values;
} nes_block;

/* How messages name a matrix in the caller's memory. */
#define NES_ARRAY_NAME "the array"

/* Checks such a matrix far enough to tell how many values it stores. */
NES_MUST_USE nes_status nes_count_values(const nes_matrix *matrix, int64_t *count,
                                         nes_error *error);

typedef struct nes_source nes_source;

/* Fixed once the source is open. */
typedef struct nes_source_facts {
    const char *name;   /* for messages: the path, or a phrase for several inputs or an array */
    const char *format; /* for people, such as "10x HDF5 v3, gzip" */
    int64_t n_cells;    /* below 2^31 */
    int64_t n_features;
    int64_t n_entries;                /* stored entries, to plan by: at least the non-zeros */
    int64_t held_bytes, cursor_bytes; /* memory of the open source, and of each cursor */
    /* n_features of each, or none where the input names no features. An input with one kind of
     * name gives it as both. */
    nes_names feature_ids, feature_names;
} nes_source_facts;

/* Recognises the format by content, follows the job's reading settings, and says what it chose
 * and left out. Gene-major and text inputs are rewritten to the job's scratch folder here. The
 * job must outlive the source. */
NES_MUST_USE nes_status nes_source_open(nes_job *job, const nes_input *input, nes_source **source,
                                        nes_error *error);

typedef enum nes_duty {
    NES_CONVERT_ALONE, /* into a scratch file */
    NES_CONVERT_AND_KEEP,
    NES_LEAVE_CONVERTING /* to another process: the opening ends with NES_STOPPED */
} nes_duty;

/* Where rewritten inputs outlive the process, and what to do about one that is not there. */
typedef struct nes_keeping {
    nes_path folder; /* empty for nowhere */
    uint64_t key;    /* names the inputs and the reading settings */
    nes_duty duty;
} nes_keeping;

/* Like nes_source_open, but takes what an earlier attempt has rewritten, if that is sound. */
NES_MUST_USE nes_status nes_source_open_kept(nes_job *job, const nes_input *input,
                                             const nes_keeping *keeping, nes_source **source,
                                             nes_error *error);
/* Removes the folder and what was kept in it. */
void nes_forget_kept(const nes_keeping *keeping);

void nes_source_close(nes_source *source);
const nes_source_facts *nes_source_describe(const nes_source *source);

/* One thread's way into a source. Any number may read at once. */
typedef struct nes_cursor nes_cursor;

typedef nes_status nes_block_function(void *context, const nes_block *block, nes_error *error);

NES_MUST_USE nes_status nes_cursor_open(const nes_source *source, nes_cursor **cursor,
                                        nes_error *error);
void nes_cursor_close(nes_cursor *cursor);
/* Lends the cells of `span` to `visit`, in order, in blocks of bounded size; `visit` may change
 * the values. Meanwhile it starts reading `ahead`, which may be empty. */
NES_MUST_USE nes_status nes_cursor_read(nes_cursor *cursor, nes_span span, nes_span ahead,
                                        nes_block_function *visit, void *context, nes_error *error);

/* Cell names and annotations are read on demand, by one thread at a time. */

/* Replaces the contents of `names`. Names are unique; cells that have none get their row number. */
NES_MUST_USE nes_status nes_source_cell_names(nes_source *source, nes_span span, nes_names *names,
                                              nes_error *error);

typedef enum nes_annotation_kind {
    NES_CATEGORIES, /* codes into categories; -1 is missing */
    NES_TEXT,       /* the same, for a column that was stored as strings */
    NES_BOOLEANS,   /* codes 0 and 1; -1 is missing */
    NES_INTEGERS,   /* integers; NES_MISSING_INTEGER is missing */
    NES_REALS       /* reals; NaN is missing */
} nes_annotation_kind;

#define NES_MISSING_INTEGER INT64_MIN

/* One value per cell, in the array that suits the kind. Starts as {0}. */
typedef struct nes_annotation {
    nes_annotation_kind kind;
    bool ordered;
    nes_names categories;
    int32_t *codes;
    int64_t *integers;
    double *reals;
    nes_arena arena;
} nes_annotation;

const nes_names *nes_source_annotations(const nes_source *source);
NES_MUST_USE nes_status nes_source_annotation(nes_source *source, int64_t index,
                                              nes_annotation *annotation, nes_error *error);
void nes_annotation_free(nes_annotation *annotation);

#endif
