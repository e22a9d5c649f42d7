"""The paper's analyses, and the reports behind `inspect`, `show` and `info`.

Import the module that you need: `cloud_picture` works without TensorFlow.
"""
