/* Nearest neighbours. A sieve in 16-bit integers, at a quarter of the operations, gives a lower
 * bound on each distance; only the few pairs that it cannot rule out are measured. So the result is
 * that of measuring all. Queries lie across the lanes and points are broadcast. */
#include "cpu/lane.h"

#include <float.h>

enum { POINTS = LANES == 16 ? 8 : 4, VECTORS = 2, TILE = VECTORS * LANES, KEYS = LANES / 2 };
/* A visit's points are rounded in batches of at most MOST_WORDS. Pairs that pass the sieve wait
 * until there are PENDING, so that their measurements overlap. */
enum { MOST_WORDS = 1 << 18, PENDING = 32, LINE_BYTES = 64, LONG_LIST = 128 };

/* A row less the centre is scaled to this length and rounded, so products fit in 31 bits. */
#define LENGTH 32000.0F

/* The squared distance of two rows is at least a.floor + b.floor - 2 a.unit b.unit (a . b). */
typedef struct rounded_row {
    float floor, unit;
    uint32_t words[]; /* word w holds the features w and n_words + w */
} rounded_row;

typedef struct sieve {
    const nes_search *search;
    const float *centre;
    int32_t n_words;
    float slack; /* the error of the bound, over the sum of the two squared lengths */
    int64_t row_bytes, list_keys;
    char *queries, *points; /* rounded rows */
    uint64_t *lists;        /* each query's best keys, in order */
} sieve;

INLINE vec difference(const float *a, const float *b, int32_t first, int32_t end)
{
    int count = NES_MIN(end - first, LANES);
    return v_load_first(a + first, count) - v_load_first(b + first, count);
}

INLINE float distance(const float *a, const float *b, int32_t n_features)
{
    int32_t whole = (n_features - 1) & -LANES;
    vec sum = difference(a, b, whole, n_features);
    sum *= sum;
    for (int32_t f = 0; f < whole; f += LANES) {
        vec delta = v_load(a + f) - v_load(b + f);
        sum = v_fma(delta, delta, sum);
    }
    return v_sum(sum);
}

INLINE rounded_row *row_at(const sieve *self, char *rows, int64_t at)
{
    return (rounded_row *)(rows + at * self->row_bytes);
}

/* If the length overflows, the bound is NaN and rules nothing out. */
INLINE void round_row(const sieve *self, const float *row, rounded_row *rounded)
{
    int32_t n_features = self->search->n_features, n_words = self->n_words;
    float square = distance(row, self->centre, n_features), positive = square + 1e-30F;
    rounded->floor = square - self->slack * positive;
    rounded->unit = sqrtf(positive) * (1 / LENGTH);
    /* Adding `whole` leaves the nearest integer in the low bits. */
    vec scale = v_set(1 / rounded->unit), whole = v_set(0x1.8p23F);
    for (int32_t w = 0; w < n_words; w += LANES) {
        vec low = v_fma(difference(row, self->centre, w, n_words), scale, whole);
        vec high = v_fma(difference(row, self->centre, n_words + w, n_features), scale, whole);
        v_store((float *)rounded->words + w, (vec)(((uvec)low & 0xffff) | (uvec)high << 16));
    }
}

/* The first place whose key is not below `key`, or the last. */
static int64_t place_of(const uint64_t *list, int64_t length, uint64_t key)
{
    int64_t at = 0;
    for (int64_t half; (half = length / 2); length -= half)
        at += list[at + half - 1] < key ? half : 0;
    return at;
}

/* A short list is passed over whole, without a branch to mispredict. */
INLINE void insert(uint64_t *list, int64_t length, uint64_t key)
{
    int64_t first = 0, last = length - 1;
    if (length > LONG_LIST) {
        first = place_of(list, length, key) & -KEYS;
        last = place_of(list, length, NES_NO_NEIGHBOUR);
    }
    key_vec before = {0};
    for (int64_t at = first; at <= last; at += KEYS) {
        key_vec own = (key_vec)v_load(list + at);
        v_store((float *)(list + at), (vec)v_insert_key(key, before, own));
        before = own;
    }
}

typedef struct query_tile {
    const float *rows[TILE];
    uint64_t *lists[TILE];
    int32_t own_ids[TILE];
    float floors[TILE], factors[TILE], limits[TILE];      /* a limit is the k-th distance so far */
    uint32_t *columns;                                    /* n_words x TILE */
    uint32_t n_pending, pending[PENDING + POINTS * TILE]; /* point * TILE + lane */
} query_tile;

