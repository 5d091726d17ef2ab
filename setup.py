"""The one thing that setup.cfg cannot declare: the optional C extensions."""

import platform
from pathlib import Path

from setuptools import Extension, setup

builds = ["_native", "_native_wide"] if platform.machine() == "x86_64" else ["_native"]
kernels = [
    Extension(
        f"simfl.kernels.{build}",
        sources=[f"simfl/kernels/{build}.c"],  # It includes the others.
        depends=sorted(path.as_posix() for path in Path("simfl/kernels").glob("*.[ch]")),
        extra_compile_args=["-O3", "-g0", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
        optional=True,  # Without a compiler, simfl installs all the same and uses PyTorch's kernels.
    )
    for build in builds
]
setup(ext_modules=kernels)
