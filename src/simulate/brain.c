/* Writes simulated cells in the layout of 10x Genomics' file of 1.3 million mouse brain cells.
 *
 * The work goes in rounds: draw some cells on all threads, then compress the whole chunks that they
 * fill on all threads. Rounds have a fixed size, so the bytes do not depend on the threads. */
#include "base/h5_write.h"
#include "base/random.h"
#include "simulate/simulate.h"
#include "simulate/tissue.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

enum {
    ROUND_CELLS = 4096,
    GROUP_CELLS = 32,
    CHUNK_BYTES = 1 << 16,
    RUN_ENTRIES = 1 << 17, /* what one item compresses: whole chunks of both arrays */
    RUN_CHUNKS = RUN_ENTRIES * sizeof(int64_t) / CHUNK_BYTES,
    BASES = 16,
    BARCODE_BYTES = BASES + sizeof "-133" - 1
};

static const struct {
    const char *path;
    nes_type type;
    int item_bytes;
} arrays[] = {{"mm10/data", NES_INT32, 4}, {"mm10/indices", NES_INT64, 8}};

typedef struct brain_worker {
    nes_gene_count counts[GROUP_CELLS * NES_TISSUE_GENES];
    int64_t n_counts;
    struct libdeflate_compressor *compressor;
    uint8_t planes[CHUNK_BYTES];
    uint8_t packed[2][RUN_CHUNKS * (CHUNK_BYTES + 1024)];
    size_t sizes[2][RUN_CHUNKS];
} brain_worker;

typedef struct brain_writer {
    int64_t seed, n_cells;
    nes_tissue *tissue;
    brain_worker *workers;
    nes_h5w file;
    nes_output labels;
    int64_t first, n_round; /* the round's cells */
    nes_tissue_cell cells[ROUND_CELLS];
    char barcodes[ROUND_CELLS][BARCODE_BYTES];
    int64_t starts[ROUND_CELLS + 1];
    nes_buffer pending; /* nes_gene_count: drawn and not yet written */
    int64_t n_written;
} brain_writer;

static int64_t n_pending(const brain_writer *brain)
{
    return (int64_t)(brain->pending.size / sizeof(nes_gene_count));
}

/* Barcodes ascend within a library and spread over all sequences. Returns the library. */
static int name_cell(const brain_writer *brain, int64_t cell, char *barcode)
{
    int library = (int)(cell * NES_TISSUE_LIBRARIES / brain->n_cells);
    int64_t first = nes_divide_up(library * brain->n_cells, NES_TISSUE_LIBRARIES);
    int64_t gap = ((int64_t)1 << 2 * BASES) / nes_divide_up(brain->n_cells, NES_TISSUE_LIBRARIES);
    nes_random random = nes_random_stream(brain->seed, "barcode", cell);
    int64_t sequence = (cell - first) * gap + nes_random_below(&random, gap);
    char text[BARCODE_BYTES + 16] = {0};
    for (int i = BASES - 1; i >= 0; i--, sequence /= 4)
        text[i] = "ACGT"[sequence % 4];
    snprintf(text + BASES, sizeof text - BASES, "-%d", library + 1);
    memcpy(barcode, text, BARCODE_BYTES);
    return library;
}

static nes_status draw_group(void *context, nes_item item, nes_error *error)
{
    (void)error;
    brain_writer *brain = context;
    brain_worker *worker = &brain->workers[item.worker];
    worker->n_counts = 0;
    int64_t end = NES_MIN((item.index + 1) * GROUP_CELLS, brain->n_round);
    for (int64_t i = item.index * GROUP_CELLS; i < end; i++) {
        int library = name_cell(brain, brain->first + i, brain->barcodes[i]);
        brain->cells[i] = nes_tissue_draw(brain->tissue, brain->first + i, library,
                                          worker->counts + worker->n_counts);
        worker->n_counts += brain->cells[i].n_genes;
    }
    return NES_OK;
}

static nes_status keep_group(void *context, nes_item item, nes_error *error)
{
    brain_writer *brain = context;
    const brain_worker *worker = &brain->workers[item.worker];
    return nes_buffer_append(&brain->pending, worker->counts,
                             worker->n_counts * sizeof *worker->counts, error);
}

static int64_t run_length(const brain_writer *brain, int64_t run)
{
    return NES_MIN(RUN_ENTRIES, n_pending(brain) - run * RUN_ENTRIES);
}

