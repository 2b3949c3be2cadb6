/* A list belongs to a matrix if their names agree once the word for each one's role is removed:
 * GSM1_a_matrix.mtx.gz and GSM1_a_barcodes.tsv.gz both leave "gsm1a". */
#include "read/market_lists.h"

#include "read/labels.h"

#include <ctype.h>
#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIST_COLUMNS = 3 };

typedef enum role { MATRIX, CELLS, FEATURES, OTHER } role;

typedef struct file_name {
    role role;
    char key[NAME_MAX + 1];
} file_name;

/* Removes the word that comes last in `name`, and gives its role. */
static role cut_word(char *name, bool matrix)
{
    static const struct {
        const char *word;
        role role;
    } words[] = {{"matrix", MATRIX},    {"counts", MATRIX},       {"count", MATRIX},
                 {"barcodes", CELLS},   {"barcode", CELLS},       {"cells", CELLS},
                 {"cell_names", CELLS}, {"cell_metadata", CELLS}, {"features", FEATURES},
                 {"genes", FEATURES},   {"gene_names", FEATURES}, {"peaks", FEATURES}};
    char *last = NULL;
    int found = 0;
    for (int i = 0; i < NES_COUNT(words); i++)
        for (char *at = name;
             matrix == (words[i].role == MATRIX) && (at = strstr(at, words[i].word)); at++)
            if (!last || at > last) {
                last = at;
                found = i;
            }
    if (last)
        memset(last, '_', strlen(words[found].word));
    return last ? words[found].role : OTHER;
}

