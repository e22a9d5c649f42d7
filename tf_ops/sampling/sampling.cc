#include "tf_ops/sampling/sampling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/sampling/sampling.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/distance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

// Below every distance, so that a sample or a padding slot never wins.
constexpr float kUsed = -1;

// The farthest point that each lane has seen.
struct Leader {
  HWY_INLINE void Consider(Floats candidate, int64_t first_point) {
    const auto ahead = hn::Gt(candidate, distance);
    distance = hn::Max(candidate, distance);
    start = hn::IfThenElse(hn::RebindMask(kInts, ahead), hn::Set(kInts, first_point), start);
  }

  // Each lane's index if it is as far as `farthest`, and otherwise a larger one than any.
  HWY_INLINE Ints IndexIfAt(Floats farthest) const {
    return hn::IfThenElse(hn::RebindMask(kInts, hn::Eq(distance, farthest)),
                          hn::Add(start, hn::Iota(kInts, 0)), hn::Set(kInts, INT32_MAX));
  }

  Floats distance;
  Ints start;
};

template <int kDims>
void Sample(const PlanarCloud& cloud, const float* xyz, int32_t samples, int32_t* idx) {
  const Buffer<float> buffer(cloud.padded, kUsed);
  float* HWY_RESTRICT nearest = buffer.data();
  std::fill_n(nearest, cloud.length, std::numeric_limits<float>::infinity());
  const int64_t padded = cloud.padded;
  int32_t latest = 0;
  for (int32_t sample = 1; sample < samples; ++sample) {
    nearest[latest] = kUsed;
    const DistanceTo<kDims> distance(cloud, xyz + int64_t{latest} * cloud.dims);
    // Two chains of comparisons hide each other's latency.
    Leader leaders[2];
    for (Leader& leader : leaders) leader = {hn::Set(kFloats, kUsed), hn::Zero(kInts)};
    for (int64_t pair = 0; pair < padded; pair += 2 * kLanes) {
      for (int half = 0; half < 2; ++half) {
        const int64_t i = pair + half * kLanes;
        const Floats before = hn::Load(kFloats, nearest + i), now = distance.From(i);
        const Floats after = hn::IfThenElse(hn::Lt(now, before), now, before);  // never NaN
        hn::Store(after, kFloats, nearest + i);
        leaders[half].Consider(after, i);
      }
    }
    const Floats farthest = hn::MaxOfLanes(kFloats, hn::Max(leaders[0].distance, leaders[1].distance));
    latest = hn::ReduceMin(kInts, hn::Min(leaders[0].IndexIfAt(farthest), leaders[1].IndexIfAt(farthest)));
    idx[sample] = latest;
  }
}

void SampleCloud(const FarthestPointSample& job, int64_t b) {
  const PlanarCloud cloud(job.clouds, b);
  int32_t* idx = job.idx + b * job.samples;
  std::fill_n(idx, job.samples, 0);
  (cloud.dims == 3 ? Sample<3> : Sample<0>)(cloud, job.clouds.Of(b), std::min(job.samples, cloud.length),
                                            idx);
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {

HWY_EXPORT(SampleCloud);

void Run(const Cpu& cpu, const FarthestPointSample& job) {
  cpu.ParallelFor(job.clouds.batch, [&](int64_t b) { HWY_DYNAMIC_DISPATCH(SampleCloud)(job, b); });
}

}  // namespace pointnet2
#endif
