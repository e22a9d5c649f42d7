#include "tf_ops/grouping/grouping.h"
#include "tf_ops/grouping/three_nearest.cuh"
#include "tf_ops/grouping/warp_search.cuh"

namespace pointnet2 {
namespace {

constexpr int kQueriesPerWarp = 4;
constexpr int kNeighborsPerLane = 4;

// Whether the device stays busy when a warp takes several queries.
bool HasManyQueries(const Search& job) {
  constexpr int kWarpsPerMultiprocessor = 16;
  return job.queries_per_cloud >= kWarpSize &&
         job.clouds.batch * job.queries_per_cloud >=
             Multiprocessors() * kWarpsPerMultiprocessor * kQueriesPerWarp;
}

template <typename Collector>
void SearchInOnePass(const Gpu& gpu, const typename Collector::Job& job) {
  if (job.clouds.dims != 3) return SearchByWarps<AnyPoint, Collector>(gpu, job);
  if (HasManyQueries(job)) return SearchByWarps<Point3, Collector, kQueriesPerWarp>(gpu, job);
  SearchByWarps<Point3, Collector>(gpu, job);
}

}  // namespace

void Run(const Gpu& gpu, const BallQuery& job) { SearchInOnePass<BallCollector>(gpu, job); }

void Run(const Gpu& gpu, const NearestNeighbors& job) {
  const bool is_3d = job.clouds.dims == 3;
  if (is_3d && job.k <= 3 && HasManyQueries(job)) return SearchThreeNearest(gpu, job);
  if (job.k <= kWarpSize) return SearchInOnePass<NearestCollector<1>>(gpu, job);
  if (is_3d) return SearchByWarps<Point3, NearestCollector<kNeighborsPerLane>>(gpu, job);
  SearchByWarps<AnyPoint, NearestCollector<kNeighborsPerLane>>(gpu, job);
}

}  // namespace pointnet2
