/* A sum of matrix products, on operands as they lie. At these sizes a BLAS call would spend its time on copies. */

#define TILE_ROWS 8
#define TILE_VECTORS (MOST_SUMS / 6)

typedef struct {
    whole a, b;
} Term;

/* c = the sum over the terms of (a + term.a)(b + term.b), or unless `adds` is 0, c += adds times that.
 * Without terms, it is a b. */
typedef struct {
    whole rows, depth, columns;
    const float *a, *b;
    float *c;
    whole a_row_stride, a_depth_stride, b_depth_stride, c_row_stride;
    const Term *terms;
    whole term_count;
    float adds;
    Ahead *ahead; /* If given, a line of it is fetched at each step. */
} Product;

/* `lanes` is less than LANES for the last few columns, which are one vector wide. */
INLINE void multiply_tile(int rows, int vectors, int lanes, const Product *p, whole top, whole left) {
    vector sums[TILE_ROWS][TILE_VECTORS];
    float *c = p->c + top * p->c_row_stride + left;
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) sums[row][v] = (vector){0};
    const whole a_stride = p->a_depth_stride, b_stride = p->b_depth_stride;
    whole row_bytes = p->a_row_stride * sizeof(float);
    const float *next = p->ahead->next, *end = p->ahead->end;
    for (const Term *term = p->terms; term < p->terms + p->term_count; term++) {
        /* An address can be a register plus 0, 1 or 2 times another, so one pointer serves three rows. */
        const float *a[(TILE_ROWS + 2) / 3], *b = p->b + term->b + left;
        UNROLL for (int row = 0; row < rows; row += 3) a[row / 3] = p->a + term->a + (top + row) * p->a_row_stride;
        for (whole k = p->depth; k > 0; k--, b += b_stride) {
            vector values[TILE_VECTORS];
            if (vectors > 1 && next < end) __builtin_prefetch(next, 0, 2), next += 16;
            UNROLL for (int v = 0; v < vectors; v++) {
                values[v] = lanes < LANES ? load_part(b, lanes) : AT(b + v * LANES);
                PIN(values[v]);
            }
            HIDE(row_bytes);
            UNROLL for (int row = 0; row < rows; row++) {
                float factor = *(const float *)((const char *)a[row / 3] + row % 3 * row_bytes);
                UNROLL for (int v = 0; v < vectors; v++) sums[row][v] += values[v] * factor;
            }
            UNROLL for (int row = 0; row < rows; row += 3) {
                a[row / 3] += a_stride;
                HIDE(a[row / 3]);
            }
        }
    }
    p->ahead->next = next;
    const whole c_stride = p->c_row_stride;
    const float adds = p->adds;
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) {
            float *to = c + row * c_stride + v * LANES;
            if (adds) sums[row][v] = adds * sums[row][v] + (lanes < LANES ? load_part(to, lanes) : AT(to));
            if (lanes < LANES) store_part(to, sums[row][v], lanes);
            else AT(to) = sums[row][v];
        }
}

INLINE void multiply_columns(int vectors, int lanes, const Product *p, whole left) {
    const int most = least(TILE_ROWS, MOST_SUMS / vectors);
    for (whole top = 0, rows; top < p->rows; top += rows) {
        rows = p->rows - top >= 3 * most ? most : even_part(p->rows - top, most); /* A thin tile is a slow one. */
        UNROLL for (int count = 1; count <= most; count++)
            if (rows == count) multiply_tile(count, vectors, lanes, p, top, left);
    }
}

TUNED __attribute__((noinline)) void multiply(Product p) {
    static const Term whole_matrices = {0, 0};
    if (!p.terms) p.terms = &whole_matrices, p.term_count = 1;
    Ahead nothing = {0};
    if (!p.ahead) p.ahead = &nothing;
    whole left = 0;
    for (whole vectors; p.columns - left >= LANES; left += vectors * LANES) {
        vectors = even_part((p.columns - left) / LANES, TILE_VECTORS);
        UNROLL for (int count = 1; count <= TILE_VECTORS; count++)
            if (vectors == count) multiply_columns(count, LANES, &p, left);
    }
    if (left < p.columns) multiply_columns(1, (p.columns - left) % LANES, &p, left);
}
