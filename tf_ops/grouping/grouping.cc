#include "tf_ops/grouping/grouping.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/grouping/grouping.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/distance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

template <int kDims>
void FillBalls(const BallQuery& job, const PlanarCloud& cloud, int64_t begin, int64_t end) {
  const Floats limit = hn::Set(kFloats, job.radius * job.radius);
  const int64_t k = job.k, padded = cloud.padded;
  const Buffer<int32_t> buffer(std::min(k, padded) + 2 * kLanes);
  int32_t* HWY_RESTRICT hits = buffer.data();
  for (int64_t query = begin; query < end; ++query) {
    const DistanceTo<kDims> distance(cloud, job.queries + query * cloud.dims);
    int64_t found = 0;
    auto index = hn::Iota(kInts, 0);
    for (int64_t pair = 0; pair < padded && found < k; pair += 2 * kLanes) {
      for (int half = 0; half < 2; ++half) {
        const auto inside = hn::RebindMask(kInts, hn::Lt(distance.From(pair + half * kLanes), limit));
        hn::StoreU(hn::Compress(index, inside), kInts, hits + found);
        found += hn::CountTrue(kInts, inside);
        index = hn::Add(index, hn::Set(kInts, kLanes));
      }
    }
    found = std::min(found, k);
    int32_t* idx = job.idx + query * k;
    std::fill(std::copy_n(hits, found, idx), idx + k, found ? hits[0] : 0);
    job.count[query] = found;
  }
}

template <int kDims>
void FillNearest(const NearestNeighbors& job, const PlanarCloud& cloud, int64_t begin, int64_t end) {
  // A distance's bits above an index sort by distance and then by index.
  const auto distance_of = [](uint64_t key) { return hwy::BitCastScalar<float>(uint32_t(key >> 32)); };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const int64_t k = job.k, padded = cloud.padded;
  const Buffer<uint64_t> buffer(std::min(k, padded));
  uint64_t* heap = buffer.data();
  for (int64_t query = begin; query < end; ++query) {
    const DistanceTo<kDims> distance(cloud, job.queries + query * cloud.dims);
    int64_t found = 0;
    float worst = kInfinity;
    for (int64_t i = 0; i < padded; i += kLanes) {
      const Floats distances = distance.From(i);
      uint64_t closer = hn::BitsFromMask(kFloats, hn::Lt(distances, hn::Set(kFloats, worst)));
      if (HWY_LIKELY(closer == 0)) continue;
      HWY_ALIGN float lanes[kLanes];
      hn::Store(distances, kFloats, lanes);
      for (; closer != 0; closer &= closer - 1) {
        const int lane = hwy::Num0BitsBelowLS1Bit_Nonzero64(closer);
        if (lanes[lane] >= worst) continue;
        if (found == k) std::pop_heap(heap, heap + found--);
        heap[found++] = uint64_t{hwy::BitCastScalar<uint32_t>(lanes[lane])} << 32 | (i + lane);
        std::push_heap(heap, heap + found);
        if (found == k) worst = distance_of(heap[0]);
      }
    }
    std::sort(heap, heap + found);
    for (int64_t j = 0; j < k; ++j) {
      job.idx[query * k + j] = found ? uint32_t(heap[j < found ? j : 0]) : 0;
      job.squared_distances[query * k + j] = j < found ? distance_of(heap[j]) : kInfinity;
    }
  }
}

void SearchBalls(const BallQuery& job, const PlanarCloud& cloud, int64_t begin, int64_t end) {
  (cloud.dims == 3 ? FillBalls<3> : FillBalls<0>)(job, cloud, begin, end);
}

void SearchNearest(const NearestNeighbors& job, const PlanarCloud& cloud, int64_t begin, int64_t end) {
  (cloud.dims == 3 ? FillNearest<3> : FillNearest<0>)(job, cloud, begin, end);
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {
namespace {

// Enough work to be worth waking a thread for.
constexpr int64_t kDistancesPerTask = 1 << 17;

template <typename Job, typename Kernel>
void SearchAll(const Cpu& cpu, const Job& job, Kernel kernel) {
  std::vector<PlanarCloud> clouds(job.clouds.batch);
  cpu.ParallelFor(job.clouds.batch, [&](int64_t b) { clouds[b] = PlanarCloud(job.clouds, b); });
  const int64_t queries = job.queries_per_cloud;
  const int64_t step = CeilDiv(kDistancesPerTask, int64_t{job.clouds.points} + 1);
  cpu.ParallelForRanges(job.clouds.batch, queries, step, [&](int64_t b, int64_t begin, int64_t end) {
    kernel(job, clouds[b], b * queries + begin, b * queries + end);
  });
}

}  // namespace

HWY_EXPORT(SearchBalls);
HWY_EXPORT(SearchNearest);

void Run(const Cpu& cpu, const BallQuery& job) { SearchAll(cpu, job, HWY_DYNAMIC_POINTER(SearchBalls)); }
void Run(const Cpu& cpu, const NearestNeighbors& job) {
  SearchAll(cpu, job, HWY_DYNAMIC_POINTER(SearchNearest));
}

}  // namespace pointnet2
#endif
