/* The Python binding. Each function takes whole numbers: its shape's fields, then its tensors' addresses.
 * autograd.py, the only caller, makes sure that those agree. */

#include <Python.h>

#include "kernels.h"

#define P(index) ((void *)n[index])
#define BLOCK (Block){n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9]}
#define SQUARE (Square){n[0], n[1], n[2], n[3], n[4]}
#define DENSE (Dense){n[0], n[1], n[2], n[3]}

#define BIND(name, count, ...)                                                                  \
    static PyObject *bound_##name(PyObject *module, PyObject *const *arguments, Py_ssize_t given) { \
        Py_ssize_t n[count];                                                                    \
        if (given != count) return PyErr_Format(PyExc_TypeError, "expected %d arguments", count); \
        for (int i = 0; i < count; i++)                                                         \
            if ((n[i] = PyLong_AsSsize_t(arguments[i])) == -1 && PyErr_Occurred()) return NULL; \
        return name(__VA_ARGS__) ? Py_NewRef(Py_None) : PyErr_NoMemory();                       \
    }
#define ENTRY(name) {#name, (PyCFunction)(void (*)(void))bound_##name, METH_FASTCALL, NULL}

BIND(block_forward, 15, BLOCK, P(10), P(11), P(12), P(13), P(14))
BIND(block_backward, 17, BLOCK, P(10), P(11), P(12), P(13), P(14), P(15), P(16))
BIND(dense_forward, 8, DENSE, P(4), P(5), P(6), P(7))
BIND(dense_backward, 11, DENSE, P(4), P(5), P(6), P(7), P(8), P(9), P(10))
BIND(winograd_forward, 8, SQUARE, P(5), P(6), P(7))
BIND(winograd_filter_gradient, 8, SQUARE, P(5), P(6), P(7))

static PyMethodDef functions[] = {
    ENTRY(block_forward), ENTRY(block_backward), ENTRY(dense_forward), ENTRY(dense_backward),
    ENTRY(winograd_forward), ENTRY(winograd_filter_gradient), {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, functions};

PyMODINIT_FUNC PyInit__native(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return PyErr_Format(PyExc_ImportError, "this processor lacks AVX2 or FMA");
#endif
    return PyModule_Create(&definition);
}
