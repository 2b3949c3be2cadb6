/* Conversion loops, plain enough for the compiler to vectorise. */
#include "read/convert.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

size_t nes_type_bytes(nes_type type)
{
    static const size_t bytes[] = {4, 8, 2, 1, 2, 4, 8, 1, 2, 4, 8};
    return bytes[type];
}

static inline float half_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU, bits = magnitude << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    value = magnitude >= 0x7c00U ? (magnitude > 0x7c00U ? NAN : INFINITY) : value * 0x1p112F;
    return half & 0x8000U ? -value : value;
}

#define AS_IS(x) (x)
#define FROM_SIGNED(x) ((uint64_t)(int64_t)(x))
#define FROM_REAL(x) \
    ((x) >= 0 && (x) < 0x1p62 && (x) == trunc((double)(x)) ? (uint64_t)(x) : UINT64_MAX)
#define FROM_HALF(x) FROM_REAL(half_to_float(x))

#define EACH(stored, target, expression)                       \
    for (int64_t i = 0; i < count; i++) {                      \
        stored x;                                              \
        memcpy(&x, (const char *)in + i * sizeof x, sizeof x); \
        ((target *)out)[i] = (target)(expression);             \
    }

/* `whole` gives the number as a uint64_t, huge if it is negative or a fraction. */
#define CASE(type, stored, real, whole)                                    \
    case type:                                                             \
        if (to == NES_FLOAT32)                                             \
            EACH(stored, float, real(x))                                   \
        else if (to == NES_UINT32)                                         \
            EACH(stored, uint32_t, whole(x) >> 32 ? UINT32_MAX : whole(x)) \
        else                                                               \
            EACH(stored, int64_t, whole(x) >> 63 ? UINT64_MAX : whole(x))  \
        break

NES_VECTORISED void nes_convert(const void *restrict in, nes_type from, int64_t count, nes_type to,
                                void *restrict out)
{
    switch (from) {
        CASE(NES_FLOAT32, float, AS_IS, FROM_REAL);
        CASE(NES_FLOAT64, double, AS_IS, FROM_REAL);
        CASE(NES_FLOAT16, uint16_t, half_to_float, FROM_HALF);
        CASE(NES_INT8, int8_t, AS_IS, FROM_SIGNED);
        CASE(NES_INT16, int16_t, AS_IS, FROM_SIGNED);
        CASE(NES_INT32, int32_t, AS_IS, FROM_SIGNED);
        CASE(NES_INT64, int64_t, AS_IS, FROM_SIGNED);
        CASE(NES_UINT8, uint8_t, AS_IS, (uint64_t));
        CASE(NES_UINT16, uint16_t, AS_IS, (uint64_t));
        CASE(NES_UINT32, uint32_t, AS_IS, (uint64_t));
        CASE(NES_UINT64, uint64_t, AS_IS, AS_IS);
    }
}

static inline void interleave(const uint8_t *restrict in, int64_t stride, int width, int64_t count,
                              uint8_t *restrict out)
{
    for (int64_t i = 0; i < count; i++)
        for (int plane = 0; plane < width; plane++)
            out[i * width + plane] = in[plane * stride + i];
}

static inline bool all_zero(const uint8_t *bytes, int64_t count)
{
    uint8_t any = 0;
    for (int64_t i = 0; i < count; i++)
        any |= bytes[i];
    return !any;
}

NES_VECTORISED void nes_convert_shuffled(const uint8_t *in, int64_t stride, nes_type from,
                                         int64_t count, nes_type to, void *out)
{
    enum { TILE = 2048 };
    uint8_t tile[TILE * 8];
    for (int64_t at = 0; at < count; at += TILE) {
        int64_t n = NES_MIN(TILE, count - at);
        int width = (int)nes_type_bytes(from);
        /* Counts and gene indices rarely need their upper planes. */
        nes_type narrow = from;
        while (from >= NES_INT8 && width > 2) {
            bool unused = true;
            for (int plane = width / 2; plane < width; plane++)
                unused &= all_zero(in + plane * stride + at, n);
            if (!unused)
                break;
            width /= 2;
            narrow = width == 4 ? NES_UINT32 : NES_UINT16;
        }
        if (width == 1)
            interleave(in + at, stride, 1, n, tile);
        else if (width == 2)
            interleave(in + at, stride, 2, n, tile);
        else if (width == 4)
            interleave(in + at, stride, 4, n, tile);
        else
            interleave(in + at, stride, 8, n, tile);
        nes_convert(tile, narrow, n, to, (char *)out + at * nes_type_bytes(to));
    }
}

NES_VECTORISED int64_t nes_find_out_of_range(const uint32_t *indices, int64_t count, uint32_t limit)
{
    uint32_t top = 0;
    for (int64_t i = 0; i < count; i++)
        top = NES_MAX(top, indices[i]);
    for (int64_t i = 0; top >= limit && i < count; i++)
        if (indices[i] >= limit)
            return i;
    return -1;
}

NES_VECTORISED int64_t nes_gather_nonzeros(const float *values, int64_t count, uint32_t *positions,
                                           float *kept)
{
    int64_t n_kept = 0;
    for (int64_t first = 0; first < count; first += 32) {
        uint32_t mask = 0, width = (uint32_t)NES_MIN(count - first, 32);
        for (uint32_t i = 0; i < width; i++)
            mask |= (uint32_t)(values[first + i] != 0) << i;
        for (; mask; mask &= mask - 1) {
            int64_t at = first + __builtin_ctz(mask);
            positions[n_kept] = (uint32_t)at;
            kept[n_kept++] = values[at];
        }
    }
    return n_kept;
}
