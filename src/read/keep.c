/* A kept file has a spool's pieces, then its lists, then a footer. It is never synced: the footer
 * comes last and its checksums cover every byte, so a file that a kill or a crash has left
 * incomplete is simply made again. */
#include "read/keep.h"

#include "read/spool_state.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { N_LISTS = 7 };

typedef struct footer {
    uint64_t key, pieces_checksum;
    int64_t n_cells, n_features, n_words, list_bytes[N_LISTS];
    uint64_t checksum; /* of the above and the lists */
} footer;

typedef struct kept_file {
    nes_part *part;
    nes_conversion *conversion;
    nes_path path;
    uint64_t key;
} kept_file;

static nes_buffer *list_at(const kept_file *file, int index)
{
    nes_spool *spool = file->part->matrix.spool;
    nes_names *labels = file->conversion->labels;
    return (nes_buffer *[N_LISTS]){&spool->offsets,   &spool->buckets, &spool->pieces,
                                   &labels[0].starts, &labels[0].text, &labels[1].starts,
                                   &labels[1].text}[index];
}

static uint64_t checksum_of_lists(const kept_file *file, const footer *end)
{
    uint64_t checksum = XXH3_64bits(end, offsetof(footer, checksum));
    for (int i = 0; i < N_LISTS; i++)
        checksum = XXH3_64bits_withSeed(list_at(file, i)->data, list_at(file, i)->size, checksum);
    return checksum;
}

static nes_status save(const kept_file *file, nes_error *error)
{
    const nes_spool *spool = file->part->matrix.spool;
    footer end = {file->key, spool->checksum, spool->n_cells, file->conversion->n_features,
                  spool->n_written};
    int64_t at = 4 * end.n_words;
    for (int i = 0; i < N_LISTS; at += end.list_bytes[i++]) {
        const nes_buffer *list = list_at(file, i);
        end.list_bytes[i] = (int64_t)list->size;
        NES_TRY(nes_write_at(spool->fd, list->data, list->size, at, file->path.text, error));
    }
    end.checksum = checksum_of_lists(file, &end);
    NES_TRY(nes_write_at(spool->fd, &end, sizeof end, at, file->path.text, error));
    /* On a network file system, a close is what shows the bytes to other nodes. */
    return close(dup(spool->fd)) ? NES_FAIL_SYSTEM(error, "%s: cannot write", file->path.text)
                                 : NES_OK;
}

static bool load_lists(const kept_file *file, footer *end)
{
    int fd = file->part->matrix.spool->fd;
    nes_error ignored;
    struct stat facts;
    if (fstat(fd, &facts) || facts.st_size < (int64_t)sizeof *end)
        return false;
    int64_t at = facts.st_size - (int64_t)sizeof *end;
    if (nes_read_at(fd, end, sizeof *end, at, "", &ignored) != NES_OK || end->key != file->key)
        return false;
    for (int i = N_LISTS - 1; i >= 0; i--) {
        nes_buffer *list = list_at(file, i);
        int64_t size = end->list_bytes[i];
        if (size < 0 || size > NES_MIN(at, file->part->job->budget_bytes))
            return false;
        at -= size;
        if (size && (nes_buffer_resize(list, (size_t)size, &ignored) != NES_OK ||
                     nes_read_at(fd, list->data, list->size, at, "", &ignored) != NES_OK))
            return false;
    }
    return checksum_of_lists(file, end) == end->checksum;
}

/* Fails only if the job is stopped. */
static nes_status check_pieces(const kept_file *file, const footer *end, bool *sound,
                               nes_error *error)
{
    nes_job *job = file->part->job;
    const nes_spool *spool = file->part->matrix.spool;
    const nes_spool_piece *pieces = spool->pieces.data;
    uint32_t page[NES_SPOOL_PAGE];
    uint64_t checksum = 0;
    nes_job_stage(job, "check rows", 4 * end->n_words, "bytes");
    for (size_t i = 1; i < spool->pieces.size / sizeof *pieces; i++) {
        size_t size = 4 * (size_t)pieces[i].count;
        NES_TRY(nes_job_progress(job, 4 * pieces[i].start, error));
        if (size > sizeof page ||
            nes_read_at(spool->fd, page, size, 4 * pieces[i].start, "", error) != NES_OK)
            return NES_OK;
        checksum = XXH3_64bits_withSeed(page, size, checksum);
    }
    *sound = checksum == end->pieces_checksum;
    return NES_OK;
}

