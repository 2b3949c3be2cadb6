/* One input, open. A format fills the first half of a part; the source then chooses its features
 * and cells. Whatever the format, `matrix` has the cells in its rows. */
#ifndef NES_READ_PART_H
#define NES_READ_PART_H

#include "read/canonical.h"
#include "read/stored.h"

/* Starts as {0}, with its first four members. Lists that the input lacks stay empty. */
typedef struct nes_part {
    nes_job *job;
    const char *path;
    int number; /* among the inputs, from 1 */
    const nes_keeping *keeping;
    const char *format;
    nes_stored matrix;
    nes_names feature_ids, feature_names, feature_types, genomes;
    bool genome_applied, use_applied;
    bool has_entities;            /* its names need nes_decode_entities */
    nes_names cell_names;         /* in memory, or else ... */
    hid_t name_dataset;           /* ... in this dataset, */
    const char *name_field;       /* or in this field of it, */
    const char *const *name_list; /* or the caller's */
    hid_t file, cell_table;       /* see columns.h */
    nes_names annotations;        /* columns of cell_table */

    const nes_source_facts *source;
    uint32_t *feature_map; /* see nes_canon */
    int32_t *kept;         /* the rows that are cells, ascending; NULL for all */
    int64_t n_cells;
    int64_t first; /* the source's number for its first cell */
    nes_arena arena;
} nes_part;

/* Recognises the format of `path` and opens it. */
NES_MUST_USE nes_status nes_part_open(nes_part *part, nes_error *error);
NES_MUST_USE nes_status nes_part_open_matrix(nes_part *part, const nes_matrix *matrix,
                                             nes_error *error);
void nes_part_close(nes_part *part);

/* The formats. Those in HDF5 find part->file open. */
bool nes_is_tenx(hid_t file);
NES_MUST_USE nes_status nes_open_tenx(nes_part *part, nes_error *error);
NES_MUST_USE nes_status nes_open_h5ad(nes_part *part, nes_error *error);
NES_MUST_USE nes_status nes_open_loom(nes_part *part, nes_error *error);
NES_MUST_USE nes_status nes_open_market(nes_part *part, nes_error *error);
NES_MUST_USE nes_status nes_open_table(nes_part *part, nes_error *error);
/* `start` is the file's first bytes, followed by at least 16 NULs. */
NES_MUST_USE nes_status nes_open_npy(nes_part *part, const char *start, int64_t file_bytes,
                                     nes_error *error);

/* Loom keeps characters beyond ASCII as XML entities. Decodes the names from `first` on. */
void nes_decode_entities(nes_names *names, int64_t first);

static inline int64_t nes_part_row(const nes_part *part, int64_t cell)
{
    return part->kept ? part->kept[cell] : cell;
}

/* Those of the source's `cells` that are the part's, by its own numbers. */
static inline nes_span nes_part_cells(const nes_part *part, nes_span cells)
{
    return (nes_span){NES_MAX(cells.first - part->first, 0),
                      NES_MIN(cells.end - part->first, part->n_cells)};
}

/* Appends a caller's list, which may be NULL or hold NULLs. */
NES_MUST_USE nes_status nes_copy_names(const char *const *list, int64_t count, nes_names *names,
                                       nes_error *error);
bool nes_part_has_names(const nes_part *part);
/* Appends the names of stored rows, or their numbers. */
NES_MUST_USE nes_status nes_part_row_names(const nes_part *part, nes_span rows, nes_names *names,
                                           nes_error *error);

/* One thread's way to a part's canonical blocks. Starts as {0}. */
typedef struct nes_part_reader {
    const nes_part *part;
    nes_stored_reader stored;
    nes_canon canon;
} nes_part_reader;

NES_MUST_USE nes_status nes_part_reader_open(nes_part_reader *reader, const nes_part *part,
                                             nes_error *error);
void nes_part_reader_close(nes_part_reader *reader);
/* Like nes_cursor_read, for spans of the part's cells. Blocks carry the source's numbers. */
NES_MUST_USE nes_status nes_part_read(nes_part_reader *reader, nes_span cells, nes_span ahead,
                                      nes_block_function *visit, void *context, nes_error *error);

#endif
