// One cloud with an array for each axis, which is how vector code reads it.
#pragma once

#include <limits>

#include "tf_ops/common/buffer.h"
#include "tf_ops/common/device.h"

namespace pointnet2 {

struct PlanarCloud {
  PlanarCloud() = default;
  // The padding is NaN, which fails every comparison of distances.
  PlanarCloud(const Clouds& clouds, int64_t cloud)
      : dims(clouds.dims),
        length(clouds.Length(cloud)),
        padded(RoundUp(length, 2 * kMaxLanes)),
        stride(padded + kMaxLanes),
        axes(stride * dims) {
    const float* xyz = clouds.Of(cloud);
    for (int64_t axis = 0; axis < dims; ++axis) {
      float* values = &axes[axis * stride];
      for (int64_t i = 0; i < length; ++i) values[i] = xyz[i * dims + axis];
      std::fill(values + length, values + padded, std::numeric_limits<float>::quiet_NaN());
    }
  }

  int32_t dims = 0;
  int32_t length = 0;
  int64_t padded = 0;  // a whole number of pairs of vectors
  int64_t stride = 0;  // off a power of two, so that the axes fall in different cache sets
  Buffer<float> axes;
};

}  // namespace pointnet2
