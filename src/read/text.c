/* Bytes come from pread or ISA-L's inflate. Lines may end with LF or CRLF; a file whose first
 * piece has only CR has those turned into LF. */
#include "read/text.h"

#include "base/machine.h"
#include "read/bounds.h"
#include "read/decimal.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef NES_FUZZING /* so that a short input has several pieces, and costs little */
enum { PIECE_BYTES = 256, PACKED_BYTES = 64, PADDING = 16 };
#else
enum { PIECE_BYTES = 1 << 19, PACKED_BYTES = 1 << 17, PADDING = 16 };
#endif

struct nes_text {
    nes_job *job;
    const char *path;
    int fd;
    int64_t size, position; /* in the file */
    bool gzipped, ended, cr_only;
    nes_buffer held; /* read, but from `at` on not yet handed out */
    size_t at;
    int64_t n_lines;
    struct inflate_state inflater;
    uint8_t packed[PACKED_BYTES];
};

static nes_status read_plain(nes_text *text, void *out, size_t room, size_t *got, nes_error *error)
{
    *got = (size_t)NES_MIN((int64_t)room, text->size - text->position);
    NES_TRY(nes_read_at(text->fd, out, *got, text->position, text->path, error));
    text->position += (int64_t)*got;
    return NES_OK;
}

static nes_status read_gzip(nes_text *text, void *out, size_t room, size_t *got, nes_error *error)
{
    struct inflate_state *state = &text->inflater;
    for (*got = 0; *got < room;) {
        size_t count = state->avail_in;
        uint8_t *in = count ? state->next_in : text->packed;
        if (!count)
            NES_TRY(read_plain(text, in, PACKED_BYTES, &count, error));
        if (state->block_state == ISAL_BLOCK_FINISH) {
            /* Another member may follow, as bgzip writes them, or zeros as padding. */
            if (!count || !*in)
                break;
            isal_inflate_reset(state);
        }
        state->crc_flag = ISAL_GZIP;
        state->next_in = in;
        state->avail_in = (uint32_t)count;
        state->next_out = (uint8_t *)out + *got;
        state->avail_out = (uint32_t)(room - *got);
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: the gzip data is damaged", text->path);
        if (!count && room - state->avail_out == *got && state->block_state != ISAL_BLOCK_FINISH)
            return NES_FAIL(error, NES_BAD_INPUT, "%s: the gzip file is truncated", text->path);
        *got = room - state->avail_out;
    }
    return NES_OK;
}

static void turn_cr_to_lf(char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = bytes[i] == '\r' ? '\n' : bytes[i];
}

/* Appends up to a piece of bytes, and a last '\n' at the end of the file. */
static nes_status read_more(nes_text *text, nes_buffer *buffer, nes_error *error)
{
    size_t size = buffer->size, got;
    int64_t limit = NES_MIN(NES_MAX_LINE_BYTES, text->job->budget_bytes / 8);
    if ((int64_t)size > limit)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: a line is over the limit of %s%s", text->path,
                        nes_format_size(limit).text,
                        limit < NES_MAX_LINE_BYTES ? ", an eighth of --memory" : "");
    NES_TRY(nes_buffer_resize(buffer, size + PIECE_BYTES + PADDING, error));
    char *fresh = (char *)buffer->data + size;
    NES_TRY((text->gzipped ? read_gzip : read_plain)(text, fresh, PIECE_BYTES, &got, error));
    if (text->cr_only)
        turn_cr_to_lf(fresh, got);
    text->ended = got < PIECE_BYTES;
    if (text->ended && size + got && fresh[(ptrdiff_t)got - 1] != '\n')
        fresh[got++] = '\n';
    memset(fresh + got, 0, PADDING - 1);
    buffer->size = size + got;
    return NES_OK;
}

