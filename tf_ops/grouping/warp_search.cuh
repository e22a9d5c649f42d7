// Search by warps: the lanes measure 32 points at a time, in order of index, and vote on them.
//
// A collector keeps one query's answer, spread over the warp. All lanes call its methods together:
//   limit()                only points nearer than this are of use to it, so at 0 it needs no more
//   Offer(distance, index) takes one point from each lane, with consecutive indices
//   Flush()                writes what it has, and returns whether it needs another pass over the cloud
#pragma once

#include "tf_ops/common/launch.cuh"
#include "tf_ops/common/point.cuh"
#include "tf_ops/common/threads.cuh"
#include "tf_ops/grouping/grouping.h"

namespace pointnet2 {

class BallCollector {
 public:
  using Job = BallQuery;

  __device__ void Start(const Job& job, int64_t query) {
    idx_ = job.idx + query * job.k;
    count_ = job.count + query;
    k_ = job.k;
    limit_ = __fmul_rn(job.radius, job.radius);
  }

  __device__ float limit() const { return limit_; }

  __device__ void Offer(float distance, int32_t index) {
    const bool inside = distance < limit_;
    const unsigned hits = __ballot_sync(kAllLanes, inside);
    const int32_t slot = found_ + __popc(hits & ((1u << Lane()) - 1));
    if (inside && slot < k_) {
      idx_[slot] = index;
      first_hit_ = min(first_hit_, index);
    }
    found_ += __popc(hits);
    if (found_ >= k_) limit_ = 0;
  }

  __device__ bool Flush() {
    const int32_t padding = found_ ? WarpMin(first_hit_) : 0;
    for (int32_t slot = found_ + Lane(); slot < k_; slot += kWarpSize) idx_[slot] = padding;
    if (Lane() == 0) *count_ = min(found_, k_);
    return false;
  }

 private:
  int32_t *idx_ = nullptr, *count_ = nullptr;
  int32_t k_ = 0, found_ = 0;
  int32_t first_hit_ = INT32_MAX;  // of this lane
  float limit_ = 0;
};

struct Neighbor {
  float distance;
  int32_t index;
};

// Puts `candidate` in its place in a sorted list, after any equal, and drops the last. `previous` is the
// entry before the list. There is no branch and no variable index, so the list stays in registers.
template <int kSize>
__device__ void InsertSorted(Neighbor (&list)[kSize], Neighbor candidate, Neighbor previous = {-1, 0}) {
#pragma unroll
  for (int j = 0; j < kSize; ++j) {
    const Neighbor here = list[j];
    const bool moved = candidate.distance < previous.distance, taken = candidate.distance < here.distance;
    list[j].distance = moved ? previous.distance : taken ? candidate.distance : here.distance;
    list[j].index = moved ? previous.index : taken ? candidate.index : here.index;
    previous = here;
  }
}

// A sorted list with kPerLane entries in each lane. With one, k is at most 32. With more it may be anything:
// each further pass finds the neighbours that follow the last one written.
template <int kPerLane>
class NearestCollector {
 public:
  using Job = NearestNeighbors;

  __device__ void Start(const Job& job, int64_t query) {
    idx_ = job.idx + query * job.k;
    distances_ = job.squared_distances + query * job.k;
    k_ = job.k;
    StartPass();
  }

  __device__ float limit() const { return limit_; }

  __device__ void Offer(float distance, int32_t index) {
    const bool unwritten = kPerLane == 1 || distance > last_written_.distance ||
                           (distance == last_written_.distance && index > last_written_.index);
    unsigned pending = __ballot_sync(kAllLanes, distance < limit_ && unwritten);
    if (pending == 0) return;
    for (; pending != 0; pending &= pending - 1) {
      const int source = __ffs(pending) - 1;
      Neighbor previous = LastOf(Lane() - 1);
      if (Lane() == 0) previous.distance = -1;
      InsertSorted(list_, {__shfl_sync(kAllLanes, distance, source), index - Lane() + source}, previous);
    }
    limit_ = LastOf(kWarpSize - 1).distance;
  }

  __device__ bool Flush() {
    if (written_ == 0) {
#pragma unroll
      for (int j = 0; j < kPerLane; ++j) nearest_ = Rank(j) == 0 ? list_[j].index : nearest_;
      nearest_ = WarpMax(nearest_);
    }
#pragma unroll
    for (int j = 0; j < kPerLane; ++j) {
      if (Rank(j) >= 0) Write(written_ + Rank(j), list_[j]);
    }
    if (kPerLane == 1) return false;
    written_ += Wanted();
    last_written_ = LastOf(kWarpSize - 1);
    if (written_ < k_ && last_written_.distance < kInfinity) {
      StartPass();
      return true;
    }
    for (int32_t slot = written_ + Lane(); slot < k_; slot += kWarpSize) Write(slot, {kInfinity, 0});
    return false;
  }

