/* neuralee-stream: runs one command and chooses the exit status. */
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/help.h"
#include "cli/suggest.h"

#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_RESUMABLE = 75 };

static nes_status run(cli_arguments *parsed, nes_error *error)
{
    cli_call *call = &parsed->call;
    if (parsed->help) {
        cli_print_help(parsed->command);
        return NES_OK;
    }
    if (parsed->version) {
        printf("neuralee-stream %s\n", nes_version());
        return NES_OK;
    }
    cli_console console = {.quiet = parsed->quiet};
    nes_monitor monitor = cli_console_start(&console);
    call->request.monitor = &monitor;
    call->request.options = call->options;
    nes_status status = parsed->command->run(call, error);
    call->request.monitor = NULL;
    cli_console_clear(&console);
    return status;
}

/* A mistyped command looks like an input that does not exist. */
static void suggest_command(const char *word)
{
    cli_suggestion meant = {word};
    for (const cli_command *command = cli_commands; *command->name; command++)
        cli_consider(&meant, command->name);
    cli_consider(&meant, "--help");
    cli_consider(&meant, "--version");
    if (meant.best && !strpbrk(word, "./") && access(word, F_OK))
        fprintf(stderr, "Did you mean 'neuralee-stream %s'?\n", meant.best);
}

static int report_failure(const cli_arguments *parsed, nes_status status, const nes_error *error)
{
    const cli_command *command = parsed->command;
    int exit_status = status == NES_BAD_USAGE                     ? EXIT_USAGE
                      : status == NES_STOPPED && command->resumes ? EXIT_RESUMABLE
                                                                  : EXIT_FAILURE;
    if (!*error->message) /* another rank tells the cause */
        return exit_status;
    fprintf(stderr, "neuralee-stream: %s\n", error->message);
    if (exit_status == EXIT_USAGE)
        fprintf(stderr, "Try 'neuralee-stream %s%s--help'.\n", command->name,
                *command->name ? " " : "");
    else if (exit_status == EXIT_RESUMABLE)
        fputs("Run the same command again to resume.\n", stderr);
    else if (!*command->name && parsed->call.request.input.n_paths)
        suggest_command(parsed->call.request.input.paths[0]);
    return exit_status;
}

/* OpenMP and OpenBLAS read their settings as they load, so the program starts itself again with
 * these. Threads that spin for milliseconds make a run ten times slower on a busy machine, and
 * OpenBLAS would start a thread for every core of a login node and never use it. */
static void settle_libraries(char **argv)
{
    char self[PATH_MAX] = "";
    if (getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY") ||
        setenv("GOMP_SPINCOUNT", "4000", 1))
        return;
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 && !strstr(self, "/ld-"))
        execv(self, argv);
}

int main(int argc, char **argv)
{
    settle_libraries(argv);
    /* Left to itself glibc raises this to 32 MiB, and each thread's heap then keeps what an
     * earlier stage freed, against the memory budget. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    cli_arguments parsed = {cli_find_command(""), {.options = nes_options_create()}};
    nes_error error = {"out of memory"};
    nes_status status =
        parsed.call.options ? cli_parse(argv + (argc > 0), &parsed, &error) : NES_NO_MEMORY;
    if (status == NES_OK)
        status = run(&parsed, &error);
    nes_options_destroy(parsed.call.options);
    if (status != NES_OK)
        return report_failure(&parsed, status, &error);
    if (fflush(stdout) || ferror(stdout)) {
        perror("neuralee-stream: cannot write to standard output");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