static void measure_pending(const sieve *self, query_tile *tile, const nes_visit *batch)
{
    const int32_t n_features = self->search->n_features, k = self->search->k;
    const uint32_t count = tile->n_pending;
    uint64_t keys[NES_COUNT(tile->pending)];
    for (uint32_t at = 0; at < count; at++) {
        uint32_t lane = tile->pending[at] % TILE;
        int64_t point = tile->pending[at] / TILE;
        int32_t id = batch->first_id + (int32_t)point;
        keys[at] =
            nes_key(distance(tile->rows[lane], batch->points + point * n_features, n_features),
                    id) |
            -(uint64_t)(id == tile->own_ids[lane]);
    }
    for (int64_t at = 0, length = self->list_keys; at < count; at++)
        insert(tile->lists[tile->pending[at] % TILE], length, keys[at]);
    for (uint32_t at = 0; at < count; at++) {
        uint32_t lane = tile->pending[at] % TILE;
        tile->limits[lane] = nes_key_distance(tile->lists[lane][k - 1]);
    }
    tile->n_pending = 0;
}

/* Most words have at most two marks, which are noted without a branch. */
INLINE void note_marks(query_tile *tile, uint64_t marks, uint32_t first)
{
    uint32_t *next = tile->pending + tile->n_pending;
    tile->n_pending += __builtin_popcountll(marks);
    do {
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            *next++ = first + __builtin_ctzll(marks | 1ULL << 63);
            marks &= marks - 1;
        }
    } while (marks);
}

/* `live` has a bit for each lane that holds a query. */
INLINE void sift_points(const sieve *self, query_tile *tile, int n_vectors, uint32_t live,
                        int32_t first, int n_points)
{
    uvec dots[POINTS][VECTORS] = {0}; /* lanes without a query may wrap */
    for (int64_t w = 0, n_words = self->n_words; w < n_words; w++) {
        ivec queries[VECTORS];
        UNROLLED_FOR (int v = 0; v < n_vectors; v++)
            queries[v] = (ivec)v_load(tile->columns + w * TILE + v * LANES);
        UNROLLED_FOR (int p = 0; p < n_points; p++) {
            uvec point = (uvec){0} + row_at(self, self->points, first + p)->words[w];
            UNROLLED_FOR (int v = 0; v < n_vectors; v++)
                dots[p][v] += (uvec)v_dot_pairs(queries[v], (ivec)point);
        }
    }
    uint64_t marks[POINTS * TILE / 64 + 1] = {0};
    UNROLLED_FOR (int p = 0; p < n_points; p++) {
        const rounded_row *point = row_at(self, self->points, first + p);
        uint32_t near = 0;
        UNROLLED_FOR (int v = 0; v < n_vectors; v++) {
            vec bound = v_fma(__builtin_convertvector((ivec)dots[p][v], vec) * point->unit,
                              v_load(tile->factors + v * LANES), v_set(point->floor));
            vec room = v_load(tile->limits + v * LANES) - v_load(tile->floors + v * LANES);
            near |= v_not_above(bound, room) << v * LANES;
        }
        marks[p * TILE / 64] |= (uint64_t)(near & live) << p * TILE % 64;
    }
    UNROLLED_FOR (int at = 0; at < n_points * TILE; at += 64)
        note_marks(tile, marks[at / 64], first * TILE + at);
}

INLINE void sift_batch(const sieve *self, query_tile *tile, int n_vectors, int count,
                       const nes_visit *batch)
{
    uint32_t live = (uint32_t)((1ULL << count) - 1);
    /* Similar cells tend to lie side by side, so starting at the queries fills the lists well. */
    int32_t whole = batch->n_points / POINTS * POINTS,
            own = tile->own_ids[0] - batch->first_id - 2 * TILE;
    for (int32_t done = 0, at = own > 0 && own < whole ? own / POINTS * POINTS : 0; done < whole;
         done += POINTS) {
        sift_points(self, tile, n_vectors, live, at, POINTS);
        if (tile->n_pending >= PENDING)
            measure_pending(self, tile, batch);
        at = at + POINTS < whole ? at + POINTS : 0;
    }
    for (int32_t at = whole; at < batch->n_points; at++)
        sift_points(self, tile, n_vectors, live, at, 1);
    measure_pending(self, tile, batch);
}

INLINE void prefetch(const void *bytes, int64_t size)
{
    for (int64_t at = 0; at < NES_MIN(size, 4 * LINE_BYTES); at += LINE_BYTES)
        __builtin_prefetch((const char *)bytes + at, 0, 2);
}

