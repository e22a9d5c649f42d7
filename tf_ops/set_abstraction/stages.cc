#include "tf_ops/set_abstraction/stages.h"

#include <cmath>

namespace pointnet2 {

Normalization::Normalization(const Layer& layer, float epsilon)
    : mean(Padded(layer.width), 0),
      inverse_deviation(Padded(layer.width), 0),
      scale(Padded(layer.width), 0),
      shift(Padded(layer.width), 0) {
  for (int32_t c = 0; c < layer.width; ++c) {
    mean[c] = layer.mean[c];
    inverse_deviation[c] = 1 / std::sqrt(layer.variance[c] + epsilon);
    scale[c] = layer.gamma[c] * inverse_deviation[c];
    shift[c] = layer.beta[c] - mean[c] * scale[c];
  }
}

FirstLayer::FirstLayer(const Cpu& cpu, const PooledMlp& mlp, const RowTable& table,
                       const Normalization* folded)
    : dims_(mlp.groups.dims), width_(mlp.layers[0].width), addend_(folded ? folded->shift.data() : nullptr) {
  const Groups& groups = mlp.groups;
  const Layer& layer = mlp.layers[0];
  kernel_ =
      Matrix::Of(cpu, {layer.kernel, width_}, layer.inputs, width_, folded ? folded->scale.data() : nullptr);
  if (groups.channels == 0) return;

  projected_ = Matrix(groups.batch * groups.points, width_);
  std::vector<int64_t> reach(groups.batch);
  cpu.ParallelFor(groups.batch, [&](int64_t cloud) { reach[cloud] = table.Reach(cloud); });
  const int64_t step = RoundUp(CeilDiv(1 << 20, int64_t{groups.channels} * width_), 4 * kTileRows);
  cpu.ParallelForRanges(groups.batch, groups.points, step, [&](int64_t cloud, int64_t begin, int64_t end) {
    const int64_t first = cloud * groups.points + begin, count = std::min(end, reach[cloud]) - begin;
    if (count <= 0) return;
    RowMath::Get().Multiply(Factor(groups.features, groups.channels).From(first),
                            kernel_.Slice(dims_, groups.channels), addend_, projected_.Slice(first, count));
  });
  addend_ = projected_;
}

Rows FirstLayer::Apply(const Block& block, const Matrix& scratch, bool relu) const {
  const Rows out = scratch.Corner(block.size, width_);
  RowMath::Get().Multiply({block.offsets.data(), dims_}, kernel_.Slice(0, dims_),
                          {addend_.data, addend_.stride, block.points}, out, relu);
  return out;
}

TapeLayout::TapeLayout(const PooledMlp& mlp, int64_t rows)
    : mlp_(mlp), rows_(rows), starts_{mlp.groups.size() * Padded(mlp.layers.back().width)} {
  for (size_t layer = 0; layer < mlp.layers.size(); ++layer) {
    starts_.push_back(starts_.back() + (Stores(mlp, layer) ? rows * Padded(mlp.layers[layer].width) : 0));
  }
}

Rows TapeLayout::Output(const Tape& tape, size_t layer) const {
  const int64_t width = Padded(mlp_.layers[layer].width);
  return {tape.values + starts_[layer], width, rows_, width};
}

Rows TapeLayout::Extremes(const Tape& tape) const {
  const int64_t width = Padded(mlp_.layers.back().width);
  return {tape.values, width, mlp_.groups.size(), width};
}

TapeSize MeasureTape(const PooledMlp& mlp) { return TapeLayout(mlp, RowTable(mlp.groups).size()).size(); }

double ChannelSums::Total(int which, int64_t channel) const {
  double total = 0;
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) total += Of(chunk)[which * width_ + channel];
  return total;
}

}  // namespace pointnet2