 private:
  static constexpr int32_t kCapacity = kPerLane * kWarpSize;

  __device__ int32_t Wanted() const { return min(k_ - written_, int32_t{kCapacity}); }
  // Spare entries come first, so that the one to beat is always the last lane's last.
  __device__ int32_t Rank(int j) const { return Lane() * kPerLane + j - (kCapacity - Wanted()); }

  __device__ void StartPass() {
#pragma unroll
    for (int j = 0; j < kPerLane; ++j) list_[j] = {Rank(j) < 0 ? -1 : kInfinity, 0};
    limit_ = kInfinity;
  }

  __device__ Neighbor LastOf(int lane) const {
    const Neighbor last = list_[kPerLane - 1];
    lane &= kWarpSize - 1;
    return {__shfl_sync(kAllLanes, last.distance, lane), __shfl_sync(kAllLanes, last.index, lane)};
  }

  __device__ void Write(int32_t slot, Neighbor neighbor) const {
    distances_[slot] = neighbor.distance;
    idx_[slot] = neighbor.distance < kInfinity ? neighbor.index : nearest_;
  }

  int32_t* idx_ = nullptr;
  float* distances_ = nullptr;
  int32_t k_ = 0, written_ = 0, nearest_ = 0;
  float limit_ = 0;
  Neighbor list_[kPerLane] = {};
  Neighbor last_written_ = {-1, 0};
};

constexpr int kSearchWarps = 4;
constexpr int kSearchThreads = kSearchWarps * kWarpSize;
// Points that a lane loads before it looks at any, to hide the latency.
constexpr int kPointsInFlight = 4;

template <typename Point, typename Collector, int kQueries>
__device__ void ScanCloud(const Clouds& clouds, int64_t b, const Point (&queries)[kQueries],
                          Collector (&collectors)[kQueries]) {
  const float* xyz = clouds.Of(b);
  const int32_t length = clouds.Length(b);
  bool open = true;
  for (int32_t start = 0; start < length && open; start += kPointsInFlight * kWarpSize) {
    const auto index = [start](int j) { return start + j * kWarpSize + Lane(); };
    Point points[kPointsInFlight];
#pragma unroll
    for (int j = 0; j < kPointsInFlight; ++j)
      points[j] = Point::At(xyz, min(index(j), length - 1), clouds.dims);
    open = false;
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (!(collectors[q].limit() > 0)) continue;
      open = true;
      float distances[kPointsInFlight], least = kInfinity;
#pragma unroll
      for (int j = 0; j < kPointsInFlight; ++j) {
        distances[j] = points[j].SquaredDistanceTo(queries[q]);
        least = fminf(least, distances[j]);
      }
      if (!__any_sync(kAllLanes, least < collectors[q].limit())) continue;
#pragma unroll
      for (int j = 0; j < kPointsInFlight; ++j) {
        collectors[q].Offer(index(j) < length ? distances[j] : kInfinity, index(j));
      }
    }
  }
}

// A warp serves kQueries with one load of each point. A collector that may take several passes needs 1.
template <typename Point, typename Collector, int kQueries>
__global__ void __launch_bounds__(kSearchThreads, 4)
    WarpSearchKernel(Place place, typename Collector::Job job) {
  const int64_t b = place.Cloud();
  const int32_t first = (place.Tile() * kSearchWarps + Warp()) * kQueries;
  const int32_t count = min(job.queries_per_cloud - first, kQueries);
  if (count <= 0) return;

  Point queries[kQueries];
  Collector collectors[kQueries];
#pragma unroll
  for (int q = 0; q < kQueries; ++q) {
    const int64_t query = b * job.queries_per_cloud + first + min(q, count - 1);
    queries[q] = Point::At(job.queries, query, job.clouds.dims);
    if (q < count) collectors[q].Start(job, query);
  }
  for (bool again = true; again;) {
    ScanCloud(job.clouds, b, queries, collectors);
    again = false;
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (q < count) again |= collectors[q].Flush();
    }
  }
}

template <typename Point, typename Collector, int kQueries = 1>
void SearchByWarps(const Gpu& gpu, const typename Collector::Job& job) {
  const Grid grid{job.clouds.batch, CeilDiv(job.queries_per_cloud, kSearchWarps * kQueries),
                  dim3(kSearchThreads)};
  Launch(gpu, grid, WarpSearchKernel<Point, Collector, kQueries>, job);
}

}  // namespace pointnet2
