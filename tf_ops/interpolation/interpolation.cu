#include "tf_ops/common/threads.cuh"
#include "tf_ops/interpolation/interpolation.h"
#include "tf_ops/interpolation/rows.cuh"

namespace pointnet2 {
namespace {

// A thread issues the loads of all its rows before it uses any, to hide the latency.
constexpr int kGatherRows = 4;
PN2_HOST_DEVICE constexpr int ScatterRows(bool weighted) { return weighted ? 2 : 8; }
// Lanes that share a dot product. With wide packs they read one cache line at a time.
constexpr int kDotLanes = 8;

template <int kWidth, bool kWeighted>
__global__ void __launch_bounds__(kRowThreads) GatherKernel(Place place, Interpolate job) {
  const Stencil& stencil = job.stencil;
  const int64_t b = place.Cloud(), channels = stencil.channels, end = (b + 1) * stencil.rows;
  const int64_t first = b * stencil.rows + place.Tile() * blockDim.y * kGatherRows + threadIdx.y;
  const int32_t k = kWeighted ? stencil.k : 1;
  const float* points = job.points + b * stencil.points * channels;
  for (int32_t c = threadIdx.x * kWidth; c < channels; c += blockDim.x * kWidth) {
    Pack<kWidth> sums[kGatherRows] = {};
#pragma unroll 1
    for (int32_t j = 0; j < k; ++j) {
      int32_t idx[kGatherRows];
      float weights[kGatherRows];
#pragma unroll
      for (int r = 0; r < kGatherRows; ++r) {
        const int64_t row = first + r * blockDim.y;
        idx[r] = row < end ? stencil.idx[row * k + j] : -1;
        weights[r] = kWeighted && row < end ? stencil.weight[row * k + j] : 0;
      }
      Pack<kWidth> packs[kGatherRows] = {};
#pragma unroll
      for (int r = 0; r < kGatherRows; ++r) {
        if (IsPoint(stencil, idx[r])) packs[r] = Pack<kWidth>::Load(points + idx[r] * channels + c);
      }
#pragma unroll
      for (int r = 0; r < kGatherRows; ++r) {
        if (kWeighted) {
          sums[r].AddScaled(weights[r], packs[r]);
        } else {
          sums[r] = packs[r];
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kGatherRows; ++r) {
      const int64_t row = first + r * blockDim.y;
      if (row < end) sums[r].Store(job.rows + row * channels + c);
    }
  }
}

template <int kWidth>
__device__ void AddAtomically(const Pack<kWidth>& pack, float* to) {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  if constexpr (kWidth == 4) {
    const float* values = pack.values;
    atomicAdd(reinterpret_cast<float4*>(to), float4{values[0], values[1], values[2], values[3]});
  } else
#endif
  {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) atomicAdd(to + i, pack.values[i]);
  }
}

// A ball's padding repeats one index, so a thread takes consecutive rows and adds each run of equal ones
// once.
template <int kWidth, bool kWeighted>
__global__ void __launch_bounds__(kRowThreads) ScatterKernel(Place place, InterpolatePointsGrad job) {
  constexpr int kRows = ScatterRows(kWeighted);
  const Stencil& stencil = job.stencil;
  const int64_t b = place.Cloud(), channels = stencil.channels, k = kWeighted ? stencil.k : 1;
  const int64_t first = b * stencil.rows + (place.Tile() * blockDim.y + threadIdx.y) * kRows;
  const int64_t remaining = (b + 1) * stencil.rows - first;
  if (remaining <= 0) return;
  const int rows = remaining < kRows ? remaining : kRows;
  float* points = job.points_grad + b * stencil.points * channels;
  for (int32_t c = threadIdx.x * kWidth; c < channels; c += blockDim.x * kWidth) {
    Pack<kWidth> grads[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (r < rows) grads[r] = Pack<kWidth>::Load(job.rows_grad + (first + r) * channels + c);
    }
#pragma unroll 1
    for (int64_t slot = first * k; slot < (first + 1) * k; ++slot) {
      int32_t idx[kRows + 1];
      float weights[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        idx[r] = r < rows ? stencil.idx[slot + r * k] : -1;
        weights[r] = kWeighted && r < rows ? stencil.weight[slot + r * k] : 1;
      }
      idx[kRows] = -1;
      Pack<kWidth> run = {};
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        run.AddScaled(weights[r], grads[r]);
        if (idx[r] == idx[r + 1]) continue;
        if (IsPoint(stencil, idx[r])) AddAtomically(run, points + idx[r] * channels + c);
        run = {};
      }
    }
  }
}

template <int kWidth>
__global__ void __launch_bounds__(kRowThreads) DotKernel(Place place, InterpolateWeightGrad job) {
  const Stencil& stencil = job.stencil;
  const int64_t b = place.Cloud(), channels = stencil.channels, slots = stencil.rows * stencil.k;
  const int64_t slot = b * slots + (place.Tile() * kRowThreads + threadIdx.x) / kDotLanes;
  const bool active = slot < (b + 1) * slots;
  const int32_t index = active ? stencil.idx[slot] : -1, lane = threadIdx.x % kDotLanes;
  float sum = 0;
  if (IsPoint(stencil, index)) {
    const float* point = job.points + (b * stencil.points + index) * channels;
    const float* grad = job.rows_grad + slot / stencil.k * channels;
#pragma unroll 4
    for (int32_t c = lane * kWidth; c < channels; c += kDotLanes * kWidth) {
      const auto one = Pack<kWidth>::Load(point + c), other = Pack<kWidth>::Load(grad + c);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum = fmaf(one.values[i], other.values[i], sum);
    }
  }
  for (int step = kDotLanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (active && lane == 0) job.weight_grad[slot] = sum;
}

}  // namespace

void Run(const Gpu& gpu, const Interpolate& job) {
  const Stencil& stencil = job.stencil;
  const bool wide = FitsWidePacks(stencil, job.points, job.rows);
  const Grid grid = RowGrid(stencil, stencil.rows, wide, kGatherRows);
  if (stencil.weight != nullptr) {
    Launch(gpu, grid, wide ? GatherKernel<kWide, true> : GatherKernel<1, true>, job);
  } else {
    Launch(gpu, grid, wide ? GatherKernel<kWide, false> : GatherKernel<1, false>, job);
  }
}

void Run(const Gpu& gpu, const InterpolatePointsGrad& job) {
  const Stencil& stencil = job.stencil;
  const int64_t size = stencil.batch * stencil.points * stencil.channels;
  if (size == 0) return;
  if (gpu.deterministic() && stencil.rows > 0) return ScatterInOrder(gpu, job);
  if (!Clear(gpu, job.points_grad, size)) return;
  // Without a wide atomic, single floats coalesce better.
  const bool wide = FitsWidePacks(stencil, job.rows_grad, job.points_grad) &&
                    DeviceAttribute(cudaDevAttrComputeCapabilityMajor) >= 9;
  const Grid grid = RowGrid(stencil, stencil.rows, wide, ScatterRows(stencil.weight != nullptr));
  if (stencil.weight != nullptr) {
    Launch(gpu, grid, wide ? ScatterKernel<kWide, true> : ScatterKernel<1, true>, job);
  } else {
    Launch(gpu, grid, wide ? ScatterKernel<kWide, false> : ScatterKernel<1, false>, job);
  }
}

void Run(const Gpu& gpu, const InterpolateWeightGrad& job) {
  const Stencil& stencil = job.stencil;
  const Grid grid{stencil.batch, CeilDiv(stencil.rows * stencil.k, kRowThreads / kDotLanes),
                  dim3(kRowThreads)};
  Launch(gpu, grid, FitsWidePacks(stencil, job.points, job.rows_grad) ? DotKernel<kWide> : DotKernel<1>, job);
}

}  // namespace pointnet2
