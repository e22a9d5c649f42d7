// The devices of device.h on top of TensorFlow, and the base of every op kernel.
#pragma once

#include <new>
#include <vector>

#include "tensorflow/core/framework/op_kernel.h"
#include "tf_ops/common/device.h"

namespace pointnet2 {

namespace tf = tensorflow;

class OpCpu final : public Cpu {
 public:
  explicit OpCpu(tf::OpKernelContext* context) : context_(context) {}
  void ParallelFor(int64_t count, const std::function<void(int64_t)>& task) const override;

 private:
  tf::OpKernelContext* context_;
};

class OpGpu final : public Gpu {
 public:
  explicit OpGpu(tf::OpKernelContext* context) : context_(context) {}
  void* stream() const override;
  void* Scratch(int64_t bytes) const override;
  bool deterministic() const override;
  void Fail(const char* message) const override;

 private:
  tf::OpKernelContext* context_;
  mutable std::vector<tf::Tensor> scratch_;
};

template <typename Device>
class Kernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) final {
    try {
      OP_REQUIRES_OK(context, ComputeOn(Device(context), context));
    } catch (const std::bad_alloc&) {
      context->SetStatus(absl::ResourceExhaustedError("Out of memory in " + type_string()));
    }
  }

 private:
  virtual absl::Status ComputeOn(const Device& device, tf::OpKernelContext* context) = 0;
};

#define PN2_REGISTER_CPU(name, Op) REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), Op)
#ifdef POINTNET2_CUDA
#define PN2_REGISTER(name, Op)       \
  PN2_REGISTER_CPU(name, Op<OpCpu>); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_GPU), Op<OpGpu>)
#else
#define PN2_REGISTER(name, Op) PN2_REGISTER_CPU(name, Op<OpCpu>)
#endif

}  // namespace pointnet2
