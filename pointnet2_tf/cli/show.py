"""pointnet2 show"""

import argparse
from pathlib import Path

from pointnet2_tf.cli import options


def add_to(commands: options.Commands) -> None:
    parser = options.command(commands, "show", "draw a cloud, a mesh or a labelled result", run)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "--out", type=Path, help="a .png, .jpg, .pdf or .svg (default: NAME_view.png in the current folder)"
    )
    parser.add_argument(
        "--color",
        help="label, color, height, or a field such as intensity (default: the first that the file has)",
    )
    parser.add_argument(
        "--names",
        type=_names,
        help="for the legend, such as 1=wall,2=floor (default: for LAS, the standard ones)",
    )
    options.add_input(parser, "z")


def _names(text: str) -> dict[int, str]:
    try:
        return {int(value): name.strip() for value, name in (pair.split("=", 1) for pair in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"write them as 1=wall,2=floor. Received: {text}") from None


def run(arguments: argparse.Namespace) -> None:
    from pointnet2_tf.experiments.cloud_picture import draw_file

    out = arguments.out or Path(f"{arguments.file.stem}_view.png")
    draw_file(arguments.file, out, arguments.color, arguments.up_axis or "z", arguments.names, arguments.columns)
