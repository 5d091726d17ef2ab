/* 3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which needs a quarter of the multiplications.
 * Each 6x6 tile is transformed, the channels are mixed by 36 matrix products, and the result is transformed back.
 * The backward pass does the same steps transposed, and in reverse.
 *
 * The padding is 1. Maps have their channels last, in whole vectors, and the weight is channels x 9 x filters. */

#define POINTS 36
#define SLAB_PAIRS 8192 /* Of a channel and a filter. */

typedef struct {
    whole batch, channels, height, width, filters;
} Square;

/* The transforms along one axis, from in[0], in[step], ... to out[0], out[out_step], ... Each `spread` has a
 * `gather`, which is its transpose. */

INLINE void spread_inputs(vector *out, whole out_step, const vector *in, whole step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step], d4 = in[4 * step], d5 = in[5 * step];
    vector a = d4 - 4 * d2, b = d3 - 4 * d1, c = d4 - d2, d = d3 - d1;
    out[0] = 4 * (d0 - d2) + c, out[5 * out_step] = d5 - d3 - 4 * d;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + 2 * d, out[4 * out_step] = c - 2 * d;
}

INLINE void gather_inputs(vector *out, whole out_step, const vector *in, whole step) {
    vector a = in[step] + in[2 * step], b = in[step] - in[2 * step], first = in[0];
    vector c = in[3 * step] + in[4 * step], d = in[3 * step] - in[4 * step], last = in[5 * step];
    out[0] = 4 * first, out[2 * out_step] = -4 * (first + a) - (first + c), out[4 * out_step] = first + a + c;
    out[out_step] = 4 * (last - b) - (d + d), out[3 * out_step] = b + (d + d) - 5 * last, out[5 * out_step] = last;
}

INLINE void spread_outputs(vector *out, whole out_step, const vector *in, whole step) {
    vector d0 = in[0], d1 = in[step], d2 = in[2 * step], d3 = in[3 * step];
    vector a = d0 + d2, b = d1 + d3, c = d0 + 4 * d2, d = d1 + 4 * d3;
    out[0] = d0, out[5 * out_step] = d3;
    out[out_step] = a + b, out[2 * out_step] = a - b, out[3 * out_step] = c + 2 * d, out[4 * out_step] = c - 2 * d;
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
    out[0] = (6 * in[0] + (c - 4 * a)) * (1.f / 24), out[out_step] = (d - 2 * b) * (1.f / 12);
    out[2 * out_step] = (c - a) * (1.f / 6) + in[5 * step];
}

/* 36 matrices, one for each point of a transformed tile. */
typedef struct {
    float *values;
    whole columns, size;
} Planes;

/* The extra keeps the matrices out of each other's cache sets. */
static whole plane_size(whole rows, whole columns) { return rows * columns + 16; }

static Planes take_planes(float **memory, whole rows, whole columns) {
    Planes planes = {*memory, columns, plane_size(rows, columns)};
    *memory += POINTS * planes.size;
    return planes;
}

typedef struct {
    whole sample, top, left;
} Tile;

/* Tiles that follow one another. */
typedef struct {
    whole first, count;
} Chunk;

static whole count_tiles(Square s) { return s.batch * parts_of(s.height, 4) * parts_of(s.width, 4); }

static Tile locate(Square s, whole tile) {
    whole rows = parts_of(s.height, 4), columns = parts_of(s.width, 4);
    return (Tile){tile / (rows * columns), tile / columns % rows * 4, tile % columns * 4};
}

static inline Tile next_tile(Square s, Tile at) {
    if (at.left + 4 < s.width) return (Tile){at.sample, at.top, at.left + 4};
    return at.top + 4 < s.height ? (Tile){at.sample, at.top + 4, 0} : (Tile){at.sample + 1, 0, 0};
}

/* Few enough for their transforms to stay in the cache, unless the filters' do not fit it anyway. */
static whole tiles_at_once(Square s) { return least(count_tiles(s), s.channels * s.filters > 64 * 64 ? 96 : 24); }

static Chunk chunk_from(Square s, whole first) {
    return (Chunk){first, even_part(count_tiles(s) - first, tiles_at_once(s))};
}

static whole channels_at_once(Square s) { return least(s.channels, 32 * parts_of(SLAB_PAIRS, 32 * s.filters)); }

/* The rows of a map that some tiles cover, to be fetched during 36 products. */
static Ahead rows_ahead(Square s, const float *image, whole channels, Chunk tiles) {
    if (!image || !tiles.count) return (Ahead){0};
    Tile from = locate(s, tiles.first), to = locate(s, tiles.first + tiles.count - 1);
    whole top = from.sample * s.height + from.top, bottom = to.sample * s.height + least(to.top + 5, s.height);
    return plan_ahead(image + top * s.width * channels, (bottom - top) * s.width * channels, POINTS);
}

