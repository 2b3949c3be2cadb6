/* Exact nearest neighbours in a few dimensions, through a k-d tree. */
#ifndef NES_SCORE_TREE_H
#define NES_SCORE_TREE_H

#include "shapes.h"

/* As the back ends' search, for one visit by all queries, all in host memory. Of points at the same
 * distance it may keep others. `nodes` has room for a number a point. */
void nes_search_by_tree(const nes_search *search, uint64_t *nodes);

#endif
