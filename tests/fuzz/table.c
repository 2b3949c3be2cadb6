/* Tables, plain or gzipped. The input's length picks --cells-in. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    nes_path path = fuzz_file("table.csv", data, size);
    fuzz_read(path.text, (int)(size % 3), FUZZ_TEXT_BUDGET);
    return 0;
}
