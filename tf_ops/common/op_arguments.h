// Checks on an op's tensors, with errors that name the argument and the value.
#pragma once

#include <initializer_list>
#include <string_view>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tf_ops/common/op_device.h"

namespace pointnet2 {

using tf::shape_inference::InferenceContext;

constexpr int64_t kAnySize = -1;
// Of any one dimension or attribute. It leaves room to pad an int32 index.
constexpr int64_t kMaxSize = int64_t{1} << 30;

// `layout` is the shape in words, such as "(B,N,D)".
absl::Status CheckShape(const tf::Tensor& tensor, std::string_view name, std::string_view layout,
                        std::initializer_list<int64_t> sizes);

absl::Status ReadSize(tf::OpKernelConstruction* context, std::string_view name, int32_t* size);

// From the inputs `xyz` and `lengths`, which is a list of none or one.
absl::Status ReadClouds(tf::OpKernelContext* context, Clouds* clouds);

// That each value of an int32 tensor in host memory is in [0, limit).
absl::Status CheckRange(const tf::Tensor& tensor, std::string_view name, int64_t limit);

inline absl::Status CheckIndices(const OpCpu&, const tf::Tensor& idx, int64_t points) {
  return CheckRange(idx, "idx", points);
}
// Looking would mean waiting for the stream, so the kernels read zeros instead.
inline absl::Status CheckIndices(const OpGpu&, const tf::Tensor&, int64_t) { return absl::OkStatus(); }

template <typename T>
const T* Data(const tf::Tensor& tensor) {
  return static_cast<const T*>(tensor.data());
}

template <typename T>
absl::Status AllocateOutput(tf::OpKernelContext* context, int index, absl::Span<const int64_t> sizes,
                            T** data) {
  tf::TensorShape shape;
  TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(sizes, &shape));
  tf::Tensor* tensor;
  TF_RETURN_IF_ERROR(context->allocate_output(index, shape, &tensor));
  *data = static_cast<T*>(tensor->data());
  return absl::OkStatus();
}

}  // namespace pointnet2
