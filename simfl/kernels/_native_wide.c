/* The kernels with sixteen lanes, for AVX-512. */

#define LANES 16
#include "module.c"

PyMODINIT_FUNC PyInit__native_wide(void) {
    if (!__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512bw"))
        return PyErr_Format(PyExc_ImportError, "this processor lacks AVX-512");
    return PyModule_Create(&definition);
}
