/* Scaling to the median total is linear, so shares of the total are summed here and scaled later.
 */
#include "prepare/statistics.h"

#include "store/points.h"

/* Logged expression stays under log2 of a million and a half; wider tables are not coordinates. */
#define LARGEST_LOG 21.0F
enum { MOST_COORDINATES = 128 };

NES_VECTORISED void nes_value_range_add(nes_value_range *range, const float *values, int64_t count)
{
    float least = range->least, most = range->most;
    int32_t fractions = range->fractions;
#pragma omp simd reduction(min : least) reduction(max : most) reduction(| : fractions)
    for (int64_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
        fractions |= values[i] != truncf(values[i]);
    }
    *range = (nes_value_range){least, most, fractions};
}

void nes_value_range_join(nes_value_range *range, nes_value_range other)
{
    *range = (nes_value_range){fminf(range->least, other.least), fmaxf(range->most, other.most),
                               range->fractions | other.fractions};
}

void nes_classify(const nes_settings *settings, int64_t n_features, nes_value_range range,
                  nes_recipe_form *form)
{
    bool automatic = settings->recipe == NES_RECIPE_AUTO,
         whole = range.least >= 0 && !range.fractions;
    form->name = automatic ? NES_MAX(settings->count_recipe, NES_STANDARD) : settings->recipe;
    if (form->name == NES_RECIPE_NONE || (automatic && !whole && n_features <= MOST_COORDINATES)) {
        form->name = NES_RECIPE_NONE;
        form->values = NES_COORDINATES;
    } else if (range.least < 0) {
        form->values = NES_SCALED;
    } else {
        form->values = whole || range.most > LARGEST_LOG ? NES_COUNTS : NES_LOGGED;
    }
}

static nes_status note_range(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    nes_value_range_add(context, block->values, block->offsets[block->n_cells]);
    return NES_OK;
}

nes_status nes_glimpse_values(const nes_source *source, nes_value_range *range, nes_error *error)
{
    nes_worker reader = {0};
    *range = (nes_value_range){0};
    nes_status status = nes_read_span(source, &reader, 0, -1, note_range, range, error);
    nes_cursor_close(reader.cursor);
    return status;
}

static bool uses_shares(const nes_recipe_form *form)
{
    return form->values == NES_COUNTS && form->name != NES_PAPER;
}

typedef struct pass {
    const nes_engine *engine;
    const nes_source *source;
    const nes_recipe_form *form;
    int64_t n_cells, n_features, spans_per_record;
} pass;

/* A record: the sums of every gene, the range, and the totals of its cells. */
typedef struct partial_sums {
    const pass *work;
    nes_gene_sums *genes;
    nes_value_range *range;
    float *totals;
    int64_t first;
} partial_sums;

static partial_sums view_record(const pass *work, const nes_record *record)
{
    partial_sums sums = {work, record->bytes.data, .first = record->head.first};
    sums.range = (nes_value_range *)(sums.genes + work->n_features);
    sums.totals = (float *)(sums.range + 1);
    return sums;
}

NES_VECTORISED static double total_of(const float *values, int64_t count)
{
    double total = 0;
#pragma omp simd reduction(+ : total) simdlen(16)
    for (int64_t i = 0; i < count; i++)
        total += values[i];
    return total;
}

static nes_status add_block(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    const partial_sums *sums = context;
    const nes_recipe_form *form = sums->work->form;
    int64_t n_entries = block->offsets[block->n_cells];
    nes_value_range_add(sums->range, block->values, n_entries);
    if (form->name == NES_PAPER && form->values == NES_COUNTS && sums->range->least >= 0)
        sums->work->engine->backend.host->log1p(block->values, n_entries, 1);
    for (int64_t e = 0; form->name != NES_PAPER && form->values == NES_LOGGED && e < n_entries; e++)
        block->values[e] = expf(block->values[e]) - 1;
    for (int64_t row = 0; row < block->n_cells; row++) {
        int64_t first = block->offsets[row], end = block->offsets[row + 1];
        int32_t cell = (int32_t)(block->first + row);
        float total = sums->totals[cell - sums->first] =
            (float)total_of(block->values + first, end - first);
        double factor = uses_shares(form) && total > 0 ? 1.0 / total : 1;
        for (int64_t e = first; e < end; e++) {
            nes_gene_sums *gene = &sums->genes[block->features[e]];
            double value = block->values[e] * factor;
            gene->sum += value;
            gene->squares += value * value;
            gene->last_cells[gene->n_cells++ & 1] = cell;
        }
    }
    return NES_OK;
}

static nes_status make_record(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const pass *work = context;
    int64_t first = item.index * work->spans_per_record;
    int64_t end = NES_MIN(first + work->spans_per_record, nes_count_spans(work->n_cells));
    nes_record *record = &worker->output;
    record->head.first = first * NES_SPAN_CELLS;
    record->head.n_rows = nes_span_of(end - 1, work->n_cells).end - record->head.first;
    NES_TRY(nes_buffer_resize(&record->bytes,
                              work->n_features * sizeof(nes_gene_sums) + sizeof(nes_value_range) +
                                  record->head.n_rows * sizeof(float),
                              error));
    memset(record->bytes.data, 0, record->bytes.size);
    partial_sums sums = view_record(work, record);
    for (int64_t span = first; span < end; span++)
        NES_TRY(nes_read_span(work->source, worker, span,
                              span + 1 < end ? span + 1 : item.next * work->spans_per_record,
                              add_block, &sums, error));
    return NES_OK;
}

