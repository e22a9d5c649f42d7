// Points with an array for each axis, which is how vector code reads them.
#pragma once

#include <limits>

#include "tf_ops/common/buffer.h"
#include "tf_ops/common/device.h"

namespace pointnet2 {

struct PlanarCloud {
  // Of the rows of `xyz` (N,D) that `rows` lists, or else of the first `length`. The padding is NaN, which
  // fails every comparison of distances.
  PlanarCloud(const float* xyz, int32_t dims, int32_t length, const int32_t* rows = nullptr)
      : dims(dims),
        length(length),
        padded(RoundUp(length, 2 * kMaxLanes)),
        stride(padded + kMaxLanes),
        axes(stride * dims) {
    for (int axis = 0; axis < dims; ++axis) {
      std::fill(Axis(axis) + length, Axis(axis) + stride, std::numeric_limits<float>::quiet_NaN());
    }
    constexpr int64_t kRowsInCache = 1024;
    for (int64_t begin = 0; begin < length; begin += kRowsInCache) {
      const int64_t end = std::min<int64_t>(begin + kRowsInCache, length);
      for (int axis = 0; axis < dims; ++axis) {
        float* values = Axis(axis);
        for (int64_t i = begin; i < end; ++i) values[i] = xyz[(rows ? rows[i] : i) * dims + axis];
      }
    }
  }

  float* Axis(int axis) const { return axes.data() + axis * stride; }

  int32_t dims;
  int32_t length;
  int64_t padded;  // a whole number of pairs of vectors
  int64_t stride;  // a vector more: one can be read from any point, and the axes fall in different cache sets
  Buffer<float> axes;
};

}  // namespace pointnet2
