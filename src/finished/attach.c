/* The attach command. The h5ad file is copied as bytes, and the map is added to the copy, so
 * nothing else in it can change. */
#include "base/h5.h"
#include "finished/finished.h"
#include "read/columns.h"
#include "write/h5ad.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct attachment {
    const char *path;
    nes_finished run;
    nes_names names; /* of the file's cells */
    float *places;   /* for those cells */
    int64_t n_matched;
    nes_arena arena;
} attachment;

static nes_status read_index(hid_t obs, nes_names *names, nes_error *error)
{
    nes_word index;
    int64_t shape[2];
    /* Before anndata 0.7, obs is an array of records whose first field is the index. */
    if (H5Iget_type(obs) == H5I_DATASET) {
        nes_names fields = {0};
        nes_status status = nes_h5_members(obs, &fields, error);
        if (status == NES_OK && (!fields.count || nes_h5_shape(obs, shape) != 1))
            status = NES_H5_FAIL(error, obs, NULL, "is not a table");
        if (status == NES_OK)
            status = nes_h5_read_strings(obs, nes_names_get(&fields, 0), 0, shape[0], names, error);
        nes_names_free(&fields);
        return status;
    }
    if (!nes_h5_attribute_text(obs, "_index", index.text, sizeof index.text))
        return NES_H5_FAIL(error, obs, NULL, "has no attribute \"_index\"");
    /* The index is an array, a nullable array or a categorical. */
    nes_path path = nes_path_join(index.text, "codes");
    if (nes_h5_kind(obs, path.text) == H5I_DATASET) {
        hid_t codes;
        NES_TRY(nes_h5_child(obs, path.text, &codes, error));
        nes_h5_shape(codes, shape);
        nes_h5_close(codes);
        return nes_read_column_text(obs, index.text, shape[0], names, error);
    }
    path = nes_path_join(index.text, "values");
    return nes_h5_strings(obs, nes_h5_kind(obs, index.text) == H5I_GROUP ? path.text : index.text,
                          names, error);
}

static nes_status read_cell_names(attachment *work, nes_error *error)
{
    hid_t file, obs = 0;
    NES_TRY(nes_h5_open(work->path, &file, error));
    nes_status status = nes_h5_kind(file, "obs") == H5I_BADID
                            ? NES_FAIL(error, NES_BAD_INPUT, "%s: is not an h5ad file", work->path)
                            : nes_h5_child(file, "obs", &obs, error);
    if (status == NES_OK)
        status = read_index(obs, &work->names, error);
    /* A linked obsm would be written in the file that it really lies in. */
    H5L_info_t link;
    if (status == NES_OK && H5Lexists(file, "obsm", H5P_DEFAULT) > 0 &&
        (H5Lget_info(file, "obsm", &link, H5P_DEFAULT) < 0 || link.type != H5L_TYPE_HARD))
        status = NES_H5_FAIL(error, file, "obsm", "is a link, not a group of this file");
    nes_h5_close(obs);
    nes_h5_close(file);
    return status;
}

/* A run gives repeated names the suffixes -1, -2, ... True if that is all that differs. */
static bool same_cells_in_order(const attachment *work)
{
    const nes_finished *run = &work->run;
    if (work->names.count != run->map.n_cells)
        return false;
    for (int64_t cell = 0; cell < work->names.count; cell++) {
        const char *name = nes_names_get(&work->names, cell);
        const char *in_run = nes_names_get(&run->names, cell), *rest = in_run + strlen(name);
        if (strncmp(in_run, name, strlen(name)) != 0)
            return false;
        if (*rest && (*rest != '-' || rest[1 + strspn(rest + 1, "0123456789")] ||
                      nes_finished_find(run, name, -1) < 0))
            return false;
    }
    return true;
}

