"""The examples in the docs run, and their links lead somewhere."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = ["layers.feature_propagation", "layers.global_set_abstraction", "layers.set_abstraction"]
WITH_EXAMPLES += ["layers.set_abstraction_mrg", "layers.set_abstraction_msg", "layers.shared_mlp"]
WITH_EXAMPLES += ["models.builders", "models.network", "data.pipeline"]


def test_the_page_on_layers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/layers.md").read_text("utf-8"), re.DOTALL)), names)
    assert names["vector"].shape == (1, 1024)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstrings(module):
    results = doctest.testmod(importlib.import_module(f"pointnet2_tf.{module}"))
    assert results.attempted and not results.failed


def test_links():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
