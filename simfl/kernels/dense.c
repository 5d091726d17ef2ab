/* The dense layers behind the convolutions. At their size, a BLAS call costs more than its arithmetic. */

#include "kernels.h"

#define TILE_ROWS 6
#define TILE_COLUMNS (2 * LANES)

typedef struct {
    const float *values;
    ptrdiff_t row_stride, column_stride;
} Matrix;

INLINE void multiply_tile(int rows, float *c, Matrix a, const float *b, ptrdiff_t depth, ptrdiff_t columns) {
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
        AT(c + row * columns) = sums[row][0];
        AT(c + row * columns + LANES) = sums[row][1];
    }
}

/* c = a b, where b and c are contiguous and at least a tile wide. The last tile steps back and overlaps. */
static TUNED void multiply(float *c, Matrix a, const float *b, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns) {
    for (ptrdiff_t row = 0, count; row < rows; row += count) {
        Matrix part = {a.values + row * a.row_stride, a.row_stride, a.column_stride};
        ptrdiff_t left = rows - row;
        count = left == 8 ? 4 : left >= TILE_ROWS ? TILE_ROWS : left >= 4 ? 4 : 1;
        for (ptrdiff_t next = 0; next < columns; next += TILE_COLUMNS) {
            ptrdiff_t column = next + TILE_COLUMNS > columns ? columns - TILE_COLUMNS : next;
            float *to = c + row * columns + column;
            if (count == TILE_ROWS) multiply_tile(TILE_ROWS, to, part, b + column, depth, columns);
            else if (count == 4) multiply_tile(4, to, part, b + column, depth, columns);
            else multiply_tile(1, to, part, b + column, depth, columns);
        }
    }
}

TUNED int dense_forward(Dense s, const float *x, const float *weight, const float *bias, float *y) {
    /* With the samples in the lanes, the weights can be read as they lie. */
    const ptrdiff_t most = 2 * TILE_COLUMNS;
    float *inputs = zeros((s.inputs + s.outputs) * most);
    if (!inputs) return 0;
    float *outputs = inputs + s.inputs * most;
    for (ptrdiff_t first = 0; first < s.batch; first += most) {
        ptrdiff_t samples = s.batch - first < most ? s.batch - first : most;
        ptrdiff_t width = samples > TILE_COLUMNS ? most : TILE_COLUMNS;
        transpose(inputs, width, x + first * s.inputs, s.inputs, samples, s.inputs);
        multiply(outputs, (Matrix){weight, s.inputs, 1}, inputs, s.outputs, s.inputs, width);
        for (ptrdiff_t unit = 0; unit < s.outputs; unit++)
            for (float *at = outputs + unit * width; at < outputs + (unit + 1) * width; at += LANES) {
                vector value = AT(at) + (bias ? bias[unit] : 0);
                AT(at) = s.relu ? (vector)((mask)value & ~(value <= 0)) : value;
            }
        transpose(y + first * s.outputs, s.outputs, outputs, width, s.outputs, samples);
    }
    free(inputs);
    return 1;
}

TUNED int dense_backward(Dense s, const float *x, const float *weight, const float *y, const float *dy, float *dx,
                         float *dweight, float *dbias) {
    float *passed = zeros(s.batch * s.outputs);
    if (!passed) return 0;
    for (ptrdiff_t i = 0; i < s.batch * s.outputs; i++) {
        float gradient = dy[i];
        passed[i] = (s.relu != 0) & (y[i] <= 0) ? 0 : gradient;
    }
    if (dx) multiply(dx, (Matrix){passed, s.outputs, 1}, weight, s.batch, s.outputs, s.inputs);
    if (dweight) multiply(dweight, (Matrix){passed, 1, s.outputs}, x, s.outputs, s.batch, s.inputs);
    if (dbias) {
        memset(dbias, 0, s.outputs * sizeof(float));
        for (ptrdiff_t sample = 0; sample < s.batch; sample++)
            for (ptrdiff_t unit = 0; unit < s.outputs; unit++) dbias[unit] += passed[sample * s.outputs + unit];
    }
    free(passed);
    return 1;
}
