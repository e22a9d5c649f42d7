#include "tf_ops/interpolation/interpolation.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/interpolation/interpolation.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

// Calls visit(load, store) for each vector of a row, the last of which may be partial.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t channels, Visit visit) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    visit([c](const float* row) HWY_ATTR { return hn::LoadU(kFloats, row + c); },
          [c](Floats value, float* row) HWY_ATTR { hn::StoreU(value, kFloats, row + c); });
  }
  if (const int64_t rest = channels - c) {
    visit([c, rest](const float* row) HWY_ATTR { return hn::LoadN(kFloats, row + c, rest); },
          [c, rest](Floats value, float* row) HWY_ATTR { hn::StoreN(value, kFloats, row + c, rest); });
  }
}

// Rows [begin, end) all belong to cloud b, and are counted over the whole batch.
void InterpolateRows(const Interpolate& job, int64_t b, int64_t begin, int64_t end) {
  const Stencil stencil = job.stencil;
  const int64_t channels = stencil.channels, k = stencil.k;
  const float* points = job.points + b * stencil.points * channels;
  for (int64_t row = begin; row < end; ++row) {
    const int32_t* idx = stencil.idx + row * k;
    float* out = job.rows + row * channels;
    ForEachVector(channels, [&](auto load, auto store) HWY_ATTR {
      if (stencil.weight == nullptr) return store(load(points + idx[0] * channels), out);
      Floats sum = hn::Zero(kFloats);
      for (int64_t j = 0; j < k; ++j) {
        sum =
            hn::MulAdd(hn::Set(kFloats, stencil.weight[row * k + j]), load(points + idx[j] * channels), sum);
      }
      store(sum, out);
    });
  }
}

void ScatterChannels(const InterpolatePointsGrad& job, int64_t b, int64_t begin, int64_t end) {
  const Stencil stencil = job.stencil;
  const int64_t channels = stencil.channels, k = stencil.k;
  float* points = job.points_grad + b * stencil.points * channels + begin;
  for (int64_t i = 0; i < stencil.points; ++i) std::fill_n(points + i * channels, end - begin, 0.f);
  for (int64_t row = b * stencil.rows; row < (b + 1) * stencil.rows; ++row) {
    const float* grad = job.rows_grad + row * channels + begin;
    for (int64_t slot = row * k; slot < (row + 1) * k; ++slot) {
      const float weight = stencil.weight ? stencil.weight[slot] : 1;
      float* point = points + stencil.idx[slot] * channels;
      // A partial vector store cannot be forwarded to the next load, which is often of the same point.
      const int64_t whole = (end - begin) / kLanes * kLanes;
      ForEachVector(whole, [&](auto load, auto store) HWY_ATTR {
        store(hn::MulAdd(hn::Set(kFloats, weight), load(grad), load(point)), point);
      });
      for (int64_t c = whole; c < end - begin; ++c) point[c] += weight * grad[c];
    }
  }
}

void DotRows(const InterpolateWeightGrad& job, int64_t b, int64_t begin, int64_t end) {
  const Stencil stencil = job.stencil;
  const int64_t channels = stencil.channels, k = stencil.k;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t slot = row * k; slot < (row + 1) * k; ++slot) {
      const float* point = job.points + (b * stencil.points + stencil.idx[slot]) * channels;
      Floats sum = hn::Zero(kFloats);
      ForEachVector(channels, [&](auto load, auto) HWY_ATTR {
        sum = hn::MulAdd(load(job.rows_grad + row * channels), load(point), sum);
      });
      job.weight_grad[slot] = hn::ReduceSum(kFloats, sum);
    }
  }
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {
namespace {

constexpr int64_t kFloatsPerTask = 1 << 16;
constexpr int64_t kChannelsPerTask = 128;

template <typename Job, typename Kernel>
void OverRows(const Cpu& cpu, const Job& job, Kernel kernel) {
  const Stencil& stencil = job.stencil;
  const int64_t step = CeilDiv(kFloatsPerTask, int64_t{stencil.channels} * stencil.k + 1);
  cpu.ParallelForRanges(stencil.batch, stencil.rows, step, [&](int64_t b, int64_t begin, int64_t end) {
    kernel(job, b, b * stencil.rows + begin, b * stencil.rows + end);
  });
}

}  // namespace

HWY_EXPORT(InterpolateRows);
HWY_EXPORT(ScatterChannels);
HWY_EXPORT(DotRows);

void Run(const Cpu& cpu, const Interpolate& job) { OverRows(cpu, job, HWY_DYNAMIC_POINTER(InterpolateRows)); }

// Tasks own channels rather than rows, so no two add to the same place.
void Run(const Cpu& cpu, const InterpolatePointsGrad& job) {
  cpu.ParallelForRanges(job.stencil.batch, job.stencil.channels, kChannelsPerTask,
                        [&](int64_t b, int64_t begin, int64_t end) {
                          HWY_DYNAMIC_DISPATCH(ScatterChannels)(job, b, begin, end);
                        });
}

void Run(const Cpu& cpu, const InterpolateWeightGrad& job) {
  OverRows(cpu, job, HWY_DYNAMIC_POINTER(DotRows));
}

}  // namespace pointnet2
#endif
