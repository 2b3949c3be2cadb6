/* The order of the passes. The spool of chosen genes and the partial sums are deleted once the
 * points exist; should those vanish too, the checkpointed recipe makes them from the input. */
#include "prepare/prepare.h"

#include "base/quantile.h"
#include "prepare/genes.h"
#include "prepare/pca.h"
#include "store/checkpoint.h"

#include <float.h>
#include <stdio.h>

enum { MOST_GENES = UINT16_MAX, USUAL_PCS = 50 };

static int64_t genes_wanted(const nes_settings *settings, const nes_recipe_form *form,
                            int64_t n_features)
{
    static const int usual[] = {[NES_STANDARD] = 2000, [NES_PAPER] = 500, [NES_ZHENG17] = 1000};
    if (form->name == NES_RECIPE_NONE || settings->genes == NES_ALL)
        return n_features;
    return NES_MIN(settings->genes == NES_AUTO ? usual[form->name] : settings->genes, n_features);
}

static int32_t pcs_wanted(const nes_settings *settings, const nes_recipe_form *form,
                          int64_t n_cells)
{
    int64_t count = settings->pcs;
    if (settings->method == NES_PCA)
        count = settings->dims;
    else if (count == NES_AUTO)
        count = form->name == NES_STANDARD || form->name == NES_ZHENG17 ? USUAL_PCS : 0;
    return (int32_t)NES_MIN(count, NES_CLAMP(n_cells - 1, 1, form->n_genes));
}

nes_status nes_foresee_recipe(const nes_engine *engine, const nes_source *source,
                              nes_recipe_form *form, nes_error *error)
{
    const nes_source_facts *facts = nes_source_describe(source);
    nes_value_range range;
    NES_TRY(nes_glimpse_values(source, &range, error));
    *form = (nes_recipe_form){.clip = FLT_MAX};
    nes_classify(&engine->job.settings, facts->n_features, range, form);
    form->n_genes = (int32_t)genes_wanted(&engine->job.settings, form, facts->n_features);
    form->n_pcs = pcs_wanted(&engine->job.settings, form, facts->n_cells);
    return NES_OK;
}

nes_error nes_describe_recipe(const nes_recipe_form *form)
{
    static const char *const values[] = {"counts", "logged values, so not normalised again",
                                         "values that are already scaled",
                                         "coordinates, used as they are"};
    char pcs[32] = "no PCA";
    if (form->n_pcs)
        snprintf(pcs, sizeof pcs, "%d PCs", form->n_pcs);
    nes_error line;
    nes_error_set(&line, "%s, on %s: %d %s, %s", nes_recipe_name(form), values[form->values],
                  form->n_genes, form->values == NES_COORDINATES ? "columns" : "genes", pcs);
    return line;
}

typedef struct preparing {
    nes_engine *engine;
    const nes_source *source;
    nes_recipe *recipe;
    int64_t n_cells;
    uint64_t key;
    nes_store *spool;
    nes_statistics statistics;
} preparing;

static int64_t worker_bytes(const preparing *work)
{
    const nes_source_facts *facts = nes_source_describe(work->source);
    int64_t per_cell = NES_MIN(work->recipe->form.n_genes, facts->n_entries / work->n_cells + 1);
    return facts->cursor_bytes +
           NES_SPAN_CELLS * (12 * per_cell + 4 * nes_recipe_width(&work->recipe->form));
}

static nes_status choose_genes(preparing *work, nes_error *error)
{
    nes_recipe *recipe = work->recipe;
    nes_recipe_form *form = &recipe->form;
    NES_TRY(nes_foresee_recipe(work->engine, work->source, form, error));
    form->n_genes = 0;
    if (form->values != NES_COORDINATES)
        NES_TRY(nes_gather_statistics(work->engine, work->source, work->key, form,
                                      &work->statistics, error));
    if (form->values == NES_COORDINATES) { /* perhaps only as the whole input showed */
        for (; form->n_genes < recipe->n_features; form->n_genes++)
            recipe->slots[form->n_genes] = form->n_genes;
        return NES_OK;
    }
    form->logarithm = form->values == NES_COUNTS;
    if (form->name == NES_STANDARD && form->values != NES_SCALED)
        form->clip = 10;
    if (form->logarithm && form->name != NES_PAPER)
        form->target_total =
            (float)nes_positive_quantile(work->statistics.totals, work->n_cells, 0.5);
    return nes_choose_genes(&work->statistics, work->n_cells, form->target_total,
                            genes_wanted(&work->engine->job.settings, form, recipe->n_features),
                            recipe, error);
}