static void add_record(const pass *work, const nes_record *record, nes_statistics *statistics,
                       nes_value_range *range)
{
    partial_sums sums = view_record(work, record);
    nes_value_range_join(range, *sums.range);
    memcpy(statistics->totals + sums.first, sums.totals, record->head.n_rows * sizeof(float));
    for (int64_t feature = 0; feature < work->n_features; feature++) {
        nes_gene_sums *gene = &statistics->genes[feature], *more = &sums.genes[feature];
        gene->sum += more->sum;
        gene->squares += more->squares;
        for (int32_t i = 0; i < NES_MIN(more->n_cells, 2); i++)
            gene->last_cells[(gene->n_cells + i) & 1] = more->last_cells[i];
        gene->n_cells += more->n_cells;
    }
}

static nes_status run_pass(nes_engine *engine, pass *work, uint64_t key, nes_statistics *statistics,
                           nes_value_range *range, nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(work->source);
    nes_store_spec spec = {"statistics", NES_KEY(key, work->form->name, work->form->values),
                           nes_divide_up(nes_count_spans(work->n_cells), work->spans_per_record),
                           false};
    nes_store *store;
    nes_record record = {0};
    memset(statistics->genes, 0, work->n_features * sizeof *statistics->genes);
    nes_status status = nes_store_open(engine, spec, &store, error);
    if (status == NES_OK)
        status = nes_store_fill(store, facts->cursor_bytes + work->n_features * 32, 0, make_record,
                                work, error);
    for (int64_t index = 0; status == NES_OK && index < spec.n_records; index++)
        if ((status = nes_store_get(store, index, &record, error)) == NES_OK)
            add_record(work, &record, statistics, range);
    nes_record_free(&record);
    nes_store_close(store);
    return status;
}

typedef struct recount {
    nes_statistics *statistics;
    const bool *affected;
} recount;

static nes_status recount_cells(void *context, const nes_block *block, nes_error *error)
{
    (void)error;
    nes_statistics *statistics = ((recount *)context)->statistics;
    for (int64_t row = 0; row < block->n_cells; row++) {
        if (!((recount *)context)->affected[block->first + row])
            continue;
        int64_t first = block->offsets[row], end = block->offsets[row + 1];
        float *total = &statistics->totals[block->first + row];
        double kept = 0;
        for (int64_t e = first; e < end; e++)
            if (statistics->genes[block->features[e]].n_cells >= statistics->min_cells)
                kept += block->values[e];
        double before = 1.0 / *total, after = kept > 0 ? 1.0 / (float)kept : 0;
        *total = (float)kept;
        for (int64_t e = first; e < end; e++) {
            nes_gene_sums *gene = &statistics->genes[block->features[e]];
            double value = block->values[e];
            gene->sum += value * (after - before);
            gene->squares += value * value * (after * after - before * before);
        }
    }
    return NES_OK;
}

/* Genes that turned out too rare must leave the totals. They touch two cells each at most, so those
 * cells are read again rather than the whole input. */
static nes_status drop_rare_genes(const nes_engine *engine, const pass *work,
                                  nes_statistics *statistics, nes_error *error)
{
    enum { NEAR = 8 };
    bool *affected = NES_NEW(&statistics->arena, bool, work->n_cells);
    NES_TRY(NES_CHECK_ARENA(&statistics->arena, error));
    for (int64_t feature = 0; feature < work->n_features; feature++) {
        const nes_gene_sums *gene = &statistics->genes[feature];
        for (int32_t i = 0; gene->n_cells < statistics->min_cells && i < gene->n_cells; i++)
            affected[gene->last_cells[i]] = true;
    }
    nes_cursor *cursor = NULL;
    nes_status status = nes_cursor_open(work->source, &cursor, error);
    for (int64_t cell = 0; status == NES_OK && cell < work->n_cells; cell++) {
        if (!affected[cell])
            continue;
        nes_span run = {cell, cell + 1};
        for (int64_t end = nes_span_of(cell / NES_SPAN_CELLS, work->n_cells).end;
             cell + 1 < NES_MIN(end, run.end + NEAR);)
            run.end = affected[++cell] ? cell + 1 : run.end;
        status = nes_job_progress(&engine->job, work->n_cells, error);
        if (status == NES_OK)
            status = nes_cursor_read(cursor, run, (nes_span){0, 0}, recount_cells,
                                     &(recount){statistics, affected}, error);
    }
    nes_cursor_close(cursor);
    return status;
}

nes_status nes_gather_statistics(nes_engine *engine, const nes_source *source, uint64_t key,
                                 nes_recipe_form *form, nes_statistics *statistics,
                                 nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(source);
    pass work = {engine,
                 source,
                 form,
                 facts->n_cells,
                 facts->n_features,
                 nes_spans_per_record(nes_count_spans(facts->n_cells), 128, 1, 16)};
    statistics->genes = NES_NEW(&statistics->arena, nes_gene_sums, work.n_features);
    statistics->totals = NES_NEW(&statistics->arena, float, work.n_cells);
    NES_TRY(NES_CHECK_ARENA(&statistics->arena, error));
    nes_job_stage(&engine->job, "statistics", work.n_cells, "cells");
    for (int32_t assumed = -1; assumed != form->values && form->values != NES_COORDINATES;) {
        nes_value_range range = {0};
        assumed = form->values;
        NES_TRY(run_pass(engine, &work, key, statistics, &range, error));
        nes_classify(&engine->job.settings, work.n_features, range, form);
    }
    int32_t most_cells = 0;
    for (int64_t feature = 0; feature < work.n_features; feature++)
        most_cells = NES_MAX(most_cells, statistics->genes[feature].n_cells);
    if (!most_cells)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: every value is zero", facts->name);
    statistics->min_cells = form->name == NES_STANDARD && most_cells >= 3 ? 3 : 1;
    return uses_shares(form) ? drop_rare_genes(engine, &work, statistics, error) : NES_OK;
}
