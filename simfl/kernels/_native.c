/* The kernels with eight lanes: for AVX2, and for processors other than x86. */

#define LANES 8
#include "module.c"

PyMODINIT_FUNC PyInit__native(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return PyErr_Format(PyExc_ImportError, "this processor lacks AVX2 or FMA");
#endif
    return PyModule_Create(&definition);
}
