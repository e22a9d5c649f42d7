import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from pointnet2_tf.data import reading
from pointnet2_tf.data.shapes import read_shape
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.order import point_order


def test_a_large_cloud_keeps_the_points_that_a_model_would_take(tmp_path):
    random = np.random.default_rng(0)
    points = 5e6 + random.random((100, 3))
    np.save(tmp_path / "a.npy", points)
    np.save(tmp_path / "b.npy", random.permutation(np.vstack([points, np.full((9, 3), np.nan)])))
    turned = points[:, [0, 2, 1]] * [1, -1, 1]
    for name in ("a.npy", "b.npy"):
        kept = read_shape(tmp_path / name, num_point=8, up_axis="y", target_up_axis="z")
        assert kept.shape == (32, 3)
        np.testing.assert_array_equal(kept[point_order(kept)[:8]], turned[point_order(turned)[:8]])


def test_normals_turn_with_the_points_wherever_they_stand(tmp_path, refusal):
    path = tmp_path / "a.csv"
    path.write_text("x,y,z,nx,ny,nz,intensity\n1,2,3,0,1,0,7\n4,5,6,nan,nan,nan,7\n")
    points = read_shape(path, features=["intensity", "Normals"], up_axis="y", target_up_axis="z")
    assert points.tolist() == [[1, -3, 2, 7, 0, 0, 1]]
    assert "color" in refusal(read_shape, path, features=["color"])


def test_a_mesh_gives_twice_the_points(tmp_path):
    (tmp_path / "a.off").write_text("OFF\n3 1 0\n0 0 5\n1 0 5\n0 1 5\n3 0 1 2\n")
    points = read_shape(tmp_path / "a.off", num_point=10)
    assert (points.shape, points.dtype) == ((20, 3), np.float64)
    np.testing.assert_allclose(points[:, 2], 5)


def test_workers_keep_order_in_a_script_with_no_main_guard(write_clouds, tmp_path):
    root = write_clouds(*(f"{number:02}.npy" for number in range(40)))
    (root / "07.npy").write_bytes(b"junk")
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent(f"""
            import pathlib, loky, numpy as np
            from pointnet2_tf.data.shapes import read_shapes
            loky.cpu_count = lambda: 2
            print("started")
            paths = sorted(pathlib.Path({str(root)!r}).iterdir())
            for path, outcome in zip(paths, read_shapes(paths), strict=True):
                if isinstance(outcome, Exception):
                    print(type(outcome).__name__, path.name in str(outcome), path.name)
                else:
                    assert (outcome == np.load(path)).all()
        """)
    )
    # Any import of TensorFlow, by the script or a worker, finds this instead.
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    search_path = os.pathsep.join([str(tmp_path), str(Path(reading.__file__).parents[2])])
    result = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=os.environ | {"PYTHONPATH": search_path}
    )
    assert (result.stdout, result.stderr) == ("started\nInputError True 07.npy\n", "")


def test_a_file_that_kills_its_worker_is_named_and_the_rest_are_read():
    def read(path):
        return os._exit(1) if path == "b" else path

    first, killer, last = reading._read_in_processes(read, ["a", "b", "c"], workers=2)
    assert (first, last) == ("a", "c")
    assert isinstance(killer, InputError) and str(killer).startswith("b crashed")


def test_workers_stay_a_bounded_way_ahead(tmp_path):
    paths = [str(tmp_path / str(number)) for number in range(500)]
    outcomes = reading._read_in_processes(os.mkdir, paths, workers=2)
    next(outcomes)
    outcomes.close()
    assert 1 <= len(list(tmp_path.iterdir())) <= 32
