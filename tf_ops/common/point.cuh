// The squared distance of sampling.h on a GPU.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <limits>

namespace pointnet2 {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// No compiler flag can fuse these intrinsics into a multiply-add.
__device__ inline float SquaredDifference(float a, float b) {
  const float difference = __fsub_rn(a, b);
  return __fmul_rn(difference, difference);
}

// A point of three dimensions, in registers.
struct Point3 {
  __device__ static Point3 At(const float* xyz, int64_t i, int32_t /*dims*/ = 3) {
    return {xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]};
  }
  __device__ float SquaredDistanceTo(const Point3& other) const {
    return __fadd_rn(__fadd_rn(SquaredDifference(x, other.x), SquaredDifference(y, other.y)),
                     SquaredDifference(z, other.z));
  }

  float x, y, z;
};

// A point of any number of dimensions, left in memory.
struct AnyPoint {
  __device__ static AnyPoint At(const float* xyz, int64_t i, int32_t dims) { return {xyz + i * dims, dims}; }
  __device__ float SquaredDistanceTo(const AnyPoint& other) const {
    float sum = 0;
#pragma unroll 2
    for (int32_t axis = 0; axis < dims; ++axis) {
      sum = __fadd_rn(sum, SquaredDifference(axes[axis], other.axes[axis]));
    }
    return sum;
  }

  const float* axes;
  int32_t dims;
};

}  // namespace pointnet2
