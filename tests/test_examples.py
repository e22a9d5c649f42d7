"""The example clients, against loopback servers that run real exports on Serving's own messages."""

import concurrent.futures
import http.server
import json
import re
import runpy
import sys
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from pointnet2_tf import io
from pointnet2_tf.inference import export
from tests.inference.test_export import CLASS_NAMES, UTM, trained

EXAMPLES = Path(__file__).parents[1] / "examples"


class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, folder):
        self.folder = folder
        self.models = {kind: trained(kind) for kind in ("shapes", "parts", "scene")}
        self.loaded = {
            (kind, 1): tf.saved_model.load(export(model, folder / kind, "native"))
            for kind, model in self.models.items()
        }

    def signature(self, spec):
        return self.loaded[spec.name, spec.version.value].signatures[spec.signature_name]

    def Predict(self, request, context):
        try:
            signature = self.signature(request.model_spec)
        except KeyError:
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        outputs = signature(**{name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()})
        return predict_pb2.PredictResponse(outputs={n: tf.make_tensor_proto(t) for n, t in outputs.items()})


class Rest(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name, version = re.fullmatch(r"/v1/models/([^/]+)/versions/(\d+):predict", self.path).groups()
        request = predict_pb2.PredictRequest(
            model_spec={"name": name, "version": {"value": int(version)}, "signature_name": body["signature_name"]}
        )
        try:
            specs = self.server.service.signature(request.model_spec).structured_input_signature[1]
        except KeyError:
            return self.reply(404, {"error": "Servable not found"})
        for key, value in body["inputs"].items():
            request.inputs[key].CopyFrom(tf.make_tensor_proto(value, specs[key].dtype))
        outputs = self.server.service.Predict(request, None).outputs
        self.reply(200, {"outputs": {key: tf.make_ndarray(tensor).tolist() for key, tensor in outputs.items()}})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return Service(tmp_path_factory.mktemp("serving"))


@pytest.fixture(scope="module")
def rest_server(service):
    with http.server.HTTPServer(("127.0.0.1", 0), Rest) as server:
        server.service = service
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def grpc_server(service):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


@pytest.fixture(params=["rest", "grpc"])
def ask(request, service, tmp_path, monkeypatch, capsys):
    """Runs a client on a file with these points, and returns what it printed."""
    server = request.getfixturevalue(f"{request.param}_server")
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.setenv(variable, "127.0.0.1")
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(kind, points, *flags):
        path = tmp_path / "cloud.ply"
        io.write(path, io.Cloud(points[:, :3], {"intensity": points[:, 3]} if kind == "scene" else {}))
        monkeypatch.setattr(sys, "argv", ["", str(service.folder / kind / "1"), str(path), "--server", server, *flags])
        runpy.run_path(str(EXAMPLES / f"{request.param}_client.py"), run_name="__main__")
        return json.loads(capsys.readouterr().out)

    return run


def cloud(width=3):
    points = np.random.default_rng(0).uniform(0, 1.9, (120, width)).astype("float32").astype("float64")
    points[:, :3] += UTM
    return points


def test_a_shape_gets_its_class_name(ask, service):
    expected = scipy.special.softmax(service.models["shapes"](tf.constant(cloud()[None]))[0])
    answer = ask("shapes", cloud())
    assert answer["class"] == CLASS_NAMES[expected.argmax()]
    assert answer["probability"] == pytest.approx(expected.max(), abs=1e-4)


@pytest.mark.parametrize(("kind", "width", "flags"), [("parts", 3, ["--category", "cap"]), ("scene", 4, [])])
def test_points_get_the_label_values_of_the_training_files(ask, service, kind, width, flags):
    inputs = {"points": tf.constant(cloud(width)[None])} | ({"category": tf.constant([1])} if flags else {})
    expected = np.array([2, 5, 6, 9])[np.argmax(service.models[kind](inputs)[0], -1)]
    assert ask(kind, cloud(width), *flags)["labels"] == expected.tolist()


@pytest.mark.parametrize(
    ("kind", "points", "flags", "message"),
    [
        ("shapes", cloud(), ["--model", "other"], "Servable not found"),
        ("parts", cloud(), [], "--category must be one of mug, cap"),
        ("scene", 3 * cloud(4), [], "takes blocks of 2"),
    ],
)
def test_a_mistake_ends_in_one_line(ask, capsys, kind, points, flags, message):
    with pytest.raises(SystemExit, match="2"):
        ask(kind, points, *flags)
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
