/* The layout of a figure: title, dots, axes, and a legend or a colour bar. */
#include "plot/scatter.h"

#include "plot/dots.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIDE = 1400, /* of the square of dots */
    LEFT = 80,
    TOP = 120,
    BOTTOM = 80,
    GAP = 36,
    KEY_X = LEFT + SIDE + GAP,
    TITLE_SIZE = 42,
    TEXT_SIZE = 30,
    LEGEND_ROWS = 40,
    PLAIN_ENTRIES = 8, /* more than these are tagged on the map: colour is not enough */
    LONGEST_NAME = 48,
    BAR_WIDTH = 36,
    BAR_HEIGHT = 560,
    GREY = 0x555555
};

typedef struct line {
    char text[4 * LONGEST_NAME + 64];
} line;

typedef struct legend_entry {
    int64_t code; /* -1 for a line that is no category */
    uint32_t color;
    line label;
    char tag[16]; /* what stands on the map */
} legend_entry;

typedef struct figure {
    const nes_scatter *scatter;
    nes_canvas *canvas;
    nes_arena arena;
    nes_frame frame;
    nes_scale scale;
    legend_entry entries[NES_PALETTE_SIZE + 2];
    int n_entries, n_listed, n_rows, text_size, column_width;
} figure;

/* Cut at a character's edge. */
static line shortened(const char *prefix, const char *name)
{
    int length = 0;
    for (int characters = 0; name[length] && length < 4 * LONGEST_NAME; length++)
        if ((name[length] & 0xc0) != 0x80 && ++characters > LONGEST_NAME)
            break;
    line result;
    snprintf(result.text, sizeof result.text, "%.40s%.*s%s", prefix, length, name,
             name[length] ? "…" : "");
    return result;
}

