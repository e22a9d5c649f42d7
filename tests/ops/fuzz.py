"""Seeded random calls to the raw ops, valid and invalid, under AddressSanitizer and UBSan.

    python -m tests.ops.fuzz BUILD_FOLDER --calls 100000

builds the sanitized library there and runs the calls. A fault's last lines name the seed of its call, which
`--first SEED --calls 1` repeats.
"""

import argparse
import collections
import faulthandler
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SECONDS_TO_A_HANG = 60


def build(folder, *cmake_options):
    configure = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", f"-DPython_EXECUTABLE={sys.executable}"]
    configure += [
        "-DPOINTNET2_SANITIZE=ON",
        "-DPOINTNET2_CUDA=OFF",
        f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={folder}",
    ]
    subprocess.run([*configure, *cmake_options], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)


def run_sanitized(folder, first, calls):
    """Returns what `make_calls` printed."""
    # ASan must load first, and needs the C++ library beside it to follow exceptions.
    runtimes = [
        subprocess.check_output([os.environ.get("CXX", "c++"), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:abort_on_error=1",
        "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
        "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}",
        "CUDA_VISIBLE_DEVICES": "",
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }
    code = f"from tests.ops.fuzz import make_calls; make_calls({first}, {calls})"
    # From the build folder, so that a library in the checkout is not found first.
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    last_line = done.stdout.strip().rpartition("\n")[2]
    if done.returncode:
        raise RuntimeError(f"{done.stderr[:6000]}\nExit code {done.returncode}, at {last_line}")
    return last_line


def make_calls(first, calls):
    from pointnet2_tf.ops import library
    from tests.ops.fuzz_calls import Caller

    loaded, outcomes, seed = library.load(), collections.Counter(), first
    assert Path(loaded.path).parent == Path.cwd()
    while outcomes.total() < calls:
        print(f"seed {seed}", flush=True)
        faulthandler.dump_traceback_later(SECONDS_TO_A_HANG, exit=True)
        with loaded.use_simd_target(loaded.simd_targets[seed % len(loaded.simd_targets)]):
            Caller(loaded.ops, seed, outcomes).call_something()
        seed += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{outcomes['answered']} answered, {outcomes['refused']} refused, on {', '.join(loaded.simd_targets)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    build(options.folder.resolve())
    print(run_sanitized(options.folder.resolve(), options.first, options.calls))
