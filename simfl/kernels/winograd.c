/* 3x3 and 5x5 convolutions of stride 1 by Winograd's method, which needs a quarter or a sixth of the multiplications.
 * Each tile of inputs is transformed, the channels are mixed by a matrix product at each point, and the result is
 * transformed back to 4x4 outputs. The backward pass does the same steps transposed, and in reverse.
 *
 * Maps have their channels last, in whole vectors, and the weight is channels x taps x filters. */

#define SLAB_PAIRS 8192 /* Of a channel and a filter. */

static whole count_points(Window s) { return (TILE + s.kernel_height - 1) * (TILE + s.kernel_width - 1); }

/* A matrix for each point of a transformed tile. */
typedef struct {
    float *values;
    whole count, columns, size;
} Planes;

/* The extra keeps the matrices out of each other's cache sets. */
static whole plane_size(whole rows, whole columns) { return rows * columns + 16; }

static Planes take_planes(float **memory, whole count, whole rows, whole columns) {
    Planes planes = {*memory, count, columns, plane_size(rows, columns)};
    *memory += count * planes.size;
    return planes;
}

/* The inputs or the outputs, or their gradients. A tile begins so far above and to the left of its outputs. */
typedef struct {
    float *values;
    whole height, width, channels, pad_y, pad_x;
} Maps;

static Maps inputs_of(Window s, const float *x) {
    return (Maps){(float *)x, s.height, s.width, s.channels, s.pad_y, s.pad_x};
}

static Maps outputs_of(Window s, whole filters, const float *y) {
    return (Maps){(float *)y, s.out_height, s.out_width, filters};
}

typedef struct {
    whole sample, top, left;
} Tile;

/* Tiles that follow one another. */
typedef struct {
    whole first, count;
} Chunk;

static whole count_tiles(Window s) { return s.batch * parts_of(s.out_height, TILE) * parts_of(s.out_width, TILE); }

static Tile locate(Window s, whole tile) {
    whole rows = parts_of(s.out_height, TILE), columns = parts_of(s.out_width, TILE);
    return (Tile){tile / (rows * columns), tile / columns % rows * TILE, tile % columns * TILE};
}

static inline Tile next_tile(Window s, Tile at) {
    if (at.left + TILE < s.out_width) return (Tile){at.sample, at.top, at.left + TILE};
    return at.top + TILE < s.out_height ? (Tile){at.sample, at.top + TILE, 0} : (Tile){at.sample + 1, 0, 0};
}

/* Few enough for their transforms to stay in the cache, unless the filters' do not fit it anyway. */
static whole tiles_at_once(Window s, whole filters) {
    return least(count_tiles(s), s.channels * filters > 64 * 64 ? 96 : 24);
}

static Chunk chunk_from(Window s, whole filters, whole first) {
    return (Chunk){first, even_part(count_tiles(s) - first, tiles_at_once(s, filters))};
}

static whole channels_at_once(Window s, whole filters) {
    return least(s.channels, 32 * parts_of(SLAB_PAIRS, 32 * filters));
}

/* The rows of the maps that some tiles cover, to be fetched during the products. */
static Ahead rows_ahead(Window s, Maps maps, Chunk tiles) {
    if (!maps.values || !tiles.count) return (Ahead){0};
    Tile from = locate(s, tiles.first), to = locate(s, tiles.first + tiles.count - 1);
    whole top = from.sample * maps.height + least(from.top, maps.height), row_size = maps.width * maps.channels;
    whole bottom = to.sample * maps.height + least(to.top + TILE + s.kernel_height / 2, maps.height);
    return plan_ahead(maps.values + top * row_size, (bottom - top) * row_size, count_points(s));
}

/* So many of the maps' channels, from the first, become the planes' columns. */
INLINE void spread_tiles(const Transform *t, Window s, Chunk tiles, Planes planes, Maps maps, whole first,
                         whole columns) {
    const whole plane = planes.size / LANES, points = t->points;
    Tile at = locate(s, tiles.first);
    for (whole tile = 0; tile < tiles.count; tile++, at = next_tile(s, at))
        for (whole c = 0, top = at.top - maps.pad_y, left = at.left - maps.pad_x; c < columns; c += LANES) {
            vector line[MOST_POINTS], half[MOST_POINTS * MOST_POINTS];
            vector *out = (vector *)(planes.values + tile * planes.columns + c);
            for (int i = 0; i < t->side; i++) {
                whole row = ((at.sample * maps.height + top + i) * maps.width + left) * maps.channels + first + c;
                UNROLL for (int j = 0; j < t->side; j++) {
                    int is_inside = (size_t)(top + i) < (size_t)maps.height && (size_t)(left + j) < (size_t)maps.width;
                    line[j] = is_inside ? AT(maps.values + row + j * maps.channels) : (vector){0};
                }
                spread(t, half + points * i, 1, line, 1);
            }
            ROLLED for (int j = 0; j < points; j++) spread(t, out + j * plane, points * plane, half + j, points);
        }
}

