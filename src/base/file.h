/* Whole reads and writes, and files that appear under their final name only when complete. */
#ifndef NES_BASE_FILE_H
#define NES_BASE_FILE_H

#include "base/memory.h"

#include <limits.h>

typedef struct nes_path {
    char text[PATH_MAX];
} nes_path;

/* "<folder>/<name>". A path that is too long is cut, and the system then refuses it. */
nes_path nes_path_join(const char *folder, const char *name);
bool nes_same_file(const char *a, const char *b);

/* `name` is for messages. A file that ends early is NES_BAD_INPUT. */
NES_MUST_USE nes_status nes_read_at(int fd, void *bytes, size_t size, int64_t offset,
                                    const char *name, nes_error *error);
NES_MUST_USE nes_status nes_write_at(int fd, const void *bytes, size_t size, int64_t offset,
                                     const char *name, nes_error *error);
NES_MUST_USE nes_status nes_read_file(const char *path, nes_buffer *contents, nes_error *error);
/* Like mkdir -p. */
NES_MUST_USE nes_status nes_make_folder(const char *path, nes_error *error);
/* A file without a name in `folder`, gone when closed or when the process dies. */
NES_MUST_USE nes_status nes_open_scratch(const char *folder, int *fd, nes_error *error);

/* A file being written beside its final name. Append to it, or let a library write `draft`. */
typedef struct nes_output {
    nes_path path, draft;
    int fd;
    int64_t size;
} nes_output;

NES_MUST_USE nes_status nes_output_open(nes_output *output, const char *path, nes_error *error);
NES_MUST_USE nes_status nes_output_append(nes_output *output, const void *bytes, size_t size,
                                          nes_error *error);
/* If `status` is NES_OK, syncs and renames; otherwise removes the draft and returns `status`. */
NES_MUST_USE nes_status nes_output_finish(nes_output *output, nes_status status, nes_error *error);
NES_MUST_USE nes_status nes_write_file(const char *path, const void *bytes, size_t size,
                                       nes_error *error);

#endif
