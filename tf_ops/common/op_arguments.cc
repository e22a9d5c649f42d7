#include "tf_ops/common/op_arguments.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace pointnet2 {

absl::Status CheckShape(const tf::Tensor& tensor, std::string_view name, std::string_view layout,
                        std::initializer_list<int64_t> sizes) {
  const auto actual = tensor.shape().dim_sizes();
  const auto received = [&] { return absl::StrCat(". Received: shape (", absl::StrJoin(actual, ","), ")"); };
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kAnySize || size == wanted; };
  if (!std::equal(actual.begin(), actual.end(), sizes.begin(), sizes.end(), fits)) {
    const auto format = [](std::string* out, int64_t size) {
      *out += size == kAnySize ? "any" : std::to_string(size);
    };
    return absl::InvalidArgumentError(absl::StrCat("`", name, "` must have shape ", layout, " = (",
                                                   absl::StrJoin(sizes, ",", format), ")", received()));
  }
  if (std::any_of(actual.begin(), actual.end(), [](int64_t size) { return size > kMaxSize; })) {
    return absl::InvalidArgumentError(
        absl::StrCat("No dimension of `", name, "` may exceed ", kMaxSize, received()));
  }
  return absl::OkStatus();
}

absl::Status ReadSize(tf::OpKernelConstruction* context, std::string_view name, int32_t* size) {
  int64_t value;
  TF_RETURN_IF_ERROR(context->GetAttr(name, &value));
  if (value < 1 || value > kMaxSize) {
    return absl::InvalidArgumentError(
        absl::StrCat("`", name, "` must be from 1 to ", kMaxSize, ". Received: ", name, "=", value));
  }
  *size = value;
  return absl::OkStatus();
}

absl::Status ReadClouds(tf::OpKernelContext* context, Clouds* clouds) {
  const tf::Tensor* xyz;
  tf::OpInputList lengths;
  TF_RETURN_IF_ERROR(context->input("xyz", &xyz));
  TF_RETURN_IF_ERROR(context->input_list("lengths", &lengths));
  TF_RETURN_IF_ERROR(CheckShape(*xyz, "xyz", "(B,N,D)", {kAnySize, kAnySize, kAnySize}));
  if (xyz->dim_size(2) == 0) return absl::InvalidArgumentError("`xyz` must have a coordinate. Received: D=0");
  *clouds = {Data<float>(*xyz), nullptr, xyz->dim_size(0), int32_t(xyz->dim_size(1)),
             int32_t(xyz->dim_size(2))};
  for (const tf::Tensor& given : lengths) {
    TF_RETURN_IF_ERROR(CheckShape(given, "lengths", "(B)", {clouds->batch}));
    clouds->lengths = Data<int32_t>(given);
  }
  return absl::OkStatus();
}

absl::Status CheckRange(const tf::Tensor& tensor, std::string_view name, int64_t limit) {
  const int32_t *begin = Data<int32_t>(tensor), *end = begin + tensor.NumElements();
  const auto outside = [limit = uint32_t(limit)](int32_t value) { return uint32_t(value) >= limit; };
  int32_t any_outside = 0;  // With no early exit, the compiler vectorises the loop.
  for (const int32_t* value = begin; value != end; ++value) any_outside |= outside(*value);
  if (!any_outside) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("`", name, "` must be in [0, ", limit, "). Received: ", name,
                                                 "=", *std::find_if(begin, end, outside)));
}

}  // namespace pointnet2
