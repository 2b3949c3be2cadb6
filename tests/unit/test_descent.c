/* The loss, the network and refinement, on every back end, against the reference; and the
 * reference's gradients against finite differences. */
#include "backends.h"

#include "train/network.h"
#include "weights/batch.h"

/* Cubic splines on the grid leave 7e-4 of the repulsion's gradient, and half precision 3e-4. */
#define GRADIENT_TOLERANCE 2e-3

typedef struct batch {
    nes_objective host, resident;
} batch;

static batch random_batch(int32_t n, int32_t width, double unit, bool default_preset)
{
    const float *cells = random_floats((int64_t)n * width, unit);
    CHECK_OK(nes_batch_build(&engine, worker, &(nes_batch_builder){0}, cells, n, width,
                             nes_affinities_for(7, NES_AUTO, n), &error));
    const nes_record *record = &worker->output;
    void *bytes = memcpy(nes_arena_take(arena, 1, record->bytes.size), record->bytes.data,
                         record->bytes.size);
    nes_objective both[] = {
        nes_batch_view(&record->head, bytes, width),
        nes_batch_view(&record->head, mirror_of(bytes, record->bytes.size).data, width)};
    for (int at = 0; default_preset && at < 2; at++) {
        both[at].logarithmic = true;
        both[at].lambda = 30;
        both[at].stress = 2;
        both[at].extent = 4;
        both[at].partner = n / 3 + (n == 2);
    }
    return (batch){both[0], both[1]};
}

/* Compact layouts go over the grid, spread ones over tiles; one of each has a stray cell. */
static void loss_and_gradient(void **state)
{
    static const struct {
        int32_t n, width, dims;
        double sd, stray;
    } cases[] = {{1, 3, 2, 1, 0},     {2, 1, 2, 1, 0},     {17, 14, 3, 1, 0},
                 {65, 15, 2, 0.5, 0}, {129, 50, 2, 6, 0},  {700, 17, 2, 1, 300},
                 {700, 5, 2, 9, 1e5}, {900, 2, 3, 0.3, 0}, {300, 33, 3, 4, 0}};
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(cases); trial++) {
        int32_t n = cases[trial].n, dims = cases[trial].dims;
        double unit = (double[]){1e6, 1, 1e-7}[trial % 3]; /* past both ends of half precision */
        batch made = random_batch(n, cases[trial].width, unit, trial % 2 || cases[trial].stray > 0);
        float *places = random_floats(n * dims, cases[trial].sd), *gradient = poisoned(n * dims);
        for (int32_t cell = n / 2; n == 300 && cell < n; cell++)
            places[cell * dims + 1] += 40; /* whole blocks out of each other's reach */
        places[0] += (float)cases[trial].stray;
        double loss, *want = NES_NEW(arena, double, n *dims);
        double want_loss = reference_loss(&made.host, as_doubles(places, n * dims), dims, want);
        CHECK_OK(
            worker->ops->loss(worker->lane, &made.resident, places, dims, gradient, &loss, &error));
        CHECK_NEAR(loss, want_loss, 3e-4 * want_loss + 1e-9);
        CHECK_NEAR(relative_error(gradient, want, n * dims), 0, GRADIENT_TOLERANCE);
    }
}

/* With room for Adam's moments and two epochs' losses. */
static float *random_state(const nes_shape *shape)
{
    float *values = NES_NEW(arena, float, shape->losses + 2);
    nes_network_randomise(&(nes_network){*shape, .state = values},
                          (int64_t)nes_random_next(&chance));
    for (const nes_layer *layer = shape->layers; layer < shape->layers + shape->n_layers - 1;
         layer++)
        for (int32_t unit = 0; unit < 4 * layer->n_out; unit++)
            values[(int32_t[]){layer->gain, layer->shift, layer->mean, layer->variance}[unit % 4] +
                   unit / 4] += (float)(nes_random_uniform(&chance) - 0.5);
    return values;
}

static void check_adam(const nes_shape *shape, const nes_step *step, const double *before,
                       const float *after)
{
    for (int32_t at = 0; at < shape->n_parameters; at++) {
        double m = after[shape->moment1 + at],
               gradient = (m - 0.9 * before[shape->moment1 + at]) / 0.1;
        double v = 0.999 * before[shape->moment2 + at] + 0.001 * gradient * gradient;
        CHECK_NEAR(after[shape->moment2 + at], v, 1e-3 * v + 1e-20);
        CHECK_NEAR(after[at], before[at] - step->rate * m / (sqrt(v * step->moment_gain) + 1e-8),
                   2e-5);
    }
}

