#include "tf_ops/common/kd_tree.h"

#include <array>
#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/common/kd_tree.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

using Node = KdTree::Node;

// Grows a subtree on one thread, and hands large halves to builders of their own.
class Builder {
 public:
  // `spill` is scratch laid out like the tree's axes, with one more for indices, from this builder's first
  // point.
  Builder(const Cpu& cpu, KdTree& tree, int32_t leaf_size, float* spill)
      : cpu_(cpu), tree_(tree), arena_(tree.NewArena()), leaf_size_(leaf_size), spill_(spill) {}

  void Grow(Node& node, int32_t begin, int32_t end, int depth) {
    node = {nullptr, Measure(begin, end), begin, end, tree_.index[begin]};
    if (end - begin <= leaf_size_) return;
    const int32_t cuts[] = {begin, Split(node, depth), end};
    const bool swapped = tree_.index[begin] != node.first_index;
    Node* children = Allocate<Node>(2);
    node.children = children;
    if (end - begin < kPointsToShare) {
      for (int side = 0; side < 2; ++side)
        Grow(children[side ^ swapped], cuts[side], cuts[side + 1], depth + 1);
      return;
    }
    cpu_.ParallelFor(2, [&](int64_t side) HWY_ATTR {
      Builder(cpu_, tree_, leaf_size_, spill_ + (cuts[side] - begin))
          .Grow(children[side ^ swapped], cuts[side], cuts[side + 1], depth + 1);
    });
  }

 private:
  static constexpr int32_t kPointsToShare = 1 << 15;
  static constexpr int32_t kPointsToSample = 512;
  // Only contrived input gets this deep. Halving from there on bounds the time and the stack.
  static constexpr int kMaxDepth = 96;

  template <typename T>
  T* Allocate(int64_t count) {
    return static_cast<T*>(arena_.allocate(count * sizeof(T), alignof(T)));
  }

  const float* Measure(int32_t begin, int32_t end) {
    float* box = Allocate<float>(2 * int64_t{tree_.points.dims});
    for (int64_t axis = 0; axis < tree_.points.dims; ++axis) {
      const float* values = tree_.points.Axis(axis);
      const int32_t tail = end - (end - begin) % kLanes;
      Floats low = hn::LoadNOr(hn::Set(kFloats, values[begin]), kFloats, values + tail, end - tail),
             high = low;
      for (int32_t i = begin; i < tail; i += kLanes) {
        low = hn::Min(low, hn::LoadU(kFloats, values + i));
        high = hn::Max(high, hn::LoadU(kFloats, values + i));
      }
      box[2 * axis] = hn::ReduceMin(kFloats, low);
      box[2 * axis + 1] = hn::ReduceMax(kFloats, high);
    }
    return box;
  }

  // Cuts the widest axis, and returns where the second half starts. Neither half is empty.
  int32_t Split(const Node& node, int depth) {
    const auto width = [&](int axis) { return node.box[2 * axis + 1] - node.box[2 * axis]; };
    int axis = 0;
    for (int other = 1; other < tree_.points.dims; ++other) axis = width(other) > width(axis) ? other : axis;
    const float low = node.box[2 * axis], high = node.box[2 * axis + 1];
    const int32_t size = node.end - node.begin;
    if (low == high || depth >= kMaxDepth) return node.begin + size / 2;

    float pivot = low / 2 + high / 2;
    if (size >= kPointsToSample) {
      // A median, unlike the middle, is not dragged away by outliers.
      std::array<float, 15> sample;
      const float* values = tree_.points.Axis(axis) + node.begin;
      for (size_t i = 0; i < sample.size(); ++i) sample[i] = values[(2 * i + 1) * size / (2 * sample.size())];
      std::nth_element(sample.begin(), sample.begin() + sample.size() / 2, sample.end());
      if (sample[sample.size() / 2] < high) pivot = sample[sample.size() / 2];
    }
    if (!(low <= pivot && pivot < high)) pivot = low;
    return (this->*(tree_.points.dims == 3 ? &Builder::Partition<3> : &Builder::Partition<0>))(
        node.begin, size, axis, pivot);
  }

