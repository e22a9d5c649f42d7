// Names for the current target's vectors. Highway includes this once per target.
#if defined(PN2_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PN2_VECTORS_INL_H_
#undef PN2_VECTORS_INL_H_
#else
#define PN2_VECTORS_INL_H_
#endif

#include "hwy/highway.h"
#include "tf_ops/common/buffer.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, kMaxLanes> kFloats;
constexpr hn::RebindToSigned<hn::CappedTag<float, kMaxLanes>> kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);
using Floats = decltype(hn::Zero(kFloats));
using Ints = decltype(hn::Zero(kInts));

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