/* Tiles of inputs overlap, so a place that an earlier one has reached is added to. */
INLINE void collect_tiles(const Transform *t, Window s, Chunk tiles, Planes planes, Maps maps, whole first,
                          whole columns) {
    const whole plane = planes.size / LANES, points = t->points, overlap = t->side - TILE;
    Tile at = locate(s, tiles.first);
    for (whole tile = 0; tile < tiles.count; tile++, at = next_tile(s, at))
        for (whole c = 0, top = at.top - maps.pad_y, left = at.left - maps.pad_x; c < columns; c += LANES) {
            vector line[MOST_POINTS], half[MOST_POINTS * MOST_POINTS];
            const vector *in = (const vector *)(planes.values + tile * planes.columns + c);
            ROLLED for (int j = 0; j < points; j++) collect(t, half + j, points, in + j * plane, points * plane);
            for (whole i = top < 0 ? -top : 0; i < t->side && top + i < maps.height; i++) {
                whole row = ((at.sample * maps.height + top + i) * maps.width + left) * maps.channels + first + c;
                collect(t, line, 1, half + points * i, 1);
                UNROLL for (int j = 0; j < t->side; j++)
                    if ((size_t)(left + j) < (size_t)maps.width) {
                        float *to = maps.values + row + j * maps.channels;
                        if (overlap && ((i < overlap && at.top) || (j < overlap && at.left))) line[j] += AT(to);
                        AT(to) = line[j];
                    }
            }
        }
}

/* The weight is rows x taps x columns. */
INLINE void spread_filters(const Transform *t, Planes planes, const float *weight, whole rows, whole columns) {
    const whole plane = planes.size / LANES, tap = columns / LANES, points = t->points, side = t->side;
    for (whole row = 0; row < rows; row++)
        for (whole c = 0; c < columns; c += LANES) {
            vector half[MOST_POINTS * MOST_POINTS], *out = (vector *)(planes.values + row * planes.columns + c);
            const vector *in = (const vector *)(weight + row * side * side * columns + c);
            UNROLL for (int i = 0; i < side; i++) spread(t, half + points * i, 1, in + side * i * tap, tap);
            ROLLED for (int j = 0; j < points; j++) spread(t, out + j * plane, points * plane, half + j, points);
        }
}

INLINE void collect_filters(const Transform *t, Planes planes, float *weight, whole rows, whole columns) {
    const whole plane = planes.size / LANES, tap = columns / LANES, points = t->points, side = t->side;
    for (whole row = 0; row < rows; row++)
        for (whole c = 0; c < columns; c += LANES) {
            vector half[MOST_POINTS * MOST_POINTS], *out = (vector *)(weight + row * side * side * columns + c);
            const vector *in = (const vector *)(planes.values + row * planes.columns + c);
            ROLLED for (int j = 0; j < points; j++) collect(t, half + j, points, in + j * plane, points * plane);
            UNROLL for (int i = 0; i < side; i++) collect(t, out + side * i * tap, tap, half + points * i, 1);
        }
}

/* c = a b at each point, or with a transposed. */
static void multiply_planes(Product p, Planes c, Planes a, int is_transposed, Planes b, Ahead one, Ahead other) {
    p.a_row_stride = is_transposed ? 1 : a.columns, p.a_depth_stride = is_transposed ? a.columns : 1;
    p.b_depth_stride = b.columns, p.c_row_stride = c.columns;
    for (whole i = 0; i < c.count; i++) {
        p.a = a.values + i * a.size, p.b = b.values + i * b.size, p.c = c.values + i * c.size;
        fetch_part(&other);
        if (p.columns < 2 * LANES) fetch_part(&one);
        p.ahead = &one;
        multiply(p);
    }
}

/* The weights of the slab that begins at this channel, if there is one. */
static Ahead slab_ahead(Window s, whole filters, const float *weight, whole channel) {
    if (channel >= s.channels) return (Ahead){0};
    whole slab = least(channels_at_once(s, filters), s.channels - channel);
    whole size = s.kernel_height * s.kernel_width * filters;
    return plan_ahead(weight + channel * size, slab * size, count_points(s));
}

