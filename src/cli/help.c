/* The layout is the one that help2man turns into the man page. */
#include "cli/help.h"

#include "cli/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 30 };

/* After `width` characters of an entry's name, goes on to its description. */
static void describe(int width, const char *help)
{
    if (width > HELP_COLUMN - 2) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s", HELP_COLUMN - width, "", help);
}

static void print_commands(const cli_command *last)
{
    printf("Usage: neuralee-stream %s\n", last->usage);
    for (const cli_command *command = cli_commands; command < last; command++)
        printf("  or:  neuralee-stream %s %s\n", command->name, command->usage);
    puts("\nTurn a single-cell expression file of any size into a 2-D map. An INPUT is 10x HDF5,\n"
         "h5ad, loom, Matrix Market, CSV, TSV or .npy, and several are one data set. Running the\n"
         "same command again resumes it.\n\nCommands:");
    for (const cli_command *command = cli_commands; command < last; command++) {
        describe(printf("  %s", command->name), command->summary);
        putchar('\n');
    }
}

/* The program's own switches are unknown to the library, and have no default. */
static void print_option(const nes_option_info *option)
{
    char letter = cli_option_letter(option), usual[64];
    int width = letter ? printf("  -%c, ", letter) : printf("  ");
    width += printf("--%s", option->name);
    width += option->value ? printf(" %s", option->value) : 0;
    describe(width, option->help);
    nes_error unknown;
    if (nes_options_get(NULL, option->name, usual, sizeof usual, &unknown) == NES_OK && *usual)
        printf(" (default: %s)", usual);
    putchar('\n');
}

void cli_print_help(const cli_command *command)
{
    if (*command->name)
        printf("Usage: neuralee-stream %s %s\n\n%c%s.\n", command->name, command->usage,
               toupper(*command->summary), command->summary + 1);
    else
        print_commands(command);
    const char *group = "";
    const nes_option_info *option;
    for (int at = 0; (option = cli_option_describe(at)); at++) {
        if (*command->name && !cli_command_takes(command, option))
            continue;
        const char *heading = *command->name ? "Options" : option->group;
        if (strcmp(group, heading) != 0)
            printf("\n%s:\n", group = heading);
        print_option(option);
    }
    if (!*command->name)
        puts("\nExit status is 0 when done, 1 for bad input or a failed run, 2 for wrong usage, "
             "and\n"
             "75 when a signal stopped a run that can be resumed.");
}