static nes_status check_start(nes_text *text, nes_error *error)
{
    static const struct {
        const char *magic, *cause;
    } others[] = {
        {"\xff\xfe", "is UTF-16 text; save it as UTF-8"},
        {"\xfe\xff", "is UTF-16 text; save it as UTF-8"},
        {"PK\3\4", "is a zip archive, such as .xlsx or .npz; save it as CSV, .npy or h5ad"},
        {"\x89HDF", "is a gzipped HDF5 file; gunzip it first"},
        {"\x93NUMPY", "is a gzipped .npy file; gunzip it first"},
        {"BZh9", "is compressed with bzip2; unpack it first"},
        {"\3757zXZ", "is compressed with xz; unpack it first"},
        {"\x28\xb5\x2f\xfd", "is compressed with Zstandard; unpack it first"},
        {"RDX", "is an R data file; export it as h5ad, 10x HDF5 or Matrix Market"}};
    char *bytes = text->held.data;
    size_t size = text->held.size;
    if (!size)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: the file is empty", text->path);
    const char *cause =
        !memchr(bytes, 0, size) ? NULL
        : memcmp(bytes, "X\n\0", 3) == 0
            ? others[NES_COUNT(others) - 1].cause
            : "has NUL bytes, so is not text, and is not a format that can be "
              "read: 10x HDF5, h5ad, loom, Matrix Market, .npy, or a CSV or TSV table in UTF-8";
    for (int i = 0; cause && i < NES_COUNT(others); i++)
        if (memcmp(bytes, others[i].magic, strlen(others[i].magic)) == 0)
            cause = others[i].cause;
    if (cause)
        return NES_FAIL(error, NES_BAD_INPUT, "%s: %s", text->path, cause);
    text->at = memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text->cr_only = !memchr(bytes, '\n', size - 1) && memchr(bytes, '\r', size - 1);
    if (text->cr_only)
        turn_cr_to_lf(bytes, size);
    return NES_OK;
}

nes_status nes_text_open(nes_job *job, const char *path, nes_text **text, nes_error *error)
{
    nes_text *self = *text = calloc(1, sizeof *self);
    if (!self)
        return NES_FAIL_MEMORY(error);
    self->job = job;
    self->path = path;
    self->fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (self->fd < 0 || fstat(self->fd, &facts))
        return NES_FAIL(error, NES_BAD_INPUT, "%s: cannot open: %s", path, strerror(errno));
    self->size = facts.st_size;
    self->gzipped =
        pread(self->fd, self->packed, 2, 0) == 2 && !memcmp(self->packed, "\x1f\x8b", 2);
    isal_inflate_init(&self->inflater);
    nes_job_stage(job, "read text", self->size, "bytes");
    NES_TRY(read_more(self, &self->held, error));
    return check_start(self, error);
}

void nes_text_close(nes_text *text)
{
    if (!text)
        return;
    if (text->fd >= 0)
        close(text->fd);
    nes_buffer_free(&text->held);
    free(text);
}

bool nes_text_gzipped(const nes_text *text)
{
    return text->gzipped;
}

nes_status nes_text_line(nes_text *text, nes_slice *line, nes_error *error)
{
    nes_buffer *held = &text->held;
    const char *end;
    for (size_t searched = text->at;
         !(end = memchr((char *)held->data + searched, '\n', held->size - searched));) {
        *line = (nes_slice){0};
        if (text->ended)
            return NES_OK;
        searched = held->size -= text->at;
        memmove(held->data, (char *)held->data + text->at, text->at ? held->size : 0);
        text->at = 0;
        NES_TRY(nes_job_progress(text->job, text->position, error));
        NES_TRY(read_more(text, held, error));
    }
    *line = (nes_slice){(char *)held->data + text->at, end};
    text->at += nes_slice_size(*line) + 1;
    text->n_lines++;
    while (line->end > line->first && line->end[-1] == '\r')
        line->end--;
    return NES_OK;
}

int64_t nes_text_line_number(const nes_text *text)
{
    return text->n_lines;
}

nes_status nes_blame_line(const char *path, int64_t line, nes_status status, nes_error *error)
{
    if (status == NES_BAD_INPUT) {
        nes_error cause = *error;
        nes_error_set(error, "%s: line %lld: %s", path, (long long)line, cause.message);
    }
    return status;
}

nes_status nes_text_blame(const nes_text *text, nes_status status, nes_error *error)
{
    return nes_blame_line(text->path, text->n_lines, status, error);
}

/* Item i uses slot i modulo their number: commits are in order, so that slot is free by then. */
typedef struct slot {
    nes_piece piece;
    nes_buffer bytes, entries;
    int64_t position;
    nes_status read, parsed;
    nes_error error;
} slot;

