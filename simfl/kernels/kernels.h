/* Eight-lane vectors in the notation that GCC and Clang share, and the kernels' interface. */

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define LANES 8
#define TILE_COLUMNS (2 * LANES)

#ifdef __x86_64__
#define TUNED __attribute__((target("avx2,fma")))
/* Keeps a value in a register, here and now. With only sixteen, any reordering spills a sum. */
#define PIN(value) __asm__ volatile("" : "+x"(value))
#else
#define TUNED
#define PIN(value)
#endif
/* Loop bounds that are constant at the call then unroll, which keeps the sums in registers. */
#define INLINE static inline __attribute__((always_inline)) TUNED
#define UNROLL _Pragma("GCC unroll 8")

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int mask __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(pointer) (*(vector *)(pointer))
#define WHERE(condition, yes, no) (((condition) & (mask)(yes)) | (~(condition) & (mask)(no)))
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

static inline ptrdiff_t vectors_for(ptrdiff_t count) { return (count + LANES - 1) / LANES; }

static inline float *zeros(size_t count) {
    size_t size = (count * sizeof(float) / 64 + 1) * 64;
    float *memory = aligned_alloc(64, size);
    return memory ? memset(memory, 0, size) : NULL;
}

/* A stride-1 convolution, then a 2x2 max-pool, then optionally ReLU. Tensors are contiguous, N x C x H x W. */
typedef struct {
    ptrdiff_t batch, channels, height, width, filters, kernel_height, kernel_width, pad_y, pad_x, relu;
} Block;

/* A dense layer, then optionally ReLU. It has at least 2 * LANES inputs. */
typedef struct {
    ptrdiff_t batch, inputs, outputs, relu;
} Dense;

/* A 3x3 convolution with a padding of 1. Tensors have channels last, in multiples of TILE_COLUMNS, and the
 * filters are transformed: 36 x channels x filters. */
typedef struct {
    ptrdiff_t batch, channels, height, width, filters;
} Square;

/* Each returns 0 if memory ran out. The bias, `winners` in the forward pass, and any gradient may be NULL. */
int block_forward(Block s, const float *x, const float *weight, const float *bias, float *y, int *winners);
int block_backward(Block s, const float *x, const float *weight, const int *winners, const float *dy, float *dx,
                   float *dweight, float *dbias);
int dense_forward(Dense s, const float *x, const float *weight, const float *bias, float *y);
int dense_backward(Dense s, const float *x, const float *weight, const float *y, const float *dy, float *dx,
                   float *dweight, float *dbias);
int winograd_forward(Square s, const float *x, const float *filters, float *y);
int winograd_filter_gradient(Square s, const float *x, const float *dy, float *dfilters);

typedef struct {
    const float *values;
    ptrdiff_t row_stride, column_stride;
} Matrix;

/* c = a b, or with `adds`, c += a b. b and c are contiguous, and at least TILE_COLUMNS wide. The last tile steps
 * back and overlaps, so to add, they must be a whole number of tiles wide. */
void multiply(float *c, Matrix a, const float *b, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns, int adds);

/* to[column][row] = from[row][column], for any values of four bytes. */
void transpose(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride, ptrdiff_t rows,
               ptrdiff_t columns);
