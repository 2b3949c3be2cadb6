/* The data that the kernels work on, and the little arithmetic that all back ends share. */
#ifndef NES_KERNELS_SHAPES_H
#define NES_KERNELS_SHAPES_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define NES_PORTABLE static inline __host__ __device__
#else
#define NES_PORTABLE static inline
#endif

/* The widest vector, in floats. Padded rows are a multiple of it. */
enum { NES_PAD = 16, NES_MAX_LAYERS = 9, NES_MAX_DIMS = 3 };

NES_PORTABLE int32_t nes_padded(int32_t count)
{
    return (count + NES_PAD - 1) / NES_PAD * NES_PAD;
}

NES_PORTABLE uint32_t nes_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NES_PORTABLE float nes_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Cells over the chosen genes, which ascend within a cell. */
typedef struct nes_sparse {
    int32_t n_rows, n_genes;
    uint32_t *offsets;
    uint16_t *genes;
    float *values;
} nes_sparse;

/* ---- Neighbours ---- */

/* A neighbour is one key, which orders by squared distance and then by index. */
#define NES_NO_NEIGHBOUR UINT64_MAX

NES_PORTABLE uint64_t nes_key(float distance, int32_t id)
{
    return (uint64_t)nes_float_bits(distance) << 32 | (uint32_t)id;
}

NES_PORTABLE float nes_key_distance(uint64_t key)
{
    return nes_bits_float((uint32_t)(key >> 32));
}

NES_PORTABLE int32_t nes_key_id(uint64_t key)
{
    return (int32_t)(uint32_t)key;
}

/* Empty places come last in a row. */
NES_PORTABLE int32_t nes_count_found(const uint64_t *row, int32_t k)
{
    while (k && row[k - 1] == NES_NO_NEIGHBOUR)
        k--;
    return k;
}

/* Puts the k smallest of n distinct keys first, the largest of them at k - 1. */
static inline void nes_select_smallest(uint64_t *keys, int32_t n, int32_t k)
{
    for (int32_t low = 0, high = n - 1; low < high;) {
        int32_t middle = low + (high - low) / 2;
        uint64_t a = keys[low], b = keys[middle], c = keys[high];
        int32_t median = (a < b) == (b < c) ? middle : (b < a) == (a < c) ? low : high;
        uint64_t pivot = keys[median];
        keys[median] = c;
        int32_t below = low;
        for (int32_t at = low; at < high; at++) { /* no branch to mispredict */
            uint64_t key = keys[at];
            keys[at] = keys[below];
            keys[below] = key;
            below += key < pivot;
        }
        keys[high] = keys[below];
        keys[below] = pivot;
        if (below >= k - 1)
            high = below - 1;
        if (below <= k - 1)
            low = below + 1;
    }
}

/* Some of a search's queries against one list of points, numbered from first_id. */
typedef struct nes_visit {
    const float *points; /* resident */
    int32_t n_points, first_id;
    const int32_t *queries; /* NULL for all */
    int32_t n_queries;
} nes_visit;

/* A pair's distance, the sum of its squared differences, does not depend on the path to it. */
typedef struct nes_search {
    const float *queries;
    int32_t n_queries, n_features, k;
    int32_t first_id; /* query i is point first_id + i, which it skips; -1 for outside queries */
    const nes_visit *visits;
    int32_t n_visits;
    uint64_t *found; /* n_queries x k, sorted: what was found so far, then the best of all */
} nes_search;

/* Newton's method on u = log(beta), kept inside a shrinking bracket. Distances are taken less the
 * nearest and in units of their mean. */
typedef struct nes_entropy_root {
    float u, low, high;
} nes_entropy_root;

enum { NES_ENTROPY_STEPS = 40 };

NES_PORTABLE nes_entropy_root nes_entropy_start(void)
{
    nes_entropy_root root = {1.0F, -12.0F, 24.0F};
    return root;
}

/* Takes the sums of e, e t and e t^2 for e = exp(-beta t); true once the entropy is the target. */
NES_PORTABLE bool nes_entropy_step(nes_entropy_root *root, float beta, float sum, float first,
                                   float second, float target)
{
    float mean = first / sum, excess = logf(sum) + beta * mean - target;
    if (fabsf(excess) < 2e-5F || root->high - root->low < 1e-4F)
        return true;
    *(excess > 0 ? &root->low : &root->high) = root->u;
    float next = root->u + excess / (beta * beta * (second / sum - mean * mean));
    root->u = next > root->low && next < root->high ? next : 0.5F * (root->low + root->high);
    return false;
}

/* ---- W+ ---- */

/* Rows first_row.. of (P + P')/2, so that a row sums to about 1; W+ is this over the number of
 * cells. Resident. Columns and weights are followed by NES_PAD zeros, for whole vectors. */
