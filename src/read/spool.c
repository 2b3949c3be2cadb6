/* Each bucket of 256 cells fills a page in memory; a full page goes to the end of a scratch file
 * and joins the bucket's chain. Reading a bucket follows the chain and deals the entries out to
 * their cells. So every entry is written once, and time is linear whatever the order.
 *
 * An entry's first word has, from the lowest bit: its cell in the bucket (8 bits), a flag (1), and
 * either its feature (23), with its value in a second word, or, with the flag set, its feature (16)
 * and a small count (7). */
#include "read/spool_state.h"

#include "read/bounds.h"
#include "shapes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

/* In words. More memory than is ample gains no speed. */
enum { SMALLEST_PAGE = 512, AMPLE_PAGE = 1 << 12, AMPLE_POOL = 1 << 23 };
enum { PAGES_IF_ORDERED = 64, TILE = 1024, SHORT = 1 << 8, FEATURE_AT = 9, COUNT_AT = 25 };

static nes_status grow_zeroed(nes_buffer *buffer, size_t size, nes_error *error)
{
    size_t old = buffer->size;
    NES_TRY(nes_buffer_resize(buffer, size, error));
    memset((char *)buffer->data + old, 0, size - old);
    return NES_OK;
}

nes_status nes_spool_reserve(nes_spool *spool, int64_t n_cells, nes_error *error)
{
    if (n_cells < spool->n_cells)
        return NES_OK;
    NES_TRY(nes_check_size(spool->name, NES_MAX(n_cells, 1), 1, 0, error));
    NES_TRY(nes_check_memory(spool->job, spool->name, 9 * n_cells, error));
    spool->n_cells = n_cells;
    NES_TRY(grow_zeroed(&spool->offsets, (size_t)(n_cells + 1) * sizeof(int64_t), error));
    return grow_zeroed(&spool->buckets,
                       (size_t)nes_divide_up(n_cells, NES_BUCKET_CELLS) * sizeof(nes_bucket),
                       error);
}

nes_status nes_spool_open(const nes_job *job, const char *name, int64_t n_cells, nes_spool **spool,
                          nes_error *error)
{
    nes_spool *self = *spool = calloc(1, sizeof *self);
    if (!self)
        return NES_FAIL_MEMORY(error);
    *self = (nes_spool){.job = job, .name = name, .fd = -1};
    NES_TRY(nes_spool_reserve(self, n_cells, error));
    NES_TRY(grow_zeroed(&self->pieces, sizeof(nes_spool_piece), error));
    int64_t n_buckets = n_cells ? nes_divide_up(n_cells, NES_BUCKET_CELLS) : PAGES_IF_ORDERED;
    int64_t room = job->budget_bytes / 4 / (int64_t)sizeof *self->pool;
    int64_t ample = NES_CLAMP(AMPLE_POOL / n_buckets, AMPLE_PAGE, NES_SPOOL_PAGE);
    self->page_words = NES_CLAMP(room / n_buckets, SMALLEST_PAGE, ample);
    self->n_pages = NES_CLAMP(room / self->page_words, 1, n_buckets);
    size_t pool_bytes = (size_t)(self->n_pages * self->page_words) * sizeof *self->pool;
    self->pool = nes_will_fill(malloc(pool_bytes), pool_bytes);
    if (!self->pool)
        return NES_FAIL_MEMORY(error);
    return nes_open_scratch(job->scratch.text, &self->fd, error);
}

void nes_spool_close(nes_spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    nes_buffer_free(&spool->offsets);
    nes_buffer_free(&spool->buckets);
    nes_buffer_free(&spool->pieces);
    free(spool->pool);
    free(spool);
}

static nes_status write_page(nes_spool *spool, nes_bucket *owner, nes_error *error)
{
    uint32_t *page = owner->end - spool->page_words;
    nes_spool_piece written = {spool->n_written, (int32_t)(owner->at - page), 0};
    uint32_t number = (uint32_t)(spool->pieces.size / sizeof written);
    NES_TRY(nes_check_memory(spool->job, spool->name, 2 * (int64_t)spool->pieces.size, error));
    NES_TRY(nes_write_at(spool->fd, page, (size_t)written.count * sizeof *page,
                         written.start * (int64_t)sizeof *page, spool->job->scratch.text, error));
    if (spool->kept)
        spool->checksum =
            XXH3_64bits_withSeed(page, (size_t)written.count * sizeof *page, spool->checksum);
    NES_TRY(nes_buffer_append(&spool->pieces, &written, sizeof written, error));
    *(owner->tail ? &((nes_spool_piece *)spool->pieces.data)[owner->tail].next : &owner->head) =
        number;
    owner->tail = number;
    owner->at = page;
    spool->n_written += written.count;
    return NES_OK;
}

static nes_status empty_pool(nes_spool *spool, nes_error *error)
{
    nes_bucket *buckets = spool->buckets.data;
    for (size_t i = 0; i < spool->buckets.size / sizeof *buckets; i++) {
        if (buckets[i].end)
            NES_TRY(write_page(spool, &buckets[i], error));
        buckets[i].at = buckets[i].end = NULL;
    }
    spool->n_pages_used = 0;
    return NES_OK;
}

