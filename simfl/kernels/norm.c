/* Batch-norm, then optionally the sum with a shortcut, then optionally ReLU. Maps are rows x channels, in whole
 * vectors. The statistics are the channels' means, and then the inverses of their standard deviations. */

#define ROWS_AT_ONCE 32 /* Their sums are floats, and the sums of those are doubles. */

typedef double doubles __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

typedef struct {
    whole rows, channels, uses_batch, relu;
} Norm;

INLINE void add_to(double *totals, vector sum) { *(doubles *)totals += __builtin_convertvector(sum, doubles); }

/* The sums of the values and of their squares. They are taken from the first row, so that a large mean does no harm. */
TUNED void sum_moments(Norm s, const float *x, double *sums, double *squares) {
    for (whole top = 0; top < s.rows; top += ROWS_AT_ONCE)
        for (whole c = 0; c < s.channels; c += LANES) {
            vector origin = AT(x + c), sum = {0}, square = {0};
            for (whole row = top; row < least(s.rows, top + ROWS_AT_ONCE); row++) {
                vector value = AT(x + row * s.channels + c) - origin;
                sum += value, square += value * value;
            }
            add_to(sums + c, sum), add_to(squares + c, square);
        }
}

/* The running statistics and the shortcut may be NULL. */
TUNED int norm_forward(Norm s, double momentum, double eps, const float *x, const float *weight, const float *bias,
                       const float *shortcut, float *running_mean, float *running_variance, float *statistics,
                       float *y) {
    double *sums = zeros(5 * s.channels), *squares = sums + s.channels;
    if (!sums) return 0;
    float *scales = (float *)(squares + s.channels);
    if (s.uses_batch) sum_moments(s, x, sums, squares);
    for (whole c = 0; c < s.channels; c++) {
        double offset = sums[c] / s.rows, mean = x[c] + offset, variance = squares[c] / s.rows - offset * offset;
        if (variance < 0) variance = 0;
        if (!s.uses_batch) mean = running_mean[c], variance = running_variance[c];
        else if (running_mean) {
            running_mean[c] += momentum * (mean - running_mean[c]);
            running_variance[c] += momentum * (variance * s.rows / (s.rows - 1) - running_variance[c]);
        }
        statistics[c] = mean, statistics[s.channels + c] = 1 / sqrt(variance + eps);
        scales[c] = weight[c] * statistics[s.channels + c];
    }
    for (whole at = 0; at < s.rows * s.channels;)
        for (whole c = 0; c < s.channels; c += LANES, at += LANES) {
            vector value = (AT(x + at) - AT(statistics + c)) * AT(scales + c) + AT(bias + c);
            if (shortcut) value += AT(shortcut + at);
            AT(y + at) = s.relu ? RELU(value) : value;
        }
    free(sums);
    return 1;
}

/* y is read only with ReLU, and then `passed` receives what gets through that, which is the shortcut's gradient too.
 * It may be the same as dx. */
TUNED int norm_backward(Norm s, const float *x, const float *weight, const float *statistics, const float *y,
                        const float *dy, float *passed, float *dx, Gradient dweight, Gradient dbias) {
    double *sums = zeros(9 * s.channels), *products = sums + s.channels;
    if (!sums) return 0;
    for (whole top = 0; top < s.rows; top += ROWS_AT_ONCE)
        for (whole c = 0; c < s.channels; c += LANES) {
            vector mean = AT(statistics + c), sum = {0}, product = {0};
            for (whole row = top; row < least(s.rows, top + ROWS_AT_ONCE); row++) {
                whole at = row * s.channels + c;
                vector gradient = AT(dy + at);
                if (s.relu) AT(passed + at) = gradient = UNLESS(AT(y + at) <= 0, gradient);
                sum += gradient, product += gradient * (AT(x + at) - mean);
            }
            add_to(sums + c, sum), add_to(products + c, product);
        }
    float *of_bias = (float *)(products + s.channels), *of_weight = of_bias + s.channels;
    float *scales = of_weight + s.channels, *slopes = scales + s.channels, *shifts = slopes + s.channels;
    for (whole c = 0; c < s.channels; c++) {
        double inverse = statistics[s.channels + c];
        of_bias[c] = sums[c], of_weight[c] = products[c] * inverse, scales[c] = weight[c] * inverse;
        if (s.uses_batch) shifts[c] = sums[c] / s.rows, slopes[c] = products[c] * inverse * inverse / s.rows;
    }
    if (s.relu) dy = passed;
    for (whole at = 0; dx && at < s.rows * s.channels;)
        for (whole c = 0; c < s.channels; c += LANES, at += LANES) {
            vector explained = (AT(x + at) - AT(statistics + c)) * AT(slopes + c) + AT(shifts + c);
            AT(dx + at) = (AT(dy + at) - explained) * AT(scales + c);
        }
    if (dweight.to) deliver(dweight, 0, of_weight, s.channels);
    if (dbias.to) deliver(dbias, 0, of_bias, s.channels);
    free(sums);
    return 1;
}
