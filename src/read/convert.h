/* Stored numbers to the types of a block. */
#ifndef NES_READ_CONVERT_H
#define NES_READ_CONVERT_H

#include "base/error.h"

size_t nes_type_bytes(nes_type type);

/* `to` is NES_FLOAT32, NES_INT64 or NES_UINT32. A number that an integer type cannot hold becomes
 * -1 or UINT32_MAX, which no offset or index may be. `in` need not be aligned. */
void nes_convert(const void *in, nes_type from, int64_t count, nes_type to, void *out);
/* The same for elements whose bytes lie in planes `stride` apart, as HDF5's shuffle leaves them. */
void nes_convert_shuffled(const uint8_t *in, int64_t stride, nes_type from, int64_t count,
                          nes_type to, void *out);

/* The position of the first index that is not below `limit`, or -1. */
int64_t nes_find_out_of_range(const uint32_t *indices, int64_t count, uint32_t limit);

/* Copies the values that are not zero, with their positions, and counts them. `kept` may be
 * `values` or lie before it. Both outputs need room for `count`. */
int64_t nes_gather_nonzeros(const float *values, int64_t count, uint32_t *positions, float *kept);

#endif
