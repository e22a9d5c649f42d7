// Lets Python ask which instruction set the CPU kernels use, and choose another.
#include "hwy/targets.h"

#define PN2_EXPORT extern "C" __attribute__((visibility("default")))

namespace {

// Highway's targets are bits, and the lowest is the best.
int64_t UsableTarget(int rank) {
  int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  while (rank-- > 0) targets &= targets - 1;
  return targets & -targets;
}

}  // namespace

// The names of the targets that this processor can run, best first; null past the last.
PN2_EXPORT const char* PointNet2SimdTarget(int rank) {
  const int64_t target = UsableTarget(rank);
  return target ? hwy::TargetName(target) : nullptr;
}

PN2_EXPORT void PointNet2UseSimdTarget(int rank) {
  // Keeps the worse targets too, for TensorFlow's own Highway code, which shares this choice.
  hwy::GetChosenTarget().Update(hwy::SupportedTargets() & ~(UsableTarget(rank) - 1));
}
