// Neighbour search. Squared distances are those of sampling.h.
#pragma once

#include "tf_ops/common/device.h"

namespace pointnet2 {

struct Search {
  Clouds clouds;
  const float* queries;  // (B,M,D)
  int32_t queries_per_cloud;
  int32_t k;
  int32_t* idx;  // out: (B,M,k)
};

// The first k points by index with d² < radius², padded with the first hit. An empty ball gives zeros.
struct BallQuery : Search {
  float radius;    // squared in float32
  int32_t* count;  // out: (B,M), at most k
};

// The k nearest points, nearest first, ties to the lowest index. A point whose d² is infinite or NaN is no
// neighbour. A missing neighbour has d² = inf and repeats the nearest index, which is 0 if there is none.
struct NearestNeighbors : Search {
  float* squared_distances;  // out: (B,M,k)
};

void Run(const Cpu& cpu, const BallQuery& job);
void Run(const Gpu& gpu, const BallQuery& job);
void Run(const Cpu& cpu, const NearestNeighbors& job);
void Run(const Gpu& gpu, const NearestNeighbors& job);

}  // namespace pointnet2
