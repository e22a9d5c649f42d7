// Weighted sums of gathered rows, and their gradients. A plain gather is the sum of one row with no weight.
//
// On a CPU the caller has checked the indices. On a GPU an index outside [0,N) reads zeros and takes no
// gradient.
#pragma once

#include "tf_ops/common/device.h"

namespace pointnet2 {

// Which of a cloud's N points each of its R rows is made of.
struct Stencil {
  const int32_t* idx;   // (B,R,k)
  const float* weight;  // (B,R,k), or null for a plain gather, where k is 1
  int64_t batch;
  int64_t rows;
  int32_t k;
  int32_t points;
  int32_t channels;
};

// rows[b,r] = Σj weight[b,r,j] · points[b,idx[b,r,j]]
struct Interpolate {
  Stencil stencil;
  const float* points;  // (B,N,C)
  float* rows;          // out: (B,R,C)
};

// The transpose of Interpolate. The order of each sum is fixed on a CPU and on a deterministic GPU.
struct InterpolatePointsGrad {
  Stencil stencil;
  const float* rows_grad;  // (B,R,C)
  float* points_grad;      // out: (B,N,C)
};

// weight_grad[b,r,j] = rows_grad[b,r] · points[b,idx[b,r,j]]. The stencil's weight is not read.
struct InterpolateWeightGrad {
  Stencil stencil;
  const float* points;     // (B,N,C)
  const float* rows_grad;  // (B,R,C)
  float* weight_grad;      // out: (B,R,k)
};

void Run(const Cpu& cpu, const Interpolate& job);
void Run(const Gpu& gpu, const Interpolate& job);
void Run(const Cpu& cpu, const InterpolatePointsGrad& job);
void Run(const Gpu& gpu, const InterpolatePointsGrad& job);
void Run(const Cpu& cpu, const InterpolateWeightGrad& job);
void Run(const Gpu& gpu, const InterpolateWeightGrad& job);

}  // namespace pointnet2