/* The first layer's running mean follows from its weights and the cells alone. */
static void check_running_mean(const nes_layer *layer, const nes_objective *objective,
                               const double *before, const float *after)
{
    int32_t n = objective->graph.n_rows;
    for (int32_t unit = 0; unit < layer->n_out; unit++) {
        double sum = 0, squares = 0;
        for (int32_t cell = 0; cell < n; cell++) {
            double z = 0;
            for (int32_t f = 0; f < layer->n_in; f++)
                z += objective->points[cell * layer->n_in + f] *
                     before[layer->weights + f * layer->stride + unit];
            sum += z;
            squares += z * z;
        }
        CHECK_NEAR(after[layer->mean + unit], 0.9 * before[layer->mean + unit] + 0.1 * sum / n,
                   1e-6);
        CHECK_NEAR(after[layer->variance + unit],
                   0.9 * before[layer->variance + unit] + 0.1 * (squares - sum * sum / n) / (n - 1),
                   1e-6);
    }
}

static const struct {
    int32_t n, width, dims;
    nes_widths hidden;
} networks[] = {{9, 3, 2, {1, {5}}}, {130, 50, 2, {2, {50, 50}}}, {340, 7, 3, {3, {17, 70, 16}}}};

/* Two steps on different batches; the gradient is read from the change in Adam's first moment. */
static void training_steps(void **state)
{
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(networks); trial++) {
        nes_shape shape =
            nes_network_shape(networks[trial].width, &networks[trial].hidden, networks[trial].dims);
        float *values = random_state(&shape), *gradient = poisoned(shape.n_parameters);
        size_t size = sizeof(float) * (shape.losses + 2);
        nes_mirror resident = mirror_of(values, size);
        for (int epoch = 0; epoch < 2; epoch++) {
            batch made =
                random_batch(networks[trial].n - epoch, networks[trial].width, 1, trial != 1);
            nes_step step = {made.resident, 0.02F, 500, epoch};
            double *before = as_doubles(values, shape.losses),
                   *want = NES_NEW(arena, double, shape.n_parameters);
            double want_loss = reference_network_loss(arena, &shape, before, &made.host, want);
            CHECK_OK(worker->ops->train(worker->lane, &shape, resident.data, &step, 1, &error));
            CHECK_OK(worker->ops->download(worker->lane, &resident, values, 0, size, &error));
            for (int32_t at = 0; at < shape.n_parameters; at++)
                gradient[at] =
                    (float)((values[shape.moment1 + at] - 0.9 * before[shape.moment1 + at]) / 0.1);
            CHECK_NEAR(values[shape.losses + epoch], want_loss, 3e-4 * want_loss);
            CHECK_NEAR(relative_error(gradient, want, shape.n_parameters), 0, GRADIENT_TOLERANCE);
            check_adam(&shape, &step, before, values);
            check_running_mean(shape.layers, &made.host, before, values);
        }
    }
}

static void a_cells_place_depends_on_that_cell_alone(void **state)
{
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(networks); trial++) {
        int32_t n = networks[trial].n, width = networks[trial].width, dims = networks[trial].dims;
        nes_shape shape = nes_network_shape(width, &networks[trial].hidden, dims);
        float *values = random_state(&shape), *cells = random_floats(n * width, 1),
              *places = poisoned(n * dims), alone[NES_MAX_DIMS];
        const float *resident = mirror_of(values, sizeof(float) * shape.n_model).data;
        double *want = NES_NEW(arena, double, n *dims);
        reference_forward(arena, &shape, as_doubles(values, shape.n_model), cells, n, true, want);
        CHECK_OK(worker->ops->forward(worker->lane, &shape, resident, cells, n, places, &error));
        CHECK_NEAR(relative_error(places, want, n * dims), 0, 1e-5);
        for (int32_t cell = 0; cell < n; cell += n / 4) {
            CHECK_OK(worker->ops->forward(worker->lane, &shape, resident, cells + cell * width, 1,
                                          alone, &error));
            assert_memory_equal(alone, places + cell * dims, sizeof(float) * dims);
        }
    }
}

static nes_motion random_motion(int32_t n, int dims, double sd)
{
    return (nes_motion){n,
                        dims,
                        random_floats(n * dims, sd),
                        random_floats(n * dims, 1),
                        poisoned(n * dims),
                        poisoned(n),
                        .reach = 4,
                        .repulsion = 0.2F,
                        .stride = 1,
                        .rate = 0.9F,
                        .momentum = 0.5F,
                        .max_step = 2,
                        .zoom = 1.1F};
}