/* Such as "1,306,127 cells". */
static line counted(int64_t count, const char *what)
{
    char digits[24];
    line result;
    char *to = result.text;
    for (int i = 0, n = snprintf(digits, sizeof digits, "%lld", (long long)count); i < n; i++) {
        if (i > 0 && (n - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    snprintf(to, 64, " %s", what);
    return result;
}

/* ---- The legend ---- */

/* The least size of a category that lets all of that size or more fit into the legend. */
static int64_t least_listed(const nes_scale *scale)
{
    for (int64_t least = 1;; least += 1 + least / 16) {
        int64_t count = 0;
        for (int64_t code = 0; code < scale->n_categories; code++)
            count += scale->categories[code].n_cells >= least;
        if (count <= NES_PALETTE_SIZE)
            return least;
    }
}

/* Short names, such as cluster numbers, stand on the map themselves. */
static void name_entries(figure *fig)
{
    const nes_annotation *colors = fig->scatter->colors;
    bool numbered = false;
    for (int i = 0; i < fig->n_listed && fig->n_listed > PLAIN_ENTRIES; i++)
        numbered |= strlen(nes_category_name(colors, fig->entries[i].code)) > 3;
    for (int i = 0; i < fig->n_listed; i++) {
        legend_entry *entry = &fig->entries[i];
        const char *name = nes_category_name(colors, entry->code);
        char prefix[sizeof entry->tag + 2] = "";
        snprintf(entry->tag, sizeof entry->tag, "%.3s", name);
        if (numbered) {
            snprintf(entry->tag, sizeof entry->tag, "%d", i + 1);
            snprintf(prefix, sizeof prefix, "%d: ", i + 1);
        }
        entry->label = shortened(prefix, name);
    }
}

static void list_entries(figure *fig)
{
    const nes_scale *scale = &fig->scale;
    int64_t least = least_listed(scale), n_unlisted = 0;
    for (int64_t code = 0; code < scale->n_categories; code++) {
        const nes_category_look *look = &scale->categories[code];
        if (look->n_cells >= least)
            fig->entries[fig->n_listed++] = (legend_entry){.code = code, .color = look->color};
        else
            n_unlisted += look->n_cells > 0;
    }
    name_entries(fig);
    fig->n_entries = fig->n_listed;
    if (n_unlisted)
        fig->entries[fig->n_entries++] =
            (legend_entry){-1, 0xffffff, counted(n_unlisted, "categories not listed"), ""};
    const char *missing = fig->scatter->missing ? fig->scatter->missing : "missing";
    if (scale->n_missing)
        fig->entries[fig->n_entries++] =
            (legend_entry){-1, NES_MISSING_COLOR, shortened("", missing), ""};
}

/* Returns the legend's width. */
static int lay_out_legend(figure *fig)
{
    list_entries(fig);
    int n_columns = (int)nes_divide_up(NES_MIN(fig->n_entries, NES_PALETTE_SIZE), LEGEND_ROWS);
    if (n_columns == 0)
        return 0;
    fig->n_rows = (int)nes_divide_up(fig->n_entries, n_columns);
    fig->text_size = NES_MIN(TEXT_SIZE, SIDE / fig->n_rows * 2 / 3 + 2);
    for (int i = 0; i < fig->n_entries; i++) {
        int width = nes_canvas_measure(fig->canvas, fig->text_size, fig->entries[i].label.text);
        fig->column_width = NES_MAX(fig->column_width, width + fig->text_size + GAP + 4);
    }
    return n_columns * fig->column_width;
}

static void draw_legend(const figure *fig, int top)
{
    int size = fig->text_size;
    for (int i = 0; i < fig->n_entries; i++) {
        int x = KEY_X + i / fig->n_rows * fig->column_width;
        int y = top + size + i % fig->n_rows * NES_MIN(size * 3 / 2, SIDE / fig->n_rows);
        nes_point dot = {(float)x + 0.4F * (float)size, (float)y - 0.36F * (float)size};
        nes_canvas_disc(fig->canvas, dot, 0.4F * (float)size, fig->entries[i].color);
        nes_canvas_text(fig->canvas, x + size + 4, y, (nes_pen){.size = size},
                        fig->entries[i].label.text);
    }
}

/* ---- Tags on the map ---- */

enum { SPOT_SIDE = 40, SPOTS = SPOT_SIDE * SPOT_SIDE };

typedef struct spot {
    double n_cells, x, y; /* sums over a square of the map */
} spot;

static void gather_spots(const figure *fig, const int32_t *entry_of, spot *spots)
{
    const int32_t *codes = fig->scatter->colors->codes;
    for (int64_t cell = 0; cell < fig->scatter->n_cells; cell++) {
        if (codes[cell] < 0 || !entry_of[codes[cell]])
            continue;
        nes_point at = nes_frame_place(&fig->frame, cell);
        int square = (int)at.y * SPOT_SIDE / SIDE * SPOT_SIDE + (int)at.x * SPOT_SIDE / SIDE;
        spot *here = &spots[(entry_of[codes[cell]] - 1) * SPOTS + square];
        *here = (spot){here->n_cells + 1, here->x + at.x, here->y + at.y};
    }
}

/* How many of the taken places a tag at `place` would touch. */
static int count_clashes(nes_point place, const nes_point *taken, int n_taken, int size)
{
    int count = 0;
    for (int i = 0; i < n_taken; i++)
        count += fabsf(place.x - taken[i].x) < 1.6F * (float)size &&
                 fabsf(place.y - taken[i].y) < 0.9F * (float)size;
    return count;
}

/* The mean place within the fullest block of 2 x 2 squares whose place is not yet taken. */
static nes_point best_spot(const spot *spots, const nes_point *taken, int n_taken, int size,
                           float *n_cells)
{
    nes_point best = {0};
    double best_score = 0;
    for (int at = 0; at < SPOTS - SPOT_SIDE - 1; at++) {
        spot sum = {0};
        for (int i = 0; i < 4; i++) {
            const spot *part = &spots[at + i / 2 * SPOT_SIDE + i % 2];
            sum = (spot){sum.n_cells + part->n_cells, sum.x + part->x, sum.y + part->y};
        }
        if (sum.n_cells <= best_score || at % SPOT_SIDE == SPOT_SIDE - 1)
            continue;
        nes_point place = {(float)(sum.x / sum.n_cells), (float)(sum.y / sum.n_cells)};
        double score = sum.n_cells / pow(100, count_clashes(place, taken, n_taken, size));
        if (score > best_score) {
            best_score = score;
            best = place;
            *n_cells = (float)sum.n_cells;
        }
    }
    return best;
}

/* The entry of the smallest category still in `entry_of`, which it leaves; -1 after the last. */
static int take_smallest(const figure *fig, int32_t *entry_of)
{
    int best = -1;
    int64_t fewest = INT64_MAX;
    for (int i = 0; i < fig->n_listed; i++) {
        int64_t code = fig->entries[i].code;
        if (entry_of[code] && fig->scale.categories[code].n_cells < fewest) {
            fewest = fig->scale.categories[code].n_cells;
            best = i;
        }
    }
    if (best >= 0)
        entry_of[fig->entries[best].code] = 0;
    return best;
}

static nes_status draw_tags(figure *fig, nes_error *error)
{
    int32_t *entry_of = NES_NEW(&fig->arena, int32_t, fig->scale.n_categories);
    spot *spots = NES_NEW(&fig->arena, spot, fig->n_listed * SPOTS);
    NES_TRY(NES_CHECK_ARENA(&fig->arena, error));
    for (int i = 0; i < fig->n_listed; i++)
        entry_of[fig->entries[i].code] = i + 1;
    gather_spots(fig, entry_of, spots);
    /* Small categories choose first, since large ones have room to make way. */
    nes_point taken[2 * NES_PALETTE_SIZE], tags[NES_PALETTE_SIZE] = {0};
    int n_taken = 0, size = NES_CLAMP(46 - fig->n_listed / 3, 26, 40);
    for (int i; (i = take_smallest(fig, entry_of)) >= 0;) {
        float n_there = 0;
        nes_point at = best_spot(spots + i * SPOTS, taken, n_taken, size, &n_there);
        /* A tag must not hide most of its own category, nor another tag. */
        if (n_there > 0.5F * (float)fig->scale.categories[fig->entries[i].code].n_cells)
            taken[n_taken++] = at;
        float y = at.y;
        static const float lines[] = {-1, 1, -2, 2, -3, 3};
        for (int k = 0; k < NES_COUNT(lines) && count_clashes(at, taken, n_taken, size); k++)
            at.y = NES_CLAMP(y + lines[k] * (float)size, 0, SIDE);
        tags[i] = taken[n_taken++] = at;
        int length = (int)fabsf(at.y - y) - size / 2; /* of a line back to the category */
        if (length > 0)
            nes_canvas_fill(
                fig->canvas,
                (nes_box){LEFT + (int)at.x - 1, TOP + (int)y - (at.y < y ? length : 0), 2, length},
                0x404040);
    }
    for (int i = 0; i < fig->n_listed; i++)
        nes_canvas_text(fig->canvas, LEFT + (int)tags[i].x, TOP + (int)tags[i].y + size * 3 / 8,
                        (nes_pen){size, .centred = true, .halo = true}, fig->entries[i].tag);
    return NES_OK;
}

/* ---- The colour bar ---- */

static void draw_tick(const figure *fig, double share, const char *text)
{
    int y = TOP + GAP + (int)((1 - share) * (BAR_HEIGHT - 2));
    nes_canvas_fill(fig->canvas, (nes_box){KEY_X + BAR_WIDTH, y, 10, 2}, GREY);
    nes_canvas_text(fig->canvas, KEY_X + BAR_WIDTH + 18, y + TEXT_SIZE * 3 / 8,
                    (nes_pen){.size = TEXT_SIZE}, text);
}

static void draw_number_ticks(const figure *fig)
{
    const nes_scale *scale = &fig->scale;
    double range = scale->high - scale->low;
    char text[48];
    if (!(range > 0 && isfinite(range))) {
        snprintf(text, sizeof text, "%g", scale->low);
        draw_tick(fig, 0.5, text);
        return;
    }
    /* Both ends, and round numbers between them that keep their distance. */
    double unit = pow(10, floor(log10(range / 2))), units = range / unit;
    double step = unit * (units > 12 ? 5 : units > 5 ? 2 : 1);
    int digits = 3 + (int)fmax(0, log10(fmax(fabs(scale->low), fabs(scale->high)) / range));
    for (int end = 0; end < 2; end++) {
        double value = end ? scale->high : scale->low;
        const char *sign = end ? (scale->clipped_high ? "≥ " : "") : scale->clipped_low ? "≤ " : "";
        if (fabs(value) >= 100 && fabs(value) < 1e7 && range >= 20)
            snprintf(text, sizeof text, "%s%.0f", sign, value);
        else
            snprintf(text, sizeof text, "%s%.*g", sign, digits, value);
        draw_tick(fig, end, text);
    }
    for (int i = 0; i < 8; i++) {
        double value = (ceil(scale->low / step) + i) * step + 0.0;
        double share = (value - scale->low) / range;
        snprintf(text, sizeof text, "%.*g", digits + 3, value);
        if (share > 0.08 && share < 0.92)
            draw_tick(fig, share, text);
    }
}

static void draw_bar(const figure *fig)
{
    nes_box box = {KEY_X, TOP + GAP, BAR_WIDTH, BAR_HEIGHT};
    nes_image bar = nes_canvas_view(fig->canvas, box);
    for (int y = 0; y < BAR_HEIGHT; y++) {
        uint32_t color = nes_ramp(1 - (float)y / (BAR_HEIGHT - 1));
        for (int x = 0; x < BAR_WIDTH; x++)
            nes_image_blend(&bar, x, y, color, 256);
    }
    nes_canvas_embed(fig->canvas, box);
    if (fig->scatter->colors) {
        draw_number_ticks(fig);
    } else {
        draw_tick(fig, 0, "sparse");
        draw_tick(fig, 1, "dense");
    }
}

/* ---- The whole figure ---- */

static void draw_titles(const figure *fig)
{
    const nes_scatter *scatter = fig->scatter;
    if (scatter->title)
        nes_canvas_text(fig->canvas, LEFT, 60, (nes_pen){.size = TITLE_SIZE},
                        shortened("", scatter->title).text);
    line cells = counted(scatter->n_cells, scatter->n_cells == 1 ? "cell" : "cells");
    if (scatter->marked)
        cells = shortened(counted(scatter->n_marked, "marked of ").text, cells.text);
    nes_canvas_text(fig->canvas, LEFT, 104, (nes_pen){.size = TEXT_SIZE - 2}, cells.text);

    /* Short axes without ticks: the coordinates have no unit. */
    const int length = 220, x = LEFT - 12, y = TOP + SIDE + 10;
    const char *axis = scatter->axis ? scatter->axis : "NEE";
    nes_pen pen = {TEXT_SIZE, .centred = true};
    nes_canvas_fill(fig->canvas, (nes_box){x, y, length, 3}, GREY);
    nes_canvas_text(fig->canvas, x + length / 2, y + 42, pen, shortened(axis, " 1").text);
    if (scatter->dims < 2)
        return;
    pen.upwards = true;
    nes_canvas_fill(fig->canvas, (nes_box){x, y - length, 3, length}, GREY);
    nes_canvas_text(fig->canvas, x - 16, y - length / 2, pen, shortened(axis, " 2").text);
}

static nes_status draw_figure(figure *fig, nes_error *error)
{
    const nes_scatter *scatter = fig->scatter;
    fig->frame = nes_frame_fit(scatter->places, scatter->n_cells, scatter->dims, SIDE, 24);
    if (scatter->colors)
        NES_TRY(nes_scale_fit(scatter->colors, scatter->n_cells, &fig->arena, &fig->scale, error));
    bool has_bar = scatter->colors ? fig->scale.numeric && fig->scale.n_missing < scatter->n_cells
                                   : !scatter->marked;
    int key_width = lay_out_legend(fig);
    key_width = NES_MAX(key_width, !has_bar ? 0 : scatter->colors ? 290 : 190);
    NES_TRY(nes_canvas_begin(fig->canvas, KEY_X + key_width, TOP + SIDE + BOTTOM, error));

    nes_box square = {LEFT, TOP, SIDE, SIDE};
    nes_image dots = nes_canvas_view(fig->canvas, square);
    NES_TRY(nes_draw_dots(scatter, &fig->frame, &fig->scale, &dots, error));
    nes_canvas_embed(fig->canvas, square);
    draw_titles(fig);
    if (has_bar)
        draw_bar(fig);
    draw_legend(fig, has_bar ? TOP + BAR_HEIGHT + 2 * GAP : TOP);
    if (fig->n_listed > PLAIN_ENTRIES)
        NES_TRY(draw_tags(fig, error));
    return nes_canvas_save(fig->canvas, error);
}

nes_status nes_draw_scatter(const nes_scatter *scatter, nes_picture_paths paths, nes_error *error)
{
    figure fig = {.scatter = scatter};
    nes_status status = nes_canvas_create(paths, &fig.canvas, error);
    if (status == NES_OK)
        status = draw_figure(&fig, error);
    nes_canvas_destroy(fig.canvas);
    nes_arena_free(&fig.arena);
    return status;
}