static nes_status match_cells(attachment *work, nes_error *error)
{
    const nes_map *map = &work->run.map;
    int dims = map->dims;
    work->places = NES_NEW(&work->arena, float, work->names.count *dims);
    bool *taken = NES_NEW(&work->arena, bool, map->n_cells);
    NES_TRY(NES_CHECK_ARENA(&work->arena, error));
    bool in_order = same_cells_in_order(work);
    for (int64_t cell = 0, last = -1; cell < work->names.count; cell++) {
        const char *name = nes_names_get(&work->names, cell);
        int64_t row = in_order ? cell : nes_finished_find(&work->run, name, last + 1);
        for (int dim = 0; dim < dims; dim++)
            work->places[cell * dims + dim] = row < 0 ? NAN : map->places[row * dims + dim];
        if (row < 0)
            continue;
        if (taken[row])
            return NES_FAIL(error, NES_BAD_INPUT,
                            "%s: several cells are named \"%s\", so they cannot be matched by name",
                            work->path, name);
        taken[last = row] = true;
        work->n_matched++;
    }
    if (work->n_matched == 0)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: has none of the run's cells: its names are like \"%s\", and the run's "
                        "like \"%s\"",
                        work->path, work->names.count ? nes_names_get(&work->names, 0) : "",
                        nes_names_get(&work->run.names, 0));
    return NES_OK;
}

