/* POSIX file plumbing: short transfers, sync and rename. */
#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

nes_path nes_path_join(const char *folder, const char *name)
{
    nes_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

bool nes_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

nes_status nes_read_at(int fd, void *bytes, size_t size, int64_t offset, const char *name,
                       nes_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: the file is truncated", name);
        if (got < 0 && errno != EINTR)
            return NES_FAIL_SYSTEM(error, "%s: cannot read", name);
        done += (size_t)NES_MAX(got, 0);
    }
    return NES_OK;
}

nes_status nes_write_at(int fd, const void *bytes, size_t size, int64_t offset, const char *name,
                        nes_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return NES_FAIL_SYSTEM(error, "%s: cannot write", name);
        done += (size_t)NES_MAX(put, 0);
    }
    return NES_OK;
}

nes_status nes_read_file(const char *path, nes_buffer *contents, nes_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NES_FAIL_SYSTEM(error, "%s: cannot open", path);
    struct stat facts;
    nes_status status = fstat(fd, &facts) ? NES_FAIL_SYSTEM(error, "%s: cannot read", path)
                                          : nes_buffer_resize(contents, facts.st_size, error);
    if (status == NES_OK)
        status = nes_read_at(fd, contents->data, contents->size, 0, path, error);
    close(fd);
    return status;
}

nes_status nes_make_folder(const char *path, nes_error *error)
{
    nes_path parents = nes_path_join(path, "");
    for (char *slash = parents.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(parents.text, F_OK) && mkdir(parents.text, 0777) && errno != EEXIST)
            return NES_FAIL_SYSTEM(error, "%s: cannot make the folder", parents.text);
        *slash = '/';
    }
    return NES_OK;
}

nes_status nes_open_scratch(const char *folder, int *fd, nes_error *error)
{
    nes_path path = nes_path_join(folder, "neuralee-scratch-XXXXXX");
    *fd = mkostemp(path.text, O_CLOEXEC);
    if (*fd < 0)
        return NES_FAIL_SYSTEM(error, "%s: cannot make a scratch file", folder);
    unlink(path.text);
    return NES_OK;
}

nes_status nes_output_open(nes_output *output, const char *path, nes_error *error)
{
    snprintf(output->path.text, sizeof output->path.text, "%s", path);
    snprintf(output->draft.text, sizeof output->draft.text, "%s.nes-draft", path);
    output->size = 0;
    output->fd = open(output->draft.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return output->fd < 0 ? NES_FAIL_SYSTEM(error, "%s: cannot create", path) : NES_OK;
}

nes_status nes_output_append(nes_output *output, const void *bytes, size_t size, nes_error *error)
{
    NES_TRY(nes_write_at(output->fd, bytes, size, output->size, output->path.text, error));
    output->size += (int64_t)size;
    return NES_OK;
}

static nes_status sync_folder_of(nes_path path, nes_error *error)
{
    const char *folder = dirname(path.text);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some network file systems cannot sync a folder and say EINVAL. */
    nes_status status = fd < 0 || (fsync(fd) && errno != EINVAL)
                            ? NES_FAIL_SYSTEM(error, "%s: cannot sync", folder)
                            : NES_OK;
    if (fd >= 0)
        close(fd);
    return status;
}

nes_status nes_output_finish(nes_output *output, nes_status status, nes_error *error)
{
    const char *path = output->path.text;
    if (status == NES_OK && fsync(output->fd))
        status = NES_FAIL_SYSTEM(error, "%s: cannot sync", path);
    if (close(output->fd) && status == NES_OK)
        status = NES_FAIL_SYSTEM(error, "%s: cannot write", path);
    if (status == NES_OK && rename(output->draft.text, path))
        status = NES_FAIL_SYSTEM(error, "%s: cannot put the file in place", path);
    if (status == NES_OK)
        return sync_folder_of(output->path, error);
    unlink(output->draft.text);
    return status;
}

nes_status nes_write_file(const char *path, const void *bytes, size_t size, nes_error *error)
{
    nes_output output;
    NES_TRY(nes_output_open(&output, path, error));
    return nes_output_finish(&output, nes_output_append(&output, bytes, size, error), error);
}
