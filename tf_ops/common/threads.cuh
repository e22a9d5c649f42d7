// How GPU threads talk to each other. Every warp operation here needs all 32 lanes.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace pointnet2 {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffff;

// Both for blocks of one dimension.
__device__ inline int Lane() { return threadIdx.x % kWarpSize; }
__device__ inline int Warp() { return threadIdx.x / kWarpSize; }

__device__ inline int32_t WarpMax(int32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int step = kWarpSize / 2; step > 0; step /= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
#endif
}

__device__ inline int32_t WarpMin(int32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  return ~WarpMax(~value);
#endif
}

// These are functions so that tf_ops/testing/emulator can supply its own.
#ifdef __CUDACC__
// The block's shared memory, uninitialised. A kernel asks for one type only.
template <typename T>
__device__ T& Shared() {
  __shared__ T value;
  return value;
}

// A word that passes between blocks: read and written whole, past the multiprocessor's own cache.
__device__ inline uint64_t LoadRelaxed(const volatile uint64_t* word) { return *word; }
__device__ inline void StoreRelaxed(volatile uint64_t* word, uint64_t value) { *word = value; }
#endif

}  // namespace pointnet2
