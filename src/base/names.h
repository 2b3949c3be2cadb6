/* Lists of names (cells, genes, categories), which are opaque text, and look-up by name. */
#ifndef NES_BASE_NAMES_H
#define NES_BASE_NAMES_H

#include "base/memory.h"

bool nes_is_utf8(const char *text, size_t length);

/* Starts as {0}. */
typedef struct nes_names {
    int64_t count;
    nes_buffer starts; /* int64_t per name */
    nes_buffer text;   /* NUL after each name */
} nes_names;

static inline const char *nes_names_get(const nes_names *names, int64_t index)
{
    return (const char *)names->text.data + ((const int64_t *)names->starts.data)[index];
}

NES_MUST_USE nes_status nes_names_add(nes_names *names, const char *name, size_t length,
                                      nes_error *error);
NES_MUST_USE nes_status nes_names_add_text(nes_names *names, const char *name, nes_error *error);
/* Empties the list and keeps its memory. */
void nes_names_clear(nes_names *names);
void nes_names_free(nes_names *names);

/* A hash table over a list, which must outlive it. The list may grow: see nes_lookup_update. */
typedef struct nes_lookup {
    const nes_names *names;
    int32_t *slots; /* index + 1, or 0 */
    int64_t n_slots, n_indexed;
} nes_lookup;

/* Start from {.names = list}; indexes the names added since the last call. */
NES_MUST_USE nes_status nes_lookup_update(nes_lookup *lookup, nes_error *error);
/* The first index that has this name, or -1. */
int64_t nes_lookup_find(const nes_lookup *lookup, const char *name);
void nes_lookup_free(nes_lookup *lookup);

#endif
