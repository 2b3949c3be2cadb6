/* Density-aware drawing. Cells are gathered by pixel, so the cost of painting does not grow with
 * their number, and the order of the input plays no part.
 *
 * Categories: each cell draws a lot; a pixel shows its best lot, and better lots are painted later.
 * So a category wins pixels in proportion to its cells, but for the weight that rare ones get.
 * Numbers: a pixel shows their mean, greyed by the share of its cells that have none, and higher
 * means are painted later. Pixels with few cells are fainter, except those of rare categories. */
#include "plot/dots.h"

#include "base/order.h"

#include <stdlib.h>

enum { LAYERS = 256, SAMPLE = 1 << 14, DENSITY_SIDE = 175, MARK_COLOR = 0xd55e00 };

nes_frame nes_frame_fit(const float *places, int64_t n_cells, int dims, float side, float margin)
{
    nes_frame frame = {places, dims, .side = side};
    double extents[2] = {0};
    for (int axis = 0; axis < NES_MIN(dims, 2); axis++) {
        float low = INFINITY, high = -INFINITY;
        for (int64_t cell = 0; cell < n_cells; cell++) {
            float value = places[cell * dims + axis];
            low = isfinite(value) && value < low ? value : low;
            high = isfinite(value) && value > high ? value : high;
        }
        frame.middle[axis] = low <= high ? ((double)low + high) / 2 : 0;
        extents[axis] = fmax((double)high - low, 0);
    }
    double widest = fmax(extents[0], extents[1]);
    frame.scale = widest > 0 ? (side - 2 * margin) / widest : 1;
    frame.used_width = (float)(extents[0] * frame.scale);
    frame.used_height = dims > 1 ? (float)(extents[1] * frame.scale) : side / 4;
    return frame;
}

/* ---- Scales ---- */

const char *nes_category_name(const nes_annotation *column, int64_t code)
{
    if (column->kind == NES_BOOLEANS)
        return code ? "True" : "False";
    return nes_names_get(&column->categories, code);
}

/* The outer 0.5% at each end may not claim the colours for themselves. */
static void fit_numbers(const nes_annotation *column, int64_t n_cells, double *sample,
                        nes_scale *scale)
{
    double low = INFINITY, high = -INFINITY;
    int64_t n_known = 0;
    nes_random random = {0};
    for (int64_t cell = 0; cell < n_cells; cell++) {
        double value = nes_number_at(column, cell);
        if (isnan(value))
            continue;
        low = NES_MIN(low, value);
        high = NES_MAX(high, value);
        int64_t slot = n_known < SAMPLE ? n_known : nes_random_below(&random, n_known + 1);
        if (slot < SAMPLE)
            sample[slot] = value;
        n_known++;
    }
    scale->n_missing = n_cells - n_known;
    if (n_known == 0)
        return;
    int64_t n = NES_MIN(n_known, SAMPLE);
    qsort(sample, n, sizeof *sample, nes_order_double);
    double from = sample[n / 200], to = sample[n - 1 - n / 200], slack = (to - from) / 5;
    scale->clipped_low = slack > 0 && low < from - slack;
    scale->clipped_high = slack > 0 && high > to + slack;
    scale->low = scale->clipped_low ? from : low;
    scale->high = scale->clipped_high ? to : high;
}

nes_status nes_scale_fit(const nes_annotation *column, int64_t n_cells, nes_arena *arena,
                         nes_scale *scale, nes_error *error)
{
    *scale = (nes_scale){.numeric = column->kind == NES_REALS || column->kind == NES_INTEGERS};
    if (scale->numeric) {
        double *sample = NES_NEW(arena, double, SAMPLE);
        if (!sample)
            return NES_FAIL_MEMORY(error);
        fit_numbers(column, n_cells, sample, scale);
        nes_arena_drop(arena, sample);
        return NES_OK;
    }
    scale->n_categories = column->kind == NES_BOOLEANS ? 2 : column->categories.count;
    if (!(scale->categories = NES_NEW(arena, nes_category_look, scale->n_categories)))
        return NES_FAIL_MEMORY(error);
    for (int64_t cell = 0; cell < n_cells; cell++) {
        if (column->codes[cell] < 0)
            scale->n_missing++;
        else
            scale->categories[column->codes[cell]].n_cells++;
    }
    uint32_t colors[NES_PALETTE_SIZE];
    nes_palette((int)NES_MIN(scale->n_categories, NES_PALETTE_SIZE), colors);
    for (int64_t code = 0, used = 0; code < scale->n_categories; code++) {
        nes_category_look *look = &scale->categories[code];
        look->color = look->n_cells ? colors[used++ % NES_PALETTE_SIZE] : 0;
        /* A category below 2% of the cells is drawn as if it had 2%. */
        look->handicap = NES_CLAMP(50 * (float)look->n_cells / (float)n_cells, 0.01F, 1);
    }
    return NES_OK;
}