typedef struct nes_graph {
    int32_t first_row, n_rows;
    const uint32_t *offsets, *columns;
    const uint16_t *weights;
} nes_graph;

/* A weight is a float cut to 5 bits of exponent and 11 of mantissa: 2^-31 to 2, within 2^-12. */
enum { NES_WEIGHT_SHIFT = 12, NES_WEIGHT_BIAS = 96 << 23 };

NES_PORTABLE uint16_t nes_weight_pack(float weight)
{
    uint32_t bits = nes_float_bits(weight) + (1U << (NES_WEIGHT_SHIFT - 1));
    return (uint16_t)(bits < NES_WEIGHT_BIAS ? 0 : (bits - NES_WEIGHT_BIAS) >> NES_WEIGHT_SHIFT);
}

NES_PORTABLE float nes_weight_unpack(uint16_t packed)
{
    return nes_bits_float(((uint32_t)packed << NES_WEIGHT_SHIFT) + NES_WEIGHT_BIAS);
}

/* E = sum W+ f(s) + lambda sum W- exp(-s) over one batch; f(s) is s or log(1 + s). The cells stand
 * for W-: it is their squared distances over distance_sum. */
typedef struct nes_objective {
    nes_graph graph;
    const float *points; /* resident, graph.n_rows x n_features and 2 NES_PAD zeros; centred */
    int32_t n_features;
    float distance_sum, lambda;
    bool logarithmic;
    /* The weight of a further term, which keeps the distances between cells `partner` rows apart in
     * proportion. `extent` is the map's root-mean-square distance. */
    float stress, extent;
    int32_t partner;
} nes_objective;

NES_PORTABLE int64_t nes_partner_of(const nes_objective *objective, int64_t cell, int behind)
{
    int64_t n = objective->graph.n_rows,
            other = cell + (behind ? n - objective->partner : objective->partner);
    return other < n ? other : other - n;
}

/* Adds a cell's share of that term's gradient and returns its share of the term: the mean, over the
 * pairs, of r^2 for r = |x_i - x_j| / extent - |y_i - y_j| / (their root mean square). Beyond
 * |r| = 1 it grows linearly, so outliers do not rule it. `gaps` are |y_i - y_j|^2 for the partner
 * ahead and the one behind. */
NES_PORTABLE float nes_add_stress(const nes_objective *objective, const float *places, int dims,
                                  int64_t cell, const float *gaps, float *gradient)
{
    int64_t n = objective->graph.n_rows;
    float weight = objective->stress / (float)n,
          unit = (float)n * (float)n / objective->distance_sum, loss = 0;
    for (int side = 0; side < 2; side++) {
        const float *own = places + cell * dims,
                    *other = places + nes_partner_of(objective, cell, side) * dims;
        float s = 1e-6F;
        for (int d = 0; d < dims; d++)
            s += (own[d] - other[d]) * (own[d] - other[d]);
        float length = sqrtf(s), r = length / objective->extent - sqrtf(gaps[side] * unit);
        float cut = r > 1 ? 1 : r < -1 ? -1 : r;
        for (int d = 0; d < dims; d++)
            gradient[d] += 2 * weight * cut / (objective->extent * length) * (own[d] - other[d]);
        loss += weight * cut * (r - cut / 2);
    }
    return loss;
}

/* Pairs whose squared distance in the map is above this may be left out of the repulsion. */
#define NES_REPULSION_REACH 11.0F

/* ---- The network ---- */

#define NES_NORM_EPSILON 1e-5F
#define NES_NORM_MOMENTUM 0.1F
#define NES_ADAM_BETA1 0.9F
#define NES_ADAM_BETA2 0.999F
#define NES_ADAM_EPSILON 1e-8F

/* Offsets into the state. Weights are n_in x stride; the rest are `stride` long and absent from the
 * last layer. No layer has a bias: normalisation, or the loss itself, would cancel it. */
typedef struct nes_layer {
    int32_t n_in, n_out, stride;
    int32_t weights, gain, shift, mean, variance;
} nes_layer;

/* The state is the parameters, the running statistics (a model ends here), Adam's two moments and
 * then the sums of the loss by epoch. */
typedef struct nes_shape {
    int32_t n_layers;
    nes_layer layers[NES_MAX_LAYERS];
    int32_t n_parameters, n_model, moment1, moment2, losses;
} nes_shape;

NES_PORTABLE int32_t nes_widest_layer(const nes_shape *shape)
{
    int32_t widest = 0;
    for (int l = 0; l < shape->n_layers; l++)
        widest = shape->layers[l].stride > widest ? shape->layers[l].stride : widest;
    return widest;
}

