/* The frame around every command that writes a result: the ranks, the folder and its lock, the
 * input, and the report, which comes last and so marks the result as finished. */
#ifndef NES_RUN_RUN_H
#define NES_RUN_RUN_H

#include "model/model.h"
#include "store/points.h"
#include "write/reported.h"
#include "write/results.h"

/* Must stay where it is from open to close. */
typedef struct nes_run {
    nes_engine engine;
    const nes_input *input;
    const char *command, *folder; /* no folder: NULL */
    uint64_t input_key, key;
    int lock;
    bool made_folder;
    bool finished; /* the folder already holds this command's result, and `report` is its report */
    nes_source *source;
    nes_recipe recipe;
    nes_points points;
    json_t *report;
} nes_run;

/* Reads the settings and joins the ranks. Whatever it returns, end with nes_run_close. */
NES_MUST_USE nes_status nes_run_open(nes_run *run, const char *command, const nes_request *request,
                                     nes_error *error);
/* Collective. `key` names all that shapes the result beyond the input. Unless the result is there
 * already, this takes the folder, chooses the device and opens the input. */
NES_MUST_USE nes_status nes_run_begin(nes_run *run, uint64_t key, nes_error *error);
/* The last two of those steps. */
NES_MUST_USE nes_status nes_run_open_input(nes_run *run, nes_error *error);
/* Removes the result that --overwrite allowed to go. For rank 0, just before it writes. */
NES_MUST_USE nes_status nes_run_clear(const nes_run *run, nes_error *error);
/* For rank 0: completes the report and writes it, with the page if there are places. */
NES_MUST_USE nes_status nes_run_report(nes_run *run, const nes_map *map, nes_error *error);
/* Collective. Returns `status`, or the failure of another rank. */
NES_MUST_USE nes_status nes_run_close(nes_run *run, nes_status status, nes_error *error);

/* Hands `places`, from malloc, and the report over to a result, if there is one. */
NES_MUST_USE nes_status nes_run_result(const nes_run *run, nes_result *made, nes_result *result,
                                       nes_error *error);
/* From malloc; NULL without memory. */
char *nes_report_text(const json_t *report);

#endif