/* ---- Gathering by pixel ---- */

typedef struct pixel_cells {
    int32_t count, cell;
    union {
        int32_t n_valued; /* cells that have a number */
        int32_t code;     /* the cell's category */
    };
    float level; /* in [0, 1]: the best lot, or the mean number's share of the scale */
} pixel_cells;

typedef struct dot_painter {
    const nes_scatter *scatter;
    const nes_frame *frame;
    const nes_scale *scale; /* NULL without colours */
    int side;
    pixel_cells *pixels;
    float *density; /* DENSITY_SIDE squared, as shares of the ramp */
    float radius;
} dot_painter;

static void add_cell(const dot_painter *painter, int64_t cell, pixel_cells *pixel)
{
    const nes_annotation *column = painter->scatter->colors;
    const nes_scale *scale = painter->scale;
    pixel->cell = pixel->count++ ? pixel->cell : (int32_t)cell;
    if (scale && scale->numeric) {
        double value = nes_number_at(column, cell), range = scale->high - scale->low;
        double share = range > 0 ? (value - scale->low) / range : 0.5;
        if (!isnan(value))
            pixel->level +=
                ((float)NES_CLAMP(share, 0, 1) - pixel->level) / (float)++pixel->n_valued;
    } else if (scale && column->codes[cell] >= 0) {
        float luck = (float)(nes_random_next(&(nes_random){~(uint64_t)cell}) >> 40) * 0x1p-24F;
        float lot = 1 - 0.99F * luck * scale->categories[column->codes[cell]].handicap;
        int32_t wins = -(lot > pixel->level);
        pixel->cell = ((int32_t)cell & wins) | (pixel->cell & ~wins);
        pixel->code = (column->codes[cell] & wins) | (pixel->code & ~wins);
        pixel->level = NES_MAX(lot, pixel->level);
    }
}

/* In batches, so that the pixels' cache misses overlap. */
static void gather(const dot_painter *painter)
{
    enum { BATCH = 64 };
    pixel_cells *batch[BATCH];
    int64_t n_cells = painter->scatter->n_cells;
    for (int64_t first = 0; first < n_cells; first += BATCH) {
        int count = (int)NES_MIN(n_cells - first, BATCH);
        for (int i = 0; i < count; i++) {
            nes_point at = nes_frame_place(painter->frame, first + i);
            batch[i] = &painter->pixels[(int)at.y * painter->side + (int)at.x];
            __builtin_prefetch(batch[i], 1);
        }
        for (int i = 0; i < count; i++)
            add_cell(painter, first + i, batch[i]);
    }
}

static void blur(const float *from, float *to, int step, int radius)
{
    const int size = DENSITY_SIDE * DENSITY_SIDE;
    for (int at = 0; at < size; at++) {
        int place = at / step % DENSITY_SIDE;
        to[at] = 0;
        for (int k = NES_MAX(-radius, -place); k <= radius && place + k < DENSITY_SIDE; k++)
            to[at] += from[at + k * step] * (float)(radius + 1 - abs(k));
    }
}

static int density_square(const dot_painter *painter, int pixel)
{
    int side = painter->side;
    return pixel / side * DENSITY_SIDE / side * DENSITY_SIDE + pixel % side * DENSITY_SIDE / side;
}

/* Square roots of smoothed counts, as shares of the largest. */
static void find_density(const dot_painter *painter, const int32_t *occupied, int n_occupied)
{
    const int size = DENSITY_SIDE * DENSITY_SIDE;
    float *density = painter->density, *scratch = density + size, most = 0;
    for (int i = 0; i < n_occupied; i++)
        density[density_square(painter, occupied[i])] += (float)painter->pixels[occupied[i]].count;
    int radius = 1 + (int)painter->radius;
    blur(density, scratch, 1, radius);
    blur(scratch, density, DENSITY_SIDE, radius);
    for (int at = 0; at < size; at++)
        most = NES_MAX(most, density[at]);
    for (int at = 0; at < size; at++)
        density[at] = sqrtf(density[at] / most);
}

static float density_at(const dot_painter *painter, nes_point at)
{
    float per_pixel = (float)DENSITY_SIDE / (float)painter->side;
    float x = NES_CLAMP(at.x * per_pixel - 0.5F, 0, DENSITY_SIDE - 1.001F);
    float y = NES_CLAMP(at.y * per_pixel - 0.5F, 0, DENSITY_SIDE - 1.001F);
    const float *above = painter->density + (int)y * DENSITY_SIDE + (int)x;
    const float *below = above + DENSITY_SIDE;
    x -= (float)(int)x;
    y -= (float)(int)y;
    return (above[0] * (1 - x) + above[1] * x) * (1 - y) + (below[0] * (1 - x) + below[1] * x) * y;
}

/* ---- Painting ---- */