typedef struct nes_step {
    nes_objective objective;
    float rate;        /* the learning rate over 1 - beta1^t */
    float moment_gain; /* 1 / (1 - beta2^t) */
    int32_t epoch;
} nes_step;

NES_PORTABLE void nes_adam(float *state, const nes_shape *shape, const nes_step *step, int32_t at,
                           float gradient)
{
    float *m = state + shape->moment1 + at, *v = state + shape->moment2 + at;
    *m = NES_ADAM_BETA1 * *m + (1 - NES_ADAM_BETA1) * gradient;
    *v = NES_ADAM_BETA2 * *v + (1 - NES_ADAM_BETA2) * gradient * gradient;
    state[at] -= step->rate * *m / (sqrtf(*v * step->moment_gain) + NES_ADAM_EPSILON);
}

/* A unit's normalisation as z * scale + offset, with what the backward pass needs. */
typedef struct nes_norm {
    float scale, offset, mean, inverse_sd;
} nes_norm;

NES_PORTABLE nes_norm nes_norm_of(const float *state, const nes_layer *layer, int32_t unit,
                                  float mean, float variance)
{
    float inverse_sd = 1 / sqrtf(variance + NES_NORM_EPSILON);
    float scale = state[layer->gain + unit] * inverse_sd;
    nes_norm norm = {scale, state[layer->shift + unit] - mean * scale, mean, inverse_sd};
    return norm;
}

/* From a batch's sums of z and z^2; also moves the running statistics if `track`. */
NES_PORTABLE nes_norm nes_norm_of_batch(float *state, const nes_layer *layer, int32_t unit,
                                        double sum, double squares, int32_t n, bool track)
{
    double mean = sum / n, variance = fmax(squares / n - mean * mean, 0.0);
    if (track) {
        float *kept_mean = state + layer->mean + unit, *kept = state + layer->variance + unit;
        *kept_mean += NES_NORM_MOMENTUM * ((float)mean - *kept_mean);
        *kept += NES_NORM_MOMENTUM * ((float)(variance * n / (n > 1 ? n - 1 : 1)) - *kept);
    }
    return nes_norm_of(state, layer, unit, (float)mean, (float)variance);
}

/* Takes a batch's sums of the gradient g at a unit's output, alone and times z - mean. The gradient
 * at z is then scale g + drag_by_z z + drag, and the unit's own two parameters take their step. */
NES_PORTABLE void nes_norm_backward(float *state, const nes_shape *shape, const nes_step *step,
                                    const nes_layer *layer, int32_t unit, nes_norm norm, double sum,
                                    double against, float *drag, float *drag_by_z)
{
    double n = step->objective.graph.n_rows, of_gain = against * norm.inverse_sd;
    double by_z = -norm.scale * of_gain * norm.inverse_sd / n;
    *drag_by_z = (float)by_z;
    *drag = (float)(-norm.scale * sum / n - by_z * norm.mean);
    nes_adam(state, shape, step, layer->gain + unit, (float)of_gain);
    nes_adam(state, shape, step, layer->shift + unit, (float)sum);
}

/* ---- Refinement ---- */

/* One step on free coordinates. With q = 1 / (1 + s), cell i is drawn to its neighbours by
 * sum w q (x_j - x_i) and pushed by repulsion * sum max(q - q_reach, 0)^2 (x_i - x_j), taken over
 * one cell in `stride` of the order by position. Arrays are resident. */
typedef struct nes_motion {
    int32_t n_cells, dims;
    const float *places;
    float *velocity;
    float *next;      /* `repel` leaves the push here, and `move` the new place */
    float *stiffness; /* the sum of the push's coefficients */
    float reach, repulsion;
    int32_t stride, phase; /* phase is below stride */
    float rate, momentum, max_step, zoom;
} nes_motion;

/* Dividing by the coefficients makes the step a weighted mean, so a cell far from its neighbours
 * jumps to them while one in a crowd stays stable. */
NES_PORTABLE void nes_move_cell(const nes_motion *motion, int64_t cell, const float *pull,
                                float pull_stiffness)
{
    int dims = motion->dims;
    float stiffness = pull_stiffness + motion->stiffness[cell] + 1e-12F;
    float step[NES_MAX_DIMS], length = 0;
    for (int d = 0; d < dims; d++) {
        step[d] = motion->momentum * motion->velocity[cell * dims + d] +
                  motion->rate * (motion->next[cell * dims + d] - pull[d]) / stiffness;
        length += step[d] * step[d];
    }
    float limit = motion->max_step;
    float cut = length > limit * limit ? limit / sqrtf(length) : 1;
    for (int d = 0; d < dims; d++) {
        motion->velocity[cell * dims + d] = cut * step[d];
        motion->next[cell * dims + d] =
            (motion->places[cell * dims + d] + cut * step[d]) * motion->zoom;
    }
}

