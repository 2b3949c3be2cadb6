/* What the libFuzzer targets share: a folder for their files, a job, and reading a source. */
#ifndef NES_TESTS_FUZZ_H
#define NES_TESTS_FUZZ_H

#include "store/engine.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes a file in the working folder, and gives its path. */
nes_path fuzz_file(const char *name, const void *bytes, size_t size);
/* One thread and 64 MiB. */
nes_job fuzz_job(void);
/* Reads every cell and name, and aborts on a block that is not canonical. */
void fuzz_read(const char *path, int orientation, int64_t budget_bytes);
/* Buffers are sized by the budget, and making large ones would take most of the time. */
enum { FUZZ_TEXT_BUDGET = 256 << 10 };

/* An engine whose cache and checkpoints are the working folder. */
nes_engine fuzz_engine(void);
/* Writes a record file with the key 0. Mutation cannot find checksums, so they are put right if the
 * size is even. */
void fuzz_records(const char *name, const uint8_t *data, size_t size);

#endif
