// The baselines of the GPU benchmark: each op as a textbook would give it. They take full 3D clouds, valid
// indices, and for nearest neighbours a k of 3 or 32.
#pragma once

#include "tf_ops/grouping/grouping.h"
#include "tf_ops/interpolation/interpolation.h"
#include "tf_ops/sampling/sampling.h"

namespace pointnet2 {

struct Textbook {
  const Gpu& gpu;
};

void Run(Textbook textbook, const FarthestPointSample& job);
void Run(Textbook textbook, const BallQuery& job);
void Run(Textbook textbook, const NearestNeighbors& job);
void Run(Textbook textbook, const Interpolate& job);
void Run(Textbook textbook, const InterpolatePointsGrad& job);
void Run(Textbook textbook, const InterpolateWeightGrad& job);

}  // namespace pointnet2