/* HDF5's shuffle filter stores byte planes; only the lowest two are ever non-zero here. */
static nes_status compress_run(void *context, nes_item item, nes_error *error)
{
    (void)error;
    brain_writer *brain = context;
    brain_worker *worker = &brain->workers[item.worker];
    const nes_gene_count *run = (nes_gene_count *)brain->pending.data + item.index * RUN_ENTRIES;
    int64_t length = run_length(brain, item.index);
    for (int array = 0; array < NES_COUNT(arrays); array++) {
        int64_t per_chunk = CHUNK_BYTES / arrays[array].item_bytes;
        size_t used = 0;
        for (int64_t at = 0; at < length; at += per_chunk) {
            memset(worker->planes, 0, CHUNK_BYTES);
            for (int64_t i = 0, n = NES_MIN(per_chunk, length - at); i < n; i++) {
                uint16_t value = array ? run[at + i].gene : run[at + i].count;
                worker->planes[i] = (uint8_t)value;
                worker->planes[per_chunk + i] = (uint8_t)(value >> 8);
            }
            used += worker->sizes[array][at / per_chunk] = libdeflate_zlib_compress(
                worker->compressor, worker->planes, CHUNK_BYTES, worker->packed[array] + used,
                sizeof worker->packed[array] - used);
        }
    }
    return NES_OK;
}

static nes_status store_run(void *context, nes_item item, nes_error *error)
{
    brain_writer *brain = context;
    const brain_worker *worker = &brain->workers[item.worker];
    int64_t first = brain->n_written;
    brain->n_written += run_length(brain, item.index);
    for (int array = 0; array < NES_COUNT(arrays); array++)
        nes_h5w_chunks(&brain->file, arrays[array].path, first, brain->n_written,
                       worker->packed[array], worker->sizes[array]);
    return nes_h5w_check(&brain->file, error);
}

static nes_status write_cells(brain_writer *brain, nes_error *error)
{
    char lines[1 << 16];
    size_t used = 0;
    for (int64_t i = 0; i < brain->n_round; i++) {
        brain->starts[i + 1] = brain->starts[i] + brain->cells[i].n_genes;
        used += snprintf(lines + used, sizeof lines - used, "%.*s,%s\n", BARCODE_BYTES,
                         brain->barcodes[i], brain->cells[i].type);
        if (used > sizeof lines / 2 || i == brain->n_round - 1) {
            NES_TRY(nes_output_append(&brain->labels, lines, used, error));
            used = 0;
        }
    }
    nes_h5w_rows(&brain->file, "mm10/barcodes", brain->first, brain->n_round, brain->barcodes);
    nes_h5w_rows(&brain->file, "mm10/indptr", brain->first, brain->n_round + 1, brain->starts);
    brain->starts[0] = brain->starts[brain->n_round];
    return nes_h5w_check(&brain->file, error);
}

static nes_status write_round(const nes_job *job, brain_writer *brain, nes_error *error)
{
    brain->n_round = NES_MIN(ROUND_CELLS, brain->n_cells - brain->first);
    nes_loop draw = {0, nes_divide_up(brain->n_round, GROUP_CELLS), brain, draw_group, keep_group,
                     0};
    NES_TRY(nes_job_run(job, &draw, error));
    NES_TRY(write_cells(brain, error));

    bool last = brain->first + brain->n_round == brain->n_cells;
    int64_t n_runs = (n_pending(brain) + (last ? RUN_ENTRIES - 1 : 0)) / RUN_ENTRIES;
    nes_loop compress = {0, n_runs, brain, compress_run, store_run, 0};
    NES_TRY(nes_job_run(job, &compress, error));
    size_t done = NES_MIN(n_runs * RUN_ENTRIES * sizeof(nes_gene_count), brain->pending.size);
    brain->pending.size -= done;
    memmove(brain->pending.data, (char *)brain->pending.data + done, brain->pending.size);
    return NES_OK;
}

static void write_gene_names(brain_writer *brain, const char *path, const char *prefix, int digits)
{
    /* The last name's NUL needs one more byte. The worker's memory is not in use yet. */
    char *names = (char *)brain->workers->counts;
    int width = (int)strlen(prefix) + digits;
    for (int gene = 0; gene < NES_TISSUE_GENES; gene++)
        snprintf(names + gene * width, width + 1, "%s%0*d", prefix, digits, gene + 1);
    nes_h5w_shape shape = {
        .width = width, .n_rows = NES_TISSUE_GENES, .chunk_rows = CHUNK_BYTES / width};
    nes_h5w_array(&brain->file, path, shape, names);
}

