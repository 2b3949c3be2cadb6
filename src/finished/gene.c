/* report.json says which files a run read, and how. They are streamed once more for one gene. */
#include "finished/gene.h"

#include "prepare/statistics.h"
#include "read/columns.h"
#include "store/points.h"
#include "write/reported.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct gene_reader {
    nes_engine engine; /* with the run's reading settings */
    nes_source *source;
    uint32_t feature;
    float *values, *totals;  /* per cell of the source */
    nes_value_range *ranges; /* per span */
    nes_names theirs, ours;  /* of a span of the source, and of the run */
    int64_t n_matched;
    nes_arena arena;
} gene_reader;

/* A symbol, else an identifier, else a symbol in other capitals if there is only one. */
static int64_t find_feature(const nes_source_facts *facts, const char *name)
{
    const nes_names *lists[] = {&facts->feature_names, &facts->feature_ids};
    for (int list = 0; list < 2; list++)
        for (int64_t i = 0; i < lists[list]->count; i++)
            if (strcmp(nes_names_get(lists[list], i), name) == 0)
                return i;
    int64_t found = -1, n_found = 0;
    for (int64_t i = 0; i < lists[0]->count; i++) {
        if (strcasecmp(nes_names_get(lists[0], i), name) == 0) {
            found = i;
            n_found++;
        }
    }
    return n_found == 1 ? found : -1;
}

static void tell_namesakes(const nes_job *job, const nes_source_facts *facts, int64_t feature)
{
    const char *name = nes_names_get(&facts->feature_names, feature);
    for (int64_t i = feature + 1; i < facts->feature_names.count; i++)
        if (strcmp(nes_names_get(&facts->feature_names, i), name) == 0)
            nes_job_say(job, "%s is also the name of %s; this is %s", name,
                        nes_names_get(&facts->feature_ids, i),
                        nes_names_get(&facts->feature_ids, feature));
}

/* Opens the matrix that the run used or, where that lacks the gene, X or raw. If none has it, the
 * source stays NULL. */
static nes_status open_matrix_with(gene_reader *reader, const nes_input *input, const char *name,
                                   nes_error *error)
{
    nes_word *use = &reader->engine.job.settings.use;
    const nes_word choices[] = {*use, {"X"}, {"raw"}};
    for (int i = 0; i < NES_COUNT(choices); i++) {
        if (i == 1 && (!*choices[0].text || strcmp(choices[0].text, "X") == 0))
            continue;
        *use = choices[i];
        nes_status status = nes_source_open(&reader->engine.job, input, &reader->source, error);
        if (status != NES_OK && (i == 0 || status > NES_BAD_USAGE))
            return status;
        int64_t feature =
            status == NES_OK ? find_feature(nes_source_describe(reader->source), name) : -1;
        reader->feature = (uint32_t)feature;
        if (feature >= 0)
            break;
        nes_source_close(reader->source);
        reader->source = NULL;
    }
    return NES_OK;
}

static nes_status open_input(gene_reader *reader, const char *folder, const char *name,
                             nes_error *error)
{
    json_t *report = nes_read_report(folder, error);
    if (!report)
        return NES_BAD_INPUT;
    nes_input input;
    nes_status status =
        nes_reported_input(report, &reader->arena, &input, &reader->engine.job.settings, error);
    if (status == NES_OK)
        status = open_matrix_with(reader, &input, name, error);
    json_decref(report);
    if (status == NES_OK && !reader->source)
        return NES_FAIL(error, NES_BAD_INPUT, "the input has no such gene");
    return status;
}

/* A cell's features ascend. */
static float value_in(const nes_block *block, int64_t cell, uint32_t feature)
{
    int64_t low = block->offsets[cell], end = block->offsets[cell + 1];
    for (int64_t high = end; low < high;) {
        int64_t middle = (low + high) / 2;
        if (block->features[middle] < feature)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && block->features[low] == feature ? block->values[low] : 0;
}

NES_VECTORISED static nes_status scan_block(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    const gene_reader *reader = context;
    for (int64_t i = 0; i < block->n_cells; i++) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t at = block->offsets[i]; at < block->offsets[i + 1]; at++)
            total += block->values[at];
        reader->values[block->first + i] = value_in(block, i, reader->feature);
        reader->totals[block->first + i] = total;
    }
    nes_value_range_add(&reader->ranges[block->first / NES_SPAN_CELLS], block->values,
                        block->offsets[block->n_cells]);
    return NES_OK;
}

static nes_status scan_span(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    gene_reader *reader = context;
    return nes_read_span(reader->source, worker, item.index, item.next, scan_block, reader, error);
}

