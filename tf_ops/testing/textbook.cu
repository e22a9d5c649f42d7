#include "tf_ops/common/launch.cuh"
#include "tf_ops/common/point.cuh"
#include "tf_ops/common/threads.cuh"
#include "tf_ops/testing/textbook.h"

namespace pointnet2 {
namespace {

constexpr int kThreads = 128, kSampleThreads = 512;

Grid ThreadForEach(int64_t clouds, int64_t items) {
  return {clouds, CeilDiv(items, kThreads), dim3(kThreads)};
}
__device__ int Item(Place place) { return place.Tile() * kThreads + threadIdx.x; }

struct Farthest {
  float distance;
  int32_t index;
};

// A block for each cloud, distances in global memory, and a tree of comparisons.
__global__ void SampleBaseline(Place place, FarthestPointSample job, float* all_nearest) {
  auto& tree = Shared<Farthest[kSampleThreads]>();
  const int points = job.clouds.points, thread = threadIdx.x;
  const float* __restrict__ xyz = job.clouds.Of(place.Cloud());
  float* __restrict__ nearest = all_nearest + place.Cloud() * points;
  int latest = 0;
  for (int round = 0; round < job.samples; ++round) {
    if (thread == 0) job.idx[place.Cloud() * job.samples + round] = latest;
    const Point3 sample = Point3::At(xyz, latest);
    Farthest own{-1, 0};
    for (int i = thread; i < points; i += kSampleThreads) {
      const float distance =
          fminf(round ? nearest[i] : kInfinity, Point3::At(xyz, i).SquaredDistanceTo(sample));
      nearest[i] = distance;
      if (distance > own.distance) own = {distance, i};
    }
    tree[thread] = own;
    __syncthreads();
    for (int half = kSampleThreads / 2; half > 0; half /= 2) {
      if (thread < half) {
        const Farthest other = tree[thread + half];
        if (other.distance > own.distance || (other.distance == own.distance && other.index < own.index)) {
          tree[thread] = own = other;
        }
      }
      __syncthreads();
    }
    latest = tree[0].index;
    __syncthreads();
  }
}

__global__ void BallBaseline(Place place, BallQuery job) {
  if (Item(place) >= job.queries_per_cloud) return;
  const int64_t row = place.Cloud() * job.queries_per_cloud + Item(place);
  const float* __restrict__ xyz = job.clouds.Of(place.Cloud());
  int32_t* __restrict__ idx = job.idx + row * job.k;
  const Point3 query = Point3::At(job.queries, row);
  int found = 0;
  for (int i = 0; i < job.clouds.points && found < job.k; ++i) {
    if (Point3::At(xyz, i).SquaredDistanceTo(query) < job.radius * job.radius) idx[found++] = i;
  }
  const int padding = found ? idx[0] : 0;
  for (int j = found; j < job.k; ++j) idx[j] = padding;
  job.count[row] = found;
}

// An insertion sort, in registers.
template <int kCount>
__global__ void NearestBaseline(Place place, NearestNeighbors job) {
  if (Item(place) >= job.queries_per_cloud) return;
  const int64_t row = place.Cloud() * job.queries_per_cloud + Item(place);
  const float* __restrict__ xyz = job.clouds.Of(place.Cloud());
  const Point3 query = Point3::At(job.queries, row);
  float distances[kCount];
  int32_t idx[kCount];
#pragma unroll
  for (int j = 0; j < kCount; ++j) distances[j] = kInfinity, idx[j] = 0;
  for (int i = 0; i < job.clouds.points; ++i) {
    const float distance = Point3::At(xyz, i).SquaredDistanceTo(query);
    if (distance >= distances[kCount - 1]) continue;
    distances[kCount - 1] = distance, idx[kCount - 1] = i;
#pragma unroll
    for (int j = kCount - 1; j > 0; --j) {
      if (distance < distances[j - 1]) {
        distances[j] = distances[j - 1], idx[j] = idx[j - 1];
        distances[j - 1] = distance, idx[j - 1] = i;
      }
    }
  }
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    job.squared_distances[row * kCount + j] = distances[j];
    job.idx[row * kCount + j] = idx[j];
  }
}

// Calls visit(offset in the rows, offset in the points, weight) for each term of this thread's element. A
// thread for each element coalesces, so it is a harder baseline than a thread for each row.
template <typename Visit>
__device__ void ForEachTerm(Place place, const Stencil& stencil, Visit visit) {
  if (Item(place) >= stencil.rows * stencil.channels) return;
  const int64_t b = place.Cloud(), row = b * stencil.rows + Item(place) / stencil.channels;
  const int c = Item(place) % stencil.channels;
  for (int64_t slot = row * stencil.k; slot < (row + 1) * stencil.k; ++slot) {
    visit(row * stencil.channels + c, (b * stencil.points + stencil.idx[slot]) * stencil.channels + c,
          stencil.weight ? stencil.weight[slot] : 1);
  }
}

__global__ void GatherBaseline(Place place, Interpolate job) {
  float sum = 0, *out = nullptr;
  ForEachTerm(place, job.stencil, [&](int64_t in_rows, int64_t in_points, float weight) {
    sum += weight * job.points[in_points];
    out = job.rows + in_rows;
  });
  if (out) *out = sum;
}

__global__ void ScatterBaseline(Place place, InterpolatePointsGrad job) {
  ForEachTerm(place, job.stencil, [&](int64_t in_rows, int64_t in_points, float weight) {
    atomicAdd(job.points_grad + in_points, weight * job.rows_grad[in_rows]);
  });
}

__global__ void DotBaseline(Place place, InterpolateWeightGrad job) {
  const Stencil& stencil = job.stencil;
  if (Item(place) >= stencil.rows * stencil.k) return;
  const int64_t slot = place.Cloud() * stencil.rows * stencil.k + Item(place);
  const float* point = job.points + (place.Cloud() * stencil.points + stencil.idx[slot]) * stencil.channels;
  const float* grad = job.rows_grad + slot / stencil.k * stencil.channels;
  float sum = 0;
  for (int c = 0; c < stencil.channels; ++c) sum += point[c] * grad[c];
  job.weight_grad[slot] = sum;
}

}  // namespace

