/* Pooling passes a gradient to one position in four, and ReLU stops about half of those. So the backward pass
 * visits just these, a sample at a time, with channels last so that a patch's rows are contiguous. */

typedef struct {
    int place;
    float gradient;
} Live;

static whole find_live(Live *live, const int *winners, const float *dy, whole windows) {
    whole count = 0;
    for (whole window = 0; window < windows; window++) { /* No branch: it could not be predicted. */
        live[count] = (Live){winners[window], dy[window]};
        count += winners[window] >= 0;
    }
    return count;
}

static float sum_live(const Live *live, whole count) {
    float even = 0, odd = count % 2 ? live[count - 1].gradient : 0;
    for (whole i = 0; i + 1 < count; i += 2) even += live[i].gradient, odd += live[i + 1].gradient;
    return even + odd;
}

/* sums[row] += the live gradients times one vector of that row of their patches. */
INLINE void gather_rows(int rows, vector *sums, const float *image, whole channels, whole row_stride,
                        const Live *live, whole count) {
    vector held[5];
    UNROLL for (int row = 0; row < rows; row++) held[row] = sums[row];
    for (whole i = 0; i < count; i++) {
        const float *patch = image + live[i].place * channels;
        UNROLL for (int row = 0; row < rows; row++) held[row] += AT(patch + row * row_stride) * live[i].gradient;
    }
    UNROLL for (int row = 0; row < rows; row++) sums[row] = held[row];
}

TUNED void gather(Block s, vector *sums, const float *image, const Live *live, whole count) {
    whole stride = (s.width + 2 * s.pad_x) * s.channels;
    for (whole v = 0; v < parts_of(s.kernel_width * s.channels, LANES); v++)
        for (whole row = 0, rows; row < s.kernel_height; row += rows) {
            vector *to = sums + v * s.kernel_height + row;
            const float *from = image + row * stride + v * LANES;
            whole left = s.kernel_height - row;
            if (left >= 5) gather_rows(rows = 5, to, from, s.channels, stride, live, count);
            else if (left >= 3) gather_rows(rows = 3, to, from, s.channels, stride, live, count);
            else if (left == 2) gather_rows(rows = 2, to, from, s.channels, stride, live, count);
            else gather_rows(rows = 1, to, from, s.channels, stride, live, count);
        }
}

/* Each live gradient adds its filter, scaled, to the patch that it came from: here, `length` taps of one row, and
 * `vectors` of each. */
INLINE void scatter_run(int length, int vectors, vector *dimage, const vector *filter, whole depth, const Live *live,
                        whole count) {
    vector held[5][2];
    UNROLL for (int tap = 0; tap < length; tap++)
        UNROLL for (int v = 0; v < vectors; v++) held[tap][v] = filter[tap * depth + v];
    for (whole i = 0; i < count; i++) {
        vector *patch = dimage + live[i].place * depth;
        float gradient = live[i].gradient;
        UNROLL for (int tap = 0; tap < length; tap++)
            UNROLL for (int v = 0; v < vectors; v++) patch[tap * depth + v] += held[tap][v] * gradient;
    }
}

TUNED void scatter(Block s, vector *dimage, const vector *filter, const Live *live, whole count) {
    whole depth = parts_of(s.channels, LANES);
    for (whole row = 0; row < s.kernel_height; row++)
        for (whole column = 0, length; column < s.kernel_width; column += length) {
            length = least(5, s.kernel_width - column);
            for (whole v = 0; v < depth; v += 2) {
                vector *to = dimage + (row * (s.width + 2 * s.pad_x) + column) * depth + v;
                const vector *from = filter + (row * s.kernel_width + column) * depth + v;
                UNROLL for (int fixed = 1; fixed <= 5; fixed++)
                    if (length == fixed && depth == 1) scatter_run(fixed, 1, to, from, 1, live, count);
                    else if (length == fixed && v + 1 == depth) scatter_run(fixed, 1, to, from, depth, live, count);
                    else if (length == fixed) scatter_run(fixed, 2, to, from, depth, live, count);
            }
        }
}

