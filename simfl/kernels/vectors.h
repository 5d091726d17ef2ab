/* Vectors of LANES floats in the notation that GCC and Clang share, and what all the kernels need.
 *
 * No sum runs across lanes, so the number of lanes does not change a result. Each kernel returns 0 if memory ran out.
 */

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#if LANES == 16
#define TUNED static __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,avx2,fma")))
#else
#define TUNED static __attribute__((target("avx2,fma")))
#endif
/* Keeps a value in a register, here and now. Where the sums fill the registers, any reordering spills one. */
#define PIN(value) __asm__ volatile("" : "+v"(value))
#else
#define TUNED static
#define PIN(value)
#endif
/* The compiler then knows nothing of an integer or a pointer, and cannot derive others that would be spilled. */
#define HIDE(value) __asm__("" : "+r"(value))
/* Loop bounds that are constant at the call then unroll, which keeps the sums in registers. */
#define INLINE TUNED inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1") /* Where unrolling would need more addresses than there are registers. */
#define MOST_SUMS (LANES == 16 ? 24 : 12) /* Three quarters of the registers. */

typedef ptrdiff_t whole;
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int mask __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(pointer) (*(vector *)(pointer))
#define ALL(value) ((float)(value) - (vector){0})
#define WHERE(condition, yes, no) (((condition) & (mask)(yes)) | (~(condition) & (mask)(no)))
#define UNLESS(condition, value) ((vector)((mask)(value) & ~(condition)))
#define RELU(value) UNLESS((value) <= 0, value) /* As in PyTorch, NaN passes. */
#define BEATS(value, best) (((value) > (best)) | ((value) != (value))) /* In a pool, so does NaN. */

/* Rounded once. Left to itself, the compiler may fuse either product of a sum, and another one in each build. */
INLINE vector multiply_add(vector one, vector other, vector sum) {
#if LANES == 16
    return _mm512_fmadd_ps(one, other, sum);
#elif defined __x86_64__
    return _mm256_fmadd_ps(one, other, sum);
#else
    return one * other + sum;
#endif
}

/* The first `count` lanes alone, for the end of a row. */

INLINE vector load_part(const float *from, int count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif defined __x86_64__
    return _mm256_maskload_ps(from, (__m256i)((mask){0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
    vector value = {0};
    memcpy(&value, from, count * sizeof(float));
    return value;
#endif
}

INLINE void store_part(float *to, vector value, int count) {
#if LANES == 16
    _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#else
    memcpy(to, &value, count * sizeof(float));
#endif
}

static inline whole least(whole one, whole other) { return one < other ? one : other; }

static inline whole parts_of(whole count, whole size) { return (count + size - 1) / size; }

/* The size of the next part, if what is left is to be cut evenly into parts of at most `most`. */
static inline whole even_part(whole left, whole most) {
    return left <= most ? left : parts_of(left, parts_of(left, most));
}

static inline void *reserve(size_t floats) { return aligned_alloc(64, (floats * sizeof(float) / 64 + 1) * 64); }

static inline void *zeros(size_t floats) {
    void *memory = reserve(floats);
    return memory ? memset(memory, 0, floats * sizeof(float)) : NULL;
}

/* Memory that is needed next. It is fetched in so many parts, between which there is arithmetic to hide the wait. */
typedef struct {
    const float *next, *end;
    whole part;
} Ahead;

static inline Ahead plan_ahead(const float *start, whole floats, whole parts) {
    return (Ahead){start, start + floats, parts_of(floats, 16 * parts)};
}

static inline void fetch_part(Ahead *ahead) {
    for (whole line = 0; line < ahead->part && ahead->next < ahead->end; line++, ahead->next += 16)
        __builtin_prefetch(ahead->next, 0, 2);
}

/* Where a parameter's gradient goes: nowhere if `to` is NULL, and into `to` if the rate is 0. With a rate, `to` is the
 * parameter, which takes its step of SGD while it is in the cache. */
typedef struct {
    float *to;
    float rate;
} Gradient;

INLINE void deliver(Gradient gradient, whole offset, const float *restrict values, whole count) {
    float *restrict to = gradient.to + offset;
    if (!gradient.rate) memcpy(to, values, count * sizeof(float));
    else
        for (whole i = 0; i < count; i++) to[i] -= gradient.rate * values[i];
}
