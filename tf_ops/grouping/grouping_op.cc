#include "tf_ops/common/op_arguments.h"
#include "tf_ops/grouping/grouping.h"

namespace pointnet2 {
namespace {

// Output 0 is `idx`; output 1 has its shape, or only the first `rank` dimensions of it.
absl::Status InferSearch(InferenceContext* c, const char* k_name, int rank) {
  int64_t k;
  tf::shape_inference::ShapeHandle queries, second;
  TF_RETURN_IF_ERROR(c->GetAttr(k_name, &k));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 3, &queries));
  c->set_output(0, c->MakeShape({c->Dim(queries, 0), c->Dim(queries, 1), k}));
  TF_RETURN_IF_ERROR(c->Subshape(c->output(0), 0, rank, &second));
  c->set_output(1, second);
  return absl::OkStatus();
}

REGISTER_OP("PointNet2QueryBallPoint")
    .Input("xyz: float32")
    .Input("new_xyz: float32")
    .Input("lengths: has_lengths * int32")
    .Attr("has_lengths: int >= 0")
    .Attr("radius: float")
    .Attr("nsample: int >= 1")
    .Output("idx: int32")
    .Output("count: int32")
    .SetShapeFn([](InferenceContext* c) { return InferSearch(c, "nsample", 2); });

REGISTER_OP("PointNet2KnnPoint")
    .Input("xyz: float32")
    .Input("new_xyz: float32")
    .Input("lengths: has_lengths * int32")
    .Attr("has_lengths: int >= 0")
    .Attr("k: int >= 1")
    .Output("idx: int32")
    .Output("squared_distances: float32")
    .SetShapeFn([](InferenceContext* c) { return InferSearch(c, "k", 3); });

absl::Status ReadSearch(tf::OpKernelContext* context, int32_t k, Search* search) {
  TF_RETURN_IF_ERROR(ReadClouds(context, &search->clouds));
  const tf::Tensor& queries = context->input(1);
  const int64_t batch = search->clouds.batch;
  TF_RETURN_IF_ERROR(CheckShape(queries, "new_xyz", "(B,M,D)", {batch, kAnySize, search->clouds.dims}));
  search->queries = Data<float>(queries);
  search->queries_per_cloud = queries.dim_size(1);
  search->k = k;
  return AllocateOutput(context, 0, {batch, search->queries_per_cloud, k}, &search->idx);
}

template <typename Device>
class QueryBallPointOp : public Kernel<Device> {
 public:
  explicit QueryBallPointOp(tf::OpKernelConstruction* context) : Kernel<Device>(context) {
    OP_REQUIRES_OK(context, ReadSize(context, "nsample", &k_));
    OP_REQUIRES_OK(context, context->GetAttr("radius", &radius_));
    OP_REQUIRES(
        context, radius_ > 0,
        absl::InvalidArgumentError(absl::StrCat("`radius` must be positive. Received: radius=", radius_)));
  }

 private:
  absl::Status ComputeOn(const Device& device, tf::OpKernelContext* context) override {
    BallQuery job{};
    job.radius = radius_;
    TF_RETURN_IF_ERROR(ReadSearch(context, k_, &job));
    TF_RETURN_IF_ERROR(AllocateOutput(context, 1, {job.clouds.batch, job.queries_per_cloud}, &job.count));
    Run(device, job);
    return absl::OkStatus();
  }

  int32_t k_;
  float radius_;
};

template <typename Device>
class KnnPointOp : public Kernel<Device> {
 public:
  explicit KnnPointOp(tf::OpKernelConstruction* context) : Kernel<Device>(context) {
    OP_REQUIRES_OK(context, ReadSize(context, "k", &k_));
  }

 private:
  absl::Status ComputeOn(const Device& device, tf::OpKernelContext* context) override {
    NearestNeighbors job{};
    TF_RETURN_IF_ERROR(ReadSearch(context, k_, &job));
    TF_RETURN_IF_ERROR(
        AllocateOutput(context, 1, {job.clouds.batch, job.queries_per_cloud, k_}, &job.squared_distances));
    Run(device, job);
    return absl::OkStatus();
  }

  int32_t k_;
};

PN2_REGISTER("PointNet2QueryBallPoint", QueryBallPointOp);
PN2_REGISTER("PointNet2KnnPoint", KnnPointOp);

}  // namespace
}  // namespace pointnet2
