/* A dense layer, then optionally ReLU. The bias may be NULL. */

#define DENSE_SAMPLES 32
#define DENSE_SLAB_WEIGHTS 65536

typedef struct {
    whole batch, inputs, outputs, relu;
} Dense;

TUNED int dense_forward(Dense s, const float *x, const float *weight, const float *bias, float *y) {
    /* With the samples in the lanes, the weights can be read as they lie. */
    float *inputs = reserve((s.inputs + s.outputs) * DENSE_SAMPLES), *outputs = inputs + s.inputs * DENSE_SAMPLES;
    if (!inputs) return 0;
    for (whole first = 0; first < s.batch; first += DENSE_SAMPLES) {
        whole samples = least(s.batch - first, DENSE_SAMPLES), width = parts_of(samples, LANES) * LANES;
        if (samples < width) memset(inputs, 0, s.inputs * width * sizeof(float));
        transpose(samples, s.inputs, x + first * s.inputs, s.inputs, inputs, width);
        multiply((Product){
            s.outputs, s.inputs, width, weight, inputs, outputs,
            .a_row_stride = s.inputs, .a_depth_stride = 1, .b_depth_stride = width, .c_row_stride = width,
        });
        for (whole unit = 0; unit < s.outputs; unit++)
            for (float *at = outputs + unit * width; at < outputs + (unit + 1) * width; at += LANES) {
                vector value = AT(at) + (bias ? bias[unit] : 0);
                AT(at) = s.relu ? RELU(value) : value;
            }
        transpose(s.outputs, samples, outputs, width, y + first * s.outputs, s.outputs);
    }
    free(inputs);
    return 1;
}

TUNED int dense_backward(Dense s, const float *x, const float *weight, const float *y, const float *dy, float *dx,
                         Gradient dweight, Gradient dbias) {
    whole most = least(s.outputs, 24 * parts_of(DENSE_SLAB_WEIGHTS, 24 * s.inputs));
    float *restrict passed = reserve((s.batch + 1) * s.outputs), *restrict of_bias = passed + s.batch * s.outputs;
    if (!passed) return 0;
    memset(of_bias, 0, s.outputs * sizeof(float));
    for (whole at = 0; at < s.batch * s.outputs; at += s.outputs)
        for (whole unit = 0; unit < s.outputs; unit++) {
            float gradient = dy[at + unit];
            of_bias[unit] += passed[at + unit] = s.relu && y[at + unit] <= 0 ? 0 : gradient;
        }
    /* A slab of the weights passes the gradient on, and takes its own while it is still in the cache. */
    for (whole first = 0; first < s.outputs; first += most) {
        whole slab = least(most, s.outputs - first);
        whole next = first + slab;
        Ahead ahead = plan_ahead(weight + next * s.inputs, least(most, s.outputs - next) * s.inputs, 1);
        if (dx)
            multiply((Product){
                s.batch, slab, s.inputs, passed + first, weight + first * s.inputs, dx,
                .adds = first > 0, .ahead = &ahead,
                .a_row_stride = s.outputs, .a_depth_stride = 1, .b_depth_stride = s.inputs, .c_row_stride = s.inputs,
            });
        if (!dweight.to) continue;
        multiply((Product){
            slab, s.batch, s.inputs, passed + first, x, dweight.to + first * s.inputs, .adds = -dweight.rate,
            .a_row_stride = 1, .a_depth_stride = s.outputs, .b_depth_stride = s.inputs, .c_row_stride = s.inputs,
        });
    }
    if (dbias.to) deliver(dbias, 0, of_bias, s.outputs);
    free(passed);
    return 1;
}
