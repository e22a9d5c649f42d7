"""pointnet2 predict"""

import argparse
import collections
import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointnet2_tf.cli import console, options
from pointnet2_tf.errors import InputError
from pointnet2_tf.files import replacing

if TYPE_CHECKING:
    from pointnet2_tf.inference import FileOptions, Predictor

log = logging.getLogger(__name__)

Outcomes = Iterator[dict[str, Any] | InputError]


def add_to(commands: options.Commands) -> None:
    parser = options.command(commands, "predict", "classify files, or label their points", run)
    options.add_model(parser)
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+")
    options.add_input(parser, "the model's")
    parser.add_argument("--category", help="for parts: the kind of shape (default: the name of the file's folder)")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each file")
    parser.add_argument(
        "--out",
        type=Path,
        help="for shapes, a file for the lines; for segmentation, the labelled copy of one input or a folder for "
        "several (default: NAME_labelled in the current folder)",
    )


def run(arguments: argparse.Namespace) -> int:
    """Goes on past a bad file, and then returns 2."""
    model = options.load_model(arguments)
    from pointnet2_tf.inference import FileOptions, Predictor

    metadata = model.metadata
    if arguments.category and metadata.task != "part_seg":
        raise InputError("--category is used only by part_seg models")
    if not (metadata.digits or metadata.nonrigid):
        log.info("Reading the files as %s up", (arguments.up_axis or metadata.up_axis).upper())
    file_options = FileOptions(arguments.up_axis, arguments.columns, arguments.category)
    work = _classify if metadata.task == "cls" else _segment
    failed = False
    with contextlib.ExitStack() as stack:
        output = sys.stdout
        if arguments.out and metadata.task == "cls":
            _refuse_inputs([arguments.out], arguments.files)
            output = stack.enter_context(stack.enter_context(replacing(arguments.out)).open("w", encoding="utf-8"))
        for outcome in work(Predictor(model, arguments.num_votes), arguments, file_options):
            if isinstance(outcome, InputError):
                console.print_error(outcome)
                failed = True
            else:
                print(json.dumps(outcome) if arguments.json else _line(outcome), file=output)
    return 2 if failed else 0


def _classify(predictor: "Predictor", arguments: argparse.Namespace, file_options: "FileOptions") -> Outcomes:
    from pointnet2_tf.inference import classify_files

    for path, outcome in zip(arguments.files, classify_files(predictor, arguments.files, file_options), strict=True):
        if isinstance(outcome, InputError):
            yield outcome
        else:
            label = predictor.model.class_names[outcome.argmax()]
            yield {"file": str(path), "label": label, "probability": float(outcome.max())}


def _segment(predictor: "Predictor", arguments: argparse.Namespace, file_options: "FileOptions") -> Outcomes:
    import numpy as np

    from pointnet2_tf.inference import segment_file

    for source, destination in zip(arguments.files, _destinations(arguments.files, arguments.out), strict=True):
        try:
            classes = segment_file(predictor, source, destination, file_options)
        except InputError as error:
            yield error
            continue
        counts = zip(predictor.model.class_names, np.bincount(classes + 1)[1:].tolist(), strict=False)
        yield {"file": str(source), "out": str(destination), "points": {name: n for name, n in counts if n}}


def _destinations(files: list[Path], out: Path | None) -> list[Path]:
    from pointnet2_tf.io import LABEL_SUFFIXES

    if out and len(files) == 1 and not out.is_dir() and out.suffix:
        return [out]
    if out and not out.is_dir() and (out.exists() or out.suffix.lower() in LABEL_SUFFIXES):
        raise InputError(f"With several inputs, --out names a folder. Received: {out}")
    destinations = [
        (out or Path()) / f"{file.stem}_labelled{file.suffix if file.suffix.lower() in LABEL_SUFFIXES else '.ply'}"
        for file in files
    ]
    destination, count = collections.Counter(destinations).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} inputs would all be written to {destination}: label them with separate commands")
    _refuse_inputs(destinations, files)
    return destinations


def _refuse_inputs(destinations: list[Path], files: list[Path]) -> None:
    for clash in {path.resolve() for path in destinations} & {path.resolve() for path in files}:
        raise InputError(f"{clash} is an input, which is never overwritten: choose another --out")


def _line(outcome: dict[str, Any]) -> str:
    if "label" in outcome:
        return f"{outcome['file']}\t{outcome['label']}\t{outcome['probability']:.4f}"
    counts = ", ".join(f"{count:,} {name}" for name, count in outcome["points"].items())
    return f"{outcome['file']}\t{outcome['out']}\t{counts}"
