// Each sample depends on the one before, so what counts is the latency of a round. Points and distances stay
// in registers and a round has one barrier. A cloud too big for one block is shared by a team of them.
#include "tf_ops/common/launch.cuh"
#include "tf_ops/common/point.cuh"
#include "tf_ops/common/threads.cuh"
#include "tf_ops/sampling/sampling.h"

namespace pointnet2 {
namespace {

constexpr int kMaxThreads = 512;
// Below every distance, so that a sample or a padding slot never wins.
constexpr float kUsed = -1;

struct alignas(8) Candidate {
  __device__ static Candidate None() { return {INT32_MIN, 0}; }

  int32_t distance;  // A float's bits, which order as it does. It is never NaN, and only kUsed is negative.
  int32_t index;
};

// A thread's points are one of the two kinds of share below. Update() takes in the latest sample and returns
// the share's farthest point.
template <int kPoints>
class RegisterShare {
 public:
  __device__ RegisterShare(const Clouds& clouds, int64_t b, int32_t thread, int32_t /*threads*/, float*)
      : xyz_(clouds.Of(b)), first_(thread * kPoints) {
    const int32_t length = clouds.Length(b);
#pragma unroll
    for (int j = 0; j < kPoints; ++j) {
      points_[j] = Point3::At(xyz_, min(first_ + j, length - 1));
      nearest_[j] = first_ + j < length ? kInfinity : kUsed;
    }
  }

  __device__ Candidate Update(int32_t latest) {
    const Point3 sample = Point3::At(xyz_, latest);
    if (const uint32_t own = latest - first_; own < kPoints) {
      // Indexing by `own` would move the array out of registers.
#pragma unroll
      for (uint32_t j = 0; j < kPoints; ++j) nearest_[j] = j == own ? kUsed : nearest_[j];
    }
    float farthest = kUsed;
    int slot = 0;
#pragma unroll
    for (int j = 0; j < kPoints; ++j) {
      nearest_[j] = fminf(nearest_[j], points_[j].SquaredDistanceTo(sample));  // never NaN
      if (nearest_[j] > farthest) farthest = nearest_[j], slot = j;
    }
    return {__float_as_int(farthest), first_ + slot};
  }

 private:
  const float* xyz_;
  int32_t first_;
  Point3 points_[kPoints];
  float nearest_[kPoints];
};

// For any number of points and dimensions.
class MemoryShare {
 public:
  __device__ MemoryShare(const Clouds& clouds, int64_t b, int32_t thread, int32_t threads, float* nearest)
      : xyz_(clouds.Of(b)),
        nearest_(nearest + b * clouds.points),
        dims_(clouds.dims),
        length_(clouds.Length(b)),
        first_(thread),
        step_(threads) {
    for (int32_t i = first_; i < length_; i += step_) nearest_[i] = kInfinity;
  }

  __device__ Candidate Update(int32_t latest) {
    const AnyPoint sample = AnyPoint::At(xyz_, latest, dims_);
    float farthest = kUsed;
    int32_t index = 0;
    for (int32_t i = first_; i < length_; i += step_) {
      const float before = nearest_[i];
      const float after =
          i == latest ? kUsed : fminf(before, AnyPoint::At(xyz_, i, dims_).SquaredDistanceTo(sample));
      if (after < before) nearest_[i] = after;
      if (after > farthest) farthest = after, index = i;
    }
    return {__float_as_int(farthest), index};
  }