void Run(Textbook textbook, const FarthestPointSample& job) {
  float* nearest = Scratch<float>(textbook.gpu, job.clouds.batch * job.clouds.points);
  Launch(textbook.gpu, {job.clouds.batch, 1, dim3(kSampleThreads)}, SampleBaseline, job, nearest);
}

void Run(Textbook textbook, const BallQuery& job) {
  Launch(textbook.gpu, ThreadForEach(job.clouds.batch, job.queries_per_cloud), BallBaseline, job);
}

void Run(Textbook textbook, const NearestNeighbors& job) {
  if (job.k != 3 && job.k != 32) return textbook.gpu.Fail("the baseline needs a k of 3 or 32");
  Launch(textbook.gpu, ThreadForEach(job.clouds.batch, job.queries_per_cloud),
         job.k == 3 ? NearestBaseline<3> : NearestBaseline<32>, job);
}

void Run(Textbook textbook, const Interpolate& job) {
  const Stencil& stencil = job.stencil;
  Launch(textbook.gpu, ThreadForEach(stencil.batch, stencil.rows * stencil.channels), GatherBaseline, job);
}

void Run(Textbook textbook, const InterpolatePointsGrad& job) {
  const Stencil& stencil = job.stencil;
  Clear(textbook.gpu, job.points_grad, stencil.batch * stencil.points * stencil.channels);
  Launch(textbook.gpu, ThreadForEach(stencil.batch, stencil.rows * stencil.channels), ScatterBaseline, job);
}

void Run(Textbook textbook, const InterpolateWeightGrad& job) {
  Launch(textbook.gpu, ThreadForEach(job.stencil.batch, job.stencil.rows * job.stencil.k), DotBaseline, job);
}

}  // namespace pointnet2
