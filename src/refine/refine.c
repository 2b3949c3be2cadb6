/* The steps of refinement: the fields on the back end, the ranks' shares, and checkpoints. */
#include "refine/refine.h"

#include "store/checkpoint.h"
#include "store/shelf.h"
#include "weights/whole.h"

int64_t nes_refine_bytes(int64_t n_cells, int dims)
{
    /* Places, velocity, next places and their sorted copy; stiffness, order and a bin. */
    return n_cells * (4 * 4 * (int64_t)dims + 12);
}

static nes_checkpoint checkpoint_of(nes_refinement *refinement)
{
    int64_t count = refinement->n_cells * refinement->dims;
    return (nes_checkpoint){"places",
                            refinement->key,
                            {NES_PART(&refinement->step, 1), NES_PART(refinement->places, count),
                             NES_PART(refinement->velocity, count)}};
}

nes_status nes_refine_resume(nes_engine *engine, nes_refinement *refinement, bool *found,
                             nes_error *error)
{
    nes_checkpoint checkpoint = checkpoint_of(refinement);
    NES_TRY(nes_checkpoint_load(engine, &checkpoint, found, error));
    if (*found)
        nes_job_say(&engine->job, "Checkpoint: refinement has had %lld of %lld steps",
                    (long long)refinement->step, (long long)refinement->n_steps);
    for (int part = 0; !*found && checkpoint.parts[part].bytes; part++)
        memset(checkpoint.parts[part].bytes, 0, checkpoint.parts[part].size);
    return NES_OK;
}

typedef struct field {
    float *host;
    nes_mirror mirror;
} field;

typedef struct refiner {
    nes_engine *engine;
    nes_refinement *refinement;
    const nes_store *graph;
    nes_span parts, rows; /* this rank's */
    nes_shelf shelf;
    nes_crew solo, movers;
    field places, next, velocity, stiffness;
    nes_motion motion;
} refiner;

static nes_status move_part(void *context, nes_worker *worker, nes_item item, nes_error *error)
{
    const refiner *self = context;
    const void *resident;
    if (item.next >= 0 && !nes_shelf_keeps(&self->shelf, item.next))
        nes_store_prefetch(self->graph, item.next);
    NES_TRY(nes_shelf_get(&self->shelf, item.index, worker, worker->state, &resident, error));
    nes_graph graph = nes_graph_view(&nes_store_frame(self->graph, item.index)->head, resident);
    return worker->ops->move(worker->lane, &self->motion, &graph, error);
}

static nes_status upload(const refiner *self, field *array, int64_t per_cell, nes_error *error)
{
    const nes_worker *solo = self->solo.workers;
    return solo->ops->upload(solo->lane, &array->mirror, array->host,
                             (size_t)(self->refinement->n_cells * per_cell) * sizeof(float), error);
}

/* Brings the host's copy up to date with every rank's rows. */
static nes_status collect(const refiner *self, const field *array, nes_error *error)
{
    const nes_worker *solo = self->solo.workers;
    int64_t n_cells = self->refinement->n_cells;
    size_t row_bytes = (size_t)self->refinement->dims * sizeof(float);
    NES_TRY(solo->ops->download(solo->lane, &array->mirror, array->host,
                                self->rows.first * row_bytes, self->rows.end * row_bytes, error));
    return nes_team_share(&self->engine->team, array->host, row_bytes, n_cells,
                          nes_graph_part_rows(n_cells), error);
}

/* A step is never cut short, since it changes the velocities as it goes. */
static nes_status take_step(refiner *self, nes_error *error)
{
    nes_refinement *refinement = self->refinement;
    const nes_worker *solo = self->solo.workers;
    self->motion = nes_refine_motion(refinement, self->engine->job.settings.seed, refinement->step);
    self->motion.places = self->places.mirror.data;
    self->motion.next = self->next.mirror.data;
    self->motion.velocity = self->velocity.mirror.data;
    self->motion.stiffness = self->stiffness.mirror.data;
    NES_TRY(solo->ops->repel(solo->lane, &self->motion, (int32_t)self->rows.first,
                             (int32_t)self->rows.end, error));
    nes_monitor *monitor = &self->engine->job.monitor, heard = *monitor;
    monitor->progress = NULL;
    nes_status status =
        nes_crew_run(&self->movers, self->engine, self->parts, move_part, self, error);
    *monitor = heard;
    NES_TRY(status);
    field moved = self->next;
    self->next = self->places;
    self->places = moved;
    refinement->step++;
    if (self->engine->team.size == 1)
        return NES_OK;
    NES_TRY(collect(self, &self->places, error));
    return upload(self, &self->places, refinement->dims, error);
}

