/* What a run will need, worked out before it starts. */
#ifndef NES_RUN_PLAN_H
#define NES_RUN_PLAN_H

#include "prepare/recipe.h"

typedef struct nes_plan {
    int64_t least_bytes;               /* the smallest budget that works */
    int64_t peak_bytes;                /* under the job's budget */
    int64_t cache_bytes, result_bytes; /* the cache at its largest */
    double seconds;                    /* on the CPU; rough */
} nes_plan;

nes_plan nes_plan_run(const nes_engine *engine, const nes_source_facts *facts,
                      const nes_recipe_form *form);
nes_plan nes_plan_selection(const nes_engine *engine, const nes_source_facts *facts,
                            const nes_recipe_form *form);
nes_plan nes_plan_placing(const nes_engine *engine, const nes_source_facts *facts,
                          const nes_model *model);
/* For the points alone, beside `other_bytes`; the recipe may be `fitted` already. */
nes_plan nes_plan_points(const nes_engine *engine, const nes_source_facts *facts,
                         const nes_recipe_form *form, bool fitted, int64_t other_bytes);
/* What the budget leaves to a method without a network. It does not depend on the threads. */
int64_t nes_plan_room(const nes_engine *engine, const nes_source_facts *facts);
/* Refuses a budget or a disk that is too small. */
NES_MUST_USE nes_status nes_plan_check(const nes_engine *engine, nes_plan plan, nes_error *error);

#endif
