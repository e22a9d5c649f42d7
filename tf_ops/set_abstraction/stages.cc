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

FirstLayer::FirstLayer(const Cpu& cpu, const PooledMlp& mlp, Rows projected, const Normalization* folded)
    : groups_(mlp.groups), projected_(projected), shift_(folded ? folded->shift.data() : nullptr) {
  const Layer& layer = mlp.layers[0];
  kernel_ = Matrix::Of(cpu, {layer.kernel, layer.width}, layer.inputs, layer.width,
                       folded ? folded->scale.data() : nullptr);
}

void FirstLayer::Project(const Cpu& cpu, const RowTable& table) const {
  const int64_t channels = groups_.channels;
  if (channels == 0) return;
  std::vector<int64_t> reach(groups_.batch);
  cpu.ParallelFor(groups_.batch, [&](int64_t cloud) { reach[cloud] = table.Reach(cloud); });
  const int64_t step = RoundUp(CeilDiv(1 << 20, channels * kernel_.width), 4 * kTileRows);
  cpu.ParallelForRanges(groups_.batch, groups_.points, step, [&](int64_t cloud, int64_t begin, int64_t end) {
    const int64_t first = cloud * groups_.points + begin, count = std::min(end, reach[cloud]) - begin;
    if (count <= 0) return;
    RowMath::Get().Multiply(Factor(groups_.features, channels).From(first),
                            kernel_.Slice(groups_.dims, channels), shift_, projected_.Slice(first, count));
  });
}

Rows FirstLayer::Apply(const Block& block, const Matrix& scratch, bool relu) const {
  const Rows out = scratch.Corner(block.size, kernel_.width);
  const Addend addend = groups_.channels ? Addend(projected_.data, projected_.stride, block.points) : shift_;
  RowMath::Get().Multiply({block.offsets.data(), groups_.dims}, kernel_.Slice(0, groups_.dims), addend, out,
                          relu);
  return out;
}

TapeLayout::TapeLayout(const PooledMlp& mlp, int64_t rows)
    : mlp_(mlp), rows_(rows), starts_{mlp.groups.size() * Padded(mlp.layers.back().width)} {
  for (size_t layer = 0; layer < mlp.layers.size(); ++layer) {
    const int64_t stored = layer == 0 ? FirstLayer::ProjectedRows(mlp.groups) : Stores(mlp, layer) ? rows : 0;
    starts_.push_back(starts_.back() + stored * Padded(mlp.layers[layer].width));
  }
}

Rows TapeLayout::Projected(const Tape& tape) const {
  return Output(tape, 0).Slice(0, FirstLayer::ProjectedRows(mlp_.groups));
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