/* Bins for the repulsion: strips along the first axis, cut finely. */
typedef struct nes_bins {
    float low[NES_MAX_DIMS], per_unit[NES_MAX_DIMS];
    int32_t counts[NES_MAX_DIMS];
} nes_bins;

/* A strip's run of sources is thinned beyond this many, which bounds the cost of a pile of cells.
 */
enum { NES_MAX_RUN = 4096 };

NES_PORTABLE int32_t nes_most_bins(int32_t n_cells)
{
    return (n_cells < 1 << 30 ? n_cells : 1 << 30) + 1024;
}

/* Bins widen as far as needed to keep their number down. */
NES_PORTABLE nes_bins nes_bins_of(const nes_motion *motion, const float *low, const float *high)
{
    nes_bins bins;
    for (float width = motion->reach;; width *= 1.25F) {
        double total = 1;
        for (int d = 0; d < NES_MAX_DIMS; d++) {
            float extent = d < motion->dims ? fminf(high[d] - low[d], 1e9F) : 0;
            bins.low[d] = d < motion->dims ? low[d] : 0;
            bins.per_unit[d] = (!d ? 4.0F : motion->dims == 2 ? 2.0F : 1.0F) / width;
            bins.counts[d] = (int32_t)fminf(fmaxf(extent, 0) * bins.per_unit[d], 1e9F) + 1;
            total *= bins.counts[d];
        }
        if (total <= nes_most_bins(motion->n_cells))
            return bins;
    }
}

NES_PORTABLE int32_t nes_bin_along(const nes_bins *bins, int axis, float x)
{
    float at = (x - bins->low[axis]) * bins->per_unit[axis], last = (float)(bins->counts[axis] - 1);
    return at > 0 ? (at < last ? (int32_t)at : bins->counts[axis] - 1) : 0;
}

NES_PORTABLE int32_t nes_bin_of(const nes_bins *bins, const float *place, int dims)
{
    int32_t bin = 0;
    for (int d = dims - 1; d >= 0; d--)
        bin = bin * bins->counts[d] + nes_bin_along(bins, d, place[d]);
    return bin;
}

/* The bins that may hold cells within reach of a box: `first` to `last` along the other axes, and
 * in each of those strips the run that nes_bins_within gives. */
typedef struct nes_window {
    float low[NES_MAX_DIMS], high[NES_MAX_DIMS];
    int32_t first[NES_MAX_DIMS], last[NES_MAX_DIMS];
} nes_window;

NES_PORTABLE nes_window nes_window_of(const nes_bins *bins, float reach, int dims, const float *low,
                                      const float *high)
{
    nes_window window = {{0}, {0}, {0}, {0}};
    for (int d = 0; d < dims; d++) {
        window.low[d] = low[d];
        window.high[d] = high[d];
        window.first[d] = nes_bin_along(bins, d, low[d] - reach);
        window.last[d] = nes_bin_along(bins, d, high[d] + reach);
    }
    return window;
}

/* Sets the bins [*from, *to) of the strip (y, z). A strip further off has a shorter run. */
NES_PORTABLE void nes_bins_within(const nes_bins *bins, float reach, const nes_window *window,
                                  int32_t y, int32_t z, int32_t *from, int32_t *to)
{
    float below = (window->low[1] - bins->low[1]) * bins->per_unit[1] - (float)(y + 1),
          above = (float)y - (window->high[1] - bins->low[1]) * bins->per_unit[1];
    float gap = below > above ? below : above;
    gap = gap > 0 ? gap / bins->per_unit[1] : 0;
    float half = gap < reach ? sqrtf(reach * reach - gap * gap) : 0;
    int32_t strip = (z * bins->counts[1] + y) * bins->counts[0];
    *from = strip + nes_bin_along(bins, 0, window->low[0] - half);
    *to = strip + nes_bin_along(bins, 0, window->high[0] + half) + 1;
}

/* The sources among the sorted cells [first, end): from `start`, every `stride`, each `weight`. */
typedef struct nes_run_of_sources {
    int32_t start, stride;
    float weight;
} nes_run_of_sources;

NES_PORTABLE nes_run_of_sources nes_sources_in(const nes_motion *motion, int32_t first, int32_t end)
{
    int32_t stride = motion->stride, thinning = (end - first) / stride / NES_MAX_RUN + 1;
    nes_run_of_sources run = {first + (motion->phase + stride - first % stride) % stride,
                              stride * thinning, motion->repulsion * (float)thinning};
    return run;
}

#endif
