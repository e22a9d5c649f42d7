// What the kernels need from their caller. Each kernel has one overload for each device.
#pragma once

#include <cstdint>
#include <functional>

#ifdef __CUDACC__
#define PN2_HOST_DEVICE __host__ __device__
#else
#define PN2_HOST_DEVICE
#endif

namespace pointnet2 {

PN2_HOST_DEVICE constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
PN2_HOST_DEVICE constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

// CPU kernels allocate their own scratch memory and throw std::bad_alloc if there is none.
class Cpu {
 public:
  // Calls `task` once for each of 0 .. count - 1, on any threads and in any order, and waits for them all.
  virtual void ParallelFor(int64_t count, const std::function<void(int64_t)>& task) const = 0;

  // Calls task(item, begin, end) for each item and each range of `step` that 0 .. size - 1 is cut into.
  template <typename Task>
  void ParallelForRanges(int64_t items, int64_t size, int64_t step, const Task& task) const {
    const int64_t ranges = CeilDiv(size, step);
    ParallelFor(items * ranges, [&](int64_t i) {
      const int64_t begin = i % ranges * step;
      task(i / ranges, begin, begin + step < size ? begin + step : size);
    });
  }

 protected:
  ~Cpu() = default;
};

// GPU kernels enqueue their work on `stream()` and never wait for it.
class Gpu {
 public:
  virtual void* stream() const = 0;
  // Device memory for the work that this call enqueues. Null if there is none, and the kernel then returns.
  virtual void* Scratch(int64_t bytes) const = 0;
  // Whether sums must be taken in a fixed order.
  virtual bool deterministic() const = 0;
  virtual void Fail(const char* message) const = 0;

 protected:
  ~Gpu() = default;
};

// A batch of clouds, with D >= 1. Whatever lies past a cloud's length never matters.
struct Clouds {
  const float* xyz;        // (B,N,D)
  const int32_t* lengths;  // (B,), or null if every cloud is full
  int64_t batch;
  int32_t points;
  int32_t dims;

  PN2_HOST_DEVICE const float* Of(int64_t cloud) const { return xyz + cloud * points * dims; }
  PN2_HOST_DEVICE int32_t Length(int64_t cloud) const {
    if (lengths == nullptr || lengths[cloud] > points) return points;
    return lengths[cloud] < 0 ? 0 : lengths[cloud];
  }
};

}  // namespace pointnet2
