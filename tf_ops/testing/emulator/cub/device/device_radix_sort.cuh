// What CUB promises of its radix sort: stable, by a range of bits, and ending in either buffer.
#pragma once

#include <cuda_runtime.h>

namespace cub {

template <typename T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : current(current), alternate(alternate) {}
  T* Current() { return current; }

  T *current, *alternate;
};

struct DeviceRadixSort {
  static cudaError_t SortKeys(void* workspace, size_t& bytes, DoubleBuffer<uint64_t>& keys, int64_t count,
                              int begin_bit, int end_bit, cudaStream_t) {
    if (workspace == nullptr) return bytes = 1, cudaSuccess;
    const auto bits = [=](uint64_t key) { return key << (64 - end_bit) >> (64 - end_bit + begin_bit); };
    std::copy_n(keys.current, count, keys.alternate);
    std::swap(keys.current, keys.alternate);
    std::stable_sort(keys.current, keys.current + count,
                     [&](uint64_t a, uint64_t b) { return bits(a) < bits(b); });
    return cudaSuccess;
  }
};

}  // namespace cub
