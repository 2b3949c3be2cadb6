/* A result is finished when report.json stands beside it. Result files without a report are ours
 * to replace only if checkpoint/writing shows that a run was writing them. */
#include "run/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each marks its folder as the program's own. */
#define LOCK_FILE "neuralee.lock"
#define CACHE_MARK "neuralee.mark"

/* The report goes first, so that a crash never leaves it beside another command's files. */
static const char *const result_files[] = {NES_REPORT_FILE, "embedding.csv", "embedding.h5ad",
                                           "embedding.png", NES_MODEL_FILE,  "report.html",
                                           "novelty.csv",   "selection.csv", "selection.png"};

nes_word nes_key_text(uint64_t key)
{
    nes_word word;
    snprintf(word.text, sizeof word.text, "%016llx", (unsigned long long)key);
    return word;
}

static bool holds(const nes_run *run, const char *name)
{
    return access(nes_path_join(run->folder, name).text, F_OK) == 0;
}

static nes_status refuse_to_replace_input(const nes_run *run, nes_error *error)
{
    for (int file = 0; file < NES_COUNT(result_files); file++) {
        nes_path path = nes_path_join(run->folder, result_files[file]);
        for (int at = -2; at < run->input->n_paths; at++) {
            const nes_settings *settings = &run->engine.job.settings;
            const char *read = at >= 0    ? run->input->paths[at]
                               : at == -1 ? settings->init.text
                                          : settings->train_on.text;
            if (nes_same_file(read, path.text) || (at == -1 && nes_same_file(read, run->folder)))
                return NES_FAIL(
                    error, NES_BAD_INPUT,
                    "%s: this run reads it and would replace it; choose another folder with -o",
                    read);
        }
    }
    return NES_OK;
}

/* Whether every file that the report lists is still there. */
static bool is_complete(const nes_run *run, const json_t *report)
{
    size_t at;
    json_t *name;
    json_array_foreach (json_object_get(report, "files"), at, name)
        if (!json_is_string(name) || !holds(run, json_string_value(name)))
            return false;
    return true;
}

static nes_status look_at_result(nes_run *run, nes_error *error)
{
    bool reported = holds(run, NES_REPORT_FILE), any = false;
    json_t *report = reported ? nes_read_report(run->folder, error) : NULL;
    const char *key = json_string_value(json_object_get(report, "key"));
    bool same = key && strcmp(key, nes_key_text(run->key).text) == 0;
    run->finished = same && is_complete(run, report);
    if (run->finished)
        json_object_update(run->report, report);
    json_decref(report);
    for (int at = 0; at < NES_COUNT(result_files); at++)
        any |= holds(run, result_files[at]);
    if (same || !any || run->engine.job.settings.overwrite ||
        (!reported && holds(run, "checkpoint/writing")))
        return NES_OK;
    if (reported && !report)
        return NES_BAD_INPUT;
    return NES_FAIL(error, NES_BAD_INPUT,
                    "%s: holds the finished result of another command or input; choose another "
                    "folder with -o, or replace it with --overwrite",
                    run->folder);
}

typedef struct contents {
    int64_t n_entries; /* without hidden ones, which NFS and file managers make */
    bool ours;         /* it has the mark or, should a purge have taken that, a record file */
} contents;

static bool is_record_file(const char *path)
{
    nes_record_file file = {open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, 0};
    if (file.fd < 0)
        return false;
    nes_file_state state;
    nes_error ignored;
    bool sound = nes_records_check_header(&file, &state, &ignored) == NES_OK &&
                 (state == NES_FILE_CURRENT || state == NES_FILE_STALE);
    close(file.fd);
    return sound;
}

static contents look_into(const char *path, const char *mark)
{
    contents found = {0, access(nes_path_join(path, mark).text, F_OK) == 0};
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        found.n_entries += entry->d_name[0] != '.';
        found.ours = found.ours || is_record_file(nes_path_join(path, entry->d_name).text);
    }
    if (folder)
        closedir(folder);
    return found;
}

static nes_status refuse_foreign(const nes_run *run, const char *name, const char *mark,
                                 nes_error *error)
{
    nes_path path = nes_path_join(run->folder, name);
    contents found = look_into(path.text, mark);
    if (found.ours || !found.n_entries)
        return NES_OK;
    return NES_FAIL(error, NES_BAD_INPUT,
                    "%s: a run needs this name, but the folder is not its own; move it away, or "
                    "choose another folder with -o",
                    path.text);
}

/* The kernel drops the lock with the process. */
static nes_status take_lock(nes_run *run, const char *path, nes_error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return NES_FAIL_SYSTEM(error, "%s: cannot open", path);
    int refusal = flock(fd, LOCK_EX | LOCK_NB) ? errno : 0;
    struct stat facts; /* the last holder may have removed the file on its way out */
    if (refusal == EWOULDBLOCK || fstat(fd, &facts) || !facts.st_nlink) {
        close(fd);
        return NES_FAIL(error, NES_IO_FAILED, "%s: another run is using this folder", run->folder);
    }
    if (refusal)
        nes_job_say(&run->engine.job,
                    "%s: this file system has no locks (%s), so start no other run in this folder",
                    run->folder, strerror(refusal));
    run->lock = fd;
    return NES_OK;
}

