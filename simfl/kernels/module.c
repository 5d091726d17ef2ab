/* The Python binding. Each function takes numbers: its shape's fields, and then its tensors' addresses. A gradient is
 * an address and a rate. The stages, which are the only callers, make sure that those agree. */

#include <Python.h>

#include "vectors.h"

#include "transpose.c"
#include "multiply.c"
#include "block_forward.c"
#include "block_backward.c"
#include "dense.c"
#include "direct.c"
#include "norm.c"
#include "pool.c"
#include "winograd_transforms.c"
#include "winograd.c"

typedef union {
    whole integer;
    double real;
} Number;

static int read_numbers(Number *numbers, whole count, PyObject *const *arguments, whole given) {
    if (given != count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments", count), 0;
    for (whole i = 0; i < count; i++)
        if (PyFloat_Check(arguments[i])) numbers[i].real = PyFloat_AS_DOUBLE(arguments[i]);
        else numbers[i].integer = PyLong_AsSsize_t(arguments[i]);
    return !PyErr_Occurred();
}

#define N(index) n[index].integer
#define P(index) ((void *)N(index))
#define GRADIENT(index) (Gradient){P(index), n[index + 1].real}
#define BLOCK (Block){N(0), N(1), N(2), N(3), N(4), N(5), N(6), N(7), N(8), N(9)}
#define DENSE (Dense){N(0), N(1), N(2), N(3)}
#define NORM (Norm){N(0), N(1), N(2), N(3)}
#define WINDOW (Window){N(0), N(1), N(2), N(3), N(4), N(5), N(6), N(7), N(8), N(9), N(10), N(11)}

#define KERNELS(EACH)                                                                       \
    EACH(block_forward, 15, BLOCK, P(10), P(11), P(12), P(13), P(14))                       \
    EACH(block_backward, 19, BLOCK, P(10), P(11), P(12), P(13), P(14), GRADIENT(15), GRADIENT(17)) \
    EACH(dense_forward, 8, DENSE, P(4), P(5), P(6), P(7))                                   \
    EACH(dense_backward, 13, DENSE, P(4), P(5), P(6), P(7), P(8), GRADIENT(9), GRADIENT(11)) \
    EACH(direct_forward, 16, WINDOW, N(12), P(13), P(14), P(15))                            \
    EACH(direct_backward, 19, WINDOW, N(12), P(13), P(14), P(15), P(16), GRADIENT(17))      \
    EACH(norm_forward, 14, NORM, n[4].real, n[5].real, P(6), P(7), P(8), P(9), P(10), P(11), P(12), P(13)) \
    EACH(norm_backward, 15, NORM, P(4), P(5), P(6), P(7), P(8), P(9), P(10), GRADIENT(11), GRADIENT(13)) \
    EACH(pool_forward, 15, WINDOW, P(12), P(13), P(14))                                     \
    EACH(pool_backward, 15, WINDOW, P(12), P(13), P(14))                                    \
    EACH(transpose, 6, N(0), N(1), P(2), N(3), P(4), N(5))                                  \
    EACH(winograd_forward, 16, WINDOW, N(12), P(13), P(14), P(15))                          \
    EACH(winograd_backward, 19, WINDOW, N(12), P(13), P(14), P(15), P(16), GRADIENT(17))

#define BIND(name, count, ...)                                                                      \
    static PyObject *bound_##name(PyObject *module, PyObject *const *arguments, Py_ssize_t given) { \
        Number n[count];                                                                            \
        if (!read_numbers(n, count, arguments, given)) return NULL;                                 \
        return name(__VA_ARGS__) ? Py_NewRef(Py_None) : PyErr_NoMemory();                           \
    }
#define ENTRY(name, ...) {#name, (PyCFunction)(void (*)(void))bound_##name, METH_FASTCALL, NULL},

KERNELS(BIND)
static PyMethodDef functions[] = {KERNELS(ENTRY){NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kernels", NULL, 0, functions};
