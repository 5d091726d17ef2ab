/* 3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which needs a quarter of the multiplications.
 * Each 6x6 tile is transformed, the channels are mixed by 36 matrix products, and the result is transformed back. */

#include "kernels.h"

#define POINTS 36
#define CHUNK 24 /* Tiles at a time: few enough for their transforms to stay in the cache. */

/* The three transforms along one axis, from in[0], in[step], ... to out[0], out[out_step], ... */

INLINE void spread_inputs(vector *out, ptrdiff_t out_step, const vector *in, ptrdiff_t step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step], d4 = in[4 * step], d5 = in[5 * step];
    vector a = d4 - 4 * d2, b = d3 - 4 * d1, c = d4 - d2, d = 2 * (d3 - d1);
    out[0] = 4 * d0 - 5 * d2 + d4;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + d, out[4 * out_step] = c - d;
    out[5 * out_step] = 4 * d1 - 5 * d3 + d5;
}

INLINE void spread_gradients(vector *out, ptrdiff_t out_step, const vector *in, ptrdiff_t step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step];
    vector a = d0 + d2, b = d1 + d3, c = d0 + 4 * d2, d = 2 * d1 + 8 * d3;
    out[0] = d0, out[5 * out_step] = d3;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + d, out[4 * out_step] = c - d;
}

INLINE void gather_outputs(vector *out, ptrdiff_t out_step, const vector *in, ptrdiff_t step) {
    vector a = in[step] + in[2 * step], b = in[step] - in[2 * step];
    vector c = in[3 * step] + in[4 * step], d = in[3 * step] - in[4 * step];
    out[0] = in[0] + a + c, out[out_step] = b + 2 * d;
    out[2 * out_step] = a + 4 * c, out[3 * out_step] = b + 8 * d + in[5 * step];
}

typedef struct {
    ptrdiff_t sample, top, left;
} Tile;

static Tile locate(Square s, ptrdiff_t tile) {
    ptrdiff_t rows = (s.height + 3) / 4, columns = (s.width + 3) / 4;
    return (Tile){tile / (rows * columns), tile / columns % rows * 4, tile % columns * 4};
}

static ptrdiff_t count_tiles(Square s) { return s.batch * ((s.height + 3) / 4) * ((s.width + 3) / 4); }

/* In floats, from one point's matrix to the next. The extra keeps them out of each other's cache sets. */
static ptrdiff_t plane_size(ptrdiff_t channels) { return CHUNK * channels + 2 * LANES; }

/* A side of 6 transforms inputs with their border, and one of 4 the gradients of outputs. */
INLINE void spread(int side, Square s, ptrdiff_t channels, float *planes, const float *image, ptrdiff_t first,
                   ptrdiff_t count) {
    ptrdiff_t plane = plane_size(channels) / LANES;
    for (ptrdiff_t t = 0; t < count; t++) {
        Tile at = locate(s, first + t);
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            vector line[6], half[POINTS], *out = (vector *)(planes + t * channels + c);
            UNROLL for (int i = 0; i < side; i++) {
                UNROLL for (int j = 0; j < side; j++) {
                    ptrdiff_t y = at.top + i - (side == 6), x = at.left + j - (side == 6);
                    int is_inside = (size_t)y < (size_t)s.height && (size_t)x < (size_t)s.width;
                    line[j] = (vector){0};
                    if (is_inside) line[j] = AT(image + ((at.sample * s.height + y) * s.width + x) * channels + c);
                }
                if (side == 6) spread_inputs(half + 6 * i, 1, line, 1);
                else spread_gradients(half + 6 * i, 1, line, 1);
            }
            UNROLL for (int j = 0; j < 6; j++)
                if (side == 6) spread_inputs(out + j * plane, 6 * plane, half + j, 6);
                else spread_gradients(out + j * plane, 6 * plane, half + j, 6);
        }
    }
}

static TUNED void gather(Square s, float *image, const float *planes, ptrdiff_t first, ptrdiff_t count) {
    ptrdiff_t plane = plane_size(s.filters) / LANES;
    for (ptrdiff_t t = 0; t < count; t++) {
        Tile at = locate(s, first + t);
        for (ptrdiff_t f = 0; f < s.filters; f += LANES) {
            vector half[4 * 6], line[4];
            const vector *in = (const vector *)(planes + t * s.filters + f);
            UNROLL for (int j = 0; j < 6; j++) gather_outputs(half + j, 6, in + j * plane, 6 * plane);
            for (ptrdiff_t i = 0; i < 4 && at.top + i < s.height; i++) {
                float *row = image + ((at.sample * s.height + at.top + i) * s.width + at.left) * s.filters + f;
                gather_outputs(line, 1, half + 6 * i, 1);
                UNROLL for (int j = 0; j < 4; j++)
                    if (at.left + j < s.width) AT(row + j * s.filters) = line[j];
            }
        }
    }
}

TUNED int winograd_forward(Square s, const float *x, const float *filters, float *y) {
    ptrdiff_t in_plane = plane_size(s.channels), out_plane = plane_size(s.filters), tiles = count_tiles(s);
    float *inputs = zeros(POINTS * (in_plane + out_plane));
    if (!inputs) return 0;
    float *outputs = inputs + POINTS * in_plane;
    for (ptrdiff_t first = 0; first < tiles; first += CHUNK) {
        ptrdiff_t count = tiles - first < CHUNK ? tiles - first : CHUNK;
        spread(6, s, s.channels, inputs, x, first, count);
        for (ptrdiff_t p = 0; p < POINTS; p++)
            multiply(outputs + p * out_plane, (Matrix){inputs + p * in_plane, s.channels, 1},
                     filters + p * s.channels * s.filters, count, s.channels, s.filters, 0);
        gather(s, y, outputs, first, count);
    }
    free(inputs);
    return 1;
}

TUNED int winograd_filter_gradient(Square s, const float *x, const float *dy, float *dfilters) {
    ptrdiff_t in_plane = plane_size(s.channels), out_plane = plane_size(s.filters), tiles = count_tiles(s);
    float *inputs = zeros(POINTS * (in_plane + out_plane));
    if (!inputs) return 0;
    float *gradients = inputs + POINTS * in_plane;
    for (ptrdiff_t first = 0; first < tiles; first += CHUNK) {
        ptrdiff_t count = tiles - first < CHUNK ? tiles - first : CHUNK;
        spread(6, s, s.channels, inputs, x, first, count);
        spread(4, s, s.filters, gradients, dy, first, count);
        for (ptrdiff_t p = 0; p < POINTS; p++)
            multiply(dfilters + p * s.channels * s.filters, (Matrix){inputs + p * in_plane, 1, s.channels},
                     gradients + p * out_plane, s.channels, count, s.filters, first > 0);
    }
    free(inputs);
    return 1;
}
