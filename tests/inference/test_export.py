"""The export, through the session loader that Serving uses, against the Python model."""

import json
import pickle
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from pointnet2_tf import cli, models, ops
from pointnet2_tf.errors import InputError
from pointnet2_tf.inference import export
from pointnet2_tf.models import Metadata, Normalization, TrainedModel

CLASS_NAMES = ("chair", 'a "b"\nc', "Stühle", "bed")
UTM = np.array([512_345.678, 5_412_345.678, 321.0])
KINDS = ("shapes", "parts", "scene", "digits", "nonrigid")


def trained(kind, npoint=24):
    """A small model with every weight at random, batch norm's too."""
    ball = {"npoint": npoint, "radius": 0.5, "nsample": 8, "mlp": [8, 8]}
    encoder = {"levels": [ball], "head": [8], "dropout": 0.5}
    pooled = encoder | {"global": [16]}
    labels = {"label_values": (2, 5, 6, 9)}
    if kind == "parts":
        network = models.part_segmenter(pooled | {"propagation": [[8], [8]], "skip_xyz": True}, 4, 2)
        categories = {"category_names": ("mug", "cap"), "category_parts": ((0, 1), (2, 3))}
        width, facts = 3, {"task": "part_seg", **labels, **categories}
    elif kind == "scene":
        network = models.scene_segmenter(encoder | {"propagation": [[8]]}, 4)
        normalization = Normalization(scale=1.0, feature_mean=(0.5,), feature_scale=(2.0,))
        block = {"block_size": 2.0, "features": ("intensity",), "normalization": normalization}
        width, facts = 4, {"task": "sem_seg", **labels, **block}
    else:
        width, facts = {
            "shapes": (3, {}),
            "digits": (2, {"digits": True, "normalization": Normalization(2, center=False, scale=1.0)}),
            "nonrigid": (8, {"nonrigid": "geodesic", "normalization": Normalization(5)}),
        }[kind]
        network = models.classifier(pooled, 4, dimensions=facts.get("normalization", Normalization).dimensions)
    network.build((None, None, width))
    rng = np.random.default_rng(0)
    for weight in network.weights:
        if len(weight.shape):
            positive = weight.name.startswith(("gamma", "moving_variance"))
            weight.assign(rng.uniform(0.5, 1.5, weight.shape) if positive else rng.normal(0, 0.4, weight.shape))
    return TrainedModel(network, Metadata(CLASS_NAMES, num_point=64, **facts))


def cases(model):
    """Inputs by name. They have more points than the model encodes, except where they are ragged."""
    raw = np.random.default_rng(1).uniform(-1, 1, (4, 100, model.network.input_width))
    holed, shifted = raw.copy(), raw.copy()
    holed[0, ::7, -1] = np.nan
    found = {
        "raw": {"points": raw},
        "sorted": {"points": np.stack([cloud[cloud[:, 0].argsort()] for cloud in raw])},
        "ragged": {"points": holed, "lengths": np.array([100, 40, 1, 0], np.int32)},
        "one": {"points": raw[:1, :5]},
    }
    if model.metadata.normalization.dimensions == 3:
        shifted[..., :3] += UTM
        found["utm"] = {"points": shifted}
    if model.metadata.task == "part_seg":
        for inputs in found.values():
            inputs["category"] = np.arange(len(inputs["points"]), dtype=np.int32) % 2
    return found


def meta_graph(version):
    return saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0]


def nodes(version):
    graph = meta_graph(version).graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def warmup_requests(version):
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    return [prediction_log_pb2.PredictionLog.FromString(r.numpy()).predict_log.request for r in records]


def session_request(signature, inputs):
    assert set(inputs) == set(signature.inputs)
    feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
    return feeds, {name: tensor.name for name, tensor in signature.outputs.items()}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    built = {kind: trained(kind) for kind in KINDS}
    found = {kind: (model, export(model, tmp_path_factory.mktemp(kind))) for kind, model in built.items()}
    return found | {"native": (built["shapes"], export(built["shapes"], tmp_path_factory.mktemp("n"), "native"))}


@pytest.fixture(scope="module")
def served(exports):
    """For each export, the session loader's answers by case, or its error."""
    jobs = {}
    for kind, (model, version) in exports.items():
        signatures = meta_graph(version).signature_def
        jobs[kind] = {
            case: session_request(signatures["padded" if "lengths" in inputs else "serving_default"], inputs)
            for case, inputs in cases(model).items()
        }
        for request in warmup_requests(version):
            name = request.model_spec.signature_name
            inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
            jobs[kind][f"warm-up {name}"] = session_request(signatures[name], inputs)
    versions = [version for _, version in exports.values()] + [exports["shapes"][1]]
    signature = meta_graph(versions[-1]).signature_def["serving_default"]
    jobs["too wide"] = {"raw": session_request(signature, {"points": np.zeros((1, 9, 6))})}
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("session_loader.py")],
        input=pickle.dumps([(v, list(job.values())) for v, job in zip(versions, jobs.values(), strict=True)]),
        stdout=subprocess.PIPE,
        check=True,
    )
    return {
        kind: answers if isinstance(answers, str) else dict(zip(jobs[kind], answers, strict=True))
        for kind, answers in zip(jobs, pickle.loads(done.stdout), strict=True)
    }