/* Takes the step on mirrors and brings `next` and the velocity back; without a graph, only the
 * push. */
static void take_step(const nes_motion *motion, const nes_graph *graph)
{
    size_t size = sizeof(float) * motion->n_cells * motion->dims;
    nes_mirror next = mirror_of(motion->next, size), velocity = mirror_of(motion->velocity, size);
    nes_motion resident = *motion;
    resident.places = mirror_of(motion->places, size).data;
    resident.stiffness = mirror_of(motion->stiffness, size / motion->dims).data;
    resident.next = next.data;
    resident.velocity = velocity.data;
    CHECK_OK(worker->ops->repel(worker->lane, &resident, 0, motion->n_cells, &error));
    if (graph)
        CHECK_OK(worker->ops->move(worker->lane, &resident, graph, &error));
    CHECK_OK(worker->ops->download(worker->lane, &next, motion->next, 0, size, &error));
    CHECK_OK(worker->ops->download(worker->lane, &velocity, motion->velocity, 0, size, &error));
}

/* Reciprocals are good to 12 bits. The widest layout makes the bins widen. */
static void refinement_step(void **state)
{
    static const int32_t sizes[] = {1, 2, 17, 600, 601, 333, 334};
    start_backend(state);
    for (int trial = 0; trial < NES_COUNT(sizes); trial++) {
        int32_t n = sizes[trial], dims = 2 + trial % 2;
        batch made = random_batch(n, 4, 1, true);
        nes_motion motion = random_motion(n, dims, trial < 5 ? 2 + trial : 300);
        double *next = NES_NEW(arena, double, n *dims), *velocity = NES_NEW(arena, double, n *dims);
        reference_move(&motion, &made.host.graph, next, velocity);
        take_step(&motion, &made.resident.graph);
        CHECK_NEAR(relative_error(motion.velocity, velocity, n * dims), 0, 1e-3);
        CHECK_NEAR(relative_error(motion.next, next, n * dims), 0, 1e-3);
    }
}

static double error_of_thinning(int32_t n, double spread)
{
    enum { STRIDE = 3 };
    nes_motion motion = random_motion(n, 2, spread);
    double *total = NES_NEW(arena, double, 2 * n);
    for (motion.stride = STRIDE; motion.phase < STRIDE; motion.phase++) {
        take_step(&motion, NULL);
        for (int at = 0; at < 2 * n; at++)
            total[at] += motion.next[at];
    }
    motion.stride = 1;
    motion.phase = 0;
    take_step(&motion, NULL);
    return relative_error(motion.next, total, 2 * n);
}

/* In a crowd the CPU interpolates, between nodes a third of the kernel's width apart. */
static void thinned_pushes_add_up_to_the_whole(void **state)
{
    start_backend(state);
    CHECK_NEAR(error_of_thinning(500, 5), 0, 1e-5);
    CHECK_NEAR(error_of_thinning(2000, 1.5), 0, 0.04);
}

#ifndef NES_ONLY_CUDA
static void reference_gradients_match_finite_differences(void **state)
{
    const double h = 1e-6;
    start_backend(state);
    nes_shape shape = nes_network_shape(4, &(nes_widths){2, {6, 5}}, 3);
    for (int preset = 0; preset < 2; preset++) {
        batch made = random_batch(25, 4, 1, preset);
        double *values = as_doubles(random_state(&shape), shape.n_model),
               *gradient = NES_NEW(arena, double, shape.n_parameters);
        reference_network_loss(arena, &shape, values, &made.host, gradient);
        for (int32_t at = 0; at < shape.n_parameters; at++) {
            values[at] += h;
            double above = reference_network_loss(arena, &shape, values, &made.host, NULL);
            values[at] -= 2 * h;
            double below = reference_network_loss(arena, &shape, values, &made.host, NULL);
            values[at] += h;
            CHECK_NEAR(gradient[at], (above - below) / (2 * h), 1e-6 + 1e-5 * fabs(gradient[at]));
        }
    }
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_BACKEND(loss_and_gradient),
        ON_EVERY_BACKEND(training_steps),
        ON_EVERY_BACKEND(a_cells_place_depends_on_that_cell_alone),
        ON_EVERY_BACKEND(refinement_step),
        ON_EVERY_BACKEND(thinned_pushes_add_up_to_the_whole),
#ifndef NES_ONLY_CUDA
        ON(reference_gradients_match_finite_differences, "portable"),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
