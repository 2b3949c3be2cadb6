/* Ascending orders for qsort. */
#ifndef NES_BASE_ORDER_H
#define NES_BASE_ORDER_H

#include <stdint.h>

#define NES_ORDER(name, type)                                  \
    static inline int name(const void *a, const void *b)       \
    {                                                          \
        type one = *(const type *)a, other = *(const type *)b; \
        return (one > other) - (one < other);                  \
    }

NES_ORDER(nes_order_int32, int32_t)
NES_ORDER(nes_order_uint64, uint64_t)
NES_ORDER(nes_order_double, double)

#endif
