/* 3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which needs a quarter of the multiplications.
 * Each 6x6 tile is transformed, the channels are mixed by 36 matrix products, and the result is transformed back.
 *
 * The padding is 1. Maps have their channels last, in whole vectors, and the weight is channels x 9 x filters. */

#define POINTS 36

typedef struct {
    whole batch, channels, height, width, filters;
} Square;

/* The transforms along one axis, from in[0], in[step], ... to out[0], out[out_step], ... */

INLINE void spread_inputs(vector *out, whole out_step, const vector *in, whole step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step], d4 = in[4 * step], d5 = in[5 * step];
    vector a = d4 - 4 * d2, b = d3 - 4 * d1, c = d4 - d2, d = 2 * (d3 - d1);
    out[0] = 4 * d0 - 5 * d2 + d4;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + d, out[4 * out_step] = c - d;
    out[5 * out_step] = 4 * d1 - 5 * d3 + d5;
}

INLINE void spread_gradients(vector *out, whole out_step, const vector *in, whole step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step];
    vector a = d0 + d2, b = d1 + d3, c = d0 + 4 * d2, d = 2 * d1 + 8 * d3;
    out[0] = d0, out[5 * out_step] = d3;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + d, out[4 * out_step] = c - d;
}

INLINE void gather_outputs(vector *out, whole out_step, const vector *in, whole step) {
    vector a = in[step] + in[2 * step], b = in[step] - in[2 * step];
    vector c = in[3 * step] + in[4 * step], d = in[3 * step] - in[4 * step];
    out[0] = in[0] + a + c, out[out_step] = b + 2 * d;
    out[2 * out_step] = a + 4 * c, out[3 * out_step] = b + 8 * d + in[5 * step];
}

INLINE void spread_taps(vector *out, whole out_step, const vector *in, whole step) {
    vector a = in[0] + in[2 * step], b = in[0] + 4 * in[2 * step];
    out[0] = in[0] / 4, out[5 * out_step] = in[2 * step];
    out[out_step] = (a + in[step]) * (-1.f / 6), out[2 * out_step] = (a - in[step]) * (-1.f / 6);
    out[3 * out_step] = (b + 2 * in[step]) * (1.f / 24), out[4 * out_step] = (b - 2 * in[step]) * (1.f / 24);
}

INLINE void gather_taps(vector *out, whole out_step, const vector *in, whole step) {
    vector a = in[step] + in[2 * step], b = in[step] - in[2 * step];
    vector c = in[3 * step] + in[4 * step], d = in[3 * step] - in[4 * step];
    out[0] = (6 * in[0] - 4 * a + c) * (1.f / 24), out[out_step] = (d - 2 * b) * (1.f / 12);
    out[2 * out_step] = (c - a) * (1.f / 6) + in[5 * step];
}

typedef struct {
    whole sample, top, left;
} Tile;

static Tile locate(Square s, whole tile) {
    whole rows = (s.height + 3) / 4, columns = (s.width + 3) / 4;
    return (Tile){tile / (rows * columns), tile / columns % rows * 4, tile % columns * 4};
}

static whole count_tiles(Square s) { return s.batch * ((s.height + 3) / 4) * ((s.width + 3) / 4); }

/* Few enough for their transforms to stay in the cache, unless the filters do not fit it anyway. */
static whole tiles_at_once(Square s) { return least(count_tiles(s), s.channels * s.filters > 64 * 64 ? 96 : 24); }

/* In floats, from one point's matrix to the next. The extra keeps them out of each other's cache sets. */
static whole plane_size(whole rows, whole columns) { return rows * columns + 16; }

