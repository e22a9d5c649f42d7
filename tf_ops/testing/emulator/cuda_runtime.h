// As much of CUDA as the kernels use, in plain C++20, so that sanitizers can check them with no GPU. It
// checks logic and races. It says nothing of speed, or of what nvcc makes of the source.
//
// Define __CUDA_ARCH__ to choose which of the kernels' branches to compile.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tf_ops/testing/emulator/scheduler.h"

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __launch_bounds__(...)

// Device code.

using std::max, std::min;

struct alignas(16) float4 {
  float x, y, z, w;
};

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void __syncthreads() { emulator::Barrier(); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  assert(mask == ~0u && lane >= 0 && lane < 32);
  return std::bit_cast<T>(emulator::Exchange(std::bit_cast<uint32_t>(value))[lane]);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip);
}

// Not instrumented, for speed: it touches only the scheduler's memory.
template <typename Combine>
[[gnu::no_sanitize("thread", "address")]] int FoldWarp(unsigned mask, int value, Combine combine) {
  assert(mask == ~0u);
  const uint32_t* values = emulator::Exchange(value);
  int result = values[0];
  for (int lane = 1; lane < 32; ++lane) result = combine(result, values[lane]);
  return result;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return FoldWarp(mask, unsigned(vote) << threadIdx.x % 32, [](int a, int b) { return a | b; });
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline int __reduce_max_sync(unsigned mask, int value) {
  return FoldWarp(mask, value, [](int a, int b) { return a > b ? a : b; });
}
inline int __reduce_min_sync(unsigned mask, int value) {
  return FoldWarp(mask, value, [](int a, int b) { return a < b ? a : b; });
}

inline void atomicAdd(float* to, float value) {
  std::atomic_ref(*to).fetch_add(value, std::memory_order_relaxed);
}
inline void atomicAdd(float4* to, float4 value) {
  atomicAdd(&to->x, value.x), atomicAdd(&to->y, value.y), atomicAdd(&to->z, value.z),
      atomicAdd(&to->w, value.w);
}

// In place of those of tf_ops/common/threads.cuh.
namespace pointnet2 {

template <typename T>
T& Shared() {
  return *static_cast<T*>(emulator::SharedMemory(sizeof(T)));
}

inline uint64_t LoadRelaxed(const uint64_t* word) {
  emulator::Yield();
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}
inline void StoreRelaxed(uint64_t* word, uint64_t value) { __atomic_store_n(word, value, __ATOMIC_RELAXED); }

}  // namespace pointnet2

// Host code. The device is tiny, so that small inputs reach the paths meant for large ones.

enum cudaError_t {
  cudaSuccess,
  cudaErrorCooperativeLaunchTooLarge,
  cudaErrorInsufficientDriver,
  cudaErrorInvalidConfiguration,
  cudaErrorNoKernelImageForDevice,
  cudaErrorNotSupported,
  cudaErrorUnsupportedPtxVersion,
};
inline const char* cudaGetErrorString(cudaError_t) { return "the emulator refused a launch"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }

// Each attribute is its own value.
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor = 9,
  cudaDevAttrCooperativeLaunch = 1,
  cudaDevAttrL2CacheSize = 1024,
  cudaDevAttrMaxGridDimX = 5,
  cudaDevAttrMaxGridDimY = 2,
  cudaDevAttrMultiProcessorCount = 4,
};
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return *value = attribute, cudaSuccess;
}

using cudaStream_t = struct EmulatedStream*;
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

using cudaEvent_t = std::chrono::steady_clock::time_point*;
inline cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return *event = new std::chrono::steady_clock::time_point, cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return *event = std::chrono::steady_clock::now(), cudaSuccess;
}
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return *milliseconds = std::chrono::duration<float, std::milli>(*end - *start).count(), cudaSuccess;
}

enum cudaMemcpyKind { cudaMemcpyDefault };
inline cudaError_t cudaMalloc(void** data, size_t bytes) {
  return *data = std::memset(std::malloc(bytes), 0xfe, bytes), cudaSuccess;
}
inline cudaError_t cudaFree(void* data) { return std::free(data), cudaSuccess; }
inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  return std::memset(data, value, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return std::memcpy(to, from, bytes), cudaSuccess;
}

enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative };
struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int cooperative;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

extern "C" char __executable_start;

// Names each kernel that it runs on standard error, by the address that `nm` gives it. With
// EMULATOR_REFUSES_TEAMS set, it acts as a device that is shared with other processes.
template <typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...),
                               const Arguments&... arguments) {
  const dim3 grid = config->gridDim, block = config->blockDim;
  const bool together = config->numAttrs > 0 && config->attrs->val.cooperative;
  if (together &&
      (grid.x * grid.y > cudaDevAttrMultiProcessorCount || std::getenv("EMULATOR_REFUSES_TEAMS"))) {
    return cudaErrorCooperativeLaunchTooLarge;
  }
  if (grid.x * grid.y * block.x * block.y == 0 || block.x * block.y > 1024 ||
      grid.x > cudaDevAttrMaxGridDimX || grid.y > cudaDevAttrMaxGridDimY) {
    return cudaErrorInvalidConfiguration;
  }
  std::fprintf(stderr, "launch %016tx%s\n", reinterpret_cast<char*>(kernel) - &__executable_start,
               together ? " together" : "");
  const auto body = [=] { kernel(arguments...); };
  emulator::RunGrid(
      grid, block, together, [](const void* f) { (*static_cast<decltype(&body)>(f))(); }, &body);
  return cudaSuccess;
}
