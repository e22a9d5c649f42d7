"""Builds the op library with CMake. Everything else about the package is in pyproject.toml."""

import os
import shlex
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

LIBRARY = "_pointnet2_ops_tf" + "_".join(version("tensorflow").split(".")[:2])


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        # Always afresh: each install has its own copy of TensorFlow's headers, under a new path.
        with tempfile.TemporaryDirectory() as folder:
            options = [
                f"-DPython_EXECUTABLE={sys.executable}",
                *shlex.split(os.environ.get("CMAKE_ARGS", "")),
            ]
            self.spawn(["cmake", "-S", str(Path(__file__).parent), "-B", folder, "-G", "Ninja", *options])
            self.spawn(["cmake", "--build", folder])
            target = Path(self.get_ext_fullpath(extension.name))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(folder, f"{LIBRARY}.so"), target)


def has_compiler() -> bool:
    names = shlex.split(os.environ.get("CXX", ""))[:1] or ["c++", "g++", "clang++"]
    return sys.platform != "win32" and any(shutil.which(name) for name in names)


# With no compiler the package installs without the library and runs the portable ops.
setup(ext_modules=[Extension(LIBRARY, [])] if has_compiler() else [], cmdclass={"build_ext": CMakeBuild})
