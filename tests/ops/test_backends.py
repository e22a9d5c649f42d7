import functools
import importlib.util
import warnings

import pytest
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.errors import InputError
from pointnet2_tf.ops import backends, library

XYZ = [[[0.0], [1.0], [3.0]]]


@pytest.fixture(autouse=True)
def undecided(monkeypatch):
    """As in a new process."""
    monkeypatch.delenv("POINTNET2_BACKEND", raising=False)
    monkeypatch.setattr(backends, "_default", functools.cache(backends._default.__wrapped__))


@pytest.fixture
def built():
    try:
        return library.load()
    except library.LibraryError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["built for another TensorFlow", "damaged"])
def unusable(request, monkeypatch, tmp_path):
    monkeypatch.setattr(library, "load", library.load.__wrapped__)
    monkeypatch.setattr(tf, "__version__", "2.999.0")
    if request.param == "damaged":
        (tmp_path / "_pointnet2_ops_tf2_999.so").write_text("not a library")
        monkeypatch.syspath_prepend(tmp_path)
        assert importlib.util.find_spec("_pointnet2_ops_tf2_999")


def traces_a_native_op():
    graph = tf.function(lambda: ops.farthest_point_sample(2, XYZ), autograph=False).get_concrete_function().graph
    return any(op.type.startswith("PointNet2") for op in graph.get_operations())


def test_the_default_is_native(built):
    assert ops.backend() == "native" and traces_a_native_op()


def test_a_block_overrides_the_environment_and_restores_it(built, monkeypatch):
    monkeypatch.setenv("POINTNET2_BACKEND", "portable")
    assert not traces_a_native_op()
    with pytest.raises(KeyError), ops.use_backend("native"):
        assert traces_a_native_op()
        raise KeyError
    assert ops.backend() == "portable"


def test_an_unknown_backend_is_refused(monkeypatch):
    monkeypatch.setenv("POINTNET2_BACKEND", "fast")
    with pytest.raises(InputError, match=r"POINTNET2_BACKEND.*'fast'"):
        ops.farthest_point_sample(2, XYZ)


def test_without_the_library_one_warning_says_how_to_build_it(unusable):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert ops.farthest_point_sample(2, XYZ).numpy().tolist() == [[0, 2]]
    assert ops.backend() == "portable"
    assert ["pip install" in str(warning.message) for warning in caught] == [True]


def test_forced_native_fails_rather_than_falls_back(unusable, monkeypatch):
    monkeypatch.setenv("POINTNET2_BACKEND", "native")
    with pytest.raises(InputError, match="pip install"):
        ops.farthest_point_sample(2, XYZ)


@pytest.mark.filterwarnings("error")
def test_forced_portable_does_not_warn(unusable, monkeypatch):
    monkeypatch.setenv("POINTNET2_BACKEND", "portable")
    assert ops.backend() == "portable"


def test_the_environment_chooses_the_instruction_set(built, monkeypatch):
    with built.use_simd_target(built.simd_target):  # restores it afterwards
        monkeypatch.setenv("POINTNET2_SIMD", built.simd_targets[-1].lower())
        assert library.Library(built.path).simd_target == built.simd_targets[-1]
        monkeypatch.setenv("POINTNET2_SIMD", "MMX")
        with pytest.raises(InputError, match=f"POINTNET2_SIMD.*{built.simd_targets[0]}.*MMX"):
            library.Library(built.path)