@pytest.mark.parametrize("kind", KINDS)
def test_the_session_loader_matches_the_python_model(exports, served, kind):
    model = exports[kind][0]
    assert not isinstance(served[kind], str), served[kind]
    for case, inputs in cases(model).items():
        answer = served[kind][case]
        for row, cloud in enumerate(inputs["points"]):
            length = inputs["lengths"][row] if case == "ragged" else len(cloud)
            real = np.isfinite(cloud).all(axis=1) & (np.arange(len(cloud)) < length)
            if not real.any():
                continue
            alone = {"points": tf.constant(cloud[None, real])}
            if "category" in inputs:
                alone["category"] = inputs["category"][row : row + 1]
            expected = model(alone).numpy()[0]
            slots = (row,) if model.metadata.task == "cls" else (row, real)
            np.testing.assert_allclose(answer["logits"][slots], expected, rtol=0, atol=1e-4, err_msg=case)
            np.testing.assert_allclose(
                answer["probabilities"][slots], scipy.special.softmax(expected, -1), rtol=0, atol=1e-4
            )
            np.testing.assert_array_equal(answer["class_ids"][slots], expected.argmax(-1))
    # The comparison means something only if clouds differ by far more than its tolerance.
    assert np.abs(np.diff(served[kind]["raw"]["logits"], axis=0)).max() > 1e-2


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_the_points_does_not_matter(exports, served, kind):
    model = exports[kind][0]
    expected = served[kind]["raw"]["logits"]
    if model.metadata.task != "cls":
        order = cases(model)["raw"]["points"][..., :1].argsort(axis=1)
        expected = np.take_along_axis(expected, order, axis=1)
    np.testing.assert_allclose(served[kind]["sorted"]["logits"], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_and_empty_clouds_have_no_class(exports, served, kind):
    answer = served[kind]["ragged"]
    empty = np.array([False, False, False, True])
    if exports[kind][0].metadata.task != "cls":
        empty = np.arange(100) >= np.array([100, 40, 1, 0])[:, None]
        empty[0, ::7] = True
    np.testing.assert_array_equal(answer["class_ids"] == -1, empty)
    np.testing.assert_allclose(answer["probabilities"].sum(-1), ~empty, atol=1e-6)
    assert not answer["logits"][empty].any()


@pytest.mark.parametrize("kind", KINDS)
def test_each_signature_has_a_warm_up_request_that_runs(served, kind):
    for signature in ("serving_default", "padded"):
        assert (served[kind][f"warm-up {signature}"]["class_ids"] >= 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_suits_a_stock_server(exports, kind):
    model, version = exports[kind]
    for node in nodes(version):
        assert not any(word in node.op for word in ("PointNet2", "Xla", "Random", "PyFunc", "Variable", "VarH"))
        assert not node.attr["_XlaMustCompile"].b
        assert "GPU" not in node.device
    for name in ("serving_default", "padded"):
        signature = meta_graph(version).signature_def[name]
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.tensor_shape.dim[0].size == -1
    assert Metadata.from_config(json.loads((version / "assets/metadata.json").read_text())) == model.metadata


def test_a_request_with_other_columns_is_told_the_right_shape(served):
    assert "[1,9,6] is not compatible with expected shape [?,?,3]" in served["too wide"]


def test_the_native_export_needs_the_library(exports, served):
    assert "Op type not registered 'PointNet2" in served["native"]
    model, version = exports["native"]
    answer = tf.saved_model.load(version).signatures["serving_default"](points=cases(model)["raw"]["points"])
    np.testing.assert_allclose(answer["logits"], served["shapes"]["raw"]["logits"], rtol=0, atol=1e-4)


def test_the_graph_depends_on_no_npoint_optimizer_or_gpu(exports, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet2_tf.ops.mlp.sees_gpu", lambda: True)
    model = trained("shapes", npoint=4096)
    model.compile("adam")
    model.optimizer.build(model.trainable_weights)
    with ops.use_backend("native"):
        version = export(model, tmp_path)
    assert sorted(node.op for node in nodes(version)) == sorted(n.op for n in nodes(exports["shapes"][1]))
    stored = tf.train.list_variables(str(version / "variables/variables"))
    assert [name for name, _ in stored] == ["_CHECKPOINTABLE_OBJECT_GRAPH"]


def test_the_command_writes_the_version_after_the_highest(exports, tmp_path, capsys):
    exports["shapes"][0].save(tmp_path / "model.keras")
    folder = tmp_path / "my [shapes]"
    for name in ("2", "009", "notes"):
        (folder / name).mkdir(parents=True)
    assert cli.main(["export", str(tmp_path), str(folder), "--ops", "native"]) == 0
    assert capsys.readouterr().out == f"{folder / '10'}\n"
    assert {path.name for path in folder.iterdir()} == {"2", "009", "notes", "10"}
    assert any(node.op.startswith("PointNet2") for node in nodes(folder / "10"))
    assert (folder / "10").stat().st_mode == (folder / "2").stat().st_mode


def test_a_failed_write_leaves_no_version_and_names_the_folder(exports, tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/saved_model.pb").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as raised:
            export(exports["shapes"][0], tmp_path, "native")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(tmp_path / "2")
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    assert (tmp_path / "1/saved_model.pb").read_text() == "earlier"


def test_mistakes_are_named(exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, version = exports["shapes"]
    for arguments, message in [
        ((model.network, tmp_path), "must be a TrainedModel"),
        ((model, version), "is one version"),
        ((model, version / "saved_model.pb"), "is a file"),
        ((model, f"file://{tmp_path}"), "is a URL"),
        ((model, tmp_path, "fast"), "`ops` must be"),
    ]:
        with pytest.raises(InputError, match=message):
            export(*arguments)
    assert not list(tmp_path.iterdir())
