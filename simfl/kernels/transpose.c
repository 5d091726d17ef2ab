#define SIDE 8
#define PATCH 64 /* A large matrix goes patch by patch, so that whole cache lines are written. */

typedef float eight __attribute__((vector_size(4 * SIDE), aligned(4), may_alias));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int __attribute__((vector_size(4 * SIDE)))){__VA_ARGS__})
#endif

INLINE void transpose_tile(float *to, whole to_stride, const float *from, whole from_stride) {
    eight pairs[SIDE], fours[SIDE];
    UNROLL for (int i = 0; i < SIDE; i += 2) {
        eight a = *(eight *)(from + i * from_stride), b = *(eight *)(from + (i + 1) * from_stride);
        pairs[i] = SHUFFLE(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = SHUFFLE(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
    }
    UNROLL for (int i = 0; i < SIDE; i += 2) {
        eight a = pairs[i / 4 * 4 + i % 4 / 2], b = pairs[i / 4 * 4 + i % 4 / 2 + 2];
        fours[i] = SHUFFLE(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = SHUFFLE(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        *(eight *)(to + i * to_stride) = SHUFFLE(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        *(eight *)(to + (i + 4) * to_stride) = SHUFFLE(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

/* to[column][row] = from[row][column], for any values of four bytes. */
TUNED int transpose(whole rows, whole columns, const void *source, whole from_stride, void *target, whole to_stride) {
    float *to = target;
    const float *from = source;
    if (rows < SIDE || columns < SIDE) {
        for (whole row = 0; row < rows; row++)
            for (whole column = 0; column < columns; column++)
                memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(float));
        return 1;
    }
    for (whole top = 0; top < rows; top += PATCH)
        for (whole c = 0; c < columns; c += SIDE)
            for (whole r = top; r < least(rows, top + PATCH); r += SIDE) {
                /* The last tile of each direction steps back and overlaps, so there are no remainders. */
                whole row = least(r, rows - SIDE), column = least(c, columns - SIDE);
                const float *corner = from + row * from_stride + column;
                transpose_tile(to + column * to_stride + row, to_stride, corner, from_stride);
            }
    return 1;
}
