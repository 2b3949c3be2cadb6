/* The command line, as a command and its call. */
#ifndef NES_CLI_ARGUMENTS_H
#define NES_CLI_ARGUMENTS_H

#include "cli/commands.h"

typedef struct cli_arguments {
    const cli_command *command;
    cli_call call;
    bool quiet, help, version;
} cli_arguments;

/* The library's options and then the program's own switches; NULL past the last. */
const nes_option_info *cli_option_describe(int index);
/* The option's one-letter form, or 0. */
char cli_option_letter(const nes_option_info *option);

/* `parsed` starts as {0} but for its call's options. It borrows `words`, which end with NULL and
 * are reordered. Unless it asks for help or the version, the call is then ready to run. */
nes_status cli_parse(char **words, cli_arguments *parsed, nes_error *error);

#endif
