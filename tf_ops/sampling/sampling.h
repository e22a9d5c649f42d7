// Exact farthest point sampling.
//
// Sampling starts at index 0. Each further sample is the unused point whose squared distance to the nearest
// sample is largest; ties go to the lowest index. Once a cloud's points run out, the rest are 0.
//
// Here and in grouping.h, a squared distance is the sum of squared differences, in axis order, in float32,
// with no fused multiply-add. That is why every implementation returns the same indices. Coordinates that
// are not finite may give any indices of their own cloud.
#pragma once

#include "tf_ops/common/device.h"

namespace pointnet2 {

struct FarthestPointSample {
  Clouds clouds;
  int32_t samples;
  int32_t* idx;  // out: (B,samples)
};

void Run(const Cpu& cpu, const FarthestPointSample& job);
void Run(const Gpu& gpu, const FarthestPointSample& job);

}  // namespace pointnet2
