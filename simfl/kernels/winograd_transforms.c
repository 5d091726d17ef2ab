/* The transforms of Winograd's F(4, 3) and F(4, 5), along one axis (Lavin and Gray, 2016).
 *
 * Each is a matrix with a row for each point: 0, then 1 and -1, 2 and -2, for F(4, 5) also 1/2 and -1/2, and infinity.
 * The row of a negative point is its partner's, with every second sign changed. */

#define TILE 4 /* The side of a tile of outputs. */
#define MOST_POINTS 8

typedef struct {
    int points, side;
    float at_zero[MOST_POINTS], at_pairs[3][MOST_POINTS], at_infinity[MOST_POINTS];
} Transform;

typedef struct {
    Transform inputs, outputs, taps;
} Scheme;

static const Scheme THREE_TAPS = {
    .inputs = {6, 6, {4, 0, -5, 0, 1}, {{0, -4, -4, 1, 1}, {0, -2, -1, 2, 1}}, {0, 4, 0, -5, 0, 1}},
    .outputs = {6, TILE, {1}, {{1, 1, 1, 1}, {1, 2, 4, 8}}, {0, 0, 0, 1}},
    .taps = {6, 3, {1. / 4}, {{-1. / 6, -1. / 6, -1. / 6}, {1. / 24, 2. / 24, 4. / 24}}, {0, 0, 1}},
};

static const Scheme FIVE_TAPS = {
    .inputs = {8, 8, {1, 0, -5.25, 0, 5.25, 0, -1},
               {{0, 1, 1, -4.25, -4.25, 1, 1}, {0, .5, .25, -2.5, -1.25, 2, 1}, {0, 2, 4, -2.5, -5, .5, 1}},
               {0, -1, 0, 5.25, 0, -5.25, 0, 1}},
    .outputs = {8, TILE, {1}, {{1, 1, 1, 1}, {1, 2, 4, 8}, {1, .5, .25, .125}}, {0, 0, 0, 1}},
    .taps = {8, 5, {1},
             {{-2. / 9, -2. / 9, -2. / 9, -2. / 9, -2. / 9},
              {1. / 90, 2. / 90, 4. / 90, 8. / 90, 16. / 90},
              {32. / 45, 16. / 45, 8. / 45, 4. / 45, 2. / 45}},
             {0, 0, 0, 0, 1}},
};

/* Of every `step`th term from the `first`. The factors are known to the compiler, so a 0 or a 1 costs no product. */
INLINE vector weighted_sum(const float *factors, const vector *terms, int first, int count, int step) {
    vector sum = ALL(-0.f); /* Unlike 0, this changes no sum, so the compiler drops it. */
    UNROLL for (int i = first; i < count; i += step)
        if (factors[i] == 1) sum += terms[i];
    UNROLL for (int i = first; i < count; i += step)
        if (factors[i] != 1 && factors[i] != 0) sum = multiply_add(ALL(factors[i]), terms[i], sum);
    return sum;
}

/* From a side's values in[0], in[step], ... to the points' values out[0], out[out_step], ... */
INLINE void spread(const Transform *t, vector *out, whole out_step, const vector *in, whole step) {
    vector terms[MOST_POINTS];
    UNROLL for (int i = 0; i < t->side; i++) terms[i] = in[i * step];
    out[0] = weighted_sum(t->at_zero, terms, 0, t->side, 1);
    UNROLL for (int pair = 0; pair < t->points / 2 - 1; pair++) {
        vector even = weighted_sum(t->at_pairs[pair], terms, 0, t->side, 2);
        vector odd = weighted_sum(t->at_pairs[pair], terms, 1, t->side, 2);
        out[(2 * pair + 1) * out_step] = even + odd, out[(2 * pair + 2) * out_step] = even - odd;
    }
    out[(t->points - 1) * out_step] = weighted_sum(t->at_infinity, terms, 0, t->side, 1);
}

/* The transpose of `spread`. */
INLINE void collect(const Transform *t, vector *out, whole out_step, const vector *in, whole step) {
    const int pairs = t->points / 2 - 1;
    vector terms[2][5]; /* For the even places and for the odd ones: the pairs', 0's and infinity's. */
    UNROLL for (int pair = 0; pair < pairs; pair++) {
        vector positive = in[(2 * pair + 1) * step], negative = in[(2 * pair + 2) * step];
        terms[0][pair] = positive + negative, terms[1][pair] = positive - negative;
    }
    terms[0][pairs] = terms[1][pairs] = in[0];
    terms[0][pairs + 1] = terms[1][pairs + 1] = in[(t->points - 1) * step];
    UNROLL for (int i = 0; i < t->side; i++) {
        float factors[5];
        UNROLL for (int pair = 0; pair < pairs; pair++) factors[pair] = t->at_pairs[pair][i];
        factors[pairs] = t->at_zero[i], factors[pairs + 1] = t->at_infinity[i];
        out[i * out_step] = weighted_sum(factors, terms[i % 2], 0, pairs + 2, 1);
    }
}
