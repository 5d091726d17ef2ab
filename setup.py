"""The one thing that setup.cfg cannot declare: the optional C extension."""

from pathlib import Path

from setuptools import Extension, setup

kernels = Extension(
    "simfl.kernels._native",
    sources=sorted(path.as_posix() for path in Path("simfl/kernels").glob("*.c")),
    depends=["simfl/kernels/kernels.h"],
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
    optional=True,  # Without a compiler, simfl installs all the same and uses PyTorch's kernels.
)
setup(ext_modules=[kernels])
