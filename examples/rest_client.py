"""Asks TensorFlow Serving over REST: python examples/rest_client.py serving/shapes/1 chair.off"""

import json

import cloud_files
import numpy as np
import requests


def predict(server: str, model: str, version: int, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`inputs` are `points` `(B,N,D+C)`, `lengths` `(B,)` and, for parts, `category` `(B,)`."""
    body = {"signature_name": "padded", "inputs": {name: value.tolist() for name, value in inputs.items()}}
    # Not `json=body`, which refuses the NaN that Serving accepts.
    response = requests.post(
        f"{server}/v1/models/{model}/versions/{version}:predict", data=json.dumps(body), timeout=60
    )
    if not response.ok:
        raise ConnectionError(f"{server} answered {response.status_code}: {' '.join(response.text.split())}")
    return {name: np.array(value) for name, value in response.json()["outputs"].items()}


if __name__ == "__main__":
    cloud_files.main(predict, "http://localhost:8501")
