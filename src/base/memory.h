/* Arenas, which own a group of arrays, and buffers, which grow. Both start as {0}. */
#ifndef NES_BASE_MEMORY_H
#define NES_BASE_MEMORY_H

#include "base/error.h"

#define NES_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NES_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NES_CLAMP(x, low, high) NES_MIN(NES_MAX(x, low), high)
#define NES_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NES_MIB ((int64_t)1 << 20)

/* For plain loops outside the kernels: the compiler also builds an AVX2 copy, chosen at load. */
#if defined(__x86_64__) && !defined(__clang__)
#define NES_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define NES_VECTORISED
#endif

static inline int64_t nes_divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t nes_round_up(int64_t a, int64_t multiple)
{
    return nes_divide_up(a, multiple) * multiple;
}

/* Take several arrays, then look at `failed` once. */
typedef struct nes_arena {
    struct nes_arena_piece *pieces;
    bool failed;
} nes_arena;

/* Zeroed and aligned to 64 bytes; NULL, with `failed` set, when memory runs out. */
void *nes_arena_take(nes_arena *arena, int64_t count, size_t item_bytes);
/* For a large array that will be filled whole: huge pages, if the system has them. Returns it. */
void *nes_will_fill(void *array, size_t size);
/* Frees one array ahead of the rest. */
void nes_arena_drop(nes_arena *arena, const void *array);
/* `array`, which may be NULL, if it holds `count` items; else a new one in its stead. */
void *nes_arena_reserve(nes_arena *arena, void *array, int64_t count, size_t item_bytes);
void nes_arena_free(nes_arena *arena);
NES_PRINTF(2) char *nes_arena_format(nes_arena *arena, const char *format, ...);

#define NES_NEW(arena, type, count) ((type *)nes_arena_take(arena, count, sizeof(type)))
#define NES_NEW_FILLED(arena, type, count) \
    ((type *)nes_will_fill(NES_NEW(arena, type, count), (size_t)(count) * sizeof(type)))
#define NES_RESERVE(arena, array, count) \
    ((array) = nes_arena_reserve(arena, array, count, sizeof *(array)))
#define NES_CHECK_ARENA(arena, error) ((arena)->failed ? NES_FAIL_MEMORY(error) : NES_OK)

typedef struct nes_buffer {
    void *data;
    size_t size, capacity;
} nes_buffer;

/* Sets `size`, keeping the contents; new bytes are undefined. `data` is then never NULL. */
NES_MUST_USE nes_status nes_buffer_resize(nes_buffer *buffer, size_t size, nes_error *error);
NES_MUST_USE nes_status nes_buffer_append(nes_buffer *buffer, const void *bytes, size_t size,
                                          nes_error *error);
void nes_buffer_free(nes_buffer *buffer);

#endif
