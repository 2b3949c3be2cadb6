/* Which features are read, and how those of several inputs line up. */
#include "read/join.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define GENE_EXPRESSION "Gene Expression"

static nes_status add_name(nes_names *names, const nes_names *from, int64_t index, nes_error *error)
{
    return nes_names_add_text(names, nes_names_get(from, index), error);
}

static const nes_names *ids_of(const nes_part *part)
{
    return part->feature_ids.count ? &part->feature_ids : &part->feature_names;
}

static const nes_names *names_of(const nes_part *part)
{
    return part->feature_names.count ? &part->feature_names : &part->feature_ids;
}

static int64_t count_label(const nes_names *labels, const char *label)
{
    int64_t count = 0;
    for (int64_t i = 0; i < labels->count; i++)
        count += strcasecmp(nes_names_get(labels, i), label) == 0;
    return count;
}

/* Such as "10 Antibody Capture, 4 Custom", for the first few labels other than `except`. */
static nes_error tally(const nes_names *labels, const char *except)
{
    enum { MOST = 8 };
    const char *told[MOST + 1] = {except};
    nes_error text = {""};
    for (int64_t i = 0, n_told = 1; i < labels->count && n_told <= MOST; i++) {
        const char *label = nes_names_get(labels, i);
        int at = 0;
        while (at < n_told && strcasecmp(told[at], label) != 0)
            at++;
        if (at < n_told)
            continue;
        size_t length = strlen(text.message);
        snprintf(text.message + length, sizeof text.message - length, "%s%lld %.60s",
                 length ? ", " : "", (long long)count_label(labels, label),
                 *label ? label : "unlabelled");
        told[n_told++] = label;
    }
    return text;
}

static nes_status keep_label(nes_part *part, const nes_names *labels, const char *option,
                             const char *label, nes_error *error)
{
    int64_t count = count_label(labels, label);
    if (count == 0)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: no feature has the --%s \"%s\"; the file has %s",
                        part->path, option, label,
                        labels->count ? tally(labels, label).message : "no such labels");
    if (count < labels->count)
        nes_job_say(part->job, "%s: reading %lld %s features and leaving out %s (see --%s)",
                    part->path, (long long)count, label, tally(labels, label).message, option);
    for (int64_t i = 0; i < labels->count; i++)
        if (strcasecmp(nes_names_get(labels, i), label) != 0)
            part->feature_map[i] = NES_LEFT_OUT;
    return NES_OK;
}

/* Starts the part's map, with 0 for the features that the options choose. */
static nes_status choose(nes_part *part, nes_error *error)
{
    const nes_settings *settings = &part->job->settings;
    const char *type = settings->feature_type.text, *genome = settings->genome.text;
    part->feature_map = NES_NEW(&part->arena, uint32_t, part->matrix.n_columns);
    NES_TRY(NES_CHECK_ARENA(&part->arena, error));
    bool genes = !*type || strcasecmp(type, GENE_EXPRESSION) == 0;
    if (genes && count_label(&part->feature_types, GENE_EXPRESSION))
        NES_TRY(keep_label(part, &part->feature_types, "feature-type", GENE_EXPRESSION, error));
    else if (*type && strcmp(type, "all") != 0 && (!genes || part->feature_types.count))
        NES_TRY(keep_label(part, &part->feature_types, "feature-type", type, error));
    if (*genome && !part->genome_applied)
        NES_TRY(keep_label(part, &part->genomes, "genome", genome, error));
    return NES_OK;
}

static nes_status add_feature(nes_source_facts *facts, nes_part *part, int64_t index,
                              nes_error *error)
{
    part->feature_map[index] = (uint32_t)facts->n_features++;
    if (!ids_of(part)->count)
        return NES_OK;
    NES_TRY(add_name(&facts->feature_ids, ids_of(part), index, error));
    return add_name(&facts->feature_names, names_of(part), index, error);
}