typedef struct dot {
    nes_point at;
    uint32_t color : 24, layer : 8;
    uint16_t radius, opacity; /* in 256ths */
} dot;

static dot dot_of(const dot_painter *painter, int index)
{
    const pixel_cells *pixel = &painter->pixels[index];
    const nes_scale *scale = painter->scale;
    /* Small dots sit on their pixel's centre, which spares a look at the far-away place. */
    float radius = painter->radius, level = 0;
    int row = index / painter->side, column = index % painter->side;
    nes_point at = radius > 1.5F ? nes_frame_place(painter->frame, pixel->cell)
                                 : (nes_point){(float)column + 0.5F, (float)row + 0.5F};
    float faintest = NES_CLAMP(radius / 3, 0.45F, 0.9F);
    float opacity = 1 - (1 - faintest) / (float)pixel->count;
    uint32_t color = NES_MISSING_COLOR;
    if (!scale && !painter->scatter->marked) {
        color = nes_ramp(density_at(painter, at));
    } else if (scale && scale->numeric && pixel->n_valued) {
        float valued = (float)pixel->n_valued / (float)pixel->count;
        color = nes_mix(color, nes_ramp(pixel->level), valued);
        level = 0.01F + 0.99F * pixel->level * valued;
    } else if (scale && !scale->numeric && pixel->level > 0) {
        const nes_category_look *look = &scale->categories[pixel->code];
        color = look->color;
        level = 0.9F * pixel->level;
        if (look->n_cells * 200 < painter->scatter->n_cells) {
            float enlarged = NES_MIN(3, 14 / sqrtf(sqrtf((float)look->n_cells)) - 0.5F);
            radius = NES_MAX(radius, enlarged);
            opacity = 1;
            level = 0.9F + 0.1F * pixel->level;
        }
    }
    return (dot){at, color, (int)(level * (LAYERS - 1)), (uint16_t)(radius * 256),
                 (uint16_t)(opacity * 256)};
}

static void paint_by_layer(const dot *dots, int32_t *order, int count, const nes_image *image)
{
    enum { AHEAD = 16 };
    int starts[LAYERS + 1] = {0};
    for (int i = 0; i < count; i++)
        starts[dots[i].layer + 1]++;
    for (int layer = 0; layer < LAYERS; layer++)
        starts[layer + 1] += starts[layer];
    for (int i = 0; i < count; i++)
        order[starts[dots[i].layer]++] = i;
    for (int i = 0; i < count; i++) {
        __builtin_prefetch(&dots[order[NES_MIN(i + AHEAD, count - 1)]]);
        dot next = dots[order[i]];
        nes_image_disc(image, next.at, (float)next.radius / 256, next.color,
                       (float)next.opacity / 256);
    }
}

static float radius_for(int64_t n_dots)
{
    float radius = 52 / powf((float)n_dots, 0.3F);
    return NES_CLAMP(radius, 0.9F, 9);
}

static void paint_marks(const nes_scatter *scatter, const nes_frame *frame, const nes_image *image)
{
    float radius = fmaxf(1.2F * radius_for(scatter->n_marked), 2);
    for (int64_t i = 0; i < scatter->n_marked; i++) {
        nes_point at = nes_frame_place(frame, scatter->marked[i]);
        if (radius > 4)
            nes_image_disc(image, at, radius * 1.2F, 0x222222, 1);
        nes_image_disc(image, at, radius, MARK_COLOR, 1);
    }
}

nes_status nes_draw_dots(const nes_scatter *scatter, const nes_frame *frame, const nes_scale *scale,
                         const nes_image *image, nes_error *error)
{
    nes_arena arena = {0};
    int side = image->width, n_pixels = side * side, n_occupied = 0;
    dot_painter painter = {scatter,
                           frame,
                           scatter->colors ? scale : NULL,
                           side,
                           NES_NEW(&arena, pixel_cells, n_pixels),
                           NES_NEW(&arena, float, 2 * DENSITY_SIDE * DENSITY_SIDE),
                           radius_for(scatter->n_cells)};
    int32_t *occupied = NES_NEW(&arena, int32_t, n_pixels);
    dot *dots = NES_NEW(&arena, dot, NES_MIN(n_pixels, scatter->n_cells));
    nes_status status = NES_CHECK_ARENA(&arena, error);
    if (status == NES_OK) {
        gather(&painter);
        for (int index = 0; index < n_pixels; index++)
            if (painter.pixels[index].count)
                occupied[n_occupied++] = index;
        if (!scatter->colors)
            find_density(&painter, occupied, n_occupied);
        for (int i = 0; i < n_occupied; i++)
            dots[i] = dot_of(&painter, occupied[i]);
        paint_by_layer(dots, occupied, n_occupied, image);
        paint_marks(scatter, frame, image);
    }
    nes_arena_free(&arena);
    return status;
}
