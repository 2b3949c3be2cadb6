/* The name that a mistyped word was probably meant to be. */
#ifndef NES_CLI_SUGGEST_H
#define NES_CLI_SUGGEST_H

enum { CLI_WORD_BYTES = 64 };

/* Starts as {typed}. `best` stays NULL while no name comes close. */
typedef struct cli_suggestion {
    const char *typed, *best;
    int distance;
} cli_suggestion;

/* `name` is borrowed, and shorter than CLI_WORD_BYTES. */
void cli_consider(cli_suggestion *suggestion, const char *name);

#endif
