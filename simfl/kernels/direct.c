/* Any convolution, as sums of matrix products whose rows are the samples at one place of the map. All those rows
 * meet the padding with the same taps, so such taps are skipped: eight in nine on a map of 1x1.
 *
 * Maps have their channels last, and the weight is channels x taps x filters. It is worked through in slabs of a few
 * channels, which stay in the cache. */

#define SLAB_WEIGHTS 65536
#define PLACES_AT_ONCE 16

typedef struct {
    whole batch, channels, height, width, out_height, out_width;
    whole kernel_height, kernel_width, stride_y, stride_x, pad_y, pad_x;
} Window;

/* Which places each tap joins. A place that is padding, or that no window has there, is -1. */
typedef struct {
    whole taps, in_places, out_places, live_taps;
    Term *terms; /* Room for one product's, and the start of the memory. */
    int *sources, *targets; /* Out places x taps, and in places x taps. */
    int *is_live;
} Links;

static Links link_places(Window s) {
    Links l = {s.kernel_height * s.kernel_width, s.height * s.width, s.out_height * s.out_width};
    whole term_count = l.taps + PLACES_AT_ONCE, links = (l.in_places + l.out_places) * l.taps;
    if (!(l.terms = malloc(term_count * sizeof(Term) + (links + l.taps) * sizeof(int)))) return l;
    l.sources = memset(l.terms + term_count, -1, links * sizeof(int));
    l.targets = l.sources + l.out_places * l.taps;
    l.is_live = memset(l.sources + links, 0, l.taps * sizeof(int));
    for (whole place = 0; place < l.out_places; place++) {
        whole top = place / s.out_width * s.stride_y - s.pad_y, left = place % s.out_width * s.stride_x - s.pad_x;
        for (whole y = top, tap = 0; y < top + s.kernel_height; y++)
            for (whole x = left; x < left + s.kernel_width; x++, tap++)
                if (y >= 0 && y < s.height && x >= 0 && x < s.width) {
                    l.sources[place * l.taps + tap] = y * s.width + x;
                    l.targets[(y * s.width + x) * l.taps + tap] = place;
                    l.is_live[tap] = 1;
                }
    }
    for (whole tap = 0; tap < l.taps; tap++) l.live_taps += l.is_live[tap];
    return l;
}

/* Large maps lie far apart, often by a power of two, and then the cache has room for few samples at the same place. */
static whole samples_at_once(Links l) { return l.in_places == 1 ? 512 : l.in_places <= 64 ? 32 : 8; }

static whole slab_channels(Window s, Links l, whole filters) {
    return least(s.channels, 32 * parts_of(SLAB_WEIGHTS, 32 * filters * (l.live_taps ? l.live_taps : 1)));
}

/* The weights of the slab that begins at this channel, unless there is none, or most of its taps are not needed. */
static Ahead taps_ahead(Window s, Links l, whole filters, const float *weight, whole channel) {
    whole slab = least(slab_channels(s, l, filters), s.channels - channel), size = l.taps * filters;
    return slab > 0 && l.live_taps == l.taps ? plan_ahead(weight + channel * size, slab * size, 1) : (Ahead){0};
}

/* For each of the places, p with a term for each tap that links it to one of a. */
static void multiply_places(Product p, Links l, const int *linked, whole places, whole a_place_stride,
                            whole b_tap_stride) {
    const float *a = p.a;
    float *c = p.c;
    p.terms = l.terms;
    for (whole first = 0, batch = p.rows; first < batch; first += p.rows) {
        p.rows = even_part(batch - first, least(48, samples_at_once(l)));
        p.a = a + first * p.a_row_stride;
        for (whole place = 0; place < places; place++) {
            p.c = c + first * p.c_row_stride + place * (p.c_row_stride / places);
            p.term_count = 0;
            for (whole tap = 0; tap < l.taps; tap++) {
                whole other = linked[place * l.taps + tap];
                if (other >= 0) l.terms[p.term_count++] = (Term){other * a_place_stride, tap * b_tap_stride};
            }
            multiply(p);
        }
    }
}

