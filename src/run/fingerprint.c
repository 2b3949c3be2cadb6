/* Hashing a whole input would cost a pass over it on every resume. */
#include "run/fingerprint.h"

#include "read/convert.h"
#include "read/market_lists.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 16 << 10, N_PIECES = 64 };

static nes_status mix_file(const char *path, const struct stat *facts, uint64_t *key,
                           nes_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NES_FAIL_SYSTEM(error, "%s: cannot open", path);
    /* A small file is hashed whole, and then needs no date. */
    bool whole = facts->st_size <= (int64_t)N_PIECES * PIECE_BYTES * 16;
    *key = NES_KEY(*key, facts->st_size, whole ? 0 : facts->st_mtim.tv_sec,
                   whole ? 0 : facts->st_mtim.tv_nsec);
    int64_t step = whole ? PIECE_BYTES : (facts->st_size - PIECE_BYTES) / N_PIECES;
    nes_status status = NES_OK;
    for (int64_t at = 0; status == NES_OK && at < facts->st_size; at += step) {
        char piece[PIECE_BYTES];
        size_t size = (size_t)NES_MIN(PIECE_BYTES, facts->st_size - at);
        status = nes_read_at(fd, piece, size, at, path, error);
        *key = nes_key_mix(*key, piece, size);
    }
    close(fd);
    return status;
}

nes_status nes_fingerprint_path(const char *path, uint64_t *key, nes_error *error)
{
    struct stat facts;
    if (stat(path, &facts))
        return nes_error_set_system(error, "%s: cannot open", path), NES_BAD_INPUT;
    if (!S_ISREG(facts.st_mode))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: not a file; a pipe cannot be read twice", path);
    return mix_file(path, &facts, key, error);
}

/* Of a Matrix Market folder only what is read counts: a run may write its log beside it. */
static nes_status mix_input(const char *path, uint64_t *key, nes_error *error)
{
    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    if (!is_folder && !strcasestr(basename(path), ".mtx"))
        return nes_fingerprint_path(path, key, error);
    nes_path files[3];
    NES_TRY(nes_market_files(path, is_folder, files, error));
    for (int at = 0; at < NES_COUNT(files); at++)
        if (*files[at].text)
            NES_TRY(nes_fingerprint_path(files[at].text, key, error));
    return NES_OK;
}

static uint64_t mix_names(uint64_t key, const char *const *names, int64_t count)
{
    for (int64_t at = 0; names && at < count; at++)
        key = names[at] ? nes_key_mix(key, names[at], strlen(names[at]) + 1) : key;
    return key;
}

static uint64_t mix_matrix(const nes_matrix *matrix, int64_t count)
{
    uint64_t key = NES_KEY(0, matrix->n_cells, matrix->n_features, matrix->value_type);
    if (matrix->indptr) {
        size_t width = nes_type_bytes(matrix->indptr_type);
        key = nes_key_mix(key, matrix->indptr, (size_t)(matrix->n_cells + 1) * width);
        key = nes_key_mix(key, matrix->indices, (size_t)count * nes_type_bytes(matrix->index_type));
    }
    key = nes_key_mix(key, matrix->values, (size_t)count * nes_type_bytes(matrix->value_type));
    key = mix_names(key, matrix->feature_ids, matrix->n_features);
    key = mix_names(key, matrix->feature_names, matrix->n_features);
    return mix_names(key, matrix->cell_names, matrix->n_cells);
}

uint64_t nes_fingerprint_settings(uint64_t key, const nes_settings *settings, const char *group)
{
    json_t *values = nes_settings_json(settings, group);
    char text[4 * PATH_MAX];
    size_t size = json_dumpb(values, text, sizeof text, JSON_SORT_KEYS);
    json_decref(values);
    return nes_key_mix(key, text, NES_MIN(size, sizeof text));
}

nes_status nes_fingerprint_input(const nes_job *job, const nes_input *input, uint64_t *key,
                                 nes_error *error)
{
    /* Without a folder nothing is kept, so nothing needs telling apart. */
    bool kept = *job->settings.output.text;
    *key = 0;
    if (kept && input->matrix) {
        int64_t count;
        NES_TRY(nes_count_values(input->matrix, &count, error));
        *key = mix_matrix(input->matrix, count);
    }
    *key = nes_fingerprint_settings(*key, &job->settings, NES_GROUP_READING);
    for (int at = 0; kept && at < input->n_paths; at++) {
        NES_TRY(nes_job_progress(job, 0, error));
        NES_TRY(mix_input(input->paths[at], key, error));
    }
    return NES_OK;
}