static void start_file(brain_writer *brain)
{
    nes_h5w *file = &brain->file;
    int64_t n_cells = brain->n_cells;
    nes_h5w_text_attribute(file, "/", "filetype", "matrix");
    nes_h5w_text_attribute(file, "/", "TITLE", "Simulated by neuralee-stream");
    nes_h5w_group(file, "mm10");
    nes_h5w_array(file, "mm10/shape", (nes_h5w_shape){.type = NES_INT32, .n_rows = 2},
                  (int32_t[]){NES_TISSUE_GENES, (int32_t)n_cells});
    write_gene_names(brain, "mm10/genes", "SIMMUSG", 11);
    write_gene_names(brain, "mm10/gene_names", "Sim", 5);
    nes_h5w_shape barcodes = {.width = BARCODE_BYTES, .n_rows = n_cells, .chunk_rows = ROUND_CELLS};
    nes_h5w_array(file, "mm10/barcodes", barcodes, NULL);
    nes_h5w_shape starts = {
        .type = NES_INT64, .n_rows = n_cells + 1, .chunk_rows = CHUNK_BYTES / sizeof(int64_t)};
    nes_h5w_array(file, "mm10/indptr", starts, NULL);
    for (int i = 0; i < NES_COUNT(arrays); i++) {
        nes_h5w_shape shape = {arrays[i].type, .chunk_rows = CHUNK_BYTES / arrays[i].item_bytes};
        nes_h5w_array(file, arrays[i].path, shape, NULL);
    }
}

/* The file's name with ".labels.csv" in place of its extension. */
static nes_path labels_path(const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    int length = (int)(dot && dot > name ? (size_t)(dot - path) : strlen(path));
    nes_path labels;
    snprintf(labels.text, sizeof labels.text, "%.*s.labels.csv", length, path);
    return labels;
}

static nes_status write_files(const nes_job *job, const nes_job *quiet, brain_writer *brain,
                              nes_error *error)
{
    static const char header[] = "Barcode,label\n";
    const char *path = job->settings.output.text;
    NES_TRY(nes_h5w_create(&brain->file, path, error));
    nes_status status = nes_output_open(&brain->labels, labels_path(path).text, error);
    if (status != NES_OK)
        return nes_h5w_finish(&brain->file, status, error);
    start_file(brain);
    nes_h5w_integer_attribute(&brain->file, "/", NES_SIMULATED_MARK, 1);
    status = nes_output_append(&brain->labels, header, strlen(header), error);
    for (; status == NES_OK && brain->first < brain->n_cells; brain->first += ROUND_CELLS) {
        status = nes_job_progress(job, brain->first, error);
        if (status == NES_OK)
            status = write_round(quiet, brain, error);
    }
    NES_TRY(nes_output_finish(&brain->labels, nes_h5w_finish(&brain->file, status, error), error));
    nes_job_say(job,
                "%s: %" PRId64 " simulated cells, %" PRId64 " non-zeros; their types are in %s",
                path, brain->n_cells, brain->n_written, brain->labels.path.text);
    return NES_OK;
}

nes_status nes_simulate_brain(nes_job *job, int64_t n_cells, nes_error *error)
{
    /* Progress counts cells, not the items of the loops within a round. */
    nes_job quiet = *job;
    quiet.stage = NULL;
    quiet.n_threads = NES_MIN(job->n_threads, ROUND_CELLS / GROUP_CELLS);
    nes_arena arena = {0};
    brain_writer *brain = NES_NEW(&arena, brain_writer, 1);
    brain_worker *workers = NES_NEW(&arena, brain_worker, quiet.n_threads);
    nes_status status = NES_CHECK_ARENA(&arena, error);
    for (int i = 0; status == NES_OK && i < quiet.n_threads; i++)
        if (!(workers[i].compressor = libdeflate_alloc_compressor(1)))
            status = NES_FAIL_MEMORY(error);
    if (status == NES_OK)
        status = nes_tissue_create(&quiet, &arena, &brain->tissue, error);
    if (status == NES_OK) {
        brain->seed = job->settings.seed;
        brain->n_cells = n_cells;
        brain->workers = workers;
        status = write_files(job, &quiet, brain, error);
        nes_buffer_free(&brain->pending);
    }
    for (int i = 0; workers && i < quiet.n_threads; i++)
        libdeflate_free_compressor(workers[i].compressor);
    nes_arena_free(&arena);
    return status;
}
