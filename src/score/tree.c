/* The tree is implicit: the middle one of a range of nodes divides the rest, along the axes in
 * turn. A node is a point's number below its coordinate. */
#include "score/tree.h"

enum { LEAF_POINTS = 8 };

typedef struct tree {
    const float *points;
    int32_t first_id, dims, k;
    const float *query;
    uint64_t *found;
} tree;

static const float *point_of(const tree *self, uint64_t node)
{
    return self->points + (int64_t)nes_key_id(node) * self->dims;
}

static int next_axis(const tree *self, int axis)
{
    return axis + 1 < self->dims ? axis + 1 : 0;
}

static void divide(const tree *self, uint64_t *nodes, int32_t count, int axis)
{
    if (count <= LEAF_POINTS)
        return;
    for (int32_t at = 0; at < count; at++) {
        uint32_t bits = nes_float_bits(point_of(self, nodes[at])[axis]);
        bits ^= -(bits >> 31) | 1U << 31; /* now in the order of the floats */
        nodes[at] = (uint64_t)bits << 32 | (uint32_t)nodes[at];
    }
    int32_t half = count / 2;
    nes_select_smallest(nodes, count, half + 1);
    divide(self, nodes, half, next_axis(self, axis));
    divide(self, nodes + half + 1, count - half - 1, next_axis(self, axis));
}

static void offer(const tree *self, uint64_t node)
{
    const float *point = point_of(self, node);
    float distance = 0;
    for (int d = 0; d < self->dims; d++)
        distance += (point[d] - self->query[d]) * (point[d] - self->query[d]);
    uint64_t key = nes_key(distance, self->first_id + nes_key_id(node));
    int at = self->k - 1;
    if (key >= self->found[at])
        return;
    for (; at > 0 && self->found[at - 1] > key; at--)
        self->found[at] = self->found[at - 1];
    self->found[at] = key;
}

static void descend(const tree *self, const uint64_t *nodes, int32_t count, int axis)
{
    if (count <= LEAF_POINTS) {
        for (int32_t at = 0; at < count; at++)
            offer(self, nodes[at]);
        return;
    }
    int32_t half = count / 2, counts[] = {half, count - half - 1};
    const uint64_t *sides[] = {nodes, nodes + half + 1};
    float gap = self->query[axis] - point_of(self, nodes[half])[axis];
    int near = gap > 0;
    descend(self, sides[near], counts[near], next_axis(self, axis));
    /* Only strictly nearer, or a pile of equal points would be searched whole. */
    if (nes_float_bits(gap * gap) < self->found[self->k - 1] >> 32) {
        offer(self, nodes[half]);
        descend(self, sides[!near], counts[!near], next_axis(self, axis));
    }
}

void nes_search_by_tree(const nes_search *search, uint64_t *nodes)
{
    const nes_visit *visit = search->visits;
    tree self = {visit->points, visit->first_id, search->n_features, search->k};
    for (int32_t at = 0; at < visit->n_points; at++)
        nodes[at] = (uint64_t)at;
    divide(&self, nodes, visit->n_points, 0);
    for (int64_t query = 0; query < visit->n_queries; query++) {
        self.query = search->queries + query * self.dims;
        self.found = search->found + query * self.k;
        descend(&self, nodes, visit->n_points, 0);
    }
}