typedef struct pipeline {
    nes_text *text;
    nes_piece_function *parse, *commit;
    void *context;
    pthread_mutex_t lock; /* guards the file and n_read */
    int64_t n_read;
    int n_slots;
    slot *slots;
    bool failed, finished;
} pipeline;

static nes_status take_lines(nes_text *text, nes_buffer *bytes, nes_error *error)
{
    nes_buffer *held = &text->held;
    size_t size = held->size - text->at;
    NES_TRY(nes_buffer_resize(bytes, size + PADDING, error));
    memset((char *)mempcpy(bytes->data, (char *)held->data + text->at, size), 0, PADDING);
    bytes->size = size;
    held->size = text->at = 0;
    const char *last = memrchr(bytes->data, '\n', size);
    while (!last && !text->ended) {
        size_t searched = bytes->size;
        NES_TRY(read_more(text, bytes, error));
        last = memrchr((char *)bytes->data + searched, '\n', bytes->size - searched);
    }
    size = last ? (size_t)(last + 1 - (char *)bytes->data) : 0;
    NES_TRY(nes_buffer_append(held, (char *)bytes->data + size, bytes->size - size, error));
    bytes->size = size;
    return NES_OK;
}

static nes_status parse_piece(void *context, nes_item item, nes_error *error)
{
    pipeline *line = context;
    pthread_mutex_lock(&line->lock);
    while (line->n_read <= item.index) {
        slot *next = &line->slots[line->n_read++ % line->n_slots];
        next->read =
            line->failed ? NES_STOPPED : take_lines(line->text, &next->bytes, &next->error);
        next->position = line->text->position;
        line->failed = next->read != NES_OK;
    }
    pthread_mutex_unlock(&line->lock);
    slot *self = &line->slots[item.index % line->n_slots];
    if (self->read != NES_OK)
        return NES_OK;
    nes_piece *piece = &self->piece;
    NES_TRY(
        nes_buffer_resize(&self->entries, (self->bytes.size / 2 + 1) * sizeof(nes_entry), error));
    piece->lines = (nes_slice){self->bytes.data, (char *)self->bytes.data + self->bytes.size};
    piece->entries = self->entries.data;
    piece->n_lines = piece->n_rows = piece->n_entries = 0;
    nes_names_clear(&piece->labels[0]);
    nes_names_clear(&piece->labels[1]);
    self->parsed = line->parse(line->context, piece, &self->error);
    return item.worker ? NES_OK : nes_job_progress(line->text->job, self->position, error);
}

/* Failures wait for their turn, so the first one in the file is the one reported. */
static nes_status commit_piece(void *context, nes_item item, nes_error *error)
{
    pipeline *line = context;
    slot *self = &line->slots[item.index % line->n_slots];
    if (self->read != NES_OK || self->parsed != NES_OK)
        *error = self->error;
    NES_TRY(self->read);
    line->text->n_lines += self->piece.n_lines + (self->parsed != NES_OK);
    NES_TRY(nes_text_blame(line->text, self->parsed, error));
    if (self->bytes.size)
        return line->commit(line->context, &self->piece, error);
    line->finished = true;
    return NES_FAIL(error, NES_STOPPED, "the end");
}

nes_status nes_text_parse(nes_text *text, nes_piece_function *parse, nes_piece_function *commit,
                          void *context, nes_error *error)
{
    enum { MOST_WORKERS = 8 }; /* reading and committing are serial */
    int n_workers = NES_MIN(nes_reading_workers(text->job, 8 * PIECE_BYTES), MOST_WORKERS);
    slot slots[MOST_WORKERS] = {0};
    pipeline line = {.text = text,
                     .parse = parse,
                     .commit = commit,
                     .context = context,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .n_slots = n_workers,
                     .slots = slots};
    /* The number of pieces is not known, so the loop is endless and cannot tell the progress. */
    nes_job quiet = {.n_threads = n_workers};
    nes_loop loop = {
        .end = INT64_MAX, .context = &line, .work = parse_piece, .commit = commit_piece};
    nes_status status = nes_job_run(&quiet, &loop, error);
    for (slot *self = slots; self < slots + n_workers; self++) {
        nes_buffer_free(&self->bytes);
        nes_buffer_free(&self->entries);
        nes_names_free(&self->piece.labels[0]);
        nes_names_free(&self->piece.labels[1]);
    }
    return line.finished ? NES_OK : status;
}
