"""Builds the extension. Everything else is in pyproject.toml."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# Each instruction set names its own target in a pragma, so no flag here picks a CPU. These follow
# the user's CFLAGS, and so undo -ffast-math. Full debug information would double the build time.
FLAGS = (
    ["/std:c11"]
    if sys.platform == "win32"
    else ["-std=c11", "-O3", "-g1", "-fvisibility=hidden", "-fno-fast-math", "-fno-trapping-math"]
)


class ParallelBuild(build_ext):
    """Compiles an extension's files side by side, where setuptools would take them in turn."""

    def build_extensions(self):
        compile_in_turn = self.compiler.compile

        def compile_side_by_side(sources, **options):
            compile_in_turn([], **options)  # MSVC sets itself up on the first call
            slowest_first = sorted(sources, key=lambda name: not re.search("_core|vector", name))
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                jobs = [pool.submit(compile_in_turn, [name], **options) for name in slowest_first]
            return [path for job in jobs for path in job.result()]

        self.compiler.compile = compile_side_by_side
        super().build_extensions()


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
    cmdclass={"build_ext": ParallelBuild},
    ext_modules=cythonize([core, hex_lines], build_dir="build"),
)
