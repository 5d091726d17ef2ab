/* The dense layers behind the convolutions. */

#include "kernels.h"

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
        multiply(outputs, (Matrix){weight, s.inputs, 1}, inputs, s.outputs, s.inputs, width, 0);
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
    if (dx) multiply(dx, (Matrix){passed, s.outputs, 1}, weight, s.batch, s.outputs, s.inputs, 0);
    if (dweight) multiply(dweight, (Matrix){passed, 1, s.outputs}, x, s.outputs, s.batch, s.inputs, 0);
    if (dbias) {
        memset(dbias, 0, s.outputs * sizeof(float));
        for (ptrdiff_t sample = 0; sample < s.batch; sample++)
            for (ptrdiff_t unit = 0; unit < s.outputs; unit++) dbias[unit] += passed[sample * s.outputs + unit];
    }
    free(passed);
    return 1;
}
