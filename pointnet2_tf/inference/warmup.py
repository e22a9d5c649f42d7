"""The requests that TensorFlow Serving runs before it puts a new version to use."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

# Field numbers in Serving's messages. Writing these few fields directly spares users its Python package.
_PREDICT_LOG = 6  # of PredictionLog
_REQUEST = 1  # of PredictLog
_MODEL_SPEC, _INPUTS = 1, 2  # of PredictRequest
_SIGNATURE_NAME = 3  # of ModelSpec
_KEY, _VALUE = 1, 2  # of an entry of a map
_LENGTH_DELIMITED = 2


def write_warmup(version: Path, requests: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Writes a request for each signature in `requests` into the SavedModel at `version`."""
    path = version / WARMUP_FILE
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            request = _field(_MODEL_SPEC, _field(_SIGNATURE_NAME, signature.encode()))
            for name, value in inputs.items():
                tensor = tf.make_tensor_proto(value).SerializeToString()
                request += _field(_INPUTS, _field(_KEY, name.encode()) + _field(_VALUE, tensor))
            writer.write(_field(_PREDICT_LOG, _field(_REQUEST, request)))


def _field(number: int, content: bytes) -> bytes:
    """A string or a nested message that is not empty, as protobuf encodes it."""
    # A BytesValue is such a field with the number 1, so only the first byte, the tag, has to change.
    return bytes([number << 3 | _LENGTH_DELIMITED]) + BytesValue(value=content).SerializeToString()[1:]