static nes_status make_room(nes_spool *spool, nes_bucket *owner, nes_error *error)
{
    if (owner->end)
        return write_page(spool, owner, error);
    if (spool->n_pages_used == spool->n_pages)
        NES_TRY(empty_pool(spool, error));
    owner->at = spool->pool + spool->n_pages_used++ * spool->page_words;
    owner->end = owner->at + spool->page_words;
    return NES_OK;
}

NES_VECTORISED static void encode(const nes_entry *restrict entries, int count,
                                  uint32_t *restrict words)
{
    for (int i = 0; i < count; i++) {
        nes_entry entry = entries[i];
        /* Adding 2^23 leaves a whole number in the lowest bits. */
        uint32_t bits = nes_float_bits(entry.value + 0x1p23F);
        uint32_t fits =
            (entry.feature <= UINT16_MAX) & (entry.value == (float)(int32_t)(bits & 127));
        words[i] = entry.feature << FEATURE_AT | entry.cell % NES_BUCKET_CELLS |
                   (-fits & (bits << COUNT_AT | SHORT));
    }
}

nes_status nes_spool_add(nes_spool *spool, const nes_entry *entries, int64_t count,
                         nes_error *error)
{
    nes_bucket *buckets = spool->buckets.data;
    int64_t *counts = (int64_t *)spool->offsets.data + 1;
    for (; count > 0; entries += TILE, count -= TILE) {
        uint32_t words[TILE];
        int n = (int)NES_MIN(count, TILE);
        encode(entries, n, words);
        for (int64_t i = 0; i < n;) {
            uint32_t number = entries[i].cell / NES_BUCKET_CELLS;
            nes_bucket *owner = &buckets[number];
            if (!owner->end || owner->end - owner->at < 2)
                NES_TRY(make_room(spool, owner, error));
            uint32_t *at = owner->at;
            int64_t most = NES_MIN(i + (owner->end - at) / 2, n);
            do {
                counts[entries[i].cell]++;
                *at++ = words[i];
                if (!(words[i] & SHORT))
                    *at++ = nes_float_bits(entries[i].value);
            } while (++i < most && entries[i].cell / NES_BUCKET_CELLS == number);
            owner->at = at;
            __builtin_prefetch(at + 16);
            __builtin_prefetch(at + 32);
        }
    }
    return NES_OK;
}

nes_status nes_spool_finish(nes_spool *spool, nes_error *error)
{
    NES_TRY(empty_pool(spool, error));
    free(spool->pool);
    spool->pool = NULL;
    int64_t *sums = spool->offsets.data;
    for (int64_t cell = 0; cell < spool->n_cells; cell++)
        sums[cell + 1] += sums[cell];
    return NES_OK;
}

const int64_t *nes_spool_offsets(const nes_spool *spool, int64_t *n_cells)
{
    *n_cells = spool->n_cells;
    return spool->offsets.data;
}

int64_t nes_spool_held_bytes(const nes_spool *spool)
{
    return (int64_t)(spool->buckets.size + spool->pieces.size);
}

/* Hands the words of a page to the block's cells. A short entry stays one word, which halves the
 * places in memory that are being written to at once. */
static void deal(const uint32_t *page, int32_t count, const nes_block *block, int64_t *places)
{
    uint32_t *words = block->features;
    float *values = block->values;
    uint32_t first = (uint32_t)(block->first % NES_BUCKET_CELLS);
    uint32_t n_cells = (uint32_t)block->n_cells;
    for (const uint32_t *end = page + count; page < end;) {
        uint32_t word = *page++, cell = word % NES_BUCKET_CELLS - first;
        if (cell >= n_cells) {
            page += !(word & SHORT);
            continue;
        }
        int64_t place = places[cell]++;
        words[place] = word;
        __builtin_prefetch(words + place + 16);
        if (!(word & SHORT))
            memcpy(values + place, page++, sizeof *values);
    }
}

/* Turns the dealt words into features, and those of short entries into values too. */
NES_VECTORISED static void decode(uint32_t *restrict words, float *restrict values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t word = words[i], is_short = word & SHORT ? UINT32_MAX : 0;
        uint32_t small = nes_float_bits((float)(int32_t)(word >> COUNT_AT));
        values[i] = nes_bits_float((small & is_short) | (nes_float_bits(values[i]) & ~is_short));
        words[i] = word >> FEATURE_AT & ~(is_short << 16);
    }
}

nes_status nes_spool_read(const nes_spool *spool, nes_block *block, uint32_t *page,
                          nes_error *error)
{
    const nes_spool_piece *pieces = spool->pieces.data;
    int64_t places[NES_BUCKET_CELLS];
    memcpy(places, block->offsets, (size_t)block->n_cells * sizeof *places);
    uint32_t head = ((const nes_bucket *)spool->buckets.data)[block->first / NES_BUCKET_CELLS].head;
    for (const nes_spool_piece *at = pieces + head; at != pieces; at = pieces + at->next) {
        NES_TRY(nes_read_at(spool->fd, page, (size_t)at->count * sizeof *page,
                            at->start * (int64_t)sizeof *page, spool->job->scratch.text, error));
        deal(page, at->count, block, places);
    }
    decode(block->features, block->values, block->offsets[block->n_cells]);
    return NES_OK;
}