TUNED void to_channels_last(Block s, float *image, const float *x) {
    for (whole row = 0; row < s.height; row++) {
        float *to = image + ((row + s.pad_y) * (s.width + 2 * s.pad_x) + s.pad_x) * s.channels;
        if (s.channels == 1) memcpy(to, x + row * s.width, s.width * sizeof(float));
        else transpose(s.channels, s.width, x + row * s.width, s.height * s.width, to, s.channels);
    }
}

TUNED void to_channels_first(Block s, float *dx, const vector *dimage) {
    whole depth = parts_of(s.channels, LANES);
    for (whole row = 0; row < s.height; row++) {
        const vector *from = dimage + ((row + s.pad_y) * (s.width + 2 * s.pad_x) + s.pad_x) * depth;
        transpose(s.width, s.channels, from, depth * LANES, dx + row * s.width, s.height * s.width);
    }
}

static void unpack_sums(Block s, float *dweight, const vector *sums) {
    for (whole c = 0; c < s.channels; c++)
        for (whole ky = 0; ky < s.kernel_height; ky++)
            for (whole along = c; along < s.kernel_width * s.channels; along += s.channels)
                *dweight++ = ((const float *)(sums + along / LANES * s.kernel_height + ky))[along % LANES];
}

TUNED int block_backward(Block s, const float *x, const float *weight, const int *winners, const float *dy,
                         float *dx, Gradient dweight, Gradient dbias) {
    whole height = s.height + 2 * s.pad_y, width = s.width + 2 * s.pad_x;
    whole windows = ((height - s.kernel_height + 1) / 2) * ((width - s.kernel_width + 1) / 2);
    whole area = s.kernel_height * s.kernel_width, in_size = s.channels * s.height * s.width;
    /* In vectors. The image has one to spare, because a patch's last vector may reach past its row. */
    whole depth = parts_of(s.channels, LANES);
    whole sums_size = parts_of(s.kernel_width * s.channels, LANES) * s.kernel_height;
    whole image_size = parts_of(height * width * s.channels, LANES) + 1, dimage_size = dx ? height * width * depth : 0;
    whole per_filter = sums_size + area * depth;
    whole floats = 2 * windows + s.filters + s.channels * area;
    vector *image = zeros(LANES * (image_size + dimage_size + s.filters * per_filter) + floats);
    if (!image) return 0;
    vector *dimage = image + image_size, *sums = dimage + dimage_size, *filters = sums + s.filters * sums_size;
    Live *live = (Live *)(sums + s.filters * per_filter);
    float *of_bias = (float *)(live + windows), *of_filter = of_bias + s.filters;
    for (whole f = 0; f < s.filters; f++) {
        const float *filter = weight + f * s.channels * area;
        if (dx) transpose(s.channels, area, filter, area, filters + f * area * depth, depth * LANES);
    }

    for (whole sample = 0; sample < s.batch; sample++) {
        if (dweight.to) to_channels_last(s, (float *)image, x + sample * in_size);
        memset(dimage, 0, dimage_size * sizeof(vector));
        for (whole f = 0; f < s.filters; f++) {
            whole at = (sample * s.filters + f) * windows, count = find_live(live, winners + at, dy + at, windows);
            if (dweight.to) gather(s, sums + f * sums_size, (float *)image, live, count);
            if (dx) scatter(s, dimage, filters + f * area * depth, live, count);
            if (dbias.to) of_bias[f] += sum_live(live, count);
        }
        if (dx) to_channels_first(s, dx + sample * in_size, dimage);
    }
    for (whole f = 0; dweight.to && f < s.filters; f++) {
        unpack_sums(s, of_filter, sums + f * sums_size);
        deliver(dweight, f * s.channels * area, of_filter, s.channels * area);
    }
    if (dbias.to) deliver(dbias, 0, of_bias, s.filters);
    free(image);
    return 1;
}
