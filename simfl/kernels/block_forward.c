/* A convolution of stride 1, then a 2x2 max-pool, then optionally ReLU. Tensors are contiguous, N x C x H x W.
 * The samples go in the vector lanes, so a layer with few channels still fills them. */

#define MOST_FILTERS (MOST_SUMS / 4)

typedef struct {
    whole batch, channels, height, width, filters, kernel_height, kernel_width, pad_y, pad_x, relu;
} Block;

typedef struct {
    const whole *taps; /* Where each weight of a filter reads, in bytes from the window's corner. */
    whole tap_count, padded_width, windows, relu;
} Walk;

/* One pooling window of a few filters: as many sums as the registers hold. */
INLINE void pool_window(int filters, Walk walk, const vector *image, whole corner, const float *weight,
                        const float *bias, vector *pooled, mask *winners) {
    const whole places[4] = {0, 1, walk.padded_width, walk.padded_width + 1};
    vector sums[MOST_FILTERS][4];
    UNROLL for (int f = 0; f < filters; f++)
        UNROLL for (int p = 0; p < 4; p++) sums[f][p] = ALL(bias ? bias[f] : 0);
    const char *rows[2] = {(const char *)(image + corner), (const char *)(image + corner + walk.padded_width)};
    for (whole tap = 0; tap < walk.tap_count; tap++) {
        vector factors[MOST_FILTERS];
        UNROLL for (int f = 0; f < filters; f++) {
            factors[f] = ALL(weight[f * walk.tap_count + tap]);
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
            mask wins = BEATS(sums[f][p], best);
            best = (vector)WHERE(wins, sums[f][p], best);
            winner = WHERE(wins, (mask){0} + (int)(corner + places[p]), winner);
        }
        mask is_cut = (best <= 0) & -(int)walk.relu;
        pooled[f * walk.windows] = UNLESS(is_cut, best);
        winners[f * walk.windows] = winner | is_cut; /* -1 where no gradient passes. */
    }
}

TUNED void pool_filters(whole filters, Walk walk, const vector *image, whole corner,
                               const float *weight, const float *bias, vector *pooled, mask *winners) {
    for (whole f = 0, count; f < filters; f += count) {
        whole at = f * walk.windows;
        const float *w = weight + f * walk.tap_count, *b = bias ? bias + f : NULL;
        count = even_part(filters - f, MOST_FILTERS); /* A lone filter cannot hide the latency of its sums. */
        UNROLL for (int fixed = 1; fixed <= MOST_FILTERS; fixed++)
            if (count == fixed) pool_window(fixed, walk, image, corner, w, b, pooled + at, winners + at);
    }
}

/* The bias and the winners may be NULL. */
TUNED int block_forward(Block s, const float *x, const float *weight, const float *bias, float *y, int *winners) {
    whole height = s.height + 2 * s.pad_y, width = s.width + 2 * s.pad_x;
    whole rows = (height - s.kernel_height + 1) / 2, columns = (width - s.kernel_width + 1) / 2;
    whole in_size = s.channels * s.height * s.width, out_size = s.filters * rows * columns;
    whole image_size = s.channels * height * width, tap_count = s.channels * s.kernel_height * s.kernel_width;
    vector *image = (vector *)zeros(LANES * (image_size + 2 * out_size + tap_count));
    if (!image) return 0;
    vector *pooled = image + image_size;
    mask *lane_winners = (mask *)(pooled + out_size);
    whole *taps = (whole *)(lane_winners + out_size), *next_tap = taps;
    for (whole c = 0; c < s.channels; c++)
        for (whole ky = 0; ky < s.kernel_height; ky++)
            for (whole kx = 0; kx < s.kernel_width; kx++)
                *next_tap++ = ((c * height + ky) * width + kx) * sizeof(vector);
    Walk walk = {taps, tap_count, width, rows * columns, s.relu};

    for (whole first = 0; first < s.batch; first += LANES) {
        whole samples = least(s.batch - first, LANES);
        for (whole c = 0; c < s.channels; c++)
            for (whole row = 0; row < s.height; row++)
                transpose(samples, s.width, x + first * in_size + (c * s.height + row) * s.width, in_size,
                          image + (c * height + row + s.pad_y) * width + s.pad_x, LANES);
        for (whole row = 0, window = 0; row < rows; row++)
            for (whole column = 0; column < columns; column++, window++)
                pool_filters(s.filters, walk, image, 2 * (row * width + column), weight, bias, pooled + window,
                             lane_winners + window);
        transpose(out_size, samples, pooled, LANES, y + first * out_size, out_size);
        if (winners) transpose(out_size, samples, lane_winners, LANES, winners + first * out_size, out_size);
    }
    free(image);
    return 1;
}
