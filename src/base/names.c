/* Packed lists of names and an open-addressing table over them. */
#include "base/names.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

bool nes_is_utf8(const char *text, size_t length)
{
    char all = 0;
    for (size_t i = 0; i < length; i++)
        all |= text[i];
    if (!(all & 0x80))
        return true;
    json_t *checked = json_stringn(text, length);
    json_decref(checked);
    return checked != NULL;
}

nes_status nes_names_add(nes_names *names, const char *name, size_t length, nes_error *error)
{
    size_t start = names->text.size;
    NES_TRY(nes_buffer_resize(&names->text, start + length + 1, error));
    NES_TRY(nes_buffer_resize(&names->starts, (size_t)(names->count + 1) * sizeof(int64_t), error));
    char *text = (char *)names->text.data + start;
    if (length)
        memcpy(text, name, length);
    text[length] = '\0';
    ((int64_t *)names->starts.data)[names->count++] = (int64_t)start;
    return NES_OK;
}

nes_status nes_names_add_text(nes_names *names, const char *name, nes_error *error)
{
    return nes_names_add(names, name, strlen(name), error);
}

void nes_names_clear(nes_names *names)
{
    names->count = 0;
    names->starts.size = names->text.size = 0;
}

void nes_names_free(nes_names *names)
{
    nes_buffer_free(&names->starts);
    nes_buffer_free(&names->text);
    names->count = 0;
}

/* The slot that holds `name`, or the empty one where it belongs. */
static int32_t *slot_of(const nes_lookup *lookup, const char *name)
{
    uint64_t mask = (uint64_t)lookup->n_slots - 1;
    for (uint64_t at = XXH3_64bits(name, strlen(name));; at++) {
        int32_t *slot = &lookup->slots[at & mask];
        if (!*slot || strcmp(nes_names_get(lookup->names, *slot - 1), name) == 0)
            return slot;
    }
}

nes_status nes_lookup_update(nes_lookup *lookup, nes_error *error)
{
    int64_t count = lookup->names->count;
    if (2 * count >= lookup->n_slots) {
        int64_t n_slots = 16;
        while (n_slots <= 2 * count)
            n_slots *= 2;
        nes_lookup_free(lookup);
        lookup->slots = calloc((size_t)n_slots, sizeof *lookup->slots);
        if (!lookup->slots)
            return NES_FAIL_MEMORY(error);
        lookup->n_slots = n_slots;
    }
    for (; lookup->n_indexed < count; lookup->n_indexed++) {
        int32_t *slot = slot_of(lookup, nes_names_get(lookup->names, lookup->n_indexed));
        if (!*slot)
            *slot = (int32_t)lookup->n_indexed + 1;
    }
    return NES_OK;
}

int64_t nes_lookup_find(const nes_lookup *lookup, const char *name)
{
    return lookup->slots ? *slot_of(lookup, name) - 1 : -1;
}

void nes_lookup_free(nes_lookup *lookup)
{
    free(lookup->slots);
    *lookup = (nes_lookup){.names = lookup->names};
}
