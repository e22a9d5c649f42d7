"""Compiles tf_ops/testing/runner.cc with the kernels, for a GPU or for the emulator."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
TF_OPS = ROOT / "tf_ops"
EMULATOR = TF_OPS / "testing/emulator"
SOURCES = [*sorted(TF_OPS.glob("*/*.cu")), TF_OPS / "testing/runner.cc"]
CXX = [os.environ.get("CXX", "g++"), "-std=c++20", "-ffp-contract=off", "-fPIE", f"-I{ROOT}"]


def compile_all(command: Sequence[str], sources: Sequence[Path], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)

    def compile_one(source: Path) -> Path:
        target = folder / f"{source.name}.o"
        subprocess.run([*command, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def build_for_gpu(folder: Path, architecture: str) -> Path:
    nvcc = [os.environ.get("CUDACXX", "nvcc"), f"-arch={architecture}", "-Wno-deprecated-gpu-targets"]
    flags = ["-std=c++17", "-O3", "--ftz=true", "-lineinfo", f"-I{ROOT}"]
    objects = compile_all([*nvcc, *flags], SOURCES, folder)
    subprocess.run([*nvcc, *objects, "-o", folder / "runner"], check=True)
    return folder / "runner"


def build_for_emulator(folder: Path, flags: Sequence[str]) -> Path:
    """`flags` define __CUDA_ARCH__ and may add sanitizers."""
    command = [*CXX, "-g1", "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas", f"-I{EMULATOR}", *flags]
    objects = compile_all([*command, "-x", "c++"], SOURCES, folder)
    objects += compile_all([*CXX, "-O2"], [EMULATOR / "scheduler.cc"], folder)
    subprocess.run([*command, "-pie", *objects, "-o", folder / "runner"], check=True)
    return folder / "runner"