TUNED int direct_forward(Window s, whole filters, const float *x, const float *weight, float *y) {
    Links l = link_places(s);
    if (!l.terms) return 0;
    for (whole first = 0, slab = slab_channels(s, l, filters); first < s.channels; first += slab) {
        Ahead ahead = taps_ahead(s, l, filters, weight, first + slab);
        Product p = {
            s.batch, least(slab, s.channels - first), filters, x + first, weight + first * l.taps * filters, y,
            .a_row_stride = l.in_places * s.channels, .a_depth_stride = 1, .b_depth_stride = l.taps * filters,
            .c_row_stride = l.out_places * filters, .adds = first > 0, .ahead = &ahead,
        };
        multiply_places(p, l, l.sources, l.out_places, s.channels, filters);
    }
    free(l.terms);
    return 1;
}

/* x, the weight and dx begin at the slab's first channel. */
TUNED void pass_slab(Window s, Links l, whole filters, whole slab, const float *weight, const float *dy, float *dx,
                     float *transposed, Ahead *ahead) {
    for (whole tap = 0; tap < l.taps; tap++)
        if (l.is_live[tap])
            transpose(slab, filters, weight + tap * filters, l.taps * filters, transposed + tap * filters * slab, slab);
    Product p = {
        s.batch, filters, slab, dy, transposed, dx,
        .a_row_stride = l.out_places * filters, .a_depth_stride = 1, .b_depth_stride = slab,
        .c_row_stride = l.in_places * s.channels, .ahead = ahead,
    };
    multiply_places(p, l, l.targets, l.in_places, filters, filters * slab);
}

/* The sums are taps x the slab's channels x filters. */
TUNED void sum_slab(Window s, Links l, whole filters, whole slab, const float *x, const float *dy, float *sums) {
    Product p = {
        .rows = slab, .columns = filters, .a_row_stride = 1, .a_depth_stride = l.in_places * s.channels,
        .b_depth_stride = l.out_places * filters, .c_row_stride = filters, .terms = l.terms,
    };
    for (whole sample = 0; sample < s.batch; sample += p.depth) {
        p.depth = even_part(s.batch - sample, samples_at_once(l));
        p.a = x + sample * p.a_depth_stride, p.b = dy + sample * p.b_depth_stride;
        for (whole first = 0; first < l.out_places; first += PLACES_AT_ONCE)
            for (whole tap = 0; tap < l.taps; tap++) {
                p.c = sums + tap * slab * filters, p.adds = sample || first, p.term_count = 0;
                for (whole place = first; place < least(l.out_places, first + PLACES_AT_ONCE); place++) {
                    whole source = l.sources[place * l.taps + tap];
                    if (source >= 0) l.terms[p.term_count++] = (Term){source * s.channels, place * filters};
                }
                if (l.is_live[tap]) multiply(p);
            }
    }
}

TUNED int direct_backward(Window s, whole filters, const float *x, const float *weight, const float *dy, float *dx,
                          Gradient dweight) {
    Links l = link_places(s);
    whole most = slab_channels(s, l, filters);
    float *scratch = l.terms ? reserve(most * l.taps * filters) : NULL;
    for (whole first = 0; scratch && first < s.channels; first += most) {
        whole slab = least(most, s.channels - first), start = first * l.taps * filters;
        Ahead ahead = taps_ahead(s, l, filters, weight, first + slab);
        if (dx) pass_slab(s, l, filters, slab, weight + start, dy, dx + first, scratch, &ahead);
        if (!dweight.to) continue;
        sum_slab(s, l, filters, slab, x + first, dy, scratch);
        for (whole c = 0, at = start; c < slab; c++)
            for (whole tap = 0; tap < l.taps; tap++, at += filters)
                if (l.is_live[tap]) deliver(dweight, at, scratch + (tap * slab + c) * filters, filters);
                else if (!dweight.rate) memset(dweight.to + at, 0, filters * sizeof(float));
    }
    int had_memory = scratch != NULL;
    free(scratch), free(l.terms);
    return had_memory;
}
