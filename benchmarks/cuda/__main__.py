"""Builds the CUDA kernels, compares them with the NumPy oracle, times them and runs compute-sanitizer.

Exits with 1 if any step fails or cannot run. A kernel that is merely slow is marked in the table.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from . import cases, timing
from .build import build_for_emulator, build_for_gpu
from .reference import difference, expected
from .runner import Call, RunnerError, run

SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
TARGET_SPEEDUP = 2


def compare(command: Sequence[str | Path], calls: Sequence[Call]) -> list[str]:
    answers, _ = run(command, calls)
    pairs = zip(calls, answers, strict=True)
    return [fault for call, answer in pairs if (fault := difference(call, answer.outputs, expected(call)))]


def sanitize(runner: Path, tool: str, out: Path) -> list[str]:
    log = out / f"{tool}.log"
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--log-file", str(log)]
    try:
        return compare([*command, runner], cases.small_cases())
    except RunnerError as error:
        return [str(error), *(log.read_text().splitlines()[:5] if log.exists() else [])]


def benchmark(runner: Path, rehearse: bool, rows: list[dict[str, Any]]) -> list[str]:
    shapes, repeats, device = ([(1, 40, 8, 0.9)], 1, "cpu") if rehearse else (timing.SHAPES, 15, "cuda")
    bandwidth = timing.copy_bandwidth(runner, 2**10 if rehearse else 2**28)
    print(f"A copy moves {bandwidth / 1e6:.0f} GB/s", flush=True)
    for shape in shapes:
        for call in timing.workloads(runner, *shape):
            row = timing.measure(runner, call, repeats, bandwidth, device)
            rows.append({"clouds": f"{shape[0]}x{shape[1]}", **row})
    faults = [row["fault"] for row in rows if row["fault"]]
    return faults + sorted({f"PyTorch: {row['pytorch_error']}" for row in rows if "pytorch_error" in row})


def table(rows: Sequence[dict[str, Any]]) -> str:
    formats = dict.fromkeys(("ours", "deterministic", "textbook", "pytorch"), ".4f")
    formats |= {"bandwidth": ".0%", "speedup": ".1f"}
    lines = [f"{'milliseconds':30}" + "".join(f"{name:>14}" for name in formats)]
    for row in rows:
        cells = "".join(f"{format(row[name], spec) if name in row else '-':>14}" for name, spec in formats.items())
        slow = f"  under {TARGET_SPEEDUP}x" if row.get("speedup", TARGET_SPEEDUP) < TARGET_SPEEDUP else ""
        lines.append(f"{row['clouds']:10}{row['op']:20}{cells}{slow}")
    return "\n".join(lines)


def describe_machine() -> str:
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return "no nvidia-smi"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/cuda"), help="for report.json and the logs")
    parser.add_argument("--arch", default="native", help="nvcc's -arch (default: this machine's GPU)")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes on the emulator, with no GPU")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    machine = "emulator: these are not GPU results" if options.rehearse else describe_machine()
    report: dict[str, Any] = {"machine": machine, "faults": {}, "timings": []}

    def step(name: str, work: Callable[[], list[str]]) -> None:
        began = time.monotonic()
        try:
            faults = work()
        except (RunnerError, OSError) as error:
            faults = [str(error)]
        report["faults"][name] = faults
        verdict = f"{name}: {'FAILED' if faults else 'passed'} in {time.monotonic() - began:.0f} s"
        print("\n  ".join([verdict, *faults[:8]]), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        if options.rehearse:
            runner = build_for_emulator(Path(folder), ["-D__CUDA_ARCH__=900"])
        else:
            runner = build_for_gpu(Path(folder), options.arch)
        step("small cases", lambda: compare([runner], cases.small_cases()))
        if not options.rehearse:
            step("large cases", lambda: compare([runner], list(cases.large_cases())))
        step("benchmark", lambda: benchmark(runner, options.rehearse, report["timings"]))
        print(table(report["timings"]), flush=True)
        if not options.rehearse:
            with ThreadPoolExecutor() as pool:
                works = [partial(sanitize, runner, tool, options.out) for tool in SANITIZER_TOOLS]
                list(pool.map(step, SANITIZER_TOOLS, works))

    (options.out / "report.json").write_text(json.dumps(report, indent=1))
    failed = [name for name, faults in report["faults"].items() if faults]
    print(f"{'FAILED: ' + ', '.join(failed) if failed else 'All passed'} ({machine})")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
