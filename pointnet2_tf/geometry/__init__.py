"""Geometry in NumPy, without TensorFlow. Import the submodule you need, such as `geometry.surface`."""
