#include "tf_ops/common/op_arguments.h"
#include "tf_ops/interpolation/interpolation.h"

namespace pointnet2 {
namespace {

// All three take `points` (B,N,C), `idx` (B,M,K), and `weight` (B,M,K) or none. With a weight the rows are
// sums (B,M,C); with none they are copies (B,M,K,C).
#define PN2_STENCIL_OP(name)               \
  REGISTER_OP(name)                        \
      .Input("points: float32")            \
      .Input("idx: int32")                 \
      .Input("weight: weighted * float32") \
      .Attr("weighted: int >= 0")

PN2_STENCIL_OP("PointNet2Interpolate").Output("rows: float32").SetShapeFn([](InferenceContext* c) {
  tf::shape_inference::ShapeHandle points, rows;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 3, &points));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 3, &rows));
  if (c->num_inputs() > 2) TF_RETURN_IF_ERROR(c->Subshape(rows, 0, 2, &rows));
  TF_RETURN_IF_ERROR(c->Concatenate(rows, c->Vector(c->Dim(points, 2)), &rows));
  c->set_output(0, rows);
  return absl::OkStatus();
});

template <int kInput>
absl::Status ShapeOfInput(InferenceContext* c) {
  c->set_output(0, c->input(kInput));
  return absl::OkStatus();
}

PN2_STENCIL_OP("PointNet2InterpolatePointsGrad")
    .Input("rows_grad: float32")
    .Output("points_grad: float32")
    .SetShapeFn(ShapeOfInput<0>);

PN2_STENCIL_OP("PointNet2InterpolateWeightGrad")
    .Input("rows_grad: float32")
    .Output("weight_grad: float32")
    .SetShapeFn(ShapeOfInput<1>);

template <typename Device>
class StencilKernel : public Kernel<Device> {
 public:
  using Kernel<Device>::Kernel;

 protected:
  struct Arguments {
    Stencil stencil;
    const float* points;
    std::vector<int64_t> rows_shape;
    const float* rows_grad;  // null in the forward op
  };

 private:
  virtual absl::Status Apply(const Device& device, tf::OpKernelContext* context,
                             const Arguments& arguments) = 0;

  absl::Status ComputeOn(const Device& device, tf::OpKernelContext* context) final {
    const tf::Tensor &points = context->input(0), &idx = context->input(1);
    tf::OpInputList weights;
    TF_RETURN_IF_ERROR(context->input_list("weight", &weights));
    TF_RETURN_IF_ERROR(CheckShape(points, "points", "(B,N,C)", {kAnySize, kAnySize, kAnySize}));
    const int64_t batch = points.dim_size(0);
    const int32_t size = points.dim_size(1), channels = points.dim_size(2);
    TF_RETURN_IF_ERROR(CheckShape(idx, "idx", "(B,M,K)", {batch, kAnySize, kAnySize}));
    TF_RETURN_IF_ERROR(CheckIndices(device, idx, size));
    const int64_t m = idx.dim_size(1);
    const int32_t k = idx.dim_size(2);
    Arguments arguments{{Data<int32_t>(idx), nullptr, batch, m * k, 1, size, channels},
                        Data<float>(points),
                        {batch, m, k, channels},
                        nullptr};
    for (const tf::Tensor& weight : weights) {
      TF_RETURN_IF_ERROR(CheckShape(weight, "weight", "(B,M,K)", {batch, m, k}));
      if (k == 0) return absl::InvalidArgumentError("`idx` must name a point to interpolate. Received: K=0");
      arguments.stencil = {Data<int32_t>(idx), Data<float>(weight), batch, m, k, size, channels};
      arguments.rows_shape = {batch, m, channels};
    }
    if (context->num_inputs() > 2 + weights.size()) {
      const tf::Tensor& grad = context->input(context->num_inputs() - 1);
      TF_RETURN_IF_ERROR(weights.size()
                             ? CheckShape(grad, "rows_grad", "(B,M,C)", {batch, m, channels})
                             : CheckShape(grad, "rows_grad", "(B,M,K,C)", {batch, m, k, channels}));
      arguments.rows_grad = Data<float>(grad);
    }
    return Apply(device, context, arguments);
  }
};

template <typename Device>
class InterpolateOp : public StencilKernel<Device> {
  using StencilKernel<Device>::StencilKernel;
  using Arguments = typename StencilKernel<Device>::Arguments;

  absl::Status Apply(const Device& device, tf::OpKernelContext* context, const Arguments& given) override {
    Interpolate job{given.stencil, given.points, nullptr};
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, given.rows_shape, &job.rows));
    Run(device, job);
    return absl::OkStatus();
  }
};

template <typename Device>
class PointsGradOp : public StencilKernel<Device> {
  using StencilKernel<Device>::StencilKernel;
  using Arguments = typename StencilKernel<Device>::Arguments;

  absl::Status Apply(const Device& device, tf::OpKernelContext* context, const Arguments& given) override {
    InterpolatePointsGrad job{given.stencil, given.rows_grad, nullptr};
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, context->input(0).shape().dim_sizes(), &job.points_grad));
    Run(device, job);
    return absl::OkStatus();
  }
};

template <typename Device>
class WeightGradOp : public StencilKernel<Device> {
  using StencilKernel<Device>::StencilKernel;
  using Arguments = typename StencilKernel<Device>::Arguments;

  absl::Status Apply(const Device& device, tf::OpKernelContext* context, const Arguments& given) override {
    InterpolateWeightGrad job{given.stencil, given.points, given.rows_grad, nullptr};
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, context->input(1).shape().dim_sizes(), &job.weight_grad));
    Run(device, job);
    return absl::OkStatus();
  }
};

PN2_REGISTER("PointNet2Interpolate", InterpolateOp);
PN2_REGISTER("PointNet2InterpolatePointsGrad", PointsGradOp);
PN2_REGISTER("PointNet2InterpolateWeightGrad", WeightGradOp);

}  // namespace
}  // namespace pointnet2
