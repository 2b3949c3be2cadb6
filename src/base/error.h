/* Failures travel in return values, with a message for the user. */
#ifndef NES_BASE_ERROR_H
#define NES_BASE_ERROR_H

#include "neuralee.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#define NES_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Returns from the calling function unless `call` succeeds. */
#define NES_TRY(call)              \
    do {                           \
        nes_status tried = (call); \
        if (tried != NES_OK)       \
            return tried;          \
    } while (0)

NES_PRINTF(2) void nes_error_set(nes_error *error, const char *format, ...);
/* The same, followed by the text of errno. */
NES_PRINTF(2) void nes_error_set_system(nes_error *error, const char *format, ...);

/* Macros, so that the compiler and the analyser see which status comes back. */
#define NES_FAIL(error, status, ...) (nes_error_set(error, __VA_ARGS__), (nes_status)(status))
#define NES_FAIL_SYSTEM(error, ...) (nes_error_set_system(error, __VA_ARGS__), NES_IO_FAILED)
#define NES_FAIL_MEMORY(error) NES_FAIL(error, NES_NO_MEMORY, "out of memory")

#endif
