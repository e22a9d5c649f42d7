// Scratch memory for the CPU kernels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "tf_ops/common/block_cache.h"

namespace pointnet2 {

// Floats in the widest vector of any target. Rows are padded to a multiple, so that no loop has a tail.
constexpr int kMaxLanes = 16;

// An uninitialised array that starts on a cache line.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t size = 0) : data_(static_cast<T*>(BlockCache::Allocate(size * sizeof(T)))) {}
  Buffer(int64_t size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

  T* data() const { return data_.get(); }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  struct Free {
    void operator()(T* data) const { BlockCache::Free(data); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace pointnet2
