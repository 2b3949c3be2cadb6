/* Layers the settings: default.ini, the preset, the config file, the options; then validates. */
#include "settings/table.h"

#include "base/embed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

NES_EMBED(nes_default_preset, "configs/default.ini");
NES_EMBED(nes_paper_preset, "configs/paper.ini");
NES_EMBED(nes_ee_preset, "configs/ee.ini");

struct nes_options {
    nes_arena arena;
    const char *config;   /* the file's text, read once because it may be a pipe */
    const char *values[]; /* by position in the table; NULL when not given */
};

/* Where the layers go: the settings and, if `watched` is not NULL, that option's text. */
typedef struct target {
    nes_settings *settings;
    const char *watched;
    char *text;
    size_t capacity;
} target;

static const nes_option *find_option(const char *name)
{
    for (int at = 0; at < nes_n_options; at++)
        if (strcmp(nes_option_table[at].info.name, name) == 0)
            return &nes_option_table[at];
    return NULL;
}

static nes_status need_option(const char *name, const nes_option **option, nes_error *error)
{
    *option = find_option(name);
    return *option ? NES_OK : NES_FAIL(error, NES_BAD_USAGE, "unknown option --%s", name);
}

static nes_status apply(const target *to, const char *name, const char *value, nes_error *error)
{
    const nes_option *option;
    NES_TRY(need_option(name, &option, error));
    if (to->watched && strcmp(to->watched, name) == 0)
        snprintf(to->text, to->capacity, "%s", value);
    if (option->kind->parse(option, value, (char *)to->settings + option->offset))
        return NES_OK;
    const char *expected = option->info.value ? option->info.value : "true|false";
    if (option->kind == &nes_kind_integer || option->kind == &nes_kind_real)
        return NES_FAIL(error, NES_BAD_USAGE, "--%s takes %s from %.10g to %.10g, not \"%s\"", name,
                        expected, option->low, option->high, value);
    return NES_FAIL(error, NES_BAD_USAGE, "--%s takes %s, not \"%s\"", name, expected, value);
}

nes_options *nes_options_create(void)
{
    return calloc(1, sizeof(nes_options) + (size_t)nes_n_options * sizeof(char *));
}

void nes_options_destroy(nes_options *options)
{
    if (options)
        nes_arena_free(&options->arena);
    free(options);
}

static nes_status read_config(nes_options *options, const char *path, nes_error *error)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = file ? getdelim(&text, &capacity, '\0', file) : -1;
    nes_status status = NES_OK;
    if (!file || ferror(file))
        status = NES_FAIL_SYSTEM(error, "%s: cannot read the settings", path);
    else if (length > 0 && !text[length - 1])
        status = NES_FAIL(error, NES_BAD_USAGE, "%s: settings must be UTF-8 text", path);
    else
        options->config = nes_arena_format(&options->arena, "%s", length > 0 ? text : "");
    free(text);
    if (file)
        fclose(file);
    return status;
}

nes_status nes_options_set(nes_options *options, const char *name, const char *value,
                           nes_error *error)
{
    nes_settings trial;
    NES_TRY(apply(&(target){&trial}, name, value, error));
    if (strcmp(name, "config") == 0)
        NES_TRY(read_config(options, value, error));
    options->values[find_option(name) - nes_option_table] =
        nes_arena_format(&options->arena, "%s", value);
    return NES_CHECK_ARENA(&options->arena, error);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t\r\n", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Sections only group the lines. ';' or '#' starts a comment, at the start or after a space. */
static nes_status apply_ini_line(const target *to, char *line, nes_error *error)
{
    char *end = line;
    while (*end && !(strchr(";#", *end) && (end == line || strchr(" \t", end[-1]))))
        end++;
    *end = '\0';
    line = trim(line);
    if (!*line || (*line == '[' && line[strlen(line) - 1] == ']'))
        return NES_OK;
    const char *name = trim(strsep(&line, "=:"));
    return line ? apply(to, name, trim(line), error)
                : NES_FAIL(error, NES_BAD_USAGE, "expected \"name = value\"");
}

static nes_status apply_ini(const target *to, const char *name, const char *text, nes_error *error)
{
    char *copy = strdup(text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0)), *rest = copy;
    nes_status status = copy ? NES_OK : NES_FAIL_MEMORY(error);
    for (int number = 1; rest && status == NES_OK; number++) {
        nes_error cause;
        if (apply_ini_line(to, strsep(&rest, "\n"), &cause) != NES_OK)
            status = NES_FAIL(error, NES_BAD_USAGE, "%s, line %d: %s", name, number, cause.message);
    }
    free(copy);
    return status;
}

