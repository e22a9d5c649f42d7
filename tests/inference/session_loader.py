"""Runs SavedModels through the C session loader, as Serving does, with no op library and no TensorFlow import.

As a script, it takes a pickled list of (folder, requests) on standard input, and writes what each gave.
"""

import contextlib
import ctypes
import importlib.util
import pickle
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

DTYPES = {1: np.dtype("float32"), 2: np.dtype("float64"), 3: np.dtype("int32")}


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Session:
    def __init__(self, folder):
        package = Path(importlib.util.find_spec("tensorflow").origin).parent
        self.library = ctypes.CDLL(str(package / "libtensorflow_cc.so.2"))
        self.graph = self.call("NewGraph")
        options, tags = self.call("NewSessionOptions"), (c_char_p * 1)(b"serve")
        with self.checked() as status:
            self.session = self.call(
                "LoadSessionFromSavedModel", options, None, bytes(folder), tags, 1, self.graph, None, status
            )

    def run(self, feeds, fetches):
        """`feeds` maps tensor names to arrays, and `fetches` maps the result's keys to tensor names."""
        inputs = (c_void_p * len(feeds))(*map(self.tensor, feeds.values()))
        outputs = (c_void_p * len(fetches))()
        fed = self.outputs(feeds), inputs, len(inputs)
        fetched = self.outputs(fetches.values()), outputs, len(outputs)
        with self.checked() as status:
            self.call("SessionRun", self.session, None, *fed, *fetched, None, 0, None, status)
        results = {key: self.array(c_void_p(tensor)) for key, tensor in zip(fetches, outputs, strict=True)}
        for tensor in (*inputs, *outputs):
            self.call("DeleteTensor", c_void_p(tensor))
        return results

    def call(self, name, *arguments, returns=c_void_p):
        function = getattr(self.library, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    @contextlib.contextmanager
    def checked(self):
        status = self.call("NewStatus")
        yield status
        if self.call("GetCode", status, returns=c_int):
            raise RuntimeError(self.call("Message", status, returns=c_char_p).decode())

    def outputs(self, names):
        found = [
            Output(self.call("GraphOperationByName", self.graph, operation.encode()), int(index))
            for operation, index in (name.split(":") for name in names)
        ]
        return (Output * len(found))(*found)

    def tensor(self, array):
        code = next(code for code, dtype in DTYPES.items() if dtype == array.dtype)
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.call("AllocateTensor", code, shape, array.ndim, c_size_t(array.nbytes))
        ctypes.memmove(self.call("TensorData", tensor), array.tobytes(), array.nbytes)
        return tensor

    def array(self, tensor):
        rank = self.call("NumDims", tensor, returns=c_int)
        shape = [self.call("Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
        array = np.empty(shape, DTYPES[self.call("TensorType", tensor, returns=c_int)])
        ctypes.memmove(array.ctypes.data, self.call("TensorData", tensor), array.nbytes)
        return array


def answers(folder, requests):
    """An answer for each request, or the message with which the loader or a request failed."""
    try:
        session = Session(folder)
        return [session.run(*request) for request in requests]
    except RuntimeError as error:
        return str(error)


if __name__ == "__main__":
    pickle.dump([answers(*job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