  // Moves the points above `pivot` behind the others, and keeps the order within each half.
  template <int kDims>
  int32_t Partition(int32_t begin, int32_t size, int split_axis, float pivot) {
    const int dims = kDims ? kDims : tree_.points.dims;
    const int64_t stride = tree_.points.stride;
    float *axes = tree_.points.Axis(0) + begin, *spill = spill_;
    int32_t* index = tree_.index.data() + begin;
    int32_t kept = 0, spilled = 0;
    // What lies past the node may be another thread's, so a partial vector touches only its own lanes.
    const auto move = [&](int32_t i, int32_t count) HWY_ATTR __attribute__((always_inline)) {
      const Floats keys = hn::LoadN(kFloats, axes + split_axis * stride + i, count);
      const auto above = hn::Gt(keys, hn::Set(kFloats, pivot));
      const auto below = hn::AndNot(above, hn::FirstN(kFloats, count));
      for (int axis = 0; axis < dims; ++axis) {
        const Floats values = hn::LoadN(kFloats, axes + axis * stride + i, count);
        hn::StoreN(hn::Compress(values, below), kFloats, axes + axis * stride + kept, count);
        hn::StoreN(hn::Compress(values, above), kFloats, spill + axis * stride + spilled, count);
      }
      const Ints rows = hn::LoadN(kInts, index + i, count);
      hn::StoreN(hn::Compress(rows, hn::RebindMask(kInts, below)), kInts, index + kept, count);
      hn::StoreN(hn::Compress(hn::BitCast(kFloats, rows), above), kFloats, spill + dims * stride + spilled,
                 count);
      kept += hn::CountTrue(kFloats, below);
      spilled = i + count - kept;
    };
    const int32_t tail = size - size % kLanes;
    for (int32_t i = 0; i < tail; i += kLanes) move(i, kLanes);
    move(tail, size - tail);
    for (int axis = 0; axis < dims; ++axis) {
      std::copy_n(spill + axis * stride, spilled, axes + axis * stride + kept);
    }
    hwy::CopyBytes(spill + dims * stride, index + kept, spilled * sizeof(int32_t));
    return begin + kept;
  }

  const Cpu& cpu_;
  KdTree& tree_;
  std::pmr::memory_resource& arena_;
  const int32_t leaf_size_;
  float* const spill_;
};

void GrowTree(const Cpu& cpu, KdTree& tree, int32_t leaf_size) {
  const PlanarCloud& points = tree.points;
  const Buffer<float> spill(points.length > leaf_size ? (points.dims + 1) * points.stride : 0);
  Builder(cpu, tree, leaf_size, spill.data()).Grow(tree.root, 0, points.length, 0);
}

bool AreFinite(const float* values, int64_t count) {
  int32_t finite = 1;  // With no early exit, the compiler vectorises the loop.
  for (int64_t i = 0; i < count; ++i) finite &= std::isfinite(values[i]);
  return finite;
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {

HWY_EXPORT(GrowTree);
HWY_EXPORT(AreFinite);

bool AllFinite(const float* values, int64_t count) { return HWY_DYNAMIC_DISPATCH(AreFinite)(values, count); }

Rows RowRange(int32_t begin, int32_t end) {
  Rows rows;
  rows.reserve(end - begin + kMaxLanes);  // for a tree's padding
  rows.resize(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

Rows FiniteRows(const float* xyz, int32_t dims, int32_t begin, int32_t end) {
  Rows rows = RowRange(begin, end);
  if (AllFinite(xyz + int64_t{begin} * dims, int64_t{end - begin} * dims)) return rows;
  const auto not_finite = [&](int64_t row) { return !AllFinite(xyz + row * dims, dims); };
  rows.erase(std::remove_if(rows.begin(), rows.end(), not_finite), rows.end());
  return rows;
}

KdTree::KdTree(const Cpu& cpu, const float* xyz, int32_t dims, Rows rows, int32_t leaf_size)
    : points(xyz, dims, rows.size(), rows.data()), index(std::move(rows)) {
  index.resize(points.length + kMaxLanes);
  HWY_DYNAMIC_DISPATCH(GrowTree)(cpu, *this, leaf_size);
}

}  // namespace pointnet2
#endif
