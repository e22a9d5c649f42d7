#include "tf_ops/sampling/sampling.h"

#include <cmath>

#include "tf_ops/common/kd_tree.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/sampling/sampling.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/distance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

// Below every distance, so that padding never wins.
constexpr float kNoPoint = -1;

// A point, and its squared distance to the nearest sample.
struct Candidate {
  float distance;
  int32_t index;
};

// The farthest point that each lane has seen. Among equals it keeps the first.
struct Leaders {
  HWY_INLINE void Consider(Floats distances, Ints indices) {
    index = hn::IfThenElse(hn::RebindMask(kInts, hn::Gt(distances, distance)), indices, index);
    distance = hn::Max(distances, distance);
  }

  // Keeps the lower index among equals.
  HWY_INLINE void Merge(Floats distances, Ints indices) {
    const auto tied = hn::RebindMask(kInts, hn::Eq(distances, distance));
    index = hn::IfThenElse(tied, hn::Min(indices, index), index);
    Consider(distances, indices);
  }

  HWY_INLINE Candidate Best() const {
    const Floats farthest = hn::MaxOfLanes(kFloats, distance);
    const auto tied = hn::RebindMask(kInts, hn::Eq(distance, farthest));
    return {hn::GetLane(farthest),
            hn::ReduceMin(kInts, hn::IfThenElse(tied, index, hn::Set(kInts, INT32_MAX)))};
  }

  Floats distance;
  Ints index;
};

HWY_INLINE Leaders NoLeaders() { return {hn::Set(kFloats, kNoPoint), hn::Zero(kInts)}; }

// Lowers stored distances to those of a new sample, and returns them. The NaN of padding changes nothing.
HWY_INLINE Floats Lower(float* nearest, Floats distances) {
  const Floats before = hn::Load(kFloats, nearest);
  const Floats after = hn::IfThenElse(hn::Lt(distances, before), distances, before);
  hn::Store(after, kFloats, nearest);
  return after;
}

// Measures every point against every sample.
template <int kDims>
class FlatSampler {
 public:
  FlatSampler(const float* xyz, int32_t dims, int32_t length)
      : cloud_(xyz, dims, length), nearest_(cloud_.padded, kNoPoint) {
    std::fill_n(nearest_.data(), length, kInfinity);
  }

  // Returns the point that is now the farthest from all samples.
  Candidate Add(const float* sample) {
    const DistanceTo<kDims> distance(cloud_, sample);
    float* HWY_RESTRICT nearest = nearest_.data();
    // Two chains of comparisons hide each other's latency.
    Leaders leaders[] = {NoLeaders(), NoLeaders()};
    Ints index = hn::Iota(kInts, 0);
    for (int64_t pair = 0, padded = cloud_.padded; pair < padded; pair += 2 * kLanes) {
      for (int half = 0; half < 2; ++half) {
        const int64_t i = pair + half * kLanes;
        leaders[half].Consider(Lower(nearest + i, distance.From(i)), index);
        index = hn::Add(index, hn::Set(kInts, kLanes));
      }
    }
    leaders[0].Merge(leaders[1].distance, leaders[1].index);
    return leaders[0].Best();
  }

 private:
  PlanarCloud cloud_;
  Buffer<float> nearest_;
};

