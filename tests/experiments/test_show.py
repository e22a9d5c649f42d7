import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from pointnet2_tf import io
from pointnet2_tf.experiments import cloud_picture
from pointnet2_tf.experiments.rendering import rasterize, view_matrix


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr(cloud_picture, "write_figure", lambda figure, path: drawn.append(figure))
    return drawn


def test_each_pixel_shows_the_nearest_point():
    cells = np.indices((6, 4)).reshape(2, -1).T
    xyz = np.column_stack([np.tile(cells, (5, 1)), np.random.default_rng(0).permutation(120)]).astype(float)
    raster = rasterize(xyz, view_matrix(90, -90), pixel=1, radius=0)
    highest = xyz[:, 2].reshape(5, 24).argmax(axis=0) * 24 + np.arange(24)
    np.testing.assert_array_equal(raster.points[raster.points >= 0], highest.reshape(6, 4).T[::-1].ravel())


@pytest.mark.parametrize(("up_axis", "order"), [("z", [0, 1, 2]), ("y", [0, 2, 1])])
def test_a_label_is_drawn_at_its_coordinates_in_its_legends_colour(command, figures, up_axis, order):
    xyz = np.random.default_rng(0).random((20_000, 3)) * [40, 20, 0.01] + [5e5, 4e6, 0]
    labels = np.where((xyz[:, :2] > [5e5 + 30, 4e6 + 12]).all(axis=1), 6, 2)
    xyz[0] = 0  # As some scanners write for a missing return.
    io.write("scene.npz", io.Cloud(xyz[:, order], labels=labels))
    assert command("show", "scene.npz", "--up_axis", up_axis, "--names", "6=roof")[0] == 0
    (figure,) = figures
    assert "1 far from the rest" in figure.get_suptitle()
    (legend,), (image,) = figure.legends, figure.axes[0].images
    assert legend.get_texts()[1].get_text().startswith("6 roof")
    left, right, bottom, top = image.get_extent()
    pixels = image.get_array().data
    assert (right - left) / pixels.shape[1] == pytest.approx(abs(top - bottom) / pixels.shape[0])
    for patch, (x, y) in zip(legend.get_patches(), [(5e5 + 35, 4e6 + 4), (5e5 + 35, 4e6 + 16)], strict=True):
        row, column = (y - top) / (bottom - top), (x - left) / (right - left)
        near = pixels[int(row * pixels.shape[0]) :, int(column * pixels.shape[1]) :][:20, :20]
        seen, expected = np.median(near, axis=(0, 1)), np.array(patch.get_facecolor()[:3])
        np.testing.assert_allclose(seen / seen.max(), expected / expected.max(), atol=0.02)


def test_las_classes_get_their_standard_names(command, figures):
    for labels in ([2, 6], [2, 600]):  # 600 does not fit in the classification, so it is no standard class.
        io.write("tile.las", io.Cloud(np.eye(3)[:2], labels=labels))
        command("show", "tile.las")
    assert [figure.legends[0].get_texts()[0].get_text() for figure in figures] == [
        "2 ground (50.0%)",
        "2 (50.0%)",
    ]


def test_a_mesh_is_a_filled_surface(command, figures, tmp_path, monkeypatch):
    monkeypatch.setattr(cloud_picture, "_MESH_POINTS", 100_000)
    (tmp_path / "half.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    command("show", "half.obj")
    assert (figures[0].axes[0].images[0].get_array() < 1).any(axis=2).mean() == pytest.approx(0.49, abs=0.02)


def test_odd_names_stay_text_and_tensorflow_stays_out(tmp_path):
    name = r"$\notmath{$"
    io.write(tmp_path / f"{name}.ply", io.Cloud(np.zeros((2, 3)), labels=[0, 1]))
    script = "import sys; from pointnet2_tf import cli; sys.exit(cli.main() or 'tensorflow' in sys.modules)"
    flags = ["show", f"{name}.ply", "--names", f"1={name}"]
    subprocess.run([sys.executable, "-c", script, *flags], cwd=tmp_path, check=True)
    assert Image.open(tmp_path / f"{name}_view.png").width > 500


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--color", "label"], "only height"), (["--out", "a.ply"], ".png"), (["--names", "wall"], "1=wall")],
)
def test_mistakes_are_named(command, flags, cause):
    io.write("a.ply", io.Cloud(np.eye(3)))
    code, _, errors = command("show", "a.ply", *flags)
    assert code == 2 and cause in errors and len(io.read("a.ply")) == 3