/* A side of 6 transforms inputs with their border, and one of 4 the gradients of outputs. */
INLINE void spread(int side, Square s, whole channels, float *planes, const float *image, whole first,
                   whole count) {
    whole plane = plane_size(tiles_at_once(s), channels) / LANES;
    for (whole t = 0; t < count; t++) {
        Tile at = locate(s, first + t);
        for (whole c = 0; c < channels; c += LANES) {
            vector line[6], half[POINTS], *out = (vector *)(planes + t * channels + c);
            UNROLL for (int i = 0; i < side; i++) {
                UNROLL for (int j = 0; j < side; j++) {
                    whole y = at.top + i - (side == 6), x = at.left + j - (side == 6);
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

TUNED void gather_tiles(Square s, float *image, const float *planes, whole first, whole count) {
    whole plane = plane_size(tiles_at_once(s), s.filters) / LANES;
    for (whole t = 0; t < count; t++) {
        Tile at = locate(s, first + t);
        for (whole f = 0; f < s.filters; f += LANES) {
            vector half[4 * 6], line[4];
            const vector *in = (const vector *)(planes + t * s.filters + f);
            UNROLL for (int j = 0; j < 6; j++) gather_outputs(half + j, 6, in + j * plane, 6 * plane);
            for (whole i = 0; i < 4 && at.top + i < s.height; i++) {
                float *row = image + ((at.sample * s.height + at.top + i) * s.width + at.left) * s.filters + f;
                gather_outputs(line, 1, half + 6 * i, 1);
                UNROLL for (int j = 0; j < 4; j++)
                    if (at.left + j < s.width) AT(row + j * s.filters) = line[j];
            }
        }
    }
}

TUNED void spread_filters(Square s, float *planes, const float *weight) {
    whole plane = plane_size(s.channels, s.filters) / LANES, tap = s.filters / LANES;
    for (whole c = 0; c < s.channels; c++)
        for (whole f = 0; f < s.filters; f += LANES) {
            vector half[3 * 6], *out = (vector *)(planes + c * s.filters + f);
            const vector *in = (const vector *)(weight + c * 9 * s.filters + f);
            UNROLL for (int i = 0; i < 3; i++) spread_taps(half + 6 * i, 1, in + 3 * i * tap, tap);
            UNROLL for (int j = 0; j < 6; j++) spread_taps(out + j * plane, 6 * plane, half + j, 6);
        }
}

TUNED void gather_filters(Square s, Gradient dweight, const float *planes) {
    whole plane = plane_size(s.channels, s.filters) / LANES;
    for (whole c = 0; c < s.channels; c++)
        for (whole f = 0; f < s.filters; f += LANES) {
            vector half[3 * 6], taps[9];
            const vector *in = (const vector *)(planes + c * s.filters + f);
            UNROLL for (int j = 0; j < 6; j++) gather_taps(half + j, 6, in + j * plane, 6 * plane);
            UNROLL for (int i = 0; i < 3; i++) gather_taps(taps + 3 * i, 1, half + 6 * i, 1);
            for (int t = 0; t < 9; t++) deliver(dweight, (c * 9 + t) * s.filters + f, (float *)(taps + t), LANES);
        }
}

/* The 36 matrices of the inputs, of the outputs and of the filters. */
typedef struct {
    whole in_size, out_size, filter_size;
    float *inputs, *outputs, *filters;
} Planes;

static Planes reserve_planes(Square s) {
    whole tiles = tiles_at_once(s);
    Planes p = {plane_size(tiles, s.channels), plane_size(tiles, s.filters), plane_size(s.channels, s.filters)};
    if ((p.inputs = reserve(POINTS * (p.in_size + p.out_size + p.filter_size))))
        p.outputs = p.inputs + POINTS * p.in_size, p.filters = p.outputs + POINTS * p.out_size;
    return p;
}

TUNED int winograd_forward(Square s, const float *x, const float *weight, float *y) {
    Planes p = reserve_planes(s);
    if (!p.inputs) return 0;
    spread_filters(s, p.filters, weight);
    for (whole first = 0, count; first < count_tiles(s); first += count) {
        count = even_part(count_tiles(s) - first, tiles_at_once(s));
        spread(6, s, s.channels, p.inputs, x, first, count);
        for (whole i = 0; i < POINTS; i++)
            multiply((Product){
                count, s.channels, s.filters,
                p.inputs + i * p.in_size, p.filters + i * p.filter_size, p.outputs + i * p.out_size,
                .a_row_stride = s.channels, .a_depth_stride = 1, .b_depth_stride = s.filters, .c_row_stride = s.filters,
            });
        gather_tiles(s, y, p.outputs, first, count);
    }
    free(p.inputs);
    return 1;
}

/* The inputs' gradient is a convolution too, by filters that are turned round and have their two sides exchanged. */
TUNED int pass_gradient(Square s, const float *weight, const float *dy, float *dx) {
    float *turned = reserve(9 * s.channels * s.filters);
    if (!turned) return 0;
    for (whole t = 0; t < 9; t++)
        transpose(s.channels, s.filters, weight + t * s.filters, 9 * s.filters, turned + (8 - t) * s.channels,
                  9 * s.channels);
    int had_memory = winograd_forward((Square){s.batch, s.filters, s.height, s.width, s.channels}, dy, turned, dx);
    free(turned);
    return had_memory;
}

TUNED int winograd_backward(Square s, const float *x, const float *weight, const float *dy, float *dx,
                            Gradient dweight) {
    if (dx && !pass_gradient(s, weight, dy, dx)) return 0;
    if (!dweight.to) return 1;
    Planes p = reserve_planes(s);
    if (!p.inputs) return 0;
    for (whole first = 0, count; first < count_tiles(s); first += count) {
        count = even_part(count_tiles(s) - first, tiles_at_once(s));
        spread(6, s, s.channels, p.inputs, x, first, count);
        spread(4, s, s.filters, p.outputs, dy, first, count);
        for (whole i = 0; i < POINTS; i++)
            multiply((Product){
                s.channels, count, s.filters,
                p.inputs + i * p.in_size, p.outputs + i * p.out_size, p.filters + i * p.filter_size, .adds = first > 0,
                .a_row_stride = 1, .a_depth_stride = s.channels, .b_depth_stride = s.filters, .c_row_stride = s.filters,
            });
    }
    gather_filters(s, dweight, p.filters);
    free(p.inputs);
    return 1;
}
