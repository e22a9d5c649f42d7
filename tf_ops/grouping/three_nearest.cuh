// The three nearest of 3D points, for the many queries of feature propagation: a thread for each.
//
// Testing each point against a thread's list makes a warp branch whenever any lane does. So a thread ranks
// groups of points by their nearest member, with no branch, and then looks into its best three groups. That
// is exact: a point outside them has three points before it, in distance or else in index.
#pragma once

#include "tf_ops/grouping/warp_search.cuh"

namespace pointnet2 {

constexpr int kThreeNearestThreads = 128;
constexpr int kGroupPoints = 8;
constexpr int kStagedPoints = 1024;

struct alignas(16) StagedPoints {
  __device__ float SquaredDistance(int group, int member, const Point3& query) const {
    return Point3::At(xyz, group * kGroupPoints + member).SquaredDistanceTo(query);
  }

  float xyz[3 * kStagedPoints];
};

// Fills up with infinitely distant points. The fixed count lets all of a thread's loads overlap.
__device__ inline void Stage(StagedPoints& staged, const float* __restrict__ xyz, int points) {
#pragma unroll
  for (int start = 0; start < 3 * kStagedPoints; start += kThreeNearestThreads) {
    const int i = start + threadIdx.x;
    staged.xyz[i] = i < 3 * points ? xyz[i] : kInfinity;
  }
}

__device__ inline void SearchStaged(const StagedPoints& staged, int groups, int32_t first_index,
                                    const Point3& query, Neighbor (&nearest)[3]) {
  // A group must beat the third nearest so far. Until one does, its place holds no group.
  const Neighbor none{nearest[2].distance, groups};
  Neighbor best[3] = {none, none, none};
#pragma unroll 2
  for (int group = 0; group < groups; ++group) {
    float least = staged.SquaredDistance(group, 0, query);
#pragma unroll
    for (int j = 1; j < kGroupPoints; ++j) least = fminf(least, staged.SquaredDistance(group, j, query));
    InsertSorted(best, {least, group});
  }
  // In order of index, so that ties go to the lowest.
  const auto after = [&](int group) {
    int next = groups;
#pragma unroll
    for (int j = 0; j < 3; ++j) next = best[j].index > group ? min(next, best[j].index) : next;
    return next;
  };
  for (int group = after(-1); group < groups; group = after(group)) {
#pragma unroll
    for (int j = 0; j < kGroupPoints; ++j) {
      InsertSorted(nearest,
                   {staged.SquaredDistance(group, j, query), first_index + group * kGroupPoints + j});
    }
  }
}

// For k up to 3.
static __global__ void __launch_bounds__(kThreeNearestThreads)
    ThreeNearestKernel(Place place, NearestNeighbors job) {
  StagedPoints& staged = Shared<StagedPoints>();
  const int64_t b = place.Cloud();
  const int32_t length = job.clouds.Length(b), own = place.Tile() * kThreeNearestThreads + threadIdx.x;
  // A thread with no query still stages points.
  const int64_t row = b * job.queries_per_cloud + min(own, job.queries_per_cloud - 1);
  const Point3 query = Point3::At(job.queries, row);
  Neighbor nearest[3] = {{kInfinity, 0}, {kInfinity, 0}, {kInfinity, 0}};
  for (int32_t start = 0; start < length; start += kStagedPoints) {
    const int points = min(length - start, int{kStagedPoints});
    if (start > 0) __syncthreads();
    Stage(staged, job.clouds.Of(b) + int64_t{3} * start, points);
    __syncthreads();
    SearchStaged(staged, CeilDiv(points, kGroupPoints), start, query, nearest);
  }
#pragma unroll
  for (int j = 0; j < 3; ++j) {
    if (j >= job.k || own >= job.queries_per_cloud) continue;
    job.squared_distances[row * job.k + j] = nearest[j].distance;
    job.idx[row * job.k + j] = nearest[j].distance < kInfinity ? nearest[j].index : nearest[0].index;
  }
}

inline void SearchThreeNearest(const Gpu& gpu, const NearestNeighbors& job) {
  const Grid grid{job.clouds.batch, CeilDiv(job.queries_per_cloud, kThreeNearestThreads),
                  dim3(kThreeNearestThreads)};
  Launch(gpu, grid, ThreeNearestKernel, job);
}

}  // namespace pointnet2
