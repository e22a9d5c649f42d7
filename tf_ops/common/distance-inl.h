// The squared distance of sampling.h, a vector at a time. Highway includes this once per target.
#if defined(PN2_DISTANCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PN2_DISTANCE_INL_H_
#undef PN2_DISTANCE_INL_H_
#else
#define PN2_DISTANCE_INL_H_
#endif

#include "tf_ops/common/planar_cloud.h"
#include "tf_ops/common/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Of difference(axis), in axis order. kDims unrolls the loop; 0 serves any number of dimensions.
template <int kDims, typename Difference>
HWY_INLINE Floats SumOfSquares(int dims, Difference difference) {
  Floats term = difference(0), sum = hn::Mul(term, term);
  for (int axis = 1; axis < (kDims ? kDims : dims); ++axis) {
    term = difference(axis);
    sum = hn::Add(sum, hn::Mul(term, term));
  }
  return sum;
}

// The difference to the nearest place in a box. Rounding is monotonic, so the SumOfSquares of these never
// exceeds that of a point in the box, and pruning by it needs no margin.
HWY_INLINE Floats Gap(Floats value, Floats low, Floats high) {
  return hn::Sub(value, hn::Min(hn::Max(value, low), high));
}

// From the points of a cloud to one query, which stays in registers unless kDims is 0.
template <int kDims>
class DistanceTo {
 public:
  DistanceTo(const PlanarCloud& cloud, const float* query, int64_t query_stride = 1)
      : axes_(cloud.axes.data()),
        stride_(cloud.stride),
        dims_(cloud.dims),
        query_(query),
        query_stride_(query_stride) {
    for (int axis = 0; axis < kDims; ++axis) held_[axis] = hn::Set(kFloats, query[axis * query_stride]);
  }

  HWY_INLINE Floats From(int64_t first_point) const {
    return SumOfSquares<kDims>(dims_, [&](int axis) HWY_ATTR {
      const Floats query = kDims ? held_[axis] : hn::Set(kFloats, query_[axis * query_stride_]);
      return hn::Sub(hn::LoadU(kFloats, axes_ + axis * stride_ + first_point), query);
    });
  }

 private:
  const float* axes_;
  int64_t stride_;
  int dims_;
  const float* query_;
  int64_t query_stride_;
  Floats held_[kDims ? kDims : 1];
};

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
