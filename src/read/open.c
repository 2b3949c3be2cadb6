/* Opens a part: recognises a file by its content or takes the caller's array, and checks that its
 * pieces fit together. */
#include "read/part.h"

#include "base/h5.h"
#include "read/convert.h"
#include "read/market_lists.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static nes_status open_hdf5(nes_part *part, nes_error *error)
{
    NES_TRY(nes_h5_open(part->path, &part->file, error));
    if (nes_h5_kind(part->file, "obs") != H5I_BADID || nes_h5_kind(part->file, "X") != H5I_BADID)
        return nes_open_h5ad(part, error);
    if (nes_h5_kind(part->file, "matrix") == H5I_DATASET)
        return nes_open_loom(part, error);
    if (nes_is_tenx(part->file))
        return nes_open_tenx(part, error);
    return NES_FAIL(error, NES_BAD_INPUT, "%s: this HDF5 file is not a 10x, h5ad or loom matrix",
                    part->path);
}

static nes_status open_text(nes_part *part, nes_error *error)
{
    nes_text *text;
    nes_slice line = {0};
    nes_status status = nes_text_open(part->job, part->path, &text, error);
    if (status == NES_OK)
        status = nes_text_line(text, &line, error);
    bool market = line.first && *line.first == '%' &&
                  memmem(line.first, nes_slice_size(line), "MatrixMarket", strlen("MatrixMarket"));
    nes_text_close(text);
    NES_TRY(status);
    return market ? nes_open_market(part, error) : nes_open_table(part, error);
}

static nes_status open_by_content(nes_part *part, nes_error *error)
{
    enum { START_BYTES = 4096 };
    char start[START_BYTES + 16] = "";
    struct stat facts;
    int fd = open(part->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool failed =
        fd < 0 || fstat(fd, &facts) || (S_ISREG(facts.st_mode) && read(fd, start, START_BYTES) < 0);
    const char *cause = strerror(errno);
    if (fd >= 0)
        close(fd);
    if (failed)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: cannot open: %s", part->path, cause);
    if (S_ISDIR(facts.st_mode)) {
        NES_TRY(nes_find_market(part, error));
        return nes_open_market(part, error);
    }
    if (!S_ISREG(facts.st_mode))
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: is a pipe or a device, and an input is read twice; save it to a file",
                        part->path);
    if (memcmp(start, "\x93NUMPY", 6) == 0)
        return nes_open_npy(part, start, facts.st_size, error);
    nes_h5_quiet();
    if (memcmp(start, "\x89HDF", 4) == 0 || H5Fis_hdf5(part->path) > 0)
        return open_hdf5(part, error);
    return open_text(part, error);
}

static nes_status check_count(const nes_part *part, const char *what, int64_t count, int64_t wanted,
                              nes_error *error)
{
    if (count == 0 || count == wanted)
        return NES_OK;
    return NES_FAIL(error, NES_BAD_INPUT, "%s: there are %lld %s, but the matrix needs %lld",
                    part->path, (long long)count, what, (long long)wanted);
}

static nes_status check_part(nes_part *part, nes_error *error)
{
    const nes_stored *matrix = &part->matrix;
    NES_TRY(NES_CHECK_ARENA(&part->arena, error));
    NES_TRY(
        nes_check_size(part->path, matrix->n_rows, matrix->n_columns, matrix->n_entries, error));
    if (matrix->longest_row > NES_MAX_CELL_ENTRIES)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: a cell's %lld entries are over the limit of %lld", part->path,
                        (long long)matrix->longest_row, (long long)NES_MAX_CELL_ENTRIES);
    int64_t shape[2] = {part->cell_names.count, 1}, n_columns = matrix->n_columns;
    if (part->name_dataset > 0)
        nes_h5_shape(part->name_dataset, shape);
    NES_TRY(check_count(part, "cell names", shape[0], matrix->n_rows, error));
    NES_TRY(check_count(part, "feature identifiers", part->feature_ids.count, n_columns, error));
    NES_TRY(check_count(part, "feature names", part->feature_names.count, n_columns, error));
    NES_TRY(check_count(part, "feature types", part->feature_types.count, n_columns, error));
    NES_TRY(check_count(part, "genome labels", part->genomes.count, n_columns, error));
    part->n_cells = matrix->n_rows;
    return NES_OK;
}

nes_status nes_part_open(nes_part *part, nes_error *error)
{
    NES_TRY(open_by_content(part, error));
    const char *use = part->job->settings.use.text;
    if (*use && strcmp(use, "X") != 0 && !part->use_applied)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: has one matrix only, so --use %s does not apply",
                        part->path, use);
    return check_part(part, error);
}

nes_status nes_count_values(const nes_matrix *matrix, int64_t *count, nes_error *error)
{
    NES_TRY(nes_check_size(NES_ARRAY_NAME, matrix->n_cells, matrix->n_features, 0, error));
    if (NES_MAX((unsigned)matrix->value_type,
                NES_MAX((unsigned)matrix->indptr_type, (unsigned)matrix->index_type)) > NES_UINT64)
        return NES_FAIL(error, NES_BAD_USAGE, NES_ARRAY_NAME ": has an unknown type");
    *count = matrix->n_cells * matrix->n_features;
    if (matrix->indptr)
        nes_convert((const char *)matrix->indptr +
                        (size_t)matrix->n_cells * nes_type_bytes(matrix->indptr_type),
                    matrix->indptr_type, 1, NES_INT64, count);
    *count = NES_MAX(*count, 0);
    if (*count && (!matrix->values || (matrix->indptr && !matrix->indices)))
        return NES_FAIL(error, NES_BAD_USAGE, NES_ARRAY_NAME ": has no values%s",
                        matrix->indptr ? " or no indices" : "");
    return NES_OK;
}

static nes_status open_sparse_matrix(nes_part *part, const nes_matrix *matrix, int64_t count,
                                     nes_error *error)
{
    nes_stored *stored = &part->matrix;
    stored->n_rows = matrix->n_cells;
    stored->n_columns = matrix->n_features;
    nes_array *offsets = NULL;
    NES_TRY(nes_array_open_memory(matrix->values, matrix->value_type, count, 1, &stored->values,
                                  error));
    NES_TRY(nes_array_open_memory(matrix->indices, matrix->index_type, count, 1, &stored->indices,
                                  error));
    NES_TRY(nes_array_open_memory(matrix->indptr, matrix->indptr_type, matrix->n_cells + 1, 1,
                                  &offsets, error));
    nes_status status = nes_stored_set_offsets(part->job, part->path, stored, offsets, error);
    nes_array_close(offsets);
    return status;
}

nes_status nes_part_open_matrix(nes_part *part, const nes_matrix *matrix, nes_error *error)
{
    int64_t count;
    NES_TRY(nes_count_values(matrix, &count, error));
    if (matrix->indptr) {
        part->format = "sparse array";
        NES_TRY(open_sparse_matrix(part, matrix, count, error));
    } else {
        part->format = "dense array";
        NES_TRY(nes_array_open_memory(matrix->values, matrix->value_type, matrix->n_cells,
                                      matrix->n_features, &part->matrix.values, error));
        nes_stored_set_dense(&part->matrix);
    }
    part->name_list = matrix->cell_names;
    NES_TRY(nes_copy_names(matrix->feature_ids, matrix->n_features, &part->feature_ids, error));
    NES_TRY(nes_copy_names(matrix->feature_names, matrix->n_features, &part->feature_names, error));
    NES_TRY(nes_copy_names(matrix->feature_types, matrix->n_features, &part->feature_types, error));
    return check_part(part, error);
}
