"""pointnet2 evaluate"""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING

from pointnet2_tf.cli import console, options
from pointnet2_tf.errors import InputError

if TYPE_CHECKING:
    from pointnet2_tf.data.clouds import Clouds
    from pointnet2_tf.models import TrainedModel


def add_to(commands: options.Commands) -> None:
    parser = options.command(commands, "evaluate", "score a model on a test split", run)
    options.add_model(parser, optional=True)
    add_test_data(parser)
    parser.add_argument(
        "--ignore_label", type=options.comma_list(int), help="for scenes: more labels that are not scored"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def add_test_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", help="as for `train` (default: the data that the run folder names)")
    options.add_input(parser, "a known release's own, or else the model's")


def load_test_data(arguments: argparse.Namespace, source: str, model: "TrainedModel") -> "Clouds":
    """The clouds that the flags of `add_test_data` describe, for the `model` that came from `source`."""
    from pointnet2_tf.training.run_folder import load_test_data

    return load_test_data(source, model.metadata, arguments.data, arguments.up_axis, arguments.columns)


def run(arguments: argparse.Namespace) -> None:
    model = options.load_model(arguments)
    from pointnet2_tf.evaluation import score
    from pointnet2_tf.inference import Predictor

    if arguments.ignore_label:
        if model.metadata.task != "sem_seg":
            raise InputError("--ignore_label is used only by sem_seg models")
        ignored = (*model.metadata.ignored_values, *arguments.ignore_label)
        model.metadata = dataclasses.replace(model.metadata, ignored_values=ignored)
    scores = score(Predictor(model, arguments.num_votes), load_test_data(arguments, arguments.model, model))
    if arguments.json:
        print(json.dumps(scores))
    else:
        console.print_scores(scores, details=True)
