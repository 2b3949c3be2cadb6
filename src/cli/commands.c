/* What each command asks of the library, and how its answer is printed. */
#include "cli/commands.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first argument, which is then no longer among the inputs. */
static const char *shift(cli_call *call)
{
    call->request.input.n_paths--;
    return *call->request.input.paths++;
}

static void print_members(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        printf("%-*s", json_is_array(value) ? 0 : 22, key);
        if (json_is_string(value))
            fputs(json_string_value(value), stdout);
        else if (!json_is_array(value))
            json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        if (strstr(key, "_bytes"))
            printf(" (%.0f MiB)", json_number_value(value) / (1 << 20));
        putchar('\n');
        for (size_t line = 0; line < json_array_size(value); line++)
            puts(json_string_value(json_array_get(value, line)));
    }
}

static nes_status answer(nes_status (*ask)(const nes_request *, char **, nes_error *),
                         const cli_call *call, nes_error *error)
{
    char *text = NULL;
    nes_status status = ask(&call->request, &text, error);
    if (status == NES_OK && call->json) {
        puts(text);
    } else if (status == NES_OK) {
        json_t *object = json_loads(text, 0, NULL);
        print_members(object);
        json_decref(object);
    }
    free(text);
    return status;
}

nes_status cli_set_default(cli_call *call, const char *name, const char *value, nes_error *error)
{
    char start[2];
    nes_status status = nes_options_get(call->options, name, start, sizeof start, error);
    return status != NES_OK || *start ? status : nes_options_set(call->options, name, value, error);
}

/* "<stem>.neuralee" for a file or folder; a compressed file loses both its extensions. */
static void default_folder(const char *input, char *folder, size_t capacity)
{
    char resolved[PATH_MAX];
    size_t length = strlen(input);
    if (length && strchr("./", input[length - 1]) && realpath(input, resolved))
        input = resolved;
    const char *stem = strrchr(input, '/') ? strrchr(input, '/') + 1 : input;
    length = strlen(stem);
    if (length > 3 && strcmp(stem + length - 3, ".gz") == 0)
        length -= 3;
    const char *dot = memrchr(stem, '.', length);
    snprintf(folder, capacity, "%.*s.neuralee",
             (int)(dot && dot > stem ? dot - stem : (long)length), stem);
}

static nes_status run_embed(cli_call *call, nes_error *error)
{
    char folder[PATH_MAX];
    default_folder(call->request.input.paths[0], folder, sizeof folder);
    nes_status status = cli_set_default(call, "output", folder, error);
    return status == NES_OK ? nes_fit(&call->request, NULL, NULL, error) : status;
}

static nes_status run_info(cli_call *call, nes_error *error)
{
    return answer(nes_info, call, error);
}

static nes_status run_score(cli_call *call, nes_error *error)
{
    return answer(nes_score, call, error);
}

static nes_status run_map(cli_call *call, nes_error *error)
{
    nes_model *model;
    nes_status status = nes_model_load(shift(call), &model, error);
    if (status == NES_OK)
        status = nes_transform(model, &call->request, NULL, error);
    nes_model_destroy(model);
    return status;
}

static nes_status run_select(cli_call *call, nes_error *error)
{
    return nes_select(&call->request, NULL, error);
}

static nes_status run_plot(cli_call *call, nes_error *error)
{
    return nes_plot(&call->request, error);
}

static nes_status run_attach(cli_call *call, nes_error *error)
{
    return nes_attach(&call->request, error);
}

static nes_status run_simulate(cli_call *call, nes_error *error)
{
    const char *kind = shift(call);
    return nes_simulate(kind, &call->request, error);
}

#define RUN_OPTIONS "Run,Reading,Preparing,Method,Resources"

/* clang-format off */
const cli_command cli_commands[] = {
    {"map", "MODEL INPUT... -o DIR", "place new cells with a trained model",
     "output,config,overwrite,Reading,Resources", 2, 0, true, true, run_map},
    {"select", "--count K INPUT... -o DIR", "pick summary cells, into DIR/selection.csv",
     "Run,Reading,Preparing,method,neighbors,dims,seed,Resources,count,ridge,weighting",
     1, 0, true, true, run_select},
    {"info", "[--json] INPUT...", "tell what an input holds, how it is read and what a run needs",
     RUN_OPTIONS ",json", 1, 0, false, false, run_info},
    {"score", "DIR [--labels COLUMN|FILE.csv] [--json]", "measure how good a run's map is",
     "device,threads,memory,labels,json", 1, 1, false, false, run_score},
    {"plot", "DIR [--color COLUMN|GENE] [--labels FILE.csv] [-o PATH]",
     "draw a run's map as PNG and SVG", "output,threads,memory,labels,color",
     1, 1, false, false, run_plot},
    {"attach", "DIR FILE.h5ad -o OUT.h5ad", "copy an h5ad file, adding a run's map to it",
     "output,overwrite,memory", 2, 2, true, false, run_attach},
    {"simulate", "brain|tree|swiss-roll [--cells N] -o FILE", "write a simulated data set",
     "output,overwrite,seed,threads,cells,shape", 1, 1, true, false, run_simulate},

    {"", "[OPTIONS] INPUT...", "make a map", RUN_OPTIONS, 1, 0, false, true, run_embed},
};
/* clang-format on */

const cli_command *cli_find_command(const char *name)
{
    const cli_command *command = cli_commands;
    while (*command->name && strcmp(command->name, name) != 0)
        command++;
    return command;
}

static bool lists(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

bool cli_command_takes(const cli_command *command, const nes_option_info *option)
{
    return lists("quiet,help,version", option->name) || lists(command->options, option->name) ||
           lists(command->options, option->group);
}
