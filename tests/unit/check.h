/* What every unit test includes: cmocka, and checks for statuses and numbers. */
#ifndef NES_TESTS_CHECK_H
#define NES_TESTS_CHECK_H

#include "job/job.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The error that CHECK_OK and CHECK_FAILS look at. */
static nes_error error;

/* fail_msg does not return, but is not declared so. */
#define CHECK(condition, ...)      \
    do {                           \
        if (!(condition)) {        \
            fail_msg(__VA_ARGS__); \
            abort();               \
        }                          \
    } while (0)

#define CHECK_OK(call) CHECK((call) == NES_OK, "%s: %s", #call, error.message)

#define CHECK_FAILS(call, status, words)                                                  \
    do {                                                                                  \
        assert_int_equal(call, status);                                                   \
        CHECK(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words); \
    } while (0)

/* NaN is never near. */
#define CHECK_NEAR(got, want, tolerance)                                                     \
    CHECK(fabs((double)(got) - (double)(want)) <= (tolerance), "%s is %.9g, not %.9g", #got, \
          (double)(got), (double)(want))

/* Starts a job from name, value, ..., NULL. */
static inline nes_status start_job(nes_job *job, ...)
{
    nes_options *options = nes_options_create();
    nes_status status = NES_OK;
    va_list words;
    va_start(words, job);
    for (const char *name; status == NES_OK && (name = va_arg(words, const char *));)
        status = nes_options_set(options, name, va_arg(words, const char *), &error);
    va_end(words);
    if (status == NES_OK)
        status = nes_job_start(job, &(nes_request){.options = options}, &error);
    nes_options_destroy(options);
    return status;
}

#endif