static int32_t query_at(const nes_visit *visit, int32_t at)
{
    return visit->queries ? visit->queries[at] : at;
}

static void visit_tile(const sieve *self, const nes_visit *batch, int32_t first, uint32_t *columns)
{
    const nes_search *search = self->search;
    int count = NES_MIN(TILE, batch->n_queries - first);
    query_tile tile = {.columns = columns};
    for (int lane = 0; lane < count; lane++) {
        int64_t query = query_at(batch, first + lane);
        int64_t later = query_at(batch, NES_MIN(first + lane + TILE, batch->n_queries - 1));
        prefetch(row_at(self, self->queries, later), self->row_bytes);
        prefetch(self->lists + later * self->list_keys, self->list_keys * 8);
        prefetch(search->queries + later * search->n_features, search->n_features * 4);
        const rounded_row *rounded = row_at(self, self->queries, query);
        tile.rows[lane] = search->queries + query * search->n_features;
        tile.lists[lane] = self->lists + query * self->list_keys;
        tile.own_ids[lane] = search->first_id < 0 ? -1 : search->first_id + (int32_t)query;
        tile.floors[lane] = rounded->floor;
        tile.factors[lane] = -2 * rounded->unit;
        tile.limits[lane] = nes_key_distance(tile.lists[lane][search->k - 1]);
#pragma GCC unroll 4
        for (int64_t w = 0, n_words = self->n_words; w < n_words; w++)
            memcpy(columns + w * TILE + lane, rounded->words + w, sizeof *columns);
    }
    if (count > LANES)
        sift_batch(self, &tile, 2, count, batch);
    else
        sift_batch(self, &tile, 1, count, batch);
}

/* Inside a parallel region. */
static void run_visit(const sieve *self, const nes_visit *visit, int32_t batch_points,
                      uint32_t *columns)
{
    int64_t width = self->search->n_features;
    for (int64_t first = 0; first < visit->n_points; first += batch_points) {
        nes_visit batch = {visit->points + first * width,
                           (int32_t)NES_MIN(batch_points, visit->n_points - first),
                           visit->first_id + (int32_t)first, visit->queries, visit->n_queries};
#pragma omp for
        for (int32_t point = 0; point < batch.n_points; point++)
            round_row(self, batch.points + point * width, row_at(self, self->points, point));
#pragma omp for
        for (int32_t query = 0; query < batch.n_queries; query += TILE)
            visit_tile(self, &batch, query, columns);
    }
}

nes_status CPU(search)(nes_lane *lane, const nes_search *search, nes_error *error)
{
    int64_t n = search->n_queries, k = search->k, width = search->n_features;
    /* The bound loosens with the distance from the centre, so a query serves as that. */
    sieve self = {search, search->queries + n / 2 * width, (int32_t)nes_divide_up(width, 2),
                  1.01F * sqrtf((float)width) / LENGTH + (float)(width + 16) * FLT_EPSILON};
    self.row_bytes = (int64_t)sizeof(rounded_row) + 4 * nes_round_up(self.n_words, LANES);
    self.list_keys = nes_round_up(k, KEYS);
    int32_t batch_points = (int32_t)NES_MAX(4 * MOST_WORDS / self.row_bytes, POINTS);
    lane->n_taken = 0;
    self.lists = TAKE(lane, uint64_t, n * self.list_keys);
    self.queries = TAKE(lane, char, n *self.row_bytes);
    self.points = TAKE(lane, char, batch_points *self.row_bytes);
    uint32_t *columns = TAKE(lane, uint32_t, (int64_t)lane->n_threads * self.n_words * TILE);
    NES_TRY(NES_CHECK_ARENA(&lane->arena, error));
    PARALLEL(lane)
    {
#pragma omp for
        for (int64_t query = 0; query < n; query++) {
            round_row(&self, search->queries + query * width, row_at(&self, self.queries, query));
            for (int64_t at = 0; at < self.list_keys; at++)
                self.lists[query * self.list_keys + at] =
                    at < k ? search->found[query * k + at] : NES_NO_NEIGHBOUR;
        }
        for (int32_t at = 0; at < search->n_visits; at++)
            run_visit(&self, search->visits + at, batch_points,
                      columns + (int64_t)omp_get_thread_num() * self.n_words * TILE);
#pragma omp for
        for (int64_t query = 0; query < n; query++)
            memcpy(search->found + query * k, self.lists + query * self.list_keys,
                   k * sizeof *search->found);
    }
    return NES_OK;
}