static nes_status apply_layers(const target *to, const nes_options *options, bool paper, bool ee,
                               nes_error *error)
{
    *to->settings = (nes_settings){0};
    NES_TRY(apply_ini(to, "default.ini", nes_default_preset, error));
    if (paper)
        NES_TRY(apply_ini(to, "paper.ini", nes_paper_preset, error));
    if (ee)
        NES_TRY(apply_ini(to, "ee.ini", nes_ee_preset, error));
    if (!options)
        return NES_OK;
    const char *path = options->values[find_option("config") - nes_option_table];
    if (options->config)
        NES_TRY(apply_ini(to, path, options->config, error));
    for (int at = 0; at < nes_n_options; at++)
        if (options->values[at])
            NES_TRY(apply(to, nes_option_table[at].info.name, options->values[at], error));
    return NES_OK;
}

static bool names_a_device(const char *text)
{
    if (strncmp(text, "cuda:", 5) == 0)
        return text[5] && strlen(text) < 9 && !text[5 + strspn(text + 5, "0123456789")];
    return strcmp(text, "auto") == 0 || strcmp(text, "cpu") == 0 || strcmp(text, "cuda") == 0;
}

static nes_status resolve(const target *to, const nes_options *options, nes_error *error)
{
    const nes_settings *settings = to->settings;
    /* A config file may name the preset that lies beneath it. */
    NES_TRY(apply_layers(to, options, false, false, error));
    bool paper = strcmp(settings->preset.text, "paper") == 0, ee = settings->method == NES_EE;
    if (paper || ee)
        NES_TRY(apply_layers(to, options, paper, ee, error));
    if (!paper && strcmp(settings->preset.text, "default") != 0)
        return NES_FAIL(error, NES_BAD_USAGE, "--preset takes default|paper, not \"%s\"",
                        settings->preset.text);
    if (!names_a_device(settings->device.text))
        return NES_FAIL(error, NES_BAD_USAGE, "--device takes auto|cpu|cuda[:N], not \"%s\"",
                        settings->device.text);
    if (settings->method <= NES_EE && settings->dims != 2 && settings->dims != 3)
        return NES_FAIL(error, NES_BAD_USAGE, "--method %s makes maps of --dims 2 or 3",
                        nes_method_name(settings->method));
    return NES_OK;
}

nes_status nes_settings_resolve(nes_settings *settings, const nes_options *options,
                                nes_error *error)
{
    return resolve(&(target){settings}, options, error);
}

nes_status nes_options_get(const nes_options *options, const char *name, char *text,
                           size_t capacity, nes_error *error)
{
    nes_settings settings;
    const nes_option *option;
    NES_TRY(need_option(name, &option, error));
    snprintf(text, capacity, "%s", "");
    return resolve(&(target){&settings, name, text, capacity}, options, error);
}

json_t *nes_settings_json(const nes_settings *settings, const char *group)
{
    json_t *object = json_object();
    for (const nes_option *option = nes_option_table; option < nes_option_table + nes_n_options;
         option++)
        if (strcmp(option->info.group, group) == 0)
            json_object_set_new(
                object, option->info.name,
                option->kind->print(option, (const char *)settings + option->offset));
    return object;
}