 private:
  const float* xyz_;
  float* nearest_;
  int32_t dims_, length_, first_, step_;
};

__device__ Candidate BestOfWarp(Candidate own) {
  const int32_t farthest = WarpMax(own.distance);
  return {farthest, WarpMin(own.distance == farthest ? own.index : INT32_MAX)};
}

// Successive calls must alternate `turn`. That saves a second barrier: a warp that runs ahead writes to the
// other row, and cannot come back to this one until all have left it.
__device__ Candidate BestOfBlock(Candidate own, int turn) {
  Candidate* leaders = Shared<Candidate[2][kMaxThreads / kWarpSize]>()[turn];
  const Candidate leader = BestOfWarp(own);
  if (Lane() == 0) leaders[Warp()] = leader;
  __syncthreads();
  return BestOfWarp(leaders[min(Lane(), int(blockDim.x / kWarpSize) - 1)]);
}

// Posts this block's best, and returns that of block t to thread t. A message is one word, so it needs no
// fence. No block gets two rounds ahead of another, so two rows of mailboxes and a one-bit stamp tell a new
// message from the one before. The mailboxes start as zeros, and rounds count from 1.
__device__ Candidate ExchangeWithTeam(Candidate best, int32_t round, uint64_t* mailboxes) {
  uint64_t* row = mailboxes + round % 2 * gridDim.x;
  const uint64_t stamp = (round + 1) / 2 % 2;
  if (threadIdx.x == 0) {
    StoreRelaxed(row + blockIdx.x, stamp << 63 | uint64_t(best.index) << 32 | uint32_t(best.distance));
  }
  if (threadIdx.x >= gridDim.x) return Candidate::None();
  uint64_t message;
  do {
    message = LoadRelaxed(row + threadIdx.x);
  } while (message >> 63 != stamp);
  return {int32_t(uint32_t(message)), int32_t(message >> 32 & INT32_MAX)};
}

struct Workspace {
  float* nearest;       // (B,N), for MemoryShare
  uint64_t* mailboxes;  // (B,2,team), for a team
};

// The team is the grid's first dimension.
template <typename Share>
__global__ void __launch_bounds__(kMaxThreads, 1)
    SampleKernel(Place place, FarthestPointSample job, Workspace workspace) {
  const int64_t b = place.Cloud();
  const int32_t thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  const int32_t samples = min(job.samples, job.clouds.Length(b));
  int32_t* idx = job.idx + b * job.samples;
  for (int32_t i = thread; i < job.samples; i += threads) {
    if (i == 0 || i >= samples) idx[i] = 0;
  }
  if (samples <= 1) return;

  Share share(job.clouds, b, thread, threads, workspace.nearest);
  int32_t latest = 0;
#pragma unroll 1
  for (int32_t round = 1; round < samples; ++round) {
    Candidate best = BestOfBlock(share.Update(latest), gridDim.x > 1 ? 0 : round % 2);
    if (gridDim.x > 1) {
      best = BestOfBlock(ExchangeWithTeam(best, round, workspace.mailboxes + b * 2 * gridDim.x), 1);
    }
    latest = best.index;
    if (thread == 0) idx[round] = latest;
  }
}

using SampleFunction = void (*)(Place, FarthestPointSample, Workspace);

struct RegisterKernel {
  int64_t points_per_thread;
  SampleFunction function;
};

// 24 points take 96 of the 128 registers that each of kMaxThreads may have.
const RegisterKernel kRegisterKernels[] = {{4, SampleKernel<RegisterShare<4>>},
                                           {8, SampleKernel<RegisterShare<8>>},
                                           {16, SampleKernel<RegisterShare<16>>},
                                           {24, SampleKernel<RegisterShare<24>>}};

// An exchange between blocks costs about as much as a block spends on this many points in memory.
constexpr int64_t kPointsWorthABlock = 4096;

// Whether the job is dealt with, which it is not if the driver refuses the team.
bool Sample(const Gpu& gpu, const FarthestPointSample& job, SampleFunction function, int64_t team,
            int64_t threads_wanted, float* nearest) {
  const int64_t threads = std::clamp<int64_t>(RoundUp(threads_wanted, kWarpSize), kWarpSize, kMaxThreads);
  const Grid grid{job.clouds.batch, team, dim3(threads)};
  if (team == 1) {
    Launch(gpu, grid, function, job, Workspace{nearest, nullptr});
    return true;
  }
  const int64_t words = job.clouds.batch * 2 * team;
  uint64_t* mailboxes = Scratch<uint64_t>(gpu, words);
  if (mailboxes == nullptr || !Clear(gpu, mailboxes, words)) return true;
  return LaunchTogether(gpu, grid, function, job, Workspace{nearest, mailboxes});
}

// One block if that holds the cloud. Otherwise the largest teams that all run at once, or else the smallest.
bool SampleInRegisters(const Gpu& gpu, const FarthestPointSample& job, int64_t max_team) {
  const int64_t points = job.clouds.points,
                most_per_thread = std::rbegin(kRegisterKernels)->points_per_thread;
  const int64_t smallest_team = CeilDiv(points, most_per_thread * kMaxThreads);
  if (smallest_team > max_team) return false;
  const int64_t allowed = smallest_team <= 1 ? 1 : std::max(smallest_team, max_team / job.clouds.batch);
  for (const auto& [points_per_thread, function] : kRegisterKernels) {
    const int64_t threads = CeilDiv(points, points_per_thread);
    const int64_t team = std::max<int64_t>(CeilDiv(threads, kMaxThreads), 1);
    if (team <= allowed) return Sample(gpu, job, function, team, threads, nullptr);
  }
  return false;
}

}  // namespace

void Run(const Gpu& gpu, const FarthestPointSample& job) {
  const int64_t batch = job.clouds.batch, points = job.clouds.points;
  if (batch == 0) return;
  const int64_t max_team = std::min<int64_t>(Multiprocessors(), kMaxThreads);
  if (job.clouds.dims == 3 && SampleInRegisters(gpu, job, max_team)) return;

  float* nearest = Scratch<float>(gpu, batch * points);
  if (nearest == nullptr) return;
  const int64_t team = std::min(CeilDiv(points, kPointsWorthABlock), max_team / batch);
  if (team > 1 && Sample(gpu, job, SampleKernel<MemoryShare>, team, points, nearest)) return;
  Sample(gpu, job, SampleKernel<MemoryShare>, 1, points, nearest);
}

}  // namespace pointnet2
