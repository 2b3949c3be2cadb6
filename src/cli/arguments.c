/* Options may stand anywhere among the other words. getopt is not used: it would accept a mistyped
 * option that happens to be a prefix of another. */
#include "cli/arguments.h"

#include "cli/suggest.h"

#include <stdio.h>
#include <string.h>

#define USAGE_ERROR(error, ...) \
    (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), NES_BAD_USAGE)

enum { JSON, QUIET, HELP, VERSION, N_SWITCHES };
enum { MAX_NOTED = 64 };

typedef struct given_flags {
    int count;
    const nes_option_info *options[MAX_NOTED];
} given_flags;

static const nes_option_info switches[N_SWITCHES] = {
    [JSON] = {"json", NULL, "General", "info, score: print JSON"},
    [QUIET] = {"quiet", NULL, "General", "print errors only"},
    [HELP] = {"help", NULL, "General", "print this help; after a command, only its part"},
    [VERSION] = {"version", NULL, "General", "print the version"},
};

const nes_option_info *cli_option_describe(int index)
{
    int n_library = 0;
    while (nes_option_describe(n_library))
        n_library++;
    if (index < n_library)
        return nes_option_describe(index);
    return index - n_library < N_SWITCHES ? &switches[index - n_library] : NULL;
}

char cli_option_letter(const nes_option_info *option)
{
    if (option == &switches[QUIET] || option == &switches[HELP] || !strcmp(option->name, "output"))
        return *option->name;
    return 0;
}

/* `flag` is "-x", "--name" or "--name=value". */
static nes_status find_option(const char *flag, const nes_option_info **found, nes_error *error)
{
    char name[CLI_WORD_BYTES];
    size_t dashes = flag[1] == '-' ? 2 : 1;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(flag + dashes, "="), flag + dashes);
    cli_suggestion meant = {name};
    for (int at = 0; (*found = cli_option_describe(at)); at++) {
        if (dashes == 2 ? strcmp(name, (*found)->name) == 0
                        : !flag[2] && flag[1] == cli_option_letter(*found))
            return NES_OK;
        cli_consider(&meant, (*found)->name);
    }
    return meant.best
               ? USAGE_ERROR(error, "unknown option %s; did you mean --%s?", flag, meant.best)
               : USAGE_ERROR(error, "unknown option %s", flag);
}

/* Takes the option at **word and moves *word to the last word that belongs to it. */
static nes_status take_option(cli_arguments *parsed, char ***word, const nes_option_info *option,
                              nes_error *error)
{
    bool *const states[N_SWITCHES] = {[JSON] = &parsed->call.json,
                                      [QUIET] = &parsed->quiet,
                                      [HELP] = &parsed->help,
                                      [VERSION] = &parsed->version};
    const char *equals = strchr(**word, '='), *value = equals ? equals + 1 : "true";
    for (int at = 0; at < N_SWITCHES; at++)
        if (option == &switches[at]) {
            *states[at] = true;
            return equals ? USAGE_ERROR(error, "--%s takes no value", option->name) : NES_OK;
        }
    if (option->value && !equals && !(value = *++*word))
        return USAGE_ERROR(error, "--%s needs a value: %s", option->name, option->value);
    return nes_options_set(parsed->call.options, option->name, value, error);
}

/* Moves the positional arguments to the front of `words`, and takes the command from them. */
static nes_status sort_words(char **words, cli_arguments *parsed, given_flags *given,
                             nes_error *error)
{
    int n = 0;
    bool options_ended = false;
    nes_status status = NES_OK;
    for (char **word = words; status == NES_OK && *word; word++) {
        const nes_option_info *option;
        if (options_ended || **word != '-' || !(*word)[1]) {
            words[n++] = *word;
        } else if (strcmp(*word, "--") == 0) {
            options_ended = true;
        } else if ((status = find_option(*word, &option, error)) == NES_OK) {
            status = take_option(parsed, &word, option, error);
            if (given->count < MAX_NOTED)
                given->options[given->count++] = option;
        }
    }
    parsed->command = cli_find_command(n ? words[0] : "");
    int first = *parsed->command->name ? 1 : 0;
    parsed->call.request.input =
        (nes_input){.paths = (const char *const *)words + first, .n_paths = n - first};
    return status;
}

static nes_status check_usage(const cli_arguments *parsed, nes_error *error)
{
    const cli_command *command = parsed->command;
    char output[2];
    nes_status status = nes_options_get(parsed->call.options, "output", output, 2, error);
    int n = parsed->call.request.input.n_paths;
    const char *fault = n < command->min_arguments ? "too few arguments"
                        : command->max_arguments && n > command->max_arguments
                            ? "too many arguments"
                        : command->needs_output && !*output ? "-o is missing"
                                                            : NULL;
    if (status != NES_OK || !fault)
        return status;
    return USAGE_ERROR(error, "%s; usage: neuralee-stream %s%s%s", fault, command->name,
                       *command->name ? " " : "", command->usage);
}

/* Names the flags that belong to other commands alone, such as --color on a run. */
static void note_stray_flags(const cli_arguments *parsed, const given_flags *given)
{
    for (int at = 0; at < given->count; at++) {
        const nes_option_info *option = given->options[at];
        if (!cli_command_takes(parsed->command, option) &&
            !cli_command_takes(cli_find_command(""), option))
            fprintf(stderr, "--%s has no effect here (%s)\n", option->name, option->help);
    }
}

nes_status cli_parse(char **words, cli_arguments *parsed, nes_error *error)
{
    given_flags given = {0};
    nes_status status = sort_words(words, parsed, &given, error);
    if (status != NES_OK || parsed->help || parsed->version)
        return status;
    if ((status = check_usage(parsed, error)) != NES_OK)
        return status;
    if (!parsed->quiet)
        note_stray_flags(parsed, &given);
    /* A library call acts alone unless told otherwise; the program joins the other ranks. */
    return cli_set_default(&parsed->call, "ranks", "together", error);
}