/* A side of 6 is that of inputs, with their border, and one of 4 that of outputs. The image has `channels`, of which
 * the first `columns` are taken. */
INLINE void spread_tiles(int side, Square s, Chunk tiles, Planes planes, whole columns, const float *image,
                         whole channels) {
    const whole plane = planes.size / LANES, border = side == 6;
    Tile at = locate(s, tiles.first);
    for (whole t = 0; t < tiles.count; t++, at = next_tile(s, at))
        for (whole c = 0, top = at.top - border, left = at.left - border; c < columns; c += LANES) {
            vector line[6], half[POINTS], *out = (vector *)(planes.values + t * planes.columns + c);
            for (int i = 0; i < side; i++) {
                whole row = ((at.sample * s.height + top + i) * s.width + left) * channels + c;
                UNROLL for (int j = 0; j < side; j++) {
                    int is_inside = (size_t)(top + i) < (size_t)s.height && (size_t)(left + j) < (size_t)s.width;
                    line[j] = is_inside ? AT(image + row + j * channels) : (vector){0};
                }
                if (side == 6) spread_inputs(half + 6 * i, 1, line, 1);
                else spread_outputs(half + 6 * i, 1, line, 1);
            }
            ROLLED for (int j = 0; j < 6; j++)
                if (side == 6) spread_inputs(out + j * plane, 6 * plane, half + j, 6);
                else spread_outputs(out + j * plane, 6 * plane, half + j, 6);
        }
}

/* Tiles of inputs overlap, so a place that an earlier one has reached is added to. */
INLINE void gather_tiles(int side, Square s, Chunk tiles, Planes planes, whole columns, float *image, whole channels) {
    const whole plane = planes.size / LANES, border = side == 6;
    Tile at = locate(s, tiles.first);
    for (whole t = 0; t < tiles.count; t++, at = next_tile(s, at))
        for (whole c = 0, top = at.top - border, left = at.left - border; c < columns; c += LANES) {
            vector line[6], half[POINTS];
            const vector *in = (const vector *)(planes.values + t * planes.columns + c);
            ROLLED for (int j = 0; j < 6; j++)
                if (side == 6) gather_inputs(half + j, 6, in + j * plane, 6 * plane);
                else gather_outputs(half + j, 6, in + j * plane, 6 * plane);
            for (int i = top < 0; i < side && top + i < s.height; i++) {
                whole row = ((at.sample * s.height + top + i) * s.width + left) * channels + c;
                if (side == 6) gather_inputs(line, 1, half + 6 * i, 1);
                else gather_outputs(line, 1, half + 6 * i, 1);
                UNROLL for (int j = 0; j < side; j++)
                    if ((size_t)(left + j) < (size_t)s.width) {
                        float *to = image + row + j * channels;
                        if (border && ((i < 2 && at.top) || (j < 2 && at.left))) line[j] += AT(to);
                        AT(to) = line[j];
                    }
            }
        }
}

/* The weight is rows x 9 x columns. */
TUNED void spread_filters(Planes planes, const float *weight, whole rows, whole columns) {
    const whole plane = planes.size / LANES, tap = columns / LANES;
    for (whole row = 0; row < rows; row++)
        for (whole c = 0; c < columns; c += LANES) {
            vector half[3 * 6], *out = (vector *)(planes.values + row * planes.columns + c);
            const vector *in = (const vector *)(weight + row * 9 * columns + c);
            UNROLL for (int i = 0; i < 3; i++) spread_taps(half + 6 * i, 1, in + 3 * i * tap, tap);
            ROLLED for (int j = 0; j < 6; j++) spread_taps(out + j * plane, 6 * plane, half + j, 6);
        }
}

TUNED void gather_filters(Planes planes, float *weight, whole rows, whole columns) {
    const whole plane = planes.size / LANES, tap = columns / LANES;
    for (whole row = 0; row < rows; row++)
        for (whole c = 0; c < columns; c += LANES) {
            vector half[3 * 6], *out = (vector *)(weight + row * 9 * columns + c);
            const vector *in = (const vector *)(planes.values + row * planes.columns + c);
            ROLLED for (int j = 0; j < 6; j++) gather_taps(half + j, 6, in + j * plane, 6 * plane);
            UNROLL for (int i = 0; i < 3; i++) gather_taps(out + 3 * i * tap, tap, half + 6 * i, 1);
        }
}