static nes_status make_spool(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const preparing *work = context;
    return nes_recipe_choose(work->recipe, work->source, item, worker, worker->state,
                             &worker->output, error);
}

/* zheng17 scales the cells a second time: to the median of what the first scaling left in the
 * chosen genes. */
static nes_status collect_totals(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const preparing *work = context;
    NES_TRY(nes_store_get(work->spool, item.index, &worker->input, error));
    const float *chosen = nes_chosen_view(&worker->input, 0).totals;
    float *totals = work->statistics.totals + item.index * NES_SPAN_CELLS;
    for (int64_t row = 0; row < worker->input.head.n_rows; row++)
        totals[row] =
            totals[row] > 0 ? chosen[row] / totals[row] * work->recipe->form.target_total : 0;
    return NES_OK;
}

static nes_status fill_spool(preparing *work, nes_error *error)
{
    nes_recipe_form *form = &work->recipe->form;
    nes_store_spec spec = {"spool", work->key, nes_count_spans(work->n_cells), false};
    nes_job_stage(&work->engine->job, "spool", work->n_cells, "cells");
    NES_TRY(nes_store_open(work->engine, spec, &work->spool, error));
    NES_TRY(nes_store_fill(work->spool, worker_bytes(work), sizeof(nes_chooser), make_spool, work,
                           error));
    if (form->name == NES_ZHENG17 && form->logarithm) {
        NES_TRY(nes_engine_run(work->engine, (nes_span){0, spec.n_records}, worker_bytes(work), 0,
                               collect_totals, work, error));
        form->target_total =
            (float)nes_positive_quantile(work->statistics.totals, work->n_cells, 0.5);
    }
    return NES_OK;
}

static nes_status fit_recipe(preparing *work, nes_error *error)
{
    nes_recipe *recipe = work->recipe;
    nes_recipe_form *form = &recipe->form;
    NES_TRY(choose_genes(work, error));
    if (form->n_genes > MOST_GENES)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "%s: %d features would be used, and the limit is %d; choose some with a "
                        "recipe and --genes",
                        nes_source_describe(work->source)->name, form->n_genes, MOST_GENES);
    form->n_pcs = pcs_wanted(&work->engine->job.settings, form, work->n_cells);
    NES_TRY(nes_recipe_allocate(recipe, error));
    for (int32_t gene = 0; gene < form->n_genes; gene++)
        recipe->scale[gene] = 1;
    bool standardised = form->values < NES_SCALED;
    if (!standardised && !form->n_pcs)
        return NES_OK;
    NES_TRY(fill_spool(work, error));
    nes_arena_free(&work->statistics.arena);
    nes_spool spool = {work->spool, work->n_cells, work->key};
    nes_job_stage(&work->engine->job, "pca", work->n_cells, "cells");
    if (standardised)
        NES_TRY(nes_fit_scaling(work->engine, &spool, recipe, error));
    if (form->n_pcs)
        return nes_fit_pca(work->engine, &spool, recipe, error);
    for (int32_t gene = 0; gene < form->n_genes; gene++)
        recipe->offset[gene] = nes_recipe_zero(recipe, gene);
    return NES_OK;
}

static nes_checkpoint checkpoint_of(const preparing *work)
{
    nes_recipe *recipe = work->recipe;
    int64_t n_genes = recipe->form.n_genes;
    return (nes_checkpoint){"recipe",
                            work->key,
                            {NES_PART(&recipe->form, 1),
                             NES_PART(recipe->slots, recipe->n_features),
                             NES_PART(recipe->mean, n_genes), NES_PART(recipe->scale, n_genes),
                             NES_PART(recipe->loadings, n_genes * nes_padded(recipe->form.n_pcs)),
                             NES_PART(recipe->offset, nes_recipe_width(&recipe->form))}};
}

