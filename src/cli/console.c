/* A terminal gets one bar that is redrawn; a log gets a plain line now and then. */
#include "cli/console.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, LOG_SECONDS = 10 };

static atomic_int stop_requested;

static void request_stop(int signal_number)
{
    stop_requested = signal_number;
}

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void cli_console_clear(cli_console *console)
{
    if (console->bar_shown)
        fputs("\r\033[K", stderr);
    console->bar_shown = false;
}

static void show_message(void *user, const char *line)
{
    cli_console *console = user;
    cli_console_clear(console);
    if (!console->quiet)
        fprintf(stderr, "%s\n", line);
}

static void show_progress(cli_console *console, double rate, int64_t done, int64_t total,
                          const char *unit)
{
    double share = total > done ? (double)done / (double)total : 1;
    char bar[BAR_WIDTH + 4] = "", amount[48], left[48] = "";
    if (console->terminal && total) {
        snprintf(bar, sizeof bar, "[%*s] ", BAR_WIDTH, "");
        memset(bar + 1, '#', (size_t)(share * BAR_WIDTH));
    }
    if (total)
        snprintf(amount, sizeof amount, "%3.0f%%", 100 * share);
    else
        snprintf(amount, sizeof amount, "%lld %s", (long long)done, unit);
    if (total > done && rate > 0) {
        long remaining = (long)((double)(total - done) / rate + 0.5);
        snprintf(left, sizeof left, ", %ld:%02ld left", remaining / 60, remaining % 60);
    }
    cli_console_clear(console);
    fprintf(stderr, "%-11s %s%s, %.*f %s/s%s%s", console->stage, bar, amount,
            rate > 0 && rate < 10 ? 2 : 0, rate, unit, left, console->terminal ? "" : "\n");
    console->bar_shown = console->terminal;
}

static int on_progress(void *user, const char *stage, int64_t done, int64_t total, const char *unit)
{
    cli_console *console = user;
    double now = seconds();
    if (stage != console->stage || done < console->first_done) {
        console->stage = stage;
        console->stage_started = now;
        console->first_done = done;
    } else if (!console->quiet && now > console->stage_started + 0.1 &&
               now > console->last_shown + (console->terminal ? 0.1 : LOG_SECONDS)) {
        console->last_shown = now;
        show_progress(console,
                      (double)(done - console->first_done) / (now - console->stage_started), done,
                      total, unit);
    }
    return stop_requested;
}

nes_monitor cli_console_start(cli_console *console)
{
    console->terminal = isatty(STDERR_FILENO);
    console->last_shown = seconds();
    struct sigaction stop = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGUSR1, &stop, NULL);
    /* A file-size limit should be a failed write with a message, like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    return (nes_monitor){show_message, on_progress, console};
}
