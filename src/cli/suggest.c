/* A name is close if the word is its start, or a few edits away from it. */
#include "cli/suggest.h"

#include <string.h>
#include <sys/param.h>

/* Levenshtein's distance, by one row of its table. */
static int count_edits(const char *word, const char *name)
{
    int row[CLI_WORD_BYTES] = {0}, length = (int)strlen(name);
    for (int at = 0; at <= length; at++)
        row[at] = at;
    for (; *word; word++) {
        int diagonal = row[0]++;
        for (int at = 1; at <= length; at++) {
            int replace = diagonal + (*word != name[at - 1]);
            diagonal = row[at];
            row[at] = MIN(replace, 1 + MIN(row[at], row[at - 1]));
        }
    }
    return row[length];
}

void cli_consider(cli_suggestion *suggestion, const char *name)
{
    size_t length = strlen(suggestion->typed);
    int distance = count_edits(suggestion->typed, name);
    int allowed = (int)MIN(length / 2, 2);
    if (length > 2 && strncmp(suggestion->typed, name, length) == 0)
        distance = MIN(distance, 1);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (cli_suggestion){suggestion->typed, name, distance};
}
