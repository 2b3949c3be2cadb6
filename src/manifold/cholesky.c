/* Left-looking Cholesky factorisation in dense panels, on AMD's ordering and BLAS. It stands in for
 * CHOLMOD, whose supernodal part is under the GPL, cannot be stopped, and gains from threads only
 * through a BLAS whose sums depend on their number. */
#include "manifold/cholesky.h"

#include "base/order.h"

#include <cblas.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <suitesparse/amd.h>

void dpotrf_(const char *half, const int *n, double *a, const int *lda, int *info, size_t length);

enum { MOST_WIDTH = 256, CHUNK_ROWS = 384, NONE = -1 };

/* Columns first.. of the factor, row-major, over ascending rows that begin with those columns. */
typedef struct nes_panel {
    int32_t first, width, n_rows;
    int32_t next;       /* among the panels that wait for the same column */
    int32_t done, stop; /* its rows before `done` have been applied; those to `stop` are due */
    int64_t rows_at, values_at;
} nes_panel;

static const int32_t *rows_of(const nes_cholesky *factor, const nes_panel *panel)
{
    return (const int32_t *)factor->rows.data + panel->rows_at;
}

nes_status nes_cholesky_order(nes_cholesky *factor, const nes_symmetric *matrix, nes_error *error)
{
    factor->n = matrix->n;
    factor->order = NES_NEW(&factor->arena, int32_t, matrix->n);
    factor->place = NES_NEW(&factor->arena, int32_t, matrix->n);
    NES_TRY(NES_CHECK_ARENA(&factor->arena, error));
    double facts[AMD_INFO];
    if (amd_order(matrix->n, matrix->starts, matrix->columns, factor->order, NULL, facts) < AMD_OK)
        return NES_FAIL_MEMORY(error);
    for (int32_t at = 0; at < matrix->n; at++)
        factor->place[factor->order[at]] = at;
    factor->entries = facts[AMD_LNZ] + matrix->n;
    factor->flops = 2 * facts[AMD_NMULTSUBS_LDL];
    return NES_OK;
}

typedef struct factorising {
    nes_cholesky *factor;
    const nes_symmetric *matrix;
    int32_t *waiting; /* by column: the first panel whose next row it is */
    int32_t *marks;   /* by row: the open panel's number, later the row's position in the target */
    int32_t *list, n_listed;
    double *products; /* a chunk for each thread */
} factorising;

/* Puts a panel in the queue of the column that is its row number `done`. */
static void enqueue(const factorising *work, nes_panel *panel, int32_t done)
{
    panel->done = done;
    if (done == panel->n_rows)
        return;
    int32_t *first = &work->waiting[rows_of(work->factor, panel)[done]];
    panel->next = *first;
    *first = (int32_t)(panel - work->factor->panels);
}

static void list_row(factorising *work, int32_t row)
{
    if (work->marks[row] != work->factor->n_panels)
        work->list[work->n_listed++] = row;
    work->marks[row] = work->factor->n_panels;
}

/* A column has the rows of the matrix and of the panels that wait for it. */
static void list_column(factorising *work, int32_t column)
{
    const nes_cholesky *factor = work->factor;
    const int32_t *starts = work->matrix->starts + factor->order[column];
    for (int32_t e = starts[0]; e < starts[1]; e++)
        if (factor->place[work->matrix->columns[e]] >= column)
            list_row(work, factor->place[work->matrix->columns[e]]);
    for (int32_t at = work->waiting[column]; at != NONE; at = factor->panels[at].next)
        for (int32_t r = factor->panels[at].width; r < factor->panels[at].n_rows; r++)
            list_row(work, rows_of(factor, &factor->panels[at])[r]);
}

/* A panel takes in the next column as long as that adds few zeros. */
static nes_status cut_panels(factorising *work, int64_t *n_values, nes_error *error)
{
    nes_cholesky *factor = work->factor;
    for (int32_t first = 0, width; first < factor->n; first += width) {
        nes_panel *panel = &factor->panels[factor->n_panels++];
        work->n_listed = 0;
        list_column(work, first);
        int32_t n_rows = work->n_listed, zeros = 0;
        for (width = 1; first + width < factor->n && width < MOST_WIDTH &&
                        work->marks[first + width] == factor->n_panels;
             width++, n_rows = work->n_listed) {
            list_column(work, first + width);
            zeros += (work->n_listed - n_rows) * width;
            if (zeros > 8 + n_rows / 8 * width)
                break;
        }
        qsort(work->list, (size_t)n_rows, sizeof *work->list, nes_order_int32);
        *panel = (nes_panel){first, width, n_rows, .values_at = *n_values,
                             .rows_at = (int64_t)(factor->rows.size / sizeof(int32_t))};
        NES_TRY(nes_buffer_append(&factor->rows, work->list, n_rows * sizeof(int32_t), error));
        *n_values += (int64_t)n_rows * width;
        enqueue(work, panel, width);
    }
    return NES_OK;
}