// Skips each bucket whose box is farther from the new sample than its Candidate is from an earlier one.
// The lowest buckets are a tree's leaves. Each level above joins kFanOut, which vectors test together.
//
// Successive samples are far apart, so on a large cloud the time goes on cache misses. Hence whatever is read
// together lies together.
template <int kDims>
class BucketSampler {
 public:
  BucketSampler(const Cpu& cpu, const float* xyz, int32_t dims, int32_t length) : xyz_(xyz), dims_(dims) {
    const KdTree tree(cpu, xyz, dims, RowRange(0, length), kLeafSize);
    std::vector<const KdTree::Node*> leaves;
    ListLeaves(tree.root, leaves);
    starts_.push_back(0);
    for (const auto* leaf : leaves)
      starts_.push_back(starts_.back() + CeilDiv(leaf->end - leaf->begin, kLanes));
    blocks_ = Buffer<float>(starts_.back() * BlockSize());
    cpu.ParallelForRanges(1, leaves.size(), 1024, [&](int64_t, int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) CopyLeaf(tree, *leaves[i], Block(starts_[i]));
    });
    for (int64_t span = 1; levels_.empty() || span < int64_t(leaves.size()); span *= kFanOut) {
      Group* groups = levels_.emplace_back(CeilDiv(leaves.size(), span * kFanOut)).data();
      for (size_t i = 0; i < leaves.size(); ++i)
        groups[i / span / kFanOut].Cover(i / span % kFanOut, leaves[i]->box, dims);
    }
  }

  Candidate Add(const float* sample) { return UpdateGroup(sample, levels_.size() - 1, 0); }

 private:
  static constexpr int32_t kLeafSize = 192;
  static constexpr int kFanOut = 32;

  // kFanOut buckets: their boxes, and the Candidate of each.
  struct alignas(64) Group {
    Group() {
      std::fill_n(distance, kFanOut, kNoPoint);
      for (auto& box : boxes) {
        std::fill_n(box.low, kFanOut, kInfinity);
        std::fill_n(box.high, kFanOut, -kInfinity);
      }
    }

    void Cover(int bucket, const float* box, int dims) {
      distance[bucket] = kInfinity;
      for (int axis = 0; axis < dims; ++axis) {
        boxes[axis].low[bucket] = std::min(boxes[axis].low[bucket], box[2 * axis]);
        boxes[axis].high[bucket] = std::max(boxes[axis].high[bucket], box[2 * axis + 1]);
      }
    }

    struct {
      float low[kFanOut], high[kFanOut];
    } boxes[kDims ? kDims : kMaxTreeDims];
    float distance[kFanOut];
    int32_t index[kFanOut] = {};
  };

  int Dims() const { return kDims ? kDims : dims_; }
  // A block is a vector of points: their distances to the nearest sample, their indices, then each axis.
  int64_t BlockSize() const { return (2 + Dims()) * kLanes; }
  float* Block(int64_t block) const { return &blocks_[block * BlockSize()]; }

  static void ListLeaves(const KdTree::Node& node, std::vector<const KdTree::Node*>& leaves) {
    if (node.children == nullptr) return leaves.push_back(&node);
    for (int side = 0; side < 2; ++side) ListLeaves(node.children[side], leaves);
  }

  void CopyLeaf(const KdTree& tree, const KdTree::Node& leaf, float* block) const {
    for (int32_t i = leaf.begin; i < leaf.end; i += kLanes, block += BlockSize()) {
      const auto present = hn::FirstN(kFloats, std::min(leaf.end - i, kLanes));
      hn::Store(hn::IfThenElse(present, hn::Set(kFloats, kInfinity), hn::Set(kFloats, kNoPoint)), kFloats,
                block);
      hn::Store(hn::BitCast(kFloats, hn::LoadU(kInts, &tree.index[i])), kFloats, block + kLanes);
      for (int axis = 0; axis < Dims(); ++axis) {
        hn::Store(hn::LoadU(kFloats, tree.points.Axis(axis) + i), kFloats, block + (2 + axis) * kLanes);
      }
    }
  }

  // A bit for each bucket of a group that the sample may bring closer.
  HWY_INLINE uint64_t Reached(const float* sample, const Group& group) const {
    uint64_t bits = 0;
    for (int i = 0; i < kFanOut; i += kLanes) {
      const Floats bound = SumOfSquares<kDims>(dims_, [&](int axis) HWY_ATTR {
        return Gap(hn::Set(kFloats, sample[axis]), hn::Load(kFloats, group.boxes[axis].low + i),
                   hn::Load(kFloats, group.boxes[axis].high + i));
      });
      // Equality counts, so that the first sample reaches every bucket even if its distance overflows.
      bits |= hn::BitsFromMask(kFloats, hn::Le(bound, hn::Load(kFloats, group.distance + i))) << i;
    }
    return bits;
  }

  Candidate UpdateGroup(const float* sample, int height, int32_t number) {
    Group& group = levels_[height][number];
    for (uint64_t bits = Reached(sample, group); bits != 0; bits &= bits - 1) {
      const int32_t slot = hwy::Num0BitsBelowLS1Bit_Nonzero64(bits), bucket = number * kFanOut + slot;
      const Candidate best =
          height > 0 ? UpdateGroup(sample, height - 1, bucket) : UpdateLeaf(sample, bucket);
      group.distance[slot] = best.distance;
      group.index[slot] = best.index;
    }
    Leaders leaders = {hn::Load(kFloats, group.distance), hn::Load(kInts, group.index)};
    for (int i = kLanes; i < kFanOut; i += kLanes) {
      leaders.Merge(hn::Load(kFloats, group.distance + i), hn::Load(kInts, group.index + i));
    }
    const Candidate best = leaders.Best();
    __builtin_prefetch(xyz_ + int64_t{best.index} * Dims());  // it may well be a sample soon
    return best;
  }

  HWY_INLINE Candidate UpdateLeaf(const float* HWY_RESTRICT sample, int32_t leaf) {
    Leaders leaders = NoLeaders();
    for (float *block = Block(starts_[leaf]), *end = Block(starts_[leaf + 1]); block < end;
         block += BlockSize()) {
      const Floats distance = SumOfSquares<kDims>(dims_, [&](int axis) HWY_ATTR {
        return hn::Sub(hn::Load(kFloats, block + (2 + axis) * kLanes), hn::Set(kFloats, sample[axis]));
      });
      leaders.Consider(Lower(block, distance), hn::BitCast(kInts, hn::Load(kFloats, block + kLanes)));
    }
    return leaders.Best();
  }

  const float* xyz_;
  const int32_t dims_;
  Buffer<float> blocks_;
  std::vector<int32_t> starts_;  // each leaf's first block, then the number of blocks
  std::vector<std::vector<Group>> levels_;
};