INLINE int forward_by(const Scheme *scheme, Window s, Maps x, const float *weight, Maps y) {
    const whole filters = y.channels, points = count_points(s), taps = s.kernel_height * s.kernel_width;
    const whole most = channels_at_once(s, filters), rows = tiles_at_once(s, filters);
    const whole sizes = plane_size(rows, most) + plane_size(rows, filters) + plane_size(most, filters);
    float *memory = reserve(points * sizes), *left = memory;
    if (!memory) return 0;
    Planes inputs = take_planes(&left, points, rows, most), outputs = take_planes(&left, points, rows, filters);
    Planes factors = take_planes(&left, points, most, filters);
    for (Chunk tiles = chunk_from(s, filters, 0), next; tiles.count; tiles = next) {
        next = chunk_from(s, filters, tiles.first + tiles.count);
        for (whole c = 0; c < s.channels; c += most) {
            const whole slab = least(most, s.channels - c), is_last = c + slab == s.channels;
            if (!tiles.first || most < s.channels)
                spread_filters(&scheme->taps, factors, weight + c * taps * filters, slab, filters);
            spread_tiles(&scheme->inputs, s, tiles, inputs, x, c, slab);
            Ahead one = is_last ? rows_ahead(s, x, next) : slab_ahead(s, filters, weight, c + most);
            Ahead other = is_last ? rows_ahead(s, y, tiles) : (Ahead){0};
            Product p = {tiles.count, slab, filters, .adds = c > 0};
            multiply_planes(p, outputs, inputs, 0, factors, one, other);
        }
        collect_tiles(&scheme->outputs, s, tiles, outputs, y, 0, filters);
    }
    free(memory);
    return 1;
}

INLINE int backward_by(const Scheme *scheme, Window s, Maps x, const float *weight, Maps dy, Maps dx,
                       Gradient dweight) {
    const whole filters = dy.channels, points = count_points(s), taps = s.kernel_height * s.kernel_width;
    const whole most = channels_at_once(s, filters), rows = tiles_at_once(s, filters);
    const whole sizes = plane_size(rows, most) + plane_size(rows, filters) + 2 * plane_size(most, filters);
    const int is_one_chunk = rows == count_tiles(s);
    float *memory = reserve(points * sizes + taps * most * filters), *left = memory;
    if (!memory) return 0;
    Planes inputs = take_planes(&left, points, rows, most), outputs = take_planes(&left, points, rows, filters);
    Planes factors = take_planes(&left, points, filters, most), sums = take_planes(&left, points, most, filters);
    if (is_one_chunk) sums.values = factors.values; /* They are then needed one after the other. */
    float *of_slab = left;
    for (whole c = 0; c < s.channels; c += most) {
        const whole slab = least(most, s.channels - c), start = c * taps * filters;
        for (whole t = 0; dx.values && t < taps; t++)
            transpose(slab, filters, weight + start + t * filters, taps * filters, of_slab + t * slab, taps * slab);
        if (dx.values) spread_filters(&scheme->taps, factors, of_slab, filters, slab);
        for (Chunk tiles = chunk_from(s, filters, 0), next; tiles.count; tiles = next) {
            next = chunk_from(s, filters, tiles.first + tiles.count);
            if (!c || !is_one_chunk) spread_tiles(&scheme->outputs, s, tiles, outputs, dy, 0, filters);
            if (dx.values) {
                Ahead one = c ? (Ahead){0} : rows_ahead(s, dx, tiles);
                Ahead other = c || !dweight.to ? (Ahead){0} : rows_ahead(s, x, tiles);
                multiply_planes((Product){tiles.count, filters, slab}, inputs, outputs, 0, factors, one, other);
                collect_tiles(&scheme->inputs, s, tiles, inputs, dx, c, slab);
            }
            if (!dweight.to) continue;
            spread_tiles(&scheme->inputs, s, tiles, inputs, x, c, slab);
            Ahead ahead = next.count ? rows_ahead(s, dy, next) : slab_ahead(s, filters, weight, c + most);
            Product p = {slab, tiles.count, filters, .adds = tiles.first > 0};
            multiply_planes(p, sums, inputs, 1, outputs, ahead, (Ahead){0});
        }
        if (!dweight.to) continue;
        collect_filters(&scheme->taps, sums, of_slab, slab, filters);
        deliver(dweight, start, of_slab, slab * taps * filters);
    }
    free(memory);
    return 1;
}

TUNED int winograd_forward(Window s, whole filters, const float *x, const float *weight, float *y) {
    Maps inputs = inputs_of(s, x), outputs = outputs_of(s, filters, y);
    if (s.kernel_width == 3) return forward_by(&THREE_TAPS, s, inputs, weight, outputs);
    return forward_by(&FIVE_TAPS, s, inputs, weight, outputs);
}

TUNED int winograd_backward(Window s, whole filters, const float *x, const float *weight, const float *dy, float *dx,
                            Gradient dweight) {
    Maps inputs = inputs_of(s, x), doutputs = outputs_of(s, filters, dy), dinputs = inputs_of(s, dx);
    if (s.kernel_width == 3) return backward_by(&THREE_TAPS, s, inputs, weight, doutputs, dinputs, dweight);
    return backward_by(&FIVE_TAPS, s, inputs, weight, doutputs, dinputs, dweight);
}
