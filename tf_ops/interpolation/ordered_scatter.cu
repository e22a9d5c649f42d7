// The scatter turned into a gather: sort the stencil's slots by the point that they name, and let each point
// sum its own. The sort is stable, so every sum is in the CPU's order.
#include <cub/device/device_radix_sort.cuh>

#include "tf_ops/interpolation/rows.cuh"

namespace pointnet2 {
namespace {

// A key is a point, counted over the whole batch, above a slot, counted within the cloud.
struct Keys {
  // The position of the first sorted key of `point` or a later one.
  __device__ int64_t Find(uint64_t point) const {
    int64_t low = 0, high = count;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (data[middle] >> slot_bits < point) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __device__ uint64_t Slot(int64_t position) const {
    return data[position] & ((uint64_t{1} << slot_bits) - 1);
  }

  uint64_t* data;
  int64_t count;
  int slot_bits;
};

int BitWidth(uint64_t value) { return value == 0 ? 0 : 1 + BitWidth(value >> 1); }

__global__ void __launch_bounds__(kRowThreads) KeyKernel(Place place, Stencil stencil, Keys keys) {
  const int64_t b = place.Cloud(), slots = stencil.rows * stencil.k;
  const int64_t slot = place.Tile() * kRowThreads + threadIdx.x;
  if (slot >= slots) return;
  const int32_t index = stencil.idx[b * slots + slot];
  // A bad index sorts after every point.
  const uint64_t point =
      IsPoint(stencil, index) ? b * stencil.points + index : stencil.batch * stencil.points;
  keys.data[b * slots + slot] = point << keys.slot_bits | slot;
}

template <int kWidth>
__global__ void __launch_bounds__(kRowThreads) SumKernel(Place place, InterpolatePointsGrad job, Keys keys) {
  const Stencil& stencil = job.stencil;
  const int64_t b = place.Cloud(), channels = stencil.channels,
                index = place.Tile() * blockDim.y + threadIdx.y;
  if (index >= stencil.points) return;
  const int64_t point = b * stencil.points + index, begin = keys.Find(point), end = keys.Find(point + 1);
  const float* grads = job.rows_grad + b * stencil.rows * channels;
  for (int32_t c = threadIdx.x * kWidth; c < channels; c += blockDim.x * kWidth) {
    Pack<kWidth> sum = {};
#pragma unroll 4
    for (int64_t position = begin; position < end; ++position) {
      const uint64_t slot = keys.Slot(position), row = stencil.k == 1 ? slot : slot / stencil.k;
      const float weight = stencil.weight ? stencil.weight[b * stencil.rows * stencil.k + slot] : 1;
      sum.AddScaled(weight, Pack<kWidth>::Load(grads + row * channels + c));
    }
    sum.Store(job.points_grad + point * channels + c);
  }
}

// Sorts by point, and leaves `keys` at the result.
bool Sort(const Gpu& gpu, Keys& keys, int point_bits) {
  uint64_t* spare = Scratch<uint64_t>(gpu, keys.count);
  if (spare == nullptr) return false;
  cub::DoubleBuffer<uint64_t> buffers(keys.data, spare);
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {  // With none, it only says how many bytes it needs.
    return Succeeded(gpu,
                     cub::DeviceRadixSort::SortKeys(workspace, bytes, buffers, keys.count, keys.slot_bits,
                                                    keys.slot_bits + point_bits, StreamOf(gpu)));
  };
  if (!sort(nullptr)) return false;
  void* workspace = Scratch<char>(gpu, bytes);
  if (workspace == nullptr || !sort(workspace)) return false;
  keys.data = buffers.Current();
  return true;
}

}  // namespace

void ScatterInOrder(const Gpu& gpu, const InterpolatePointsGrad& job) {
  const Stencil& stencil = job.stencil;
  const int64_t slots = stencil.rows * stencil.k;
  const int slot_bits = BitWidth(slots - 1), point_bits = BitWidth(stencil.batch * stencil.points);
  if (slot_bits + point_bits > 64) return gpu.Fail("the batch is too large for a deterministic gradient");
  Keys keys{Scratch<uint64_t>(gpu, stencil.batch * slots), stencil.batch * slots, slot_bits};
  if (keys.data == nullptr) return;
  const Grid over_slots{stencil.batch, CeilDiv(slots, kRowThreads), dim3(kRowThreads)};
  if (!Launch(gpu, over_slots, KeyKernel, stencil, keys) || !Sort(gpu, keys, point_bits)) return;
  const bool wide = FitsWidePacks(stencil, job.rows_grad, job.points_grad);
  Launch(gpu, RowGrid(stencil, stencil.points, wide, 1), wide ? SumKernel<kWide> : SumKernel<1>, job, keys);
}

}  // namespace pointnet2