static nes_status load_or_fit(preparing *work, nes_error *error)
{
    nes_recipe *recipe = work->recipe;
    recipe->n_features = nes_source_describe(work->source)->n_features;
    recipe->slots = NES_NEW(&recipe->arena, int32_t, recipe->n_features);
    NES_TRY(NES_CHECK_ARENA(&recipe->arena, error));
    /* The form tells the size of the other parts. */
    bool found;
    nes_checkpoint checkpoint = checkpoint_of(work);
    NES_TRY(nes_checkpoint_load(work->engine, &checkpoint, &found, error));
    if (found) {
        NES_TRY(nes_recipe_allocate(recipe, error));
        checkpoint = checkpoint_of(work);
        NES_TRY(nes_checkpoint_load(work->engine, &checkpoint, &found, error));
    }
    if (found)
        return NES_OK;
    NES_TRY(fit_recipe(work, error));
    checkpoint = checkpoint_of(work);
    return nes_checkpoint_commit(work->engine, &checkpoint, error);
}

static nes_status make_points(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const preparing *work = context;
    const nes_recipe *recipe = work->recipe;
    nes_record *in = &worker->input, *out = &worker->output;
    NES_TRY(work->spool
                ? nes_store_get(work->spool, item.index, in, error)
                : nes_recipe_choose(recipe, work->source, item, worker, worker->state, in, error));
    nes_chosen chosen = nes_chosen_view(in, recipe->form.n_genes);
    for (int64_t e = 0; recipe->form.logarithm && !work->spool && e < in->head.n_entries; e++)
        if (chosen.rows.values[e] < 0)
            return NES_FAIL(error, NES_BAD_INPUT,
                            "%s: has negative values, but the model takes counts",
                            nes_source_describe(work->source)->name);
    out->head.n_rows = in->head.n_rows;
    NES_TRY(nes_buffer_resize(
        &out->bytes, in->head.n_rows * nes_recipe_width(&recipe->form) * sizeof(float), error));
    nes_recipe_finish(recipe, work->engine->backend.host, &chosen, out->bytes.data);
    return NES_OK;
}

static nes_status prepare(preparing *work, nes_points *points, nes_error *error)
{
    nes_engine *engine = work->engine;
    if (!work->recipe->slots)
        NES_TRY(load_or_fit(work, error));
    nes_job_say(&engine->job, "Recipe: %s", nes_describe_recipe(&work->recipe->form).message);
    *points = (nes_points){work->n_cells, nes_recipe_width(&work->recipe->form), .key = work->key};
    nes_job_stage(&engine->job, "project", work->n_cells, "cells");
    nes_store_spec spec = {"points", work->key, nes_count_spans(work->n_cells), false};
    NES_TRY(nes_store_open(engine, spec, &points->store, error));
    return nes_store_fill(points->store, worker_bytes(work), sizeof(nes_chooser), make_points, work,
                          error);
}

nes_status nes_prepare(nes_engine *engine, const nes_source *source, uint64_t key,
                       nes_recipe *recipe, nes_points *points, nes_error *error)
{
    const nes_settings *settings = &engine->job.settings;
    preparing work = {engine, source, recipe, nes_source_describe(source)->n_cells,
                      .key =
                          NES_KEY(key, settings->recipe, settings->count_recipe, settings->genes,
                                  settings->pcs, settings->method == NES_PCA ? settings->dims : 0)};
    nes_status status = prepare(&work, points, error);
    nes_store_close(work.spool);
    nes_arena_free(&work.statistics.arena);
    static const char *const spent[] = {"statistics", "spool", "moments", "covariance"};
    for (int at = 0; status == NES_OK && at < NES_COUNT(spent); at++)
        nes_store_remove(engine, spent[at]);
    return status == NES_OK ? nes_engine_await_device(engine, error) : status;
}