/* c = a b at each point, or with a transposed. */
static void multiply_planes(Product p, Planes c, Planes a, int is_transposed, Planes b, Ahead one, Ahead other) {
    p.a_row_stride = is_transposed ? 1 : a.columns, p.a_depth_stride = is_transposed ? a.columns : 1;
    p.b_depth_stride = b.columns, p.c_row_stride = c.columns;
    for (whole i = 0; i < POINTS; i++) {
        p.a = a.values + i * a.size, p.b = b.values + i * b.size, p.c = c.values + i * c.size;
        fetch_part(&other);
        if (p.columns < 2 * LANES) fetch_part(&one);
        p.ahead = &one;
        multiply(p);
    }
}

/* The weights of the slab that begins at this channel, if there is one. */
static Ahead slab_ahead(Square s, const float *weight, whole channel) {
    if (channel >= s.channels) return (Ahead){0};
    whole slab = least(channels_at_once(s), s.channels - channel);
    return plan_ahead(weight + channel * 9 * s.filters, slab * 9 * s.filters, POINTS);
}

TUNED int winograd_forward(Square s, const float *x, const float *weight, float *y) {
    const whole most = channels_at_once(s), rows = tiles_at_once(s);
    const whole sizes = plane_size(rows, most) + plane_size(rows, s.filters) + plane_size(most, s.filters);
    float *memory = reserve(POINTS * sizes), *left = memory;
    if (!memory) return 0;
    Planes inputs = take_planes(&left, rows, most), outputs = take_planes(&left, rows, s.filters);
    Planes filters = take_planes(&left, most, s.filters);
    for (Chunk tiles = chunk_from(s, 0), next; tiles.count; tiles = next) {
        next = chunk_from(s, tiles.first + tiles.count);
        for (whole c = 0; c < s.channels; c += most) {
            whole slab = least(most, s.channels - c);
            if (!tiles.first || most < s.channels) spread_filters(filters, weight + c * 9 * s.filters, slab, s.filters);
            spread_tiles(6, s, tiles, inputs, slab, x + c, s.channels);
            Ahead one = c + most < s.channels ? slab_ahead(s, weight, c + most) : rows_ahead(s, x, s.channels, next);
            Ahead other = rows_ahead(s, c + most < s.channels ? NULL : y, s.filters, tiles);
            Product p = {tiles.count, slab, s.filters, .adds = c > 0};
            multiply_planes(p, outputs, inputs, 0, filters, one, other);
        }
        gather_tiles(4, s, tiles, outputs, s.filters, y, s.filters);
    }
    free(memory);
    return 1;
}

TUNED int winograd_backward(Square s, const float *x, const float *weight, const float *dy, float *dx,
                            Gradient dweight) {
    const whole most = channels_at_once(s), rows = tiles_at_once(s), is_one_chunk = rows == count_tiles(s);
    const whole sizes = plane_size(rows, most) + plane_size(rows, s.filters) + 2 * plane_size(most, s.filters);
    float *memory = reserve(POINTS * sizes + 9 * most * s.filters), *left = memory;
    if (!memory) return 0;
    Planes inputs = take_planes(&left, rows, most), outputs = take_planes(&left, rows, s.filters);
    Planes filters = take_planes(&left, s.filters, most), sums = take_planes(&left, most, s.filters);
    if (is_one_chunk) sums.values = filters.values; /* They are then needed one after the other. */
    float *taps = left;
    for (whole c = 0; c < s.channels; c += most) {
        const whole slab = least(most, s.channels - c), start = c * 9 * s.filters;
        for (whole t = 0; dx && t < 9; t++)
            transpose(slab, s.filters, weight + start + t * s.filters, 9 * s.filters, taps + t * slab, 9 * slab);
        if (dx) spread_filters(filters, taps, s.filters, slab);
        for (Chunk tiles = chunk_from(s, 0), next; tiles.count; tiles = next) {
            next = chunk_from(s, tiles.first + tiles.count);
            if (!c || !is_one_chunk) spread_tiles(4, s, tiles, outputs, s.filters, dy, s.filters);
            if (dx) {
                Ahead one = rows_ahead(s, c ? NULL : dx, s.channels, tiles);
                Ahead other = rows_ahead(s, c || !dweight.to ? NULL : x, s.channels, tiles);
                multiply_planes((Product){tiles.count, s.filters, slab}, inputs, outputs, 0, filters, one, other);
                gather_tiles(6, s, tiles, inputs, slab, dx + c, s.channels);
            }
            if (!dweight.to) continue;
            spread_tiles(6, s, tiles, inputs, slab, x + c, s.channels);
            Ahead ahead = next.count ? rows_ahead(s, dy, s.filters, next) : slab_ahead(s, weight, c + most);
            Product p = {slab, tiles.count, s.filters, .adds = tiles.first > 0};
            multiply_planes(p, sums, inputs, 1, outputs, ahead, (Ahead){0});
        }
        if (!dweight.to) continue;
        gather_filters(sums, taps, slab, s.filters);
        deliver(dweight, start, taps, slab * 9 * s.filters);
    }
    free(memory);
    return 1;
}
