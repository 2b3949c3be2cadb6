/* Nearly every block is already canonical, or descends within each cell. So each property is
 * first tested by a loop without branches, which vectorises, and repaired only if that fails. */
#include "read/canonical.h"

#include "base/order.h"
#include "read/convert.h"
#include "shapes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void nes_canon_prepare(nes_canon *canon, int64_t longest_row, nes_arena *arena)
{
    canon->seen = NES_NEW(arena, uint64_t, nes_divide_up(canon->n_features, 64));
    canon->by_feature = NES_NEW(arena, float, canon->n_features);
    canon->keys = NES_NEW(arena, uint64_t, longest_row);
}

int64_t nes_canon_bytes(int64_t n_features, int64_t longest_row)
{
    return 5 * n_features + 8 * longest_row;
}

NES_VECTORISED static bool all_finite_and_nonzero(const float *values, int64_t count)
{
    /* Zero wraps round to the top, where it joins infinity and NaN. */
    uint32_t top = 0;
    for (int64_t i = 0; i < count; i++)
        top = NES_MAX(top, (nes_float_bits(values[i]) & INT32_MAX) - 1);
    return top < nes_float_bits(INFINITY) - 1;
}

/* For features in range, which also compare as signed numbers. */
NES_VECTORISED static bool ascending(const uint32_t *features, int64_t count)
{
    int32_t all = -1;
    for (int64_t i = 1; i < count; i++)
        all &= (int32_t)(features[i - 1] - features[i]);
    return all < 0;
}

NES_VECTORISED static void reverse(uint32_t *restrict features, float *restrict values,
                                   int64_t count)
{
    int64_t half = count / 2;
#pragma omp simd
    for (int64_t i = 0; i < half; i++) {
        uint32_t feature = features[i];
        features[i] = features[count - 1 - i];
        features[count - 1 - i] = feature;
        float value = values[i];
        values[i] = values[count - 1 - i];
        values[count - 1 - i] = value;
    }
}

NES_VECTORISED static void number_columns(nes_block *block, uint32_t n_columns)
{
    uint32_t *features = block->features;
    for (int64_t row = 0, n_rows = block->n_cells; row < n_rows; row++, features += n_columns)
        for (uint32_t column = 0; column < n_columns; column++)
            features[column] = column;
}

/* Gives a dense block its features and drops its zeros, skipping whole groups of them. */
static void sparsify(nes_block *block, int64_t n_columns)
{
    int64_t kept = 0;
    for (int64_t row = 0; row < block->n_cells; row++) {
        const float *values = block->values + row * n_columns;
        kept +=
            nes_gather_nonzeros(values, n_columns, block->features + kept, block->values + kept);
        block->offsets[row + 1] = kept;
    }
}

static void apply_map(const uint32_t *map, nes_block *block)
{
    uint32_t *features = block->features;
    float *values = block->values;
    for (int64_t row = 0, at = 0, kept = 0; row < block->n_cells; row++) {
        for (int64_t end = block->offsets[row + 1]; at < end; at++) {
            uint32_t feature = map[features[at]];
            features[kept] = feature;
            values[kept] = values[at];
            kept += feature != NES_LEFT_OUT;
        }
        block->offsets[row + 1] = kept;
    }
}

static void drop_zeros(nes_block *block)
{
    uint32_t *features = block->features;
    float *values = block->values;
    for (int64_t row = 0, at = 0, kept = 0; row < block->n_cells; row++) {
        for (int64_t end = block->offsets[row + 1]; at < end; at++) {
            float value = values[at];
            features[kept] = features[at];
            values[kept] = value;
            kept += (nes_float_bits(value) & INT32_MAX) != 0;
        }
        block->offsets[row + 1] = kept;
    }
}

/* Sorts through a bitmap of the features; gives up, with nothing changed, if one repeats. */
static bool sort_by_bitmap(nes_canon *canon, uint32_t *features, float *values, int64_t count)
{
    int64_t n_words = nes_divide_up(canon->n_features, 64);
    uint64_t *seen = canon->seen, repeats = 0;
    memset(seen, 0, (size_t)n_words * sizeof *seen);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bit = (uint64_t)1 << features[i] % 64;
        repeats |= seen[features[i] / 64] & bit;
        seen[features[i] / 64] |= bit;
        canon->by_feature[features[i]] = values[i];
    }
    if (repeats)
        return false;
    for (int64_t word = 0, at = 0; word < n_words; word++)
        for (uint64_t bits = seen[word]; bits; bits &= bits - 1, at++) {
            features[at] = (uint32_t)(word * 64 + __builtin_ctzll(bits));
            values[at] = canon->by_feature[features[at]];
        }
    return true;
}

/* Repeats are added in order of value, so their stored order does not matter. The first of them
 * gets the sum and the others zero. */
static void sort_and_sum(uint64_t *keys, uint32_t *features, float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        keys[i] = (uint64_t)features[i] << 32 | nes_float_bits(values[i]);
    qsort(keys, (size_t)count, sizeof *keys, nes_order_uint64);
    double sum = 0;
    for (int64_t i = 0, first = 0; i < count; i++) {
        features[i] = (uint32_t)(keys[i] >> 32);
        values[i] = nes_bits_float((uint32_t)keys[i]);
        if (features[i] != features[first]) {
            first = i;
            sum = 0;
        }
        sum += values[i];
        values[i] = 0;
        values[first] = (float)sum;
    }
}

static void order_cell(nes_canon *canon, uint32_t *features, float *values, int64_t count)
{
    if (count > 1 && features[0] > features[1])
        reverse(features, values, count);
    if (ascending(features, count))
        return;
    bool bitmap_pays = canon->n_features / 64 < 64 * count;
    if (!bitmap_pays || !sort_by_bitmap(canon, features, values, count))
        sort_and_sum(canon->keys, features, values, count);
}

static bool blame(const nes_block *block, int64_t at, bool out_of_range, nes_flaw *flaw)
{
    *flaw = (nes_flaw){0, out_of_range, block->features[at], block->values[at]};
    while (block->offsets[flaw->row + 1] <= at)
        flaw->row++;
    return false;
}

bool nes_canon_apply(nes_canon *canon, nes_block *block, nes_flaw *flaw)
{
    const int64_t *offsets = block->offsets, *count = offsets + block->n_cells;
    if (!canon->dense) {
        int64_t bad = nes_find_out_of_range(block->features, *count, (uint32_t)canon->n_stored);
        if (bad >= 0)
            return blame(block, bad, true, flaw);
    } else if (all_finite_and_nonzero(block->values, *count)) {
        number_columns(block, (uint32_t)canon->n_stored);
        if (!canon->map)
            return true;
    } else {
        sparsify(block, canon->n_stored);
    }
    if (canon->map)
        apply_map(canon->map, block);
    if (!canon->dense || canon->map)
        for (int64_t row = 0; row < block->n_cells; row++)
            order_cell(canon, block->features + offsets[row], block->values + offsets[row],
                       offsets[row + 1] - offsets[row]);
    if (all_finite_and_nonzero(block->values, *count))
        return true;
    drop_zeros(block);
    if (!all_finite_and_nonzero(block->values, *count))
        for (int64_t at = 0; at < *count; at++)
            if (!isfinite(block->values[at]))
                return blame(block, at, false, flaw);
    return true;
}
