#include "tf_ops/common/op_arguments.h"
#include "tf_ops/sampling/sampling.h"

namespace pointnet2 {
namespace {

REGISTER_OP("PointNet2FarthestPointSample")
    .Input("xyz: float32")
    .Input("lengths: has_lengths * int32")
    .Attr("has_lengths: int >= 0")
    .Attr("npoint: int >= 1")
    .Output("idx: int32")
    .SetShapeFn([](InferenceContext* c) {
      int64_t npoint;
      tf::shape_inference::ShapeHandle xyz;
      TF_RETURN_IF_ERROR(c->GetAttr("npoint", &npoint));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 3, &xyz));
      c->set_output(0, c->Matrix(c->Dim(xyz, 0), npoint));
      return absl::OkStatus();
    });

template <typename Device>
class FarthestPointSampleOp : public Kernel<Device> {
 public:
  explicit FarthestPointSampleOp(tf::OpKernelConstruction* context) : Kernel<Device>(context) {
    OP_REQUIRES_OK(context, ReadSize(context, "npoint", &samples_));
  }

 private:
  absl::Status ComputeOn(const Device& device, tf::OpKernelContext* context) override {
    FarthestPointSample job{};
    job.samples = samples_;
    TF_RETURN_IF_ERROR(ReadClouds(context, &job.clouds));
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, {job.clouds.batch, samples_}, &job.idx));
    Run(device, job);
    return absl::OkStatus();
  }

  int32_t samples_;
};

PN2_REGISTER("PointNet2FarthestPointSample", FarthestPointSampleOp);

}  // namespace
}  // namespace pointnet2
