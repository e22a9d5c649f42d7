// The squared distance of sampling.h, a vector of points at a time. Highway includes this once per target.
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

// kDims keeps the query in registers; 0 serves any number of dimensions.
template <int kDims>
class DistanceTo {
 public:
  DistanceTo(const PlanarCloud& cloud, const float* query)
      : axes_(cloud.axes.data()), stride_(cloud.stride), dims_(kDims ? kDims : cloud.dims), query_(query) {
    for (int axis = 0; axis < kDims; ++axis) held_[axis] = hn::Set(kFloats, query[axis]);
  }

  HWY_INLINE Floats From(int64_t first_point) const {
    Floats sum = Square(0, first_point);
    for (int axis = 1; axis < (kDims ? kDims : dims_); ++axis) sum = hn::Add(sum, Square(axis, first_point));
    return sum;
  }

 private:
  HWY_INLINE Floats Square(int axis, int64_t first_point) const {
    const Floats query = kDims ? held_[axis] : hn::Set(kFloats, query_[axis]);
    const Floats difference = hn::Sub(hn::Load(kFloats, axes_ + axis * stride_ + first_point), query);
    return hn::Mul(difference, difference);
  }

  const float* axes_;
  int64_t stride_;
  int dims_;
  const float* query_;
  Floats held_[kDims ? kDims : 1];
};

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
