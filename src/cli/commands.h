/* The commands of the program. Each is one call of the public library. */
#ifndef NES_CLI_COMMANDS_H
#define NES_CLI_COMMANDS_H

#include "neuralee.h"

#include <stdbool.h>

typedef struct cli_call {
    nes_request request; /* its paths are the positional arguments */
    nes_options *options;
    bool json;
} cli_call;

typedef struct cli_command {
    const char *name; /* empty for the default command */
    const char *usage, *summary;
    const char *options; /* the options and whole groups that matter to it, between commas */
    int min_arguments, max_arguments; /* no maximum when 0 */
    bool needs_output, resumes;
    nes_status (*run)(cli_call *call, nes_error *error);
} cli_command;

/* Ends with the default command. */
extern const cli_command cli_commands[];

/* The default command if no other has this name. */
const cli_command *cli_find_command(const char *name);
bool cli_command_takes(const cli_command *command, const nes_option_info *option);
/* Gives an option the program's own default, beneath the flags and the config file. */
nes_status cli_set_default(cli_call *call, const char *name, const char *value, nes_error *error);

#endif
