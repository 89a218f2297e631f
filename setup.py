"""Builds the extension. Everything else is in pyproject.toml."""

import sys
from glob import glob

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Each instruction set names its own target in a pragma, so no flag here picks a CPU.
FLAGS = (
    ["/std:c11"]
    if sys.platform == "win32"
    else ["-std=c11", "-O3", "-fvisibility=hidden", "-fno-trapping-math"]
)

core = Extension(
    "fp8ref._core",
    sources=["fp8ref/_core.pyx", *sorted(glob("csrc/**/*.c", recursive=True))],
    depends=sorted(glob("csrc/**/*.h", recursive=True)),
    include_dirs=["csrc", np.get_include()],
    define_macros=[
        ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
    ],
    extra_compile_args=FLAGS,
)
hex_lines = Extension(
    "fp8ref.verification._hex", ["fp8ref/verification/_hex.pyx"], extra_compile_args=FLAGS
)

setup(
    # The C sources ship inside the package, for users who build them into their own programs.
    packages=[*find_packages(include=["fp8ref*"]), "fp8ref.csrc"],
    package_dir={"fp8ref.csrc": "csrc"},
    include_package_data=False,
    ext_modules=cythonize([core, hex_lines], build_dir="build"),
)