static file_name classify(const char *name)
{
    char lower[NAME_MAX + 1] = "";
    for (size_t i = 0; i < NAME_MAX && name[i]; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    nes_cut_ending(lower, ".gz");
    file_name file = {OTHER, ""};
    if (nes_cut_ending(lower, ".mtx"))
        file.role = MATRIX;
    else if (nes_cut_ending(lower, ".mtx_cols")) /* Expression Atlas */
        file.role = CELLS;
    else if (nes_cut_ending(lower, ".mtx_rows"))
        file.role = FEATURES;
    else if (nes_cut_ending(lower, ".tsv") || nes_cut_ending(lower, ".txt") ||
             nes_cut_ending(lower, ".csv"))
        file.role = cut_word(lower, false);
    cut_word(lower, true);
    char *key = file.key;
    for (const char *at = lower; *at; at++)
        if (isalnum((unsigned char)*at) || *at & 0x80)
            *key++ = *at;
    return file;
}

/* The visible files of a role, sorted, without the .gz twin of one that is unpacked. */
static nes_status list_files(const char *folder, role wanted, nes_names *names, nes_error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: cannot list: %s", folder, strerror(errno));
    nes_status status = NES_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const char *last = names->count ? nes_names_get(names, names->count - 1) : "/";
        bool twin = !strncmp(name, last, strlen(last)) && !strcmp(name + strlen(last), ".gz");
        if (status == NES_OK && *name != '.' && !twin && classify(name).role == wanted)
            status = nes_names_add_text(names, name, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static nes_status choose_matrix(nes_part *part, const nes_names *names, nes_error *error)
{
    if (names->count == 0)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: is a folder without a Matrix Market file (matrix.mtx or "
                        "matrix.mtx.gz); name the file to read",
                        part->path);
    if (names->count > 1)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: holds %lld matrices, such as %s and %s; name the one to read, or "
                        "several to join them",
                        part->path, (long long)names->count, nes_names_get(names, 0),
                        nes_names_get(names, 1));
    bool slash = part->path[strlen(part->path) - 1] == '/';
    part->path = nes_arena_format(&part->arena, "%s%s%s", part->path, slash ? "" : "/",
                                  nes_names_get(names, 0));
    return NES_CHECK_ARENA(&part->arena, error);
}

nes_status nes_find_market(nes_part *part, nes_error *error)
{
    nes_names names = {0};
    nes_status status = list_files(part->path, MATRIX, &names, error);
    if (status == NES_OK)
        status = choose_matrix(part, &names, error);
    nes_names_free(&names);
    return status;
}

/* Failing a list with the matrix's key: one with no key, or the only one for the only matrix. */
static nes_status find_list(const char *matrix, role wanted, nes_path *found, nes_error *error)
{
    nes_path copy;
    snprintf(copy.text, sizeof copy.text, "%s", matrix);
    const char *slash = strrchr(matrix, '/'), *folder = dirname(copy.text);
    file_name own = classify(slash ? slash + 1 : matrix);
    nes_names matrices = {0}, lists = {0};
    nes_status status = list_files(folder, MATRIX, &matrices, error);
    if (status == NES_OK)
        status = list_files(folder, wanted, &lists, error);
    *found->text = '\0';
    for (int64_t i = 0, best = 0; i < lists.count; i++) {
        file_name list = classify(nes_names_get(&lists, i));
        int fit = strcmp(list.key, own.key) == 0 ? 3
                  : !*list.key                   ? 2
                                                 : lists.count == 1 && matrices.count <= 1;
        if (fit > best)
            *found = nes_path_join(folder, nes_names_get(&lists, i));
        best = NES_MAX(best, fit);
    }
    nes_names_free(&matrices);
    nes_names_free(&lists);
    return status;
}

nes_status nes_market_files(const char *path, bool is_folder, nes_path files[3], nes_error *error)
{
    nes_part part = {.path = path};
    nes_status status = is_folder ? nes_find_market(&part, error) : NES_OK;
    if (status == NES_OK)
        snprintf(files[0].text, sizeof files[0].text, "%s", part.path);
    nes_arena_free(&part.arena);
    NES_TRY(status);
    NES_TRY(find_list(files[0].text, CELLS, &files[1], error));
    return find_list(files[0].text, FEATURES, &files[2], error);
}

/* The first columns of a list. */
typedef struct list {
    nes_path path;
    nes_names *columns[LIST_COLUMNS];
    int64_t count; /* of lines */
} list;

static nes_status read_lines(list *self, nes_text *text, nes_error *error)
{
    char separator = strcasestr(strrchr(self->path.text, '/'), ".csv") ? ',' : '\t';
    int n_columns = LIST_COLUMNS;
    for (bool numbered = false;; self->count++) {
        nes_slice line;
        do
            NES_TRY(nes_text_line(text, &line, error));
        while (line.first && strspn(line.first, " \t") >= nes_slice_size(line));
        if (!line.first)
            return NES_OK;
        /* R and pandas put row numbers first, under an empty heading or none. */
        nes_slice rest = line;
        nes_slice first = nes_take_field(&rest, separator).text;
        numbered |= self->count == 0 && first.first == first.end;
        numbered |= self->count == 1 && self->columns[0] && rest.first &&
                    nes_slice_size(first) == 1 && *first.first == '1' &&
                    strcmp(nes_names_get(self->columns[0], 0), "x") == 0;
        double number;
        if (numbered && rest.first && (!self->count || nes_is_number(first, '.', &number)))
            line = rest;
        for (int i = 0; i < n_columns && self->columns[i]; i++)
            if (line.first)
                NES_TRY(nes_text_blame(
                    text, nes_add_field(self->columns[i], nes_take_field(&line, separator), error),
                    error));
            else if (self->count == 0)
                n_columns = i;
            else
                NES_TRY(nes_names_add(self->columns[i], "", 0, error));
    }
}

static nes_status read_list(nes_part *part, role wanted, list *self, nes_error *error)
{
    NES_TRY(find_list(part->path, wanted, &self->path, error));
    if (!*self->path.text && part->job->settings.orientation != NES_ORIENTATION_AUTO)
        return NES_OK;
    if (!*self->path.text)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: no %s lies beside it; to read it without, say where its cells are "
                        "with --cells-in rows or --cells-in columns",
                        part->path, wanted == CELLS ? "barcodes.tsv" : "features.tsv or genes.tsv");
    nes_text *text;
    nes_status status = nes_text_open(part->job, self->path.text, &text, error);
    if (status == NES_OK)
        status = read_lines(self, text, error);
    nes_text_close(text);
    return status;
}

static bool fits(const list *self, int64_t count)
{
    if (!*self->path.text || self->count == count)
        return true;
    return self->count == count + 1 && nes_heading_of(nes_names_get(self->columns[0], 0));
}

static void drop_heading(list *self, int64_t count)
{
    for (int i = 0; i < LIST_COLUMNS && self->columns[i]; i++) {
        nes_names *names = self->columns[i];
        if (names->count != count + 1)
            continue;
        names->starts.size = (size_t)(names->count = count) * sizeof(int64_t);
        memmove(names->starts.data, (int64_t *)names->starts.data + 1, names->starts.size);
    }
}

nes_status nes_read_market_lists(nes_part *part, int64_t n_rows, int64_t n_columns,
                                 bool *cells_in_rows, nes_error *error)
{
    list cells = {.columns = {&part->cell_names}};
    list features = {.columns = {&part->feature_ids, &part->feature_names, &part->feature_types}};
    int64_t bytes = part->job->stage_total;
    NES_TRY(read_list(part, CELLS, &cells, error));
    NES_TRY(read_list(part, FEATURES, &features, error));
    nes_job_stage(part->job, "read text", bytes, "bytes");
    int told = part->job->settings.orientation;
    bool in_columns =
        told != NES_CELLS_IN_ROWS && fits(&cells, n_columns) && fits(&features, n_rows);
    *cells_in_rows = !in_columns && told != NES_CELLS_IN_COLUMNS && fits(&cells, n_rows) &&
                     fits(&features, n_columns);
    if (!in_columns && !*cells_in_rows)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: its %lld rows and %lld columns do not match the %lld barcodes of "
                        "\"%s\" and the %lld features of \"%s\"%s",
                        part->path, (long long)n_rows, (long long)n_columns, (long long)cells.count,
                        cells.path.text, (long long)features.count, features.path.text,
                        told == NES_ORIENTATION_AUTO ? "" : " as --cells-in has them");
    if (*cells_in_rows && told == NES_ORIENTATION_AUTO)
        nes_job_say(part->job, "%s: cells are in rows, going by the lists of barcodes and features",
                    part->path);
    drop_heading(&cells, in_columns ? n_columns : n_rows);
    drop_heading(&features, in_columns ? n_rows : n_columns);
    return NES_OK;
}