/* Matches the part's chosen features to the known ones, whose keys are `known`, and counts the
 * matches. Where a key repeats, its n-th bearers match. */
static nes_status match(const nes_names *known, const nes_names *keys, const uint32_t *chosen,
                        uint32_t *map, int64_t *count, nes_error *error)
{
    nes_lookup lookup = {.names = known};
    nes_arena arena = {0};
    int32_t *head = NES_NEW(&arena, int32_t, known->count); /* index + 1, by first bearer */
    int32_t *next = NES_NEW(&arena, int32_t, known->count);
    nes_status status = arena.failed ? NES_FAIL_MEMORY(error) : nes_lookup_update(&lookup, error);
    for (int64_t i = known->count - 1; i >= 0 && status == NES_OK; i--) {
        int64_t first = nes_lookup_find(&lookup, nes_names_get(known, i));
        next[i] = head[first];
        head[first] = (int32_t)i + 1;
    }
    *count = 0;
    for (int64_t i = 0; i < keys->count && status == NES_OK; i++) {
        int64_t first = nes_lookup_find(&lookup, nes_names_get(keys, i));
        map[i] = NES_LEFT_OUT;
        if (first >= 0 && head[first] && chosen[i] != NES_LEFT_OUT) {
            map[i] = (uint32_t)head[first] - 1;
            head[first] = next[map[i]];
            ++*count;
        }
    }
    nes_lookup_free(&lookup);
    nes_arena_free(&arena);
    return status;
}

static nes_status refuse_unmatched(const nes_parts *parts, const nes_part *part, const char *cause,
                                   nes_error *error)
{
    return NES_FAIL(error, NES_BAD_INPUT, "%s: cannot be joined to %s: %s", part->path,
                    parts->items[0].path, cause);
}

static nes_status line_up_by_position(const nes_parts *parts, nes_part *part,
                                      const nes_source_facts *facts, nes_error *error)
{
    int64_t n_columns = part->matrix.n_columns;
    if (facts->feature_ids.count || ids_of(part)->count || n_columns != facts->n_features)
        return refuse_unmatched(parts, part,
                                "inputs without feature names join only others without names "
                                "that have as many columns",
                                error);
    for (int64_t i = 0; i < n_columns; i++)
        part->feature_map[i] = (uint32_t)i;
    return NES_OK;
}

/* Maps a later part onto the features so far, and adds those that are new. Identifiers decide;
 * names do where they match far more, as when a table has gene symbols only. */
static nes_status line_up(const nes_parts *parts, nes_part *part, nes_source_facts *facts,
                          nes_error *error)
{
    int64_t n_columns = part->matrix.n_columns, by_id, by_name;
    if (!facts->feature_ids.count || !ids_of(part)->count)
        return line_up_by_position(parts, part, facts, error);
    uint32_t *id_map = NES_NEW(&part->arena, uint32_t, n_columns);
    uint32_t *name_map = NES_NEW(&part->arena, uint32_t, n_columns);
    NES_TRY(NES_CHECK_ARENA(&part->arena, error));
    NES_TRY(match(&facts->feature_ids, ids_of(part), part->feature_map, id_map, &by_id, error));
    NES_TRY(
        match(&facts->feature_names, names_of(part), part->feature_map, name_map, &by_name, error));
    if (!by_id && !by_name)
        return refuse_unmatched(parts, part, "they share no feature identifier or name", error);
    /* Features that both inputs leave without an identifier have only their names to go by. */
    for (int64_t i = 0; i < n_columns; i++)
        if (!*nes_names_get(ids_of(part), i))
            id_map[i] =
                name_map[i] == NES_LEFT_OUT || *nes_names_get(&facts->feature_ids, name_map[i])
                    ? NES_LEFT_OUT
                    : name_map[i];
    const uint32_t *map = by_name > 2 * by_id ? name_map : id_map;
    if (map == name_map)
        nes_job_say(part->job, "%s: matching features by name, as the identifiers differ",
                    part->path);
    for (int64_t i = 0; i < n_columns; i++)
        if (map[i] != NES_LEFT_OUT)
            part->feature_map[i] = map[i];
        else if (part->feature_map[i] != NES_LEFT_OUT)
            NES_TRY(add_feature(facts, part, i, error));
    nes_arena_drop(&part->arena, id_map);
    nes_arena_drop(&part->arena, name_map);
    return NES_OK;
}

