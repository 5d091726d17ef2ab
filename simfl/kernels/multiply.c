/* A matrix product for sizes at which a BLAS call costs more than its arithmetic. */

#include "kernels.h"

#define TILE_ROWS 6

INLINE void multiply_tile(int rows, float *c, Matrix a, const float *b, ptrdiff_t depth, ptrdiff_t columns, int adds) {
    vector sums[TILE_ROWS][2] = {0};
    for (ptrdiff_t k = 0; k < depth; k++) {
        vector left = AT(b + k * columns), right = AT(b + k * columns + LANES);
        UNROLL for (int row = 0; row < rows; row++) {
            float factor = a.values[row * a.row_stride + k * a.column_stride];
            sums[row][0] += left * factor;
            sums[row][1] += right * factor;
        }
    }
    UNROLL for (int row = 0; row < rows; row++) {
        float *to = c + row * columns;
        if (adds) sums[row][0] += AT(to), sums[row][1] += AT(to + LANES);
        AT(to) = sums[row][0];
        AT(to + LANES) = sums[row][1];
    }
}

TUNED void multiply(float *c, Matrix a, const float *b, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns, int adds) {
    for (ptrdiff_t row = 0, count; row < rows; row += count) {
        Matrix part = {a.values + row * a.row_stride, a.row_stride, a.column_stride};
        ptrdiff_t left = rows - row;
        count = left == 8 ? 4 : left >= TILE_ROWS ? TILE_ROWS : left >= 4 ? 4 : 1;
        for (ptrdiff_t next = 0; next < columns; next += TILE_COLUMNS) {
            ptrdiff_t column = next + TILE_COLUMNS > columns ? columns - TILE_COLUMNS : next;
            float *to = c + row * columns + column;
            if (count == TILE_ROWS) multiply_tile(TILE_ROWS, to, part, b + column, depth, columns, adds);
            else if (count == 4) multiply_tile(4, to, part, b + column, depth, columns, adds);
            else multiply_tile(1, to, part, b + column, depth, columns, adds);
        }
    }
}
