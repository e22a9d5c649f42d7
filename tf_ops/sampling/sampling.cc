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
        const Floats before = hn::Load(kFloats, nearest + i), now = distance.From(i);
        const Floats after = hn::IfThenElse(hn::Lt(now, before), now, before);  // never the padding's NaN
        hn::Store(after, kFloats, nearest + i);
        leaders[half].Consider(after, index);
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

// Skips each bucket whose box is no nearer to the new sample than its farthest point is to an earlier one.
// The lowest buckets are a tree's leaves. Each level above joins kFanOut, which vectors test together.
template <int kDims>
class BucketSampler {
 public:
  BucketSampler(const Cpu& cpu, const float* xyz, int32_t dims, int32_t length)
      : tree_(cpu, xyz, dims, RowRange(0, length), kLeafSize) {
    int64_t slots = 0;
    ListLeaves(tree_.root, slots);
    nearest_ = Buffer<float>(slots, kNoPoint);
    levels_.emplace_back(dims, leaves_.size());
    for (size_t i = 0; i < leaves_.size(); ++i) {
      const Leaf& leaf = leaves_[i];
      std::fill_n(&nearest_[leaf.slot], leaf.end - leaf.begin, kInfinity);
      for (int axis = 0; axis < dims; ++axis) {
        levels_[0].Cover(i, axis, leaf.box[2 * axis], leaf.box[2 * axis + 1]);
      }
    }
    while (levels_.back().low.length > kFanOut) {
      const Level& below = levels_.back();
      Level level(dims, CeilDiv(below.low.length, kFanOut));
      for (int axis = 0; axis < dims; ++axis) {
        for (int32_t i = 0; i < below.low.length; ++i) {
          level.Cover(i / kFanOut, axis, below.low.Axis(axis)[i], below.high.Axis(axis)[i]);
        }
      }
      levels_.push_back(std::move(level));
    }
  }

  Candidate Add(const float* sample) {
    return UpdateBuckets(DistanceTo<kDims>(tree_.points, sample), levels_.size() - 1, 0);
  }

 private:
  static constexpr int32_t kLeafSize = 192;
  static constexpr int kFanOut = 2 * kMaxLanes;

  struct Leaf {
    const float* box;
    int32_t begin;
    int32_t end;
    int64_t slot;  // in `nearest_`, where each leaf is padded to whole vectors
  };

  struct Level {
    Level(int32_t dims, int32_t size)
        : low(dims, size), high(dims, size), distance(low.padded, kNoPoint), index(low.padded, 0) {
      std::fill_n(distance.data(), size, kInfinity);
      std::fill_n(low.axes.data(), low.stride * dims, kInfinity);
      std::fill_n(high.axes.data(), high.stride * dims, -kInfinity);
    }

    void Cover(int32_t bucket, int axis, float from, float to) {
      low.Axis(axis)[bucket] = std::min(low.Axis(axis)[bucket], from);
      high.Axis(axis)[bucket] = std::max(high.Axis(axis)[bucket], to);
    }

    PlanarCloud low, high;
    // Each bucket's Candidate.
    Buffer<float> distance;
    Buffer<int32_t> index;
  };

  void ListLeaves(const KdTree::Node& node, int64_t& slots) {
    if (node.children) {
      for (int side = 0; side < 2; ++side) ListLeaves(node.children[side], slots);
      return;
    }
    leaves_.push_back({node.box, node.begin, node.end, slots});
    slots += RoundUp(node.end - node.begin, kLanes);
  }

  Candidate UpdateBuckets(const DistanceTo<kDims>& sample, int height, int32_t first) {
    const Level& level = levels_[height];
    uint64_t stale = 0;
    for (int32_t i = first; i < first + kFanOut; i += kLanes) {
      const Floats bound = SumOfSquares<kDims>(level.low.dims, [&](int axis) HWY_ATTR {
        return Gap(sample.Query(axis), hn::Load(kFloats, level.low.Axis(axis) + i),
                   hn::Load(kFloats, level.high.Axis(axis) + i));
      });
      // A bucket still at infinity may never have found its candidate, however far away it is.
      const Floats farthest = hn::Load(kFloats, &level.distance[i]);
      const auto reached = hn::Or(hn::Lt(bound, farthest), hn::Eq(farthest, hn::Set(kFloats, kInfinity)));
      stale |= hn::BitsFromMask(kFloats, reached) << (i - first);
    }
    for (; stale != 0; stale &= stale - 1) {
      const int32_t i = first + hwy::Num0BitsBelowLS1Bit_Nonzero64(stale);
      const Candidate best =
          height ? UpdateBuckets(sample, height - 1, i * kFanOut) : Update(sample, leaves_[i]);
      level.distance[i] = best.distance;
      level.index[i] = best.index;
    }
    Leaders leaders = {hn::Load(kFloats, &level.distance[first]), hn::Load(kInts, &level.index[first])};
    for (int32_t i = first + kLanes; i < first + kFanOut; i += kLanes) {
      leaders.Merge(hn::Load(kFloats, &level.distance[i]), hn::Load(kInts, &level.index[i]));
    }
    return leaders.Best();
  }

  HWY_INLINE Candidate Update(const DistanceTo<kDims> sample, const Leaf leaf) {
    float* HWY_RESTRICT nearest = &nearest_[leaf.slot];
    const int32_t* index = tree_.index.data();
    Leaders leaders = NoLeaders();
    for (int32_t i = leaf.begin; i < leaf.end; i += kLanes, nearest += kLanes) {
      const Floats before = hn::Load(kFloats, nearest), now = sample.From(i);
      const Floats after = hn::IfThenElse(hn::Lt(now, before), now, before);
      hn::Store(after, kFloats, nearest);
      leaders.Consider(after, hn::LoadU(kInts, index + i));
    }
    return leaders.Best();
  }

  KdTree tree_;
  std::vector<Leaf> leaves_;
  std::vector<Level> levels_;
  Buffer<float> nearest_;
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
