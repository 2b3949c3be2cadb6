/* --help, from the tables of commands and options. */
#ifndef NES_CLI_HELP_H
#define NES_CLI_HELP_H

#include "cli/commands.h"

/* The default command's help covers all the others. */
void cli_print_help(const cli_command *command);

#endif
