// The spatial index of sampling and search on the CPU.
#pragma once

#include <forward_list>
#include <memory_resource>
#include <mutex>
#include <vector>

#include "tf_ops/common/planar_cloud.h"

namespace pointnet2 {

// Above this, boxes prune too little to pay for a tree.
constexpr int kMaxTreeDims = 8;

using Rows = std::vector<int32_t>;

bool AllFinite(const float* values, int64_t count);

// begin .. end - 1
Rows RowRange(int32_t begin, int32_t end);

// Those of a range of rows of `xyz` (N,D) that have no NaN or infinite coordinate.
Rows FiniteRows(const float* xyz, int32_t dims, int32_t begin, int32_t end);

// Reorders points so that each node's are contiguous. Within a leaf they stay in the order of their indices.
struct KdTree {
  struct Node {
    const Node* children;  // two, of which the first has the lower `first_index`; null in a leaf
    const float* box;      // the least and the greatest coordinate, for each axis in turn
    int32_t begin;
    int32_t end;
    int32_t first_index;  // the lowest below this node
  };

  // Of some rows of `xyz` (N,D), which must be finite, ascending and at least one.
  KdTree(const Cpu& cpu, const float* xyz, int32_t dims, Rows rows, int32_t leaf_size);

  PlanarCloud points;
  Rows index;  // the row of each point, then a vector of padding
  Node root;

  // Memory for nodes. Each thread of the build takes an arena of its own.
  std::pmr::memory_resource& NewArena() {
    const std::lock_guard lock(mutex_);
    return arenas_.emplace_front();
  }

 private:
  std::mutex mutex_;
  std::forward_list<std::pmr::monotonic_buffer_resource> arenas_;
};

// Calls task(threads, cloud) for each cloud of a batch, where `threads` may share out that cloud's work.
// Many small clouds keep the threads busy as they are, so each then stays on one.
template <typename Task>
void ForEachCloud(const Cpu& cpu, int64_t batch, int64_t rows_per_cloud, const Task& task) {
  struct OneThread final : Cpu {
    void ParallelFor(int64_t count, const std::function<void(int64_t)>& each) const override {
      for (int64_t i = 0; i < count; ++i) each(i);
    }
  } const one_thread{};
  const Cpu& threads = batch >= 8 && rows_per_cloud < (1 << 16) ? one_thread : cpu;
  cpu.ParallelFor(batch, [&](int64_t cloud) { task(threads, cloud); });
}

}  // namespace pointnet2
