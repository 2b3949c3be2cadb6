/* What follows the magic string of a .npy file. */
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 6 || memcmp(data, "\x93NUMPY", 6) != 0)
        return 0;
    nes_path path = fuzz_file("array.npy", data, size);
    fuzz_read(path.text, (int)(size % 3), 64 * NES_MIB);
    return 0;
}
