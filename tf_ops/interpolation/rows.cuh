// Moving rows of channels at the speed of memory: neighbouring threads take neighbouring packs of a row.
#pragma once

#include "tf_ops/common/launch.cuh"
#include "tf_ops/interpolation/interpolation.h"

namespace pointnet2 {

constexpr int kRowThreads = 256;
constexpr int kWide = 4;

// What a thread moves with one instruction.
template <int kWidth>
struct alignas(kWidth * sizeof(float)) Pack {
  __device__ static Pack Load(const float* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void Store(float* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  __device__ void AddScaled(float weight, const Pack& other) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = fmaf(weight, other.values[i], values[i]);
  }

  float values[kWidth];
};

// Whether every row of both arrays is made of whole, aligned wide packs. A slice of a tensor may not be.
inline bool FitsWidePacks(const Stencil& stencil, const float* one, const float* other) {
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(one) | reinterpret_cast<uintptr_t>(other);
  return stencil.channels % kWide == 0 && addresses % sizeof(Pack<kWide>) == 0;
}

// A block's first dimension runs along a row, and its second across rows. So no thread has to divide.
inline Grid RowGrid(const Stencil& stencil, int64_t rows, bool wide, int rows_per_thread) {
  const int64_t packs = stencil.channels / (wide ? kWide : 1);
  if (packs == 0) return {};
  const int64_t along = CeilDiv(packs, CeilDiv(packs, kRowThreads)), across = kRowThreads / along;
  return {stencil.batch, CeilDiv(rows, across * rows_per_thread), dim3(along, across)};
}

__device__ inline bool IsPoint(const Stencil& stencil, int32_t index) {
  return uint32_t(index) < uint32_t(stencil.points);
}

// InterpolatePointsGrad with each sum in order of row.
void ScatterInOrder(const Gpu& gpu, const InterpolatePointsGrad& job);

}  // namespace pointnet2
