"""pointnet2 info"""

import argparse
import dataclasses
import json

from pointnet2_tf.cli import console, options

_TITLES = {
    "version": "pointnet2-tf",
    "python": "Python",
    "tensorflow": "TensorFlow",
    "keras": "Keras",
    "numpy": "NumPy",
    "platform": "Platform",
    "backend": "Backend",
    "library": "Library",
    "library_error": "Library error",
    "simd_target": "SIMD target",
    "simd_targets": "SIMD available",
    "cuda_kernels": "CUDA kernels",
    "gpus": "GPUs",
    "cache_folder": "Cache folder",
}


def add_to(commands: options.Commands) -> None:
    parser = options.command(commands, "info", "print versions, the backend and the devices", run)
    parser.add_argument(
        "--check",
        action="store_true",
        help="compare each GPU with the CPU, or with no GPU the native ops with the portable ones",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if the check finds a mismatch."""
    console.start_tensorflow()
    from pointnet2_tf.experiments.installation import describe_installation
    from pointnet2_tf.ops.self_check import check

    facts = describe_installation()
    if not arguments.json:
        for key, value in facts.items():
            if value is not None:
                print(f"{_TITLES[key]:15} {_text(value)}", flush=True)
    remark, comparisons = check() if arguments.check else (None, [])
    passed = not any(comparison.mismatches for comparison in comparisons)
    if arguments.json:
        checked = {"passed": passed, "remark": remark, "comparisons": [*map(dataclasses.asdict, comparisons)]}
        print(json.dumps(facts | ({"check": checked} if arguments.check else {})))
    elif arguments.check:
        print(f"\n{remark}" if remark else "")
        for each in comparisons:
            verdict = "MISMATCH" if each.mismatches else f"all {each.compared} answers agree"
            print(f"Compared {each.subject} with {each.reference}: {verdict}", *each.mismatches, sep="\n  ")
    return 0 if passed else 1


def _text(value: str | bool | list[str]) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else ", ".join(value) or "none"