/* Unless the file is there and sound, this leaves the part and the conversion as they were. */
static nes_status recall(const kept_file *file, nes_error *error)
{
    nes_part *part = file->part;
    nes_conversion *conversion = file->conversion;
    nes_spool *spool = part->matrix.spool = calloc(1, sizeof *spool);
    if (!spool)
        return NES_FAIL_MEMORY(error);
    *spool = (nes_spool){part->job, part->path, open(file->path.text, O_RDONLY | O_CLOEXEC)};
    footer end;
    bool sound = false;
    if (spool->fd >= 0 && load_lists(file, &end))
        NES_TRY(check_pieces(file, &end, &sound, error));
    for (nes_names *names = conversion->labels; names < conversion->labels + 2; names++) {
        names->count = (int64_t)(names->starts.size / sizeof(int64_t));
        if (!sound)
            nes_names_free(names);
    }
    if (!sound) {
        nes_stored_close(&part->matrix);
        return NES_OK;
    }
    conversion->n_cells = spool->n_cells = end.n_cells;
    conversion->n_features = end.n_features;
    nes_stored_set_spooled(&part->matrix, end.n_features);
    nes_job_say(part->job, "%s: reusing its rows of cells", part->path);
    return NES_OK;
}

/* A new file, since another process may still be looking at the old one. */
static nes_status create(const kept_file *file, nes_spool *spool, nes_error *error)
{
    NES_TRY(nes_make_folder(file->part->keeping->folder.text, error));
    unlink(file->path.text);
    close(spool->fd);
    spool->fd = open(file->path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    spool->kept = true;
    return spool->fd < 0 ? NES_FAIL_SYSTEM(error, "%s: cannot create", file->path.text) : NES_OK;
}

static nes_status convert(const kept_file *file, bool keep, nes_error *error)
{
    nes_part *part = file->part;
    nes_conversion *conversion = file->conversion;
    NES_TRY(nes_spool_open(part->job, part->path, conversion->n_cells, &part->matrix.spool, error));
    if (keep)
        NES_TRY(create(file, part->matrix.spool, error));
    NES_TRY(conversion->fill(conversion->context, error));
    NES_TRY(nes_stored_finish_spool(&part->matrix, conversion->n_features, error));
    return keep ? save(file, error) : NES_OK;
}

nes_status nes_part_convert(nes_part *part, nes_conversion *conversion, nes_error *error)
{
    const nes_keeping *keeping = part->keeping;
    char name[64];
    snprintf(name, sizeof name, "%d", part->number);
    kept_file file = {part, conversion, nes_path_join(keeping->folder.text, name)};
    snprintf(name, sizeof name, NES_VERSION " %d %lld %lld", part->number,
             (long long)conversion->n_cells, (long long)conversion->n_features);
    file.key = XXH3_64bits_withSeed(name, strlen(name), keeping->key);
    if (*keeping->folder.text)
        NES_TRY(recall(&file, error));
    if (part->matrix.spool)
        return NES_OK;
    if (keeping->duty == NES_LEAVE_CONVERTING)
        return NES_FAIL(error, NES_STOPPED, "%s: is not yet sorted by cell", part->path);
    bool keep = keeping->duty == NES_CONVERT_AND_KEEP;
    nes_status status = convert(&file, keep, error);
    if (keep && status != NES_OK) {
        unlink(file.path.text);
        rmdir(keeping->folder.text);
    }
    return status;
}

void nes_forget_kept(const nes_keeping *keeping)
{
    DIR *folder = opendir(keeping->folder.text);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789") == strlen(entry->d_name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(keeping->folder.text);
}
