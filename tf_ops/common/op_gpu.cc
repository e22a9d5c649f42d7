#include "tensorflow/core/util/determinism.h"
#include "tf_ops/common/op_device.h"
#include "xla/stream_executor/stream.h"

namespace pointnet2 {

void* OpGpu::stream() const {
  return context_->op_device_context()->stream()->platform_specific_handle().stream;
}

// Freeing the tensor before the kernel has run is safe: whoever gets the memory next is behind it on the
// stream.
void* OpGpu::Scratch(int64_t bytes) const {
  tf::Tensor& tensor = scratch_.emplace_back();
  const absl::Status status = context_->allocate_temp(tf::DT_UINT8, {bytes}, &tensor);
  if (status.ok()) return tensor.data();
  context_->SetStatus(status);
  return nullptr;
}

bool OpGpu::deterministic() const { return tf::OpDeterminismRequired(); }

void OpGpu::Fail(const char* message) const {
  context_->SetStatus(absl::InternalError(
      absl::StrCat(context_->op_kernel().type_string(), " failed on the GPU: ", message)));
}

}  // namespace pointnet2
