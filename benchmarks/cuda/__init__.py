"""Checks and times the CUDA kernels with no TensorFlow. Run `python -m benchmarks.cuda`; see docs/gpu.md."""