static nes_status copy_bytes(nes_job *job, const char *path, int from, nes_output *output,
                             nes_error *error)
{
    struct stat facts;
    if (fstat(from, &facts))
        return NES_FAIL_SYSTEM(error, "%s: cannot read", path);
    /* The copy of a private file is private too. Some file systems have no modes. */
    struct stat draft;
    if (fstat(output->fd, &draft) == 0)
        fchmod(output->fd, draft.st_mode & (facts.st_mode | S_IWUSR) & 0666);
    nes_job_stage(job, "copy", facts.st_size, "bytes");
    while (output->size < facts.st_size) {
        NES_TRY(nes_job_progress(job, output->size, error));
        ssize_t copied = sendfile(output->fd, from, NULL, 32 * NES_MIB);
        if (copied == 0)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: changed while it was read", path);
        if (copied < 0 && errno != EINTR)
            return NES_FAIL_SYSTEM(error, "%s: cannot copy %s there", output->path.text, path);
        output->size += NES_MAX(copied, 0);
        /* Otherwise the last sync of a large copy would keep a signal waiting. */
        sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return NES_OK;
}

/* The fields of `old` but an earlier map, packed into a record that has `room` bytes after them. */
static hid_t kept_fields(hid_t old, const char *ours, size_t room)
{
    hid_t record = H5Tcreate(H5T_COMPOUND, H5Tget_size(old) + room);
    size_t used = 0;
    for (int i = 0; i < H5Tget_nmembers(old); i++) {
        char *name = H5Tget_member_name(old, i);
        hid_t type = H5Tget_member_type(old, i);
        if (name && strcmp(name, ours) != 0) {
            H5Tinsert(record, name, used, type);
            used += H5Tget_size(type);
        }
        H5Tclose(type);
        H5free_memory(name);
    }
    H5Tset_size(record, used + room);
    return record;
}

/* Before anndata 0.7, obsm is an array of records, which is written again with one more field. */
static nes_status add_to_records(nes_h5w *file, attachment *work, nes_error *error)
{
    const char *ours = strchr(NES_PLACES_PATH, '/') + 1;
    hid_t obsm;
    NES_TRY(nes_h5_child(file->file, "obsm", &obsm, error));
    int64_t shape[2], n_cells = work->names.count, dims = work->run.map.dims;
    hid_t old = H5Dget_type(obsm), places = H5Tarray_create2(H5T_NATIVE_FLOAT, 1, &(hsize_t){dims});
    size_t room = dims * sizeof(float);
    hid_t record = kept_fields(old, ours, room);
    size_t size = H5Tget_size(record);
    char *records = nes_arena_take(&work->arena, n_cells, size);
    nes_status status = records ? NES_OK : NES_FAIL_MEMORY(error);
    if (records &&
        (H5Tget_class(old) != H5T_COMPOUND || nes_h5_shape(obsm, shape) != 1 ||
         shape[0] != n_cells ||
         (size > room && H5Dread(obsm, record, H5S_ALL, H5S_ALL, H5P_DEFAULT, records) < 0) ||
         H5Tinsert(record, ours, size - room, places) < 0))
        status = NES_FAIL(error, NES_BAD_INPUT, "%s: obsm is not a table of its cells", work->path);
    for (int64_t cell = 0; status == NES_OK && cell < n_cells; cell++)
        memcpy(records + (cell + 1) * size - room, work->places + cell * dims, room);
    nes_h5_close(obsm);
    if (status == NES_OK) {
        nes_h5w_remove(file, "obsm");
        nes_h5w_array(file, "obsm", (nes_h5w_shape){.custom = record, .n_rows = n_cells}, records);
    }
    nes_h5_close(record);
    nes_h5_close(places);
    nes_h5_close(old);
    return status;
}

static nes_status write_copy(nes_job *job, attachment *work, nes_error *error)
{
    nes_output output;
    NES_TRY(nes_output_open(&output, job->settings.output.text, error));
    int from = open(work->path, O_RDONLY | O_CLOEXEC);
    nes_status status = from < 0 ? NES_FAIL_SYSTEM(error, "%s: cannot open", work->path)
                                 : copy_bytes(job, work->path, from, &output, error);
    if (from >= 0)
        close(from);
    if (status != NES_OK)
        return nes_output_finish(&output, status, error);

    nes_h5w file;
    NES_TRY(nes_h5w_extend(&file, &output, error));
    if (nes_h5_kind(file.file, "obsm") == H5I_DATASET)
        return nes_h5w_finish(&file, add_to_records(&file, work, error), error);
    if (!nes_h5w_has(&file, "obsm"))
        nes_h5ad_dict(&file, "obsm");
    if (nes_h5w_has(&file, NES_PLACES_PATH)) {
        nes_job_say(job, "the copy's %s replaces an earlier one", NES_PLACES_PATH);
        nes_h5w_remove(&file, NES_PLACES_PATH);
    }
    nes_h5w_shape shape = {NES_FLOAT32, .n_rows = work->names.count,
                           .n_columns = work->run.map.dims};
    nes_h5ad_array(&file, NES_PLACES_PATH, shape, work->places);
    return nes_h5w_finish(&file, NES_OK, error);
}

static bool has_a_map(hid_t file)
{
    return nes_h5_kind(file, NES_PLACES_PATH) == H5I_DATASET;
}

static nes_status attach(nes_job *job, const char *folder, attachment *work, nes_error *error)
{
    const char *output = job->settings.output.text;
    if (!job->settings.overwrite && !nes_same_file(output, work->path))
        NES_TRY(nes_h5_check_replaceable(output, has_a_map, "holds no map yet", error));
    NES_TRY(nes_finished_open(&work->run, job, folder, error));
    const nes_map *map = &work->run.map;
    NES_TRY(nes_finished_afford(&work->run, map->n_cells * (4 * map->dims + 1), 2, error));
    NES_TRY(read_cell_names(work, error));
    NES_TRY(nes_finished_index(&work->run, error));
    NES_TRY(match_cells(work, error));
    NES_TRY(write_copy(job, work, error));
    int64_t n_unmatched = work->names.count - work->n_matched;
    nes_job_say(job, "%s: %s holds %" PRId64 " of the run's %" PRId64 " cells",
                job->settings.output.text, NES_PLACES_PATH, work->n_matched, map->n_cells);
    if (n_unmatched)
        nes_job_say(job, "%" PRId64 " cells of %s are not in the run, and get NaN", n_unmatched,
                    work->path);
    return NES_OK;
}

nes_status nes_attach(const nes_request *request, nes_error *error)
{
    nes_job job;
    NES_TRY(nes_job_start(&job, request, error));
    if (request->input.n_paths != 2 || !*job.settings.output.text)
        return NES_FAIL(error, NES_BAD_USAGE, "attach takes a run's folder, an h5ad file and -o");
    nes_job_stage(&job, "match", 0, "cells");
    attachment work = {.path = request->input.paths[1]};
    nes_status status = attach(&job, request->input.paths[0], &work, error);
    nes_finished_close(&work.run);
    nes_names_free(&work.names);
    nes_arena_free(&work.arena);
    return status;
}
