/* Eight samples go in the vector lanes, so a layer with few channels still fills them. */

#include "kernels.h"

typedef struct {
    const ptrdiff_t *taps; /* Where each weight of a filter reads, in bytes from the window's corner. */
    ptrdiff_t tap_count, padded_width, windows, relu;
} Walk;

/* One pooling window of up to three filters: twelve sums, which is what the registers hold. */
INLINE void pool_window(int filters, Walk walk, const vector *image, ptrdiff_t corner, const float *weight,
                        const float *bias, vector *pooled, mask *winners) {
    const ptrdiff_t places[4] = {0, 1, walk.padded_width, walk.padded_width + 1};
    vector sums[3][4];
    UNROLL for (int f = 0; f < filters; f++)
        UNROLL for (int p = 0; p < 4; p++) sums[f][p] = (bias ? bias[f] : 0) - (vector){0};
    const char *rows[2] = {(const char *)(image + corner), (const char *)(image + corner + walk.padded_width)};
    for (ptrdiff_t tap = 0; tap < walk.tap_count; tap++) {
        vector factors[3];
        UNROLL for (int f = 0; f < filters; f++) {
            factors[f] = weight[f * walk.tap_count + tap] - (vector){0};
            PIN(factors[f]);
        }
        UNROLL for (int p = 0; p < 4; p++) {
            vector value = ((const vector *)(rows[p / 2] + walk.taps[tap]))[p % 2];
            PIN(value);
            UNROLL for (int f = 0; f < filters; f++) {
                sums[f][p] += value * factors[f];
                PIN(sums[f][p]);
            }
        }
    }
    UNROLL for (int f = 0; f < filters; f++) {
        vector best = sums[f][0];
        mask winner = (mask){0} + (int)corner;
        UNROLL for (int p = 1; p < 4; p++) {
            /* As in PyTorch, the first of equal values wins, and NaN beats everything. */
            mask wins = (sums[f][p] > best) | (sums[f][p] != sums[f][p]);
            best = (vector)WHERE(wins, sums[f][p], best);
            winner = WHERE(wins, (mask){0} + (int)(corner + places[p]), winner);
        }
        mask is_cut = (best <= 0) & -(int)walk.relu;
        pooled[f * walk.windows] = (vector)((mask)best & ~is_cut);
        winners[f * walk.windows] = winner | is_cut; /* -1 where no gradient passes. */
    }
}

static TUNED void pool_filters(ptrdiff_t filters, Walk walk, const vector *image, ptrdiff_t corner,
                               const float *weight, const float *bias, vector *pooled, mask *winners) {
    for (ptrdiff_t f = 0, count; f < filters; f += count) {
        ptrdiff_t left = filters - f, at = f * walk.windows;
        const float *w = weight + f * walk.tap_count, *b = bias ? bias + f : NULL;
        count = left == 4 ? 2 : left > 3 ? 3 : left; /* A lone filter cannot hide the latency of its sums. */
        if (count == 3) pool_window(3, walk, image, corner, w, b, pooled + at, winners + at);
        else if (count == 2) pool_window(2, walk, image, corner, w, b, pooled + at, winners + at);
        else pool_window(1, walk, image, corner, w, b, pooled + at, winners + at);
    }
}

TUNED int block_forward(Block s, const float *x, const float *weight, const float *bias, float *y, int *winners) {
    ptrdiff_t height = s.height + 2 * s.pad_y, width = s.width + 2 * s.pad_x;
    ptrdiff_t rows = (height - s.kernel_height + 1) / 2, columns = (width - s.kernel_width + 1) / 2;
    ptrdiff_t in_size = s.channels * s.height * s.width, out_size = s.filters * rows * columns;
    ptrdiff_t image_size = s.channels * height * width, tap_count = s.channels * s.kernel_height * s.kernel_width;
    vector *image = (vector *)zeros(LANES * (image_size + 2 * out_size + tap_count));
    if (!image) return 0;
    vector *pooled = image + image_size;
    mask *lane_winners = (mask *)(pooled + out_size);
    ptrdiff_t *taps = (ptrdiff_t *)(lane_winners + out_size), *next_tap = taps;
    for (ptrdiff_t c = 0; c < s.channels; c++)
        for (ptrdiff_t ky = 0; ky < s.kernel_height; ky++)
            for (ptrdiff_t kx = 0; kx < s.kernel_width; kx++)
                *next_tap++ = ((c * height + ky) * width + kx) * sizeof(vector);
    Walk walk = {taps, tap_count, width, rows * columns, s.relu};

    for (ptrdiff_t first = 0; first < s.batch; first += LANES) {
        ptrdiff_t samples = s.batch - first < LANES ? s.batch - first : LANES;
        for (ptrdiff_t c = 0; c < s.channels; c++)
            for (ptrdiff_t row = 0; row < s.height; row++)
                transpose(image + (c * height + row + s.pad_y) * width + s.pad_x, LANES,
                          x + first * in_size + (c * s.height + row) * s.width, in_size, samples, s.width);
        for (ptrdiff_t row = 0, window = 0; row < rows; row++)
            for (ptrdiff_t column = 0; column < columns; column++, window++)
                pool_filters(s.filters, walk, image, 2 * (row * width + column), weight, bias, pooled + window,
                             lane_winners + window);
        transpose(y + first * out_size, out_size, pooled, LANES, out_size, samples);
        if (winners) transpose(winners + first * out_size, out_size, lane_winners, LANES, out_size, samples);
    }
    free(image);
    return 1;
}