static nes_status save(const refiner *self, nes_error *error)
{
    NES_TRY(collect(self, &self->places, error));
    NES_TRY(collect(self, &self->velocity, error));
    nes_refinement now = *self->refinement;
    now.places = self->places.host;
    nes_checkpoint checkpoint = checkpoint_of(&now);
    return nes_checkpoint_save(self->engine, &checkpoint, error);
}

static nes_status run_steps(refiner *self, nes_error *error)
{
    nes_engine *engine = self->engine;
    nes_refinement *refinement = self->refinement;
    while (refinement->step < refinement->n_steps) {
        /* Saving is collective, so the ranks first agree on whether to. */
        nes_status status = nes_job_progress(&engine->job, refinement->step, error);
        int verdict = status == NES_STOPPED                              ? 0
                      : nes_checkpoint_due(engine) && !engine->team.rank ? 1
                                                                         : 2;
        NES_TRY(nes_team_minimum(&engine->team, &verdict, error));
        if (verdict < 2)
            NES_TRY(save(self, error));
        NES_TRY(nes_team_agree(&engine->team, status, error));
        NES_TRY(take_step(self, error));
    }
    return save(self, error);
}

static nes_status set_up(refiner *self, nes_error *error)
{
    nes_engine *engine = self->engine;
    int64_t n = self->refinement->n_cells, part_rows = nes_graph_part_rows(n);
    int dims = self->refinement->dims;
    self->parts = nes_team_slice(&engine->team, engine->team.rank, nes_store_count(self->graph));
    self->rows = (nes_span){NES_MIN(self->parts.first * part_rows, n),
                            NES_MIN(self->parts.end * part_rows, n)};
    int64_t mover_bytes = 5 * nes_store_frame(self->graph, 0)->size;
    NES_TRY(nes_crew_open(&self->solo, engine, 1, 0, 0, error));
    NES_TRY(nes_crew_open(&self->movers, engine, self->parts.end - self->parts.first,
                          4 * mover_bytes, sizeof(nes_tray), error));
    nes_arena *arena = &self->solo.workers->arena;
    self->next.host = NES_NEW_FILLED(arena, float, n *dims);
    self->stiffness.host = NES_NEW_FILLED(arena, float, n);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    int64_t held = engine->backend.device < 0 ? 8 * n * dims : 0; /* the places and the velocity */
    NES_TRY(nes_shelf_open(&self->shelf, engine, self->graph, self->parts,
                           nes_refine_bytes(n, dims) - held + self->movers.count * mover_bytes,
                           error));
    NES_TRY(upload(self, &self->places, dims, error));
    NES_TRY(upload(self, &self->next, dims, error));
    NES_TRY(upload(self, &self->velocity, dims, error));
    return upload(self, &self->stiffness, 1, error);
}

nes_status nes_refine(nes_engine *engine, const nes_store *graph, nes_refinement *refinement,
                      nes_error *error)
{
    refiner self = {engine, refinement, graph, .places.host = refinement->places,
                    .velocity.host = refinement->velocity};
    nes_job_stage(&engine->job, "refine", refinement->n_steps, "steps");
    nes_status status = set_up(&self, error);
    if (status == NES_OK)
        status = run_steps(&self, error);
    if (status == NES_OK)
        memmove(refinement->places, self.places.host,
                (size_t)(refinement->n_cells * refinement->dims) * sizeof(float));
    nes_crew_close(&self.movers);
    nes_shelf_close(&self.shelf);
    nes_crew_close(&self.solo);
    return status;
}
