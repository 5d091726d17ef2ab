#include "kernels.h"

INLINE void transpose_tile(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t from_stride) {
    vector pairs[LANES], fours[LANES];
    UNROLL for (int i = 0; i < LANES; i += 2) {
        vector a = AT(from + i * from_stride), b = AT(from + (i + 1) * from_stride);
        pairs[i] = SHUFFLE(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = SHUFFLE(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
    }
    UNROLL for (int i = 0; i < LANES; i += 2) {
        vector a = pairs[i / 4 * 4 + i % 4 / 2], b = pairs[i / 4 * 4 + i % 4 / 2 + 2];
        fours[i] = SHUFFLE(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = SHUFFLE(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        AT(to + i * to_stride) = SHUFFLE(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        AT(to + (i + 4) * to_stride) = SHUFFLE(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

TUNED void transpose(void *target, ptrdiff_t to_stride, const void *source, ptrdiff_t from_stride, ptrdiff_t rows,
                     ptrdiff_t columns) {
    float *to = target;
    const float *from = source;
    if (rows < LANES || columns < LANES) {
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t column = 0; column < columns; column++)
                memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(float));
        return;
    }
    /* The last tile of each direction steps back and overlaps, so there are no remainders. */
    for (ptrdiff_t r = 0; r < rows; r += LANES)
        for (ptrdiff_t c = 0; c < columns; c += LANES) {
            ptrdiff_t row = r + LANES > rows ? rows - LANES : r, column = c + LANES > columns ? columns - LANES : c;
            transpose_tile(to + column * to_stride + row, to_stride, from + row * from_stride + column, from_stride);
        }
}