/* The first of a panel's unapplied rows that is not below `row`. */
static int32_t find_row(const nes_cholesky *factor, const nes_panel *panel, int32_t row)
{
    int32_t low = panel->done;
    for (int32_t high = panel->n_rows; low < high;) {
        int32_t middle = (low + high) / 2;
        if (rows_of(factor, panel)[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Subtracts the panels in the list from the target's rows [first, end). */
static void update_rows(const factorising *work, const nes_panel *target, int32_t first,
                        int32_t end, double *product)
{
    const nes_cholesky *factor = work->factor;
    for (int32_t at = 0; at < work->n_listed; at++) {
        const nes_panel *source = &factor->panels[work->list[at]];
        const int32_t *rows = rows_of(factor, source);
        const double *values = factor->values + source->values_at;
        int32_t low = find_row(factor, source, rows_of(factor, target)[first]),
                high = find_row(factor, source, rows_of(factor, target)[end - 1] + 1);
        int32_t n_due = source->stop - source->done, width = source->width;
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, high - low, n_due, width, 1,
                    values + (int64_t)low * width, width, values + (int64_t)source->done * width,
                    width, 0, product, n_due);
        for (int32_t r = low; r < high; r++) {
            double *into =
                factor->values + target->values_at + (int64_t)work->marks[rows[r]] * target->width;
            for (int32_t c = 0; c < n_due; c++)
                into[rows[source->done + c] - target->first] -= product[(r - low) * n_due + c];
        }
    }
}

/* Fills a panel from the matrix and lists the panels that wait for it. */
static void load_panel(factorising *work, const nes_panel *panel, double shift)
{
    const nes_cholesky *factor = work->factor;
    double *values = factor->values + panel->values_at;
    for (int32_t r = 0; r < panel->n_rows; r++)
        work->marks[rows_of(factor, panel)[r]] = r;
    work->n_listed = 0;
    for (int32_t c = 0, column = panel->first; c < panel->width; c++, column++) {
        const int32_t *starts = work->matrix->starts + factor->order[column];
        for (int32_t e = starts[0]; e < starts[1]; e++) {
            int32_t row = factor->place[work->matrix->columns[e]];
            if (row >= column)
                values[(int64_t)work->marks[row] * panel->width + c] = work->matrix->values[e];
        }
        values[c * panel->width + c] += shift;
        for (int32_t at = work->waiting[column]; at != NONE; at = factor->panels[at].next) {
            work->list[work->n_listed++] = at;
            factor->panels[at].stop =
                find_row(factor, &factor->panels[at], panel->first + panel->width);
        }
    }
}

static nes_status finish_panel(factorising *work, nes_panel *panel, int n_threads, nes_error *error)
{
    double *values = work->factor->values + panel->values_at;
    int width = panel->width, info;
#pragma omp parallel for schedule(dynamic) num_threads(n_threads)
    for (int32_t first = 0; first < panel->n_rows; first += CHUNK_ROWS)
        update_rows(work, panel, first, NES_MIN(first + CHUNK_ROWS, panel->n_rows),
                    work->products + (int64_t)omp_get_thread_num() * CHUNK_ROWS * MOST_WIDTH);
    dpotrf_("U", &width, values, &width, &info, 1);
    if (info)
        return NES_FAIL(error, NES_BAD_INPUT,
                        "the neighbourhoods' matrix is singular; try more --neighbors");
#pragma omp parallel for schedule(dynamic) num_threads(n_threads)
    for (int32_t first = width; first < panel->n_rows; first += CHUNK_ROWS)
        cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit,
                    NES_MIN(CHUNK_ROWS, panel->n_rows - first), width, 1, values, width,
                    values + (int64_t)first * width, width);
    for (int32_t at = 0; at < work->n_listed; at++) {
        nes_panel *source = &work->factor->panels[work->list[at]];
        enqueue(work, source, source->stop);
    }
    enqueue(work, panel, width);
    return NES_OK;
}

nes_status nes_cholesky_factorise(const nes_job *job, nes_cholesky *factor,
                                  const nes_symmetric *matrix, double shift, nes_error *error)
{
    nes_arena *arena = &factor->arena;
    int64_t n = matrix->n, n_values = 0;
    int n_threads = (int)NES_CLAMP(n / CHUNK_ROWS, 1, job->n_threads);
    factorising work = {factor, matrix, NES_NEW(arena, int32_t, n), NES_NEW(arena, int32_t, n),
                        NES_NEW(arena, int32_t, n)};
    work.products = NES_NEW(arena, double, (int64_t)n_threads *CHUNK_ROWS *MOST_WIDTH);
    factor->panels = NES_NEW(arena, nes_panel, n);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    memset(work.waiting, NONE, (size_t)n * sizeof(int32_t));
    NES_TRY(cut_panels(&work, &n_values, error));
    factor->values = NES_NEW(arena, double, n_values);
    NES_TRY(NES_CHECK_ARENA(arena, error));
    memset(work.waiting, NONE, (size_t)n * sizeof(int32_t));
    for (nes_panel *panel = factor->panels; panel < factor->panels + factor->n_panels; panel++) {
        if (panel->n_rows > CHUNK_ROWS || (panel - factor->panels) % 256 == 0)
            NES_TRY(nes_job_progress(job, panel->first, error));
        load_panel(&work, panel, shift);
        NES_TRY(
            finish_panel(&work, panel, NES_CLAMP(panel->n_rows / CHUNK_ROWS, 1, n_threads), error));
    }
    return NES_OK;
}

/* The two substitutions for `wide` right-hand sides, a constant wherever this is inlined. */
__attribute__((always_inline)) static inline void
substitute_forwards(const nes_cholesky *factor, const nes_panel *panel, double *x, int64_t wide)
{
    const double *values = factor->values + panel->values_at, *own = x + panel->first * wide;
    for (int32_t r = 0; r < panel->n_rows; r++, values += panel->width) {
        double sums[NES_SOLVE_WIDTH], sum = 0, *into = x + rows_of(factor, panel)[r] * wide;
        int32_t count = NES_MIN(r, panel->width);
        if (wide == 1) {
#pragma omp simd reduction(+ : sum)
            for (int32_t c = 0; c < count; c++)
                sum += values[c] * own[c];
        }
        for (int k = 0; k < wide; k++)
            sums[k] = into[k] - sum;
        for (int32_t c = 0; wide > 1 && c < count; c++)
            for (int k = 0; k < wide; k++)
                sums[k] -= values[c] * own[c * wide + k];
        double scale = r < panel->width ? 1 / values[r] : 1;
        for (int k = 0; k < wide; k++)
            into[k] = sums[k] * scale;
    }
}

__attribute__((always_inline)) static inline void
substitute_backwards(const nes_cholesky *factor, const nes_panel *panel, double *x, int64_t wide)
{
    double *own = x + panel->first * wide;
    for (int32_t r = panel->n_rows - 1; r >= 0; r--) {
        const double *values = factor->values + panel->values_at + (int64_t)r * panel->width;
        double known[NES_SOLVE_WIDTH], *from = x + rows_of(factor, panel)[r] * wide;
        double scale = r < panel->width ? 1 / values[r] : 1;
        for (int k = 0; k < wide; k++)
            known[k] = from[k] *= scale;
        for (int32_t c = 0, count = NES_MIN(r, panel->width); c < count; c++) {
            double value = values[c];
            for (int k = 0; k < wide; k++)
                own[c * wide + k] -= value * known[k];
        }
    }
}

__attribute__((always_inline)) static inline void solve(const nes_cholesky *factor, double *x,
                                                        double *work, int64_t wide)
{
    for (int64_t at = 0; at < factor->n; at++)
        memcpy(work + at * wide, x + factor->order[at] * wide, (size_t)wide * sizeof *x);
    for (int32_t at = 0; at < factor->n_panels; at++)
        substitute_forwards(factor, &factor->panels[at], work, wide);
    for (int32_t at = factor->n_panels - 1; at >= 0; at--)
        substitute_backwards(factor, &factor->panels[at], work, wide);
    for (int64_t at = 0; at < factor->n; at++)
        memcpy(x + factor->order[at] * wide, work + at * wide, (size_t)wide * sizeof *x);
}

NES_VECTORISED void nes_cholesky_solve(const nes_cholesky *factor, double *x, double *work)
{
    solve(factor, x, work, 1);
}

NES_VECTORISED void nes_cholesky_solve_wide(const nes_cholesky *factor, double *x, double *work)
{
    solve(factor, x, work, NES_SOLVE_WIDTH);
}

void nes_cholesky_free(nes_cholesky *factor)
{
    nes_buffer_free(&factor->rows);
    nes_arena_free(&factor->arena);
    *factor = (nes_cholesky){0};
}
