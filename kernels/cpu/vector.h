/* The vector vocabulary, and the only place that knows instruction sets. The other files of this
 * folder are built once for each, with NES_LEVEL as the suffix of their symbols. */
#ifndef NES_KERNELS_CPU_VECTOR_H
#define NES_KERNELS_CPU_VECTOR_H

#include "shapes.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define NATIVE(name) _mm512_##name
typedef __m512i native_ints;
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define LANES 8
#define NATIVE(name) _mm256_##name
typedef __m256i native_ints;
#else
#define LANES 4
#ifdef __SSE2__
#include <emmintrin.h>
#endif
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t ivec __attribute__((vector_size(LANES * 4)));
typedef uint32_t uvec __attribute__((vector_size(LANES * 4)));
typedef uint64_t key_vec __attribute__((vector_size(LANES * 4)));

INLINE vec v_set(float x)
{
    return x - (vec){0};
}

INLINE vec v_load(const void *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void v_store(float *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

/* All ones in the first `count` lanes. */
INLINE ivec v_first(int32_t count)
{
    static const int32_t lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ivec)v_load(lane_numbers) < count;
}

/* Zero where the mask is not set. */
INLINE vec v_keep(ivec mask, vec v)
{
    return (vec)(mask & (ivec)v);
}

#ifdef NATIVE
#define v_fma(a, b, c) ((vec)NATIVE(fmadd_ps)(a, b, c))
#define v_max(a, b) ((vec)NATIVE(max_ps)(a, b))
#define v_min(a, b) ((vec)NATIVE(min_ps)(a, b))
#else
#define v_min(a, b) (-v_max(-(a), -(b)))
#define v_fma(a, b, c) ((a) * (b) + (c))
INLINE vec v_max(vec a, vec b)
{
    return v_keep(a > b, a) + v_keep(~(a > b), b);
}
#endif

/* Each lane holds two 16-bit numbers; this is the dot product of those of a and b. */
#ifdef NATIVE
#define v_dot_pairs(a, b) ((ivec)NATIVE(madd_epi16)((native_ints)(a), (native_ints)(b)))
#elif defined(__SSE2__)
#define v_dot_pairs(a, b) ((ivec)_mm_madd_epi16((__m128i)(a), (__m128i)(b)))
#else
INLINE ivec v_dot_pairs(ivec a, ivec b)
{
    return ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16) + (a >> 16) * (b >> 16);
}
#endif

/* v_reciprocal is good to 12 bits. v_not_above has a bit for each lane where a > b is false.
 * v_load_first reads only the first `count` floats, at most LANES, and gives zeros for the rest. */
#if LANES == 16
#define v_reciprocal(v) ((vec)_mm512_rcp14_ps(v))
#define v_not_above(a, b) ((unsigned)_mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ))
#define v_load_first(from, count) ((vec)_mm512_maskz_loadu_ps((1U << (count)) - 1, from))
#define v_widen(from) ((ivec)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(from))))
#define v_sum(v) _mm512_reduce_add_ps(v)
#elif LANES == 8
#define v_reciprocal(v) ((vec)_mm256_rcp_ps(v))
#define v_not_above(a, b) ((unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NGT_UQ)))
#define v_load_first(from, count) ((vec)_mm256_maskload_ps(from, (__m256i)v_first(count)))
#define v_widen(from) ((ivec)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(from))))
INLINE float v_sum(vec v)
{
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}
#else
#define v_reciprocal(v) (1.0F / (v))
#define v_widen(from) ((ivec){(from)[0], (from)[1], (from)[2], (from)[3]})
INLINE vec v_load_first(const float *from, int count)
{
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                 count > 3 ? from[3] : 0};
}
INLINE unsigned v_not_above(vec a, vec b)
{
    ivec bits = ~(a > b) & (ivec){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}
INLINE float v_sum(vec v)
{
    return (v[0] + v[2]) + (v[1] + v[3]);
}
#endif

INLINE float v_greatest(vec v)
{
#if LANES == 16
    return _mm512_reduce_max_ps(v);
#else
    float greatest = v[0];
    UNROLLED_FOR (int lane = 1; lane < LANES; lane++)
        greatest = v[lane] > greatest ? v[lane] : greatest;
    return greatest;
#endif
}

/* What a vector of a sorted list holds once `key` is inserted. It follows the vector `before`. */
INLINE key_vec v_insert_key(uint64_t key, key_vec before, key_vec own)
{
    key_vec keys = (key_vec){0} + key;
#if LANES == 16
    return (key_vec)_mm512_max_epu64(_mm512_min_epu64((__m512i)keys, (__m512i)own),
                                     _mm512_alignr_epi64((__m512i)own, (__m512i)before, 7));
#else
#if LANES == 8
    key_vec shifted = __builtin_shufflevector(before, own, 3, 4, 5, 6);
#else
    key_vec shifted = {before[1], own[0]};
#endif
    return own ^ ((own ^ keys) & (key_vec)(keys < own)) ^
           ((keys ^ shifted) & (key_vec)(keys < shifted));
#endif
}

/* Splits LANES pairs (x, y), which lie in two vectors. */
INLINE void v_unzip(vec a, vec b, vec *x, vec *y)
{
#if LANES == 16
    *x = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    *y = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
#elif LANES == 8
    *x = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14);
    *y = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15);
#else
    *x = (vec){a[0], a[2], b[0], b[2]};
    *y = (vec){a[1], a[3], b[1], b[3]};
#endif
}

/* For x <= 0, within 2e-7. The clamp keeps products with the result clear of slow subnormals. */
INLINE vec v_exp(vec x)
{
    x = v_max(x, v_set(-50));
    vec shifted = v_fma(x, v_set((float)M_LOG2E), v_set(0x1.8p23F)), whole = shifted - 0x1.8p23F;
    vec r = v_fma(whole, v_set(2.12194440e-4F), v_fma(whole, v_set(-0.693359375F), x));
    vec series = v_set(1.0F / 720);
    static const float terms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    UNROLLED_FOR (int i = 0; i < 6; i++)
        series = v_fma(series, r, v_set(terms[i]));
    return series * (vec)(((ivec)shifted - (int32_t)(0x4b400000 - 127)) << 23);
}

/* log(1 + x) for x >= 0, as 2 atanh of the mantissa; accurate for tiny x too. */
INLINE vec v_log1p(vec x)
{
    vec y = x + 1;
    ivec exponent = ((ivec)y - 0x3f3504f3) >> 23;
    vec mantissa = (vec)((ivec)y - (exponent << 23));
    vec above = v_keep(exponent == 0, x) + v_keep(exponent != 0, mantissa - 1);
    vec t = above / (above + 2), t2 = t * t, series = v_set(2.0F / 9);
    UNROLLED_FOR (int odd = 7; odd > 0; odd -= 2)
        series = v_fma(series, t2, v_set(2.0F / (float)odd));
    return v_fma(__builtin_convertvector(exponent, vec), v_set((float)M_LN2), series * t);
}

#endif