// Stops early once every point lies on a sample. Returns how many it took.
template <typename Sampler>
int32_t Sample(Sampler sampler, const float* xyz, int64_t dims, int32_t samples, int32_t* idx) {
  for (int32_t taken = 1; taken < samples; ++taken) {
    const Candidate next = sampler.Add(xyz + idx[taken - 1] * dims);
    if (next.distance == 0) return taken;
    idx[taken] = next.index;
  }
  return samples;
}

template <int kDims>
int32_t SampleWithBestMethod(const Cpu& cpu, const float* xyz, int32_t dims, int32_t length, int32_t samples,
                             int32_t* idx) {
  // Below these sizes, building the buckets costs more than they save.
  if (length > 2048 && samples > 64 && dims <= kMaxTreeDims) {
    return Sample(BucketSampler<kDims>(cpu, xyz, dims, length), xyz, dims, samples, idx);
  }
  return Sample(FlatSampler<kDims>(xyz, dims, length), xyz, dims, samples, idx);
}

int32_t SampleDistinct(const Cpu& cpu, const float* xyz, int32_t dims, int32_t length, int32_t samples,
                       int32_t* idx) {
  return (dims == 3 ? SampleWithBestMethod<3> : SampleWithBestMethod<0>)(cpu, xyz, dims, length, samples,
                                                                         idx);
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {

HWY_EXPORT(SampleDistinct);

namespace {

void SampleCloud(const Cpu& cpu, const FarthestPointSample& job, int64_t b) {
  int32_t* idx = job.idx + b * job.samples;
  std::fill_n(idx, job.samples, 0);
  const int32_t dims = job.clouds.dims, length = job.clouds.Length(b),
                samples = std::min(job.samples, length);
  if (samples < 2) return;

  const float* xyz = job.clouds.Of(b);
  std::vector<float> repaired;
  if (!AllFinite(xyz, int64_t{length} * dims)) {
    repaired.assign(xyz, xyz + int64_t{length} * dims);
    std::replace_if(repaired.begin(), repaired.end(), [](float value) { return !std::isfinite(value); }, 0.f);
    xyz = repaired.data();
  }
  int32_t taken = HWY_DYNAMIC_DISPATCH(SampleDistinct)(cpu, xyz, dims, length, samples, idx);
  if (taken == samples) return;

  // The unused points all tie at zero, so they follow in order.
  std::vector<bool> used(length);
  for (int32_t i = 0; i < taken; ++i) used[idx[i]] = true;
  for (int32_t point = 0; taken < samples; ++point) {
    if (!used[point]) idx[taken++] = point;
  }
}

}  // namespace

void Run(const Cpu& cpu, const FarthestPointSample& job) {
  ForEachCloud(cpu, job.clouds.batch, job.clouds.points,
               [&](const Cpu& threads, int64_t b) { SampleCloud(threads, job, b); });
}

}  // namespace pointnet2
#endif
