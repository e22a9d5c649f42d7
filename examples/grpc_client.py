"""Asks TensorFlow Serving over gRPC: python examples/grpc_client.py serving/shapes/1 chair.off

It needs `pip install tensorflow-serving-api`.
"""

import cloud_files
import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

# A segmenter's answer soon passes the default limit of 4 MB.
OPTIONS = [("grpc.max_receive_message_length", -1)]


def predict(server: str, model: str, version: int, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`inputs` are float64 `points` `(B,N,D+C)`, int32 `lengths` `(B,)` and, for parts, `category` `(B,)`."""
    request = predict_pb2.PredictRequest(
        model_spec={"name": model, "version": {"value": version}, "signature_name": "padded"},
        inputs={name: tf.make_tensor_proto(value) for name, value in inputs.items()},
    )
    with grpc.insecure_channel(server, OPTIONS) as channel:
        try:
            response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=60)
        except grpc.RpcError as error:
            raise ConnectionError(f"{server} answered {error.code().name}: {error.details()}") from error
    return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}


if __name__ == "__main__":
    cloud_files.main(predict, "localhost:8500")