/* Counts are told from other values as a run tells them. */
static nes_status scan_input(gene_reader *reader, bool *has_counts, nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(reader->source);
    int64_t n_spans = nes_count_spans(facts->n_cells);
    reader->values = NES_NEW(&reader->arena, float, facts->n_cells);
    reader->totals = NES_NEW(&reader->arena, float, facts->n_cells);
    reader->ranges = NES_NEW(&reader->arena, nes_value_range, n_spans);
    NES_TRY(NES_CHECK_ARENA(&reader->arena, error));
    nes_engine *engine = &reader->engine;
    NES_TRY(nes_cpu_open(engine->job.settings.simd, &engine->backend, error));
    nes_job_stage(&engine->job, "read", facts->n_cells, "cells");
    NES_TRY(nes_engine_run(engine, (nes_span){0, n_spans}, facts->cursor_bytes, 0, scan_span,
                           reader, error));
    nes_value_range all = {0};
    for (const nes_value_range *span = reader->ranges; span < reader->ranges + n_spans; span++)
        nes_value_range_join(&all, *span);
    nes_recipe_form form;
    nes_classify(&(nes_settings){.recipe = NES_RECIPE_AUTO}, facts->n_features, all, &form);
    *has_counts = form.values == NES_COUNTS;
    return NES_OK;
}

/* The run's names are held and indexed only once a span differs from the run's own. */
static nes_status match_span(gene_reader *reader, nes_finished *run, nes_span span,
                             nes_gene_values *gene, nes_error *error)
{
    const nes_buffer *theirs = &reader->theirs.text, *ours = &reader->ours.text;
    NES_TRY(nes_source_cell_names(reader->source, span, &reader->theirs, error));
    bool same = !run->names.count && span.end <= run->map.n_cells;
    if (same)
        NES_TRY(nes_source_cell_names(run->map.source, span, &reader->ours, error));
    same = same && ours->size == theirs->size && memcmp(ours->data, theirs->data, ours->size) == 0;
    if (!same)
        NES_TRY(nes_finished_index(run, error));
    for (int64_t cell = span.first; cell < span.end; cell++) {
        const char *name = nes_names_get(&reader->theirs, cell - span.first);
        int64_t row = same ? cell : nes_finished_find(run, name, reader->n_matched);
        if (row < 0)
            continue;
        double value = reader->values[cell];
        if (gene->from_counts)
            value = value > 0 ? log1p(1e4 * value / reader->totals[cell]) : NAN;
        gene->values.reals[row] = value;
        reader->n_matched++;
    }
    return NES_OK;
}

static nes_status read_values(gene_reader *reader, nes_finished *run, int64_t other_bytes,
                              nes_gene_values *gene, nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(reader->source);
    int64_t n_cells = run->map.n_cells;
    NES_TRY(nes_finished_afford(
        run, other_bytes + facts->held_bytes + facts->cursor_bytes + 8 * facts->n_cells,
        facts->n_cells != n_cells, error));
    NES_TRY(scan_input(reader, &gene->from_counts, error));
    NES_TRY(nes_annotation_start(&gene->values, NES_REALS, n_cells, error));
    for (int64_t span = 0; span < nes_count_spans(facts->n_cells); span++)
        NES_TRY(match_span(reader, run, nes_span_of(span, facts->n_cells), gene, error));
    if (reader->n_matched < n_cells)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: no longer holds %" PRId64 " of the run's cells",
                        facts->name, n_cells - reader->n_matched);
    return NES_OK;
}

nes_status nes_read_gene(const nes_engine *engine, nes_finished *run, const char *name,
                         int64_t other_bytes, nes_gene_values *gene, nes_error *error)
{
    gene_reader reader = {*engine};
    reader.engine.job.monitor.message = NULL;
    nes_status status = open_input(&reader, run->folder, name, error);
    if (status == NES_BAD_INPUT || status == NES_IO_FAILED) {
        nes_error cause = *error;
        nes_error_set(error, "\"%s\" is not an annotation of %s (%s), and as a gene: %s", name,
                      run->folder, nes_finished_columns(run).message, cause.message);
    }
    if (status == NES_OK) {
        tell_namesakes(&engine->job, nes_source_describe(reader.source), reader.feature);
        status = read_values(&reader, run, other_bytes, gene, error);
    }
    nes_source_close(reader.source);
    nes_names_free(&reader.theirs);
    nes_names_free(&reader.ours);
    nes_arena_free(&reader.arena);
    return status;
}
