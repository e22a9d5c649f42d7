// Launching kernels over a grid of any size, and reporting what goes wrong.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <string>

#include "tf_ops/common/device.h"

namespace pointnet2 {

// A block for each tile of each cloud. What a tile is, is the kernel's own business.
struct Grid {
  int64_t clouds;
  int64_t tiles;
  dim3 threads;
};

// Every kernel's first argument. A grid beyond the device's limits takes several launches.
struct Place {
  __device__ int64_t Cloud() const { return first_cloud + blockIdx.y; }
  __device__ int64_t Tile() const { return first_tile + blockIdx.x; }

  int64_t first_cloud;
  int64_t first_tile;
};

inline cudaStream_t StreamOf(const Gpu& gpu) { return static_cast<cudaStream_t>(gpu.stream()); }

inline bool Succeeded(const Gpu& gpu, cudaError_t error) {
  if (error == cudaSuccess) return true;
  cudaGetLastError();  // or the next op would find it
  std::string message = cudaGetErrorString(error);
  if (error == cudaErrorInsufficientDriver || error == cudaErrorNoKernelImageForDevice ||
      error == cudaErrorUnsupportedPtxVersion) {
    message += ". The kernels were built with CUDA " + std::to_string(CUDART_VERSION / 1000) +
               ": reinstall with an nvcc and CUDAARCHS that suit this GPU and its driver, or set "
               "POINTNET2_BACKEND=portable";
  }
  gpu.Fail(message.c_str());
  return false;
}

// 1 if the device does not answer, in which case the launch that follows reports why.
inline int64_t DeviceAttribute(cudaDeviceAttr attribute) {
  int device, value;
  const bool answered = cudaGetDevice(&device) == cudaSuccess &&
                        cudaDeviceGetAttribute(&value, attribute, device) == cudaSuccess;
  return answered ? value : 1;
}

inline int64_t Multiprocessors() { return DeviceAttribute(cudaDevAttrMultiProcessorCount); }

template <typename T>
T* Scratch(const Gpu& gpu, int64_t count) {
  return static_cast<T*>(gpu.Scratch(std::max<int64_t>(count, 1) * sizeof(T)));
}

template <typename T>
bool Clear(const Gpu& gpu, T* data, int64_t count) {
  return count == 0 || Succeeded(gpu, cudaMemsetAsync(data, 0, count * sizeof(T), StreamOf(gpu)));
}

// Covers the grid with launches of at most `clouds` by `tiles` blocks. An empty grid takes none.
template <typename... Arguments>
cudaError_t LaunchInParts(const Gpu& gpu, const Grid& grid, int64_t clouds, int64_t tiles, bool cooperative,
                          void (*kernel)(Place, Arguments...), const Arguments&... arguments) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.blockDim = grid.threads;
  config.stream = StreamOf(gpu);
  config.attrs = &attribute;
  config.numAttrs = cooperative ? 1 : 0;
  for (int64_t cloud = 0; cloud < grid.clouds; cloud += clouds) {
    for (int64_t tile = 0; tile < grid.tiles; tile += tiles) {
      config.gridDim = dim3(std::min(tiles, grid.tiles - tile), std::min(clouds, grid.clouds - cloud));
      const cudaError_t error = cudaLaunchKernelEx(&config, kernel, Place{cloud, tile}, arguments...);
      if (error != cudaSuccess) return error;
    }
  }
  return cudaSuccess;
}

template <typename... Arguments>
bool Launch(const Gpu& gpu, const Grid& grid, void (*kernel)(Place, Arguments...),
            const Arguments&... arguments) {
  return Succeeded(gpu, LaunchInParts(gpu, grid, DeviceAttribute(cudaDevAttrMaxGridDimY),
                                      DeviceAttribute(cudaDevAttrMaxGridDimX), false, kernel, arguments...));
}

// For the blocks of one cloud to wait for each other, the driver must promise that they run at once. Returns
// false if it will not, as when this process has only a share of the device. Needs a multiprocessor per tile.
template <typename... Arguments>
bool LaunchTogether(const Gpu& gpu, const Grid& grid, void (*kernel)(Place, Arguments...),
                    const Arguments&... arguments) {
  if (!DeviceAttribute(cudaDevAttrCooperativeLaunch)) return false;
  const int64_t clouds = std::max<int64_t>(Multiprocessors() / grid.tiles, 1);
  const cudaError_t error = LaunchInParts(gpu, grid, clouds, grid.tiles, true, kernel, arguments...);
  if (error == cudaErrorCooperativeLaunchTooLarge || error == cudaErrorNotSupported) {
    cudaGetLastError();
    return false;
  }
  Succeeded(gpu, error);
  return true;
}

}  // namespace pointnet2
