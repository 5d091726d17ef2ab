/* Pooling passes a gradient to one position in four, and ReLU stops about half of those. So the backward pass
 * visits just these, a sample at a time, with channels last so that a patch's rows are contiguous. */

#include "kernels.h"

typedef struct {
    int place;
    float gradient;
} Live;

static ptrdiff_t find_live(Live *live, const int *winners, const float *dy, ptrdiff_t windows) {
    ptrdiff_t count = 0;
    for (ptrdiff_t window = 0; window < windows; window++) { /* No branch: it could not be predicted. */
        live[count] = (Live){winners[window], dy[window]};
        count += winners[window] >= 0;
    }
    return count;
}

static float sum_live(const Live *live, ptrdiff_t count) {
    float even = 0, odd = count % 2 ? live[count - 1].gradient : 0;
    for (ptrdiff_t i = 0; i + 1 < count; i += 2) even += live[i].gradient, odd += live[i + 1].gradient;
    return even + odd;
}

/* sums[row] += the live gradients times one vector of that row of their patches. */
INLINE void gather_rows(int rows, vector *sums, const float *image, ptrdiff_t channels, ptrdiff_t row_stride,
                        const Live *live, ptrdiff_t count) {
    vector held[5];
    UNROLL for (int row = 0; row < rows; row++) held[row] = sums[row];
    for (ptrdiff_t i = 0; i < count; i++) {
        const float *patch = image + live[i].place * channels;
        UNROLL for (int row = 0; row < rows; row++) held[row] += AT(patch + row * row_stride) * live[i].gradient;
    }
    UNROLL for (int row = 0; row < rows; row++) sums[row] = held[row];
}

static TUNED void gather(Block s, vector *sums, const float *image, const Live *live, ptrdiff_t count) {
    ptrdiff_t stride = (s.width + 2 * s.pad_x) * s.channels;
    for (ptrdiff_t v = 0; v < vectors_for(s.kernel_width * s.channels); v++)
        for (ptrdiff_t row = 0, rows; row < s.kernel_height; row += rows) {
            vector *to = sums + v * s.kernel_height + row;
            const float *from = image + row * stride + v * LANES;
            ptrdiff_t left = s.kernel_height - row;
            if (left >= 5) gather_rows(rows = 5, to, from, s.channels, stride, live, count);
            else if (left >= 3) gather_rows(rows = 3, to, from, s.channels, stride, live, count);
            else if (left == 2) gather_rows(rows = 2, to, from, s.channels, stride, live, count);
            else gather_rows(rows = 1, to, from, s.channels, stride, live, count);
        }
}

/* Each live gradient adds its filter, scaled, to the patch that it came from; here, `length` vectors of it. */
INLINE void scatter_run(int length, vector *dimage, const vector *filter, ptrdiff_t depth, const Live *live,
                        ptrdiff_t count) {
    vector held[5];
    UNROLL for (int v = 0; v < length; v++) held[v] = filter[v];
    for (ptrdiff_t i = 0; i < count; i++) {
        vector *patch = dimage + live[i].place * depth;
        float gradient = live[i].gradient;
        UNROLL for (int v = 0; v < length; v++) patch[v] += held[v] * gradient;
    }
}

static TUNED void scatter(Block s, vector *dimage, const vector *filter, const Live *live, ptrdiff_t count) {
    ptrdiff_t depth = vectors_for(s.channels), row_length = s.kernel_width * depth;
    for (ptrdiff_t row = 0; row < s.kernel_height; row++)
        for (ptrdiff_t v = 0, length; v < row_length; v += length) {
            vector *to = dimage + row * (s.width + 2 * s.pad_x) * depth + v;
            const vector *from = filter + row * row_length + v;
            if (row_length - v >= 5) scatter_run(length = 5, to, from, depth, live, count);
            else if (row_length - v >= 3) scatter_run(length = 3, to, from, depth, live, count);
            else scatter_run(length = 1, to, from, depth, live, count);
        }
}

