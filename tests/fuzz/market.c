/* A Matrix Market folder: the barcodes, the features and the matrix, parted by form feeds. */
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size, *first = memchr(data, '\f', size);
    const uint8_t *second = first ? memchr(first + 1, '\f', (size_t)(end - first - 1)) : NULL;
    if (!second)
        return 0;
    fuzz_file("barcodes.tsv", data, (size_t)(first - data));
    fuzz_file("features.tsv", first + 1, (size_t)(second - first - 1));
    fuzz_file("matrix.mtx", second + 1, (size_t)(end - second - 1));
    fuzz_read(".", (int)(size % 3), FUZZ_TEXT_BUDGET);
    return 0;
}
