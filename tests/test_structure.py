"""Imports run one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "pointnet2_tf"
# Each may import only those after it.
ORDER = [
    "cli",
    "experiments",
    "training",
    "evaluation",
    "inference",
    "models",
    "layers",
    "data",
    "ops",
    "io",
    "geometry",
]
FORBIDDEN = {"models": {"data", "io"}, "layers": {"data", "io"}, "ops": {"io"}}
FRAMEWORKS = {"tensorflow", "keras"}


def imports(folder):
    for file in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.name, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_run_one_way():
    assert {folder.parent.name for folder in PACKAGE.glob("*/__init__.py")} == set(ORDER)
    for rank, folder in enumerate(ORDER):
        above = {*ORDER[:rank], *FORBIDDEN.get(folder, ())}
        for file, path in imports(folder):
            assert path[0] != "pointnet2_tf" or path[1] not in above, f"{folder}/{file} imports {'.'.join(path)}"
            assert folder not in ("io", "geometry") or path[0] not in FRAMEWORKS, f"{folder}/{file} imports {path[0]}"