/* A gene that one input did not measure would read as absent there, and split the map by input. */
static nes_status keep_shared(nes_parts *parts, nes_source_facts *facts, uint32_t *numbers,
                              nes_error *error)
{
    for (nes_part *part = parts->items; part < parts->items + parts->count; part++)
        for (int64_t i = 0; i < part->matrix.n_columns; i++)
            if (part->feature_map[i] != NES_LEFT_OUT)
                numbers[part->feature_map[i]]++;
    nes_names ids = {0}, names = {0};
    nes_status status = NES_OK;
    for (int64_t i = 0; i < facts->n_features && status == NES_OK; i++) {
        numbers[i] = numbers[i] == (uint32_t)parts->count ? (uint32_t)ids.count : NES_LEFT_OUT;
        if (numbers[i] != NES_LEFT_OUT)
            status = add_name(&ids, &facts->feature_ids, i, error);
        if (numbers[i] != NES_LEFT_OUT && status == NES_OK)
            status = add_name(&names, &facts->feature_names, i, error);
    }
    nes_names_free(&facts->feature_ids);
    nes_names_free(&facts->feature_names);
    facts->feature_ids = ids;
    facts->feature_names = names;
    NES_TRY(status);
    if (ids.count < facts->n_features)
        nes_job_say(parts->job,
                    "reading the %lld features that all inputs share and leaving out %lld "
                    "(--join all reads them, as zeros where they are missing)",
                    (long long)ids.count, (long long)(facts->n_features - ids.count));
    facts->n_features = ids.count;
    for (nes_part *part = parts->items; part < parts->items + parts->count; part++)
        for (int64_t i = 0; i < part->matrix.n_columns; i++)
            if (part->feature_map[i] != NES_LEFT_OUT)
                part->feature_map[i] = numbers[part->feature_map[i]];
    return NES_OK;
}

nes_status nes_add_features(nes_parts *parts, nes_source_facts *facts, nes_error *error)
{
    nes_part *part = &parts->items[parts->count - 1];
    NES_TRY(choose(part, error));
    if (parts->count > 1)
        NES_TRY(line_up(parts, part, facts, error));
    for (int64_t i = 0; parts->count == 1 && i < part->matrix.n_columns; i++)
        if (part->feature_map[i] != NES_LEFT_OUT)
            NES_TRY(add_feature(facts, part, i, error));
    nes_names_free(&part->feature_ids);
    nes_names_free(&part->feature_names);
    nes_names_free(&part->feature_types);
    nes_names_free(&part->genomes);
    return nes_check_size(part->path, part->n_cells, facts->n_features, 0, error);
}

static void drop_map_if_idle(nes_part *part)
{
    for (int64_t i = 0; i < part->matrix.n_columns; i++)
        if (part->feature_map[i] != i)
            return;
    nes_arena_drop(&part->arena, part->feature_map);
    part->feature_map = NULL;
}

nes_status nes_join_features(nes_parts *parts, nes_source_facts *facts, nes_error *error)
{
    if (parts->count > 1 && facts->feature_ids.count && parts->job->settings.join == NES_SHARED) {
        nes_arena *arena = &parts->items[0].arena;
        uint32_t *numbers = NES_NEW(arena, uint32_t, facts->n_features);
        NES_TRY(NES_CHECK_ARENA(arena, error));
        NES_TRY(keep_shared(parts, facts, numbers, error));
        if (!facts->n_features)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: no feature is in every input", facts->name);
    }
    for (int i = 0; i < parts->count; i++)
        drop_map_if_idle(&parts->items[i]);
    return NES_OK;
}