nes_status nes_folder_claim(nes_run *run, nes_error *error)
{
    /* The first look needs no lock, so a finished folder may be read-only. */
    NES_TRY(look_at_result(run, error));
    if (run->finished)
        return NES_OK;
    NES_TRY(refuse_to_replace_input(run, error));
    NES_TRY(refuse_foreign(run, "checkpoint", LOCK_FILE, error));
    if (!*run->engine.job.settings.cache_dir.text)
        NES_TRY(refuse_foreign(run, "cache", CACHE_MARK, error));
    nes_path checkpoints = nes_path_join(run->folder, "checkpoint");
    run->made_folder = access(run->folder, F_OK) != 0;
    NES_TRY(nes_make_folder(checkpoints.text, error));
    NES_TRY(take_lock(run, nes_path_join(checkpoints.text, LOCK_FILE).text, error));
    return look_at_result(run, error);
}

/* Runs that share a scratch folder keep apart in it. */
static nes_status name_cache(const nes_run *run, nes_path *cache, nes_error *error)
{
    const char *elsewhere = run->engine.job.settings.cache_dir.text;
    nes_path whole;
    if (!realpath(run->folder, whole.text))
        return NES_FAIL_SYSTEM(error, "%s: cannot open", run->folder);
    nes_word own;
    snprintf(own.text, sizeof own.text, "neuralee-%.16s",
             nes_key_text(nes_key_mix(0, whole.text, strlen(whole.text))).text);
    *cache = *elsewhere ? nes_path_join(elsewhere, own.text) : nes_path_join(run->folder, "cache");
    return NES_OK;
}

/* The mark is new at each start, so a rank that reads it back has the very same cache. */
static nes_status mark_cache(nes_engine *engine, nes_error *error)
{
    nes_team *team = &engine->team;
    nes_path path = nes_path_join(engine->cache.text, CACHE_MARK);
    nes_word mark = nes_key_text(NES_KEY(0, engine->job.started, getpid()));
    size_t size = strlen(mark.text);
    if (team->rank == 0) {
        int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0)
            return NES_FAIL_SYSTEM(error, "%s: cannot create", path.text);
        nes_status status = nes_write_at(fd, mark.text, size, 0, path.text, error);
        close(fd);
        NES_TRY(status);
    }
    NES_TRY(nes_team_broadcast(team, &mark, sizeof mark, error));
    nes_buffer seen = {0};
    bool shared = team->rank == 0 || (nes_read_file(path.text, &seen, error) == NES_OK &&
                                      seen.size >= size && !memcmp(seen.data, mark.text, size));
    nes_buffer_free(&seen);
    return shared ? NES_OK
                  : NES_FAIL(error, NES_IO_FAILED,
                             "%s: not the folder that rank 0 sees; all ranks must share the cache, "
                             "so put it on a shared file system with --cache-dir",
                             engine->cache.text);
}

nes_status nes_folder_locate(nes_run *run, nes_error *error)
{
    nes_engine *engine = &run->engine;
    if (engine->team.rank == 0) {
        NES_TRY(name_cache(run, &engine->cache, error));
        NES_TRY(nes_make_folder(engine->cache.text, error));
    }
    NES_TRY(nes_team_broadcast(&engine->team, &engine->cache, sizeof engine->cache, error));
    engine->checkpoints = nes_path_join(run->folder, "checkpoint");
    engine->job.scratch = engine->cache;
    engine->has_folders = true;
    return nes_team_agree(&engine->team, mark_cache(engine, error), error);
}

static void remove_if_bare(const char *path, const char *mark)
{
    if (look_into(path, mark).n_entries == 1 && unlink(nes_path_join(path, mark).text) == 0)
        rmdir(path);
}

/* A run that got nowhere, as with an unreadable input, leaves no empty folders behind. */
void nes_folder_release(nes_run *run, bool failed)
{
    if (run->lock < 0)
        return;
    const nes_engine *engine = &run->engine;
    if (failed && engine->has_folders) {
        remove_if_bare(engine->cache.text, CACHE_MARK);
        remove_if_bare(engine->checkpoints.text, LOCK_FILE);
    }
    if (failed && run->made_folder)
        rmdir(run->folder);
    close(run->lock);
}

nes_status nes_run_clear(const nes_run *run, nes_error *error)
{
    /* Then the report is this very command's, and only a deleted file is being restored. */
    if (!run->engine.job.settings.overwrite && holds(run, NES_REPORT_FILE))
        return NES_OK;
    NES_TRY(nes_write_file(nes_path_join(run->folder, "checkpoint/writing").text, "", 0, error));
    for (int at = 0; at < NES_COUNT(result_files); at++) {
        nes_path path = nes_path_join(run->folder, result_files[at]);
        if (unlink(path.text) && errno != ENOENT)
            return NES_FAIL_SYSTEM(error, "%s: cannot replace", path.text);
    }
    return NES_OK;
}

nes_status nes_folder_seal(nes_run *run, nes_error *error)
{
    json_t *files = json_array();
    json_object_set_new(run->report, "files", files);
    for (int at = 1; at < NES_COUNT(result_files); at++)
        if (holds(run, result_files[at]))
            json_array_append_new(files, json_string(result_files[at]));
    char *text = nes_report_text(run->report);
    nes_status status = text ? nes_write_file(nes_path_join(run->folder, NES_REPORT_FILE).text,
                                              text, strlen(text), error)
                             : NES_FAIL_MEMORY(error);
    free(text);
    if (status == NES_OK)
        unlink(nes_path_join(run->folder, "checkpoint/writing").text);
    return status;
}

int64_t nes_folder_bytes(const char *path)
{
    int64_t total = 0;
    DIR *folder = opendir(path);
    struct stat facts;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!fstatat(dirfd(folder), entry->d_name, &facts, 0) && S_ISREG(facts.st_mode))
            total += facts.st_size;
    if (folder)
        closedir(folder);
    return total;
}