static TUNED void to_channels_last(Block s, float *image, const float *x) {
    for (ptrdiff_t row = 0; row < s.height; row++) {
        float *to = image + ((row + s.pad_y) * (s.width + 2 * s.pad_x) + s.pad_x) * s.channels;
        if (s.channels == 1) memcpy(to, x + row * s.width, s.width * sizeof(float));
        else transpose(to, s.channels, x + row * s.width, s.height * s.width, s.channels, s.width);
    }
}

static TUNED void to_channels_first(Block s, float *dx, const vector *dimage) {
    ptrdiff_t depth = vectors_for(s.channels);
    for (ptrdiff_t row = 0; row < s.height; row++) {
        const vector *from = dimage + ((row + s.pad_y) * (s.width + 2 * s.pad_x) + s.pad_x) * depth;
        transpose(dx + row * s.width, s.height * s.width, from, depth * LANES, s.width, s.channels);
    }
}

static void unpack_sums(Block s, float *dweight, const vector *sums) {
    for (ptrdiff_t c = 0; c < s.channels; c++)
        for (ptrdiff_t ky = 0; ky < s.kernel_height; ky++)
            for (ptrdiff_t along = c; along < s.kernel_width * s.channels; along += s.channels)
                *dweight++ = ((const float *)(sums + along / LANES * s.kernel_height + ky))[along % LANES];
}

TUNED int block_backward(Block s, const float *x, const float *weight, const int *winners, const float *dy,
                         float *dx, float *dweight, float *dbias) {
    ptrdiff_t height = s.height + 2 * s.pad_y, width = s.width + 2 * s.pad_x;
    ptrdiff_t windows = ((height - s.kernel_height + 1) / 2) * ((width - s.kernel_width + 1) / 2);
    ptrdiff_t area = s.kernel_height * s.kernel_width, in_size = s.channels * s.height * s.width;
    /* In vectors. The image has one to spare, because a patch's last vector may reach past its row. */
    ptrdiff_t depth = vectors_for(s.channels), sums_size = vectors_for(s.kernel_width * s.channels) * s.kernel_height;
    ptrdiff_t image_size = vectors_for(height * width * s.channels) + 1, dimage_size = dx ? height * width * depth : 0;
    ptrdiff_t per_filter = sums_size + area * depth;
    vector *image = (vector *)zeros(LANES * (image_size + dimage_size + s.filters * per_filter) + 2 * windows);
    if (!image) return 0;
    vector *dimage = image + image_size, *sums = dimage + dimage_size, *filters = sums + s.filters * sums_size;
    Live *live = (Live *)(sums + s.filters * per_filter);
    for (ptrdiff_t f = 0; f < s.filters; f++) {
        const float *filter = weight + f * s.channels * area;
        if (dx) transpose(filters + f * area * depth, depth * LANES, filter, area, s.channels, area);
        if (dbias) dbias[f] = 0;
    }

    for (ptrdiff_t sample = 0; sample < s.batch; sample++) {
        if (dweight) to_channels_last(s, (float *)image, x + sample * in_size);
        memset(dimage, 0, dimage_size * sizeof(vector));
        for (ptrdiff_t f = 0; f < s.filters; f++) {
            ptrdiff_t at = (sample * s.filters + f) * windows, count = find_live(live, winners + at, dy + at, windows);
            if (dweight) gather(s, sums + f * sums_size, (float *)image, live, count);
            if (dx) scatter(s, dimage, filters + f * area * depth, live, count);
            if (dbias) dbias[f] += sum_live(live, count);
        }
        if (dx) to_channels_first(s, dx + sample * in_size, dimage);
    }
    for (ptrdiff_t f = 0; dweight && f < s.filters; f++)
        unpack_sums(s, dweight + f * s.channels * area, sums + f * sums_size);
    free(image);
    return 1;
}
