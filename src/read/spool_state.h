/* What spool.c works on, and keep.c saves and restores. */
#ifndef NES_READ_SPOOL_STATE_H
#define NES_READ_SPOOL_STATE_H

#include "read/spool.h"

typedef struct nes_spool_piece {
    int64_t start; /* in words */
    int32_t count;
    uint32_t next; /* 0 ends a chain, so piece 0 is unused */
} nes_spool_piece;

typedef struct nes_bucket {
    uint32_t *at, *end; /* the free part of its page; both NULL if it has none */
    uint32_t head, tail;
} nes_bucket;

struct nes_spool {
    const nes_job *job;
    const char *name;
    int fd;
    bool kept;
    uint64_t checksum; /* if it is kept: of the pieces, in order */
    int64_t n_cells, n_written;
    nes_buffer offsets; /* until the end, offsets[cell + 1] counts the cell's entries */
    nes_buffer buckets, pieces;
    uint32_t *pool;
    int64_t page_words, n_pages, n_pages_used;
};

#endif
