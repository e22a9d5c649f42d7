"""The examples in the docs run, and their links lead somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import trimesh

from pointnet2_tf import cli, io, models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += sorted(ROOT.glob("pointnet2_tf/models/presets/*/README.md"))
WITH_EXAMPLES = ["layers.feature_propagation", "layers.global_set_abstraction", "layers.set_abstraction"]
WITH_EXAMPLES += ["layers.set_abstraction_mrg", "layers.set_abstraction_msg", "layers.shared_mlp"]
WITH_EXAMPLES += ["models.builders", "models.network", "data.pipeline", "ops.helpers"]


def python_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def write_meshes(*folders):
    for number, folder in enumerate(folders):
        for i, split in enumerate(("train", "test")):
            Path(folder, split).mkdir(parents=True)
            mesh = trimesh.creation.icosphere(2).apply_scale([1, 1.5 + number, 1 + i])
            mesh.export(Path(folder, split, "shape.off"))
    mesh.export("cat.obj")
    mesh.export("chair.off")


def write_labelled(*folders):
    rng = np.random.default_rng(0)
    attributes = {"intensity": rng.integers(1, 99, 5000), "color": rng.random((5000, 3))}
    cloud = io.Cloud(rng.random((5000, 3)) * [20, 20, 3], attributes, rng.integers(1, 3, 5000))
    for path in (Path(folder, split, "a.ply") for folder in folders for split in ("train", "test")):
        path.parent.mkdir(parents=True)
        io.write(path, cloud)
    io.write("tile.laz", cloud)


def write_run():
    network = models.classifier("pointnet", 2)
    network.build((None, None, 3))
    Path("runs/shapes").mkdir(parents=True)
    models.TrainedModel(network, models.Metadata(("a", "b"))).save("runs/shapes/model.keras")


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_meshes("ModelNet10/a", "ModelNet10/b", "shrec11/a", "shrec11/b")
    write_labelled("coseg", "tiles", "more_tiles")
    if "runs/shapes" in python_of(page):
        write_run()
    exec(compile(python_of(page), page.name, "exec"), {"predictions": np.ones(5000, int)})


def test_every_command_has_flags_that_exist():
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    found = re.findall(r"(?:^|`|^\$ )pointnet2 ([^`\n]+)", text, re.MULTILINE)
    # Prose also names a command with no arguments, or with dots for them.
    commands = [shlex.split(line, comments=True) for line in found if not re.search(r"\.\.\.|--help", line)]
    commands = [words for words in commands if len(words) > 2]
    assert len(commands) > 40
    for words in commands:
        cli.make_parser().parse_args(words)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstrings(module):
    results = doctest.testmod(importlib.import_module(f"pointnet2_tf.{module}"))
    assert results.attempted and not results.failed


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
