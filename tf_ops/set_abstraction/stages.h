// The parts of the MLP that inference, the forward pass and the backward pass share.
#pragma once

#include "tf_ops/set_abstraction/matrix.h"
#include "tf_ops/set_abstraction/row_table.h"

namespace pointnet2 {

// A layer's batch norm as y · scale + shift. The vectors are padded with zeros.
struct Normalization {
  Normalization(const Layer& layer, float epsilon);
  void Activate(Rows y, Rows x) const { RowMath::Get().Activate(y, scale.data(), shift.data(), x); }

  Buffer<float> mean, inverse_deviation, scale, shift;
};

// The first layer is linear, so it multiplies each point's features once and adds the offset's term for each
// row. Multiplying the offset itself, rather than the point and the centre, avoids cancellation.
class FirstLayer {
 public:
  // `projected` has a row for each point of the batch, if there are features. With `folded`, the output is
  // normalised.
  FirstLayer(const Cpu& cpu, const PooledMlp& mlp, Rows projected, const Normalization* folded = nullptr);
  static int64_t ProjectedRows(const Groups& groups) {
    return groups.channels ? groups.batch * groups.points : 0;
  }

  // Fills `projected`, which Apply reads.
  void Project(const Cpu& cpu, const RowTable& table) const;
  Rows Apply(const Block& block, const Matrix& scratch, bool relu = false) const;

 private:
  const Groups& groups_;
  Matrix kernel_;
  Rows projected_;
  const float* shift_;
};

// Where things are on the tape.
class TapeLayout {
 public:
  TapeLayout(const PooledMlp& mlp, int64_t rows);

  // The first layer's output is cheaper to recompute. The last one's is needed only at each group's extreme,
  // unless the groups are single rows.
  static bool Stores(const PooledMlp& mlp, size_t layer) {
    return layer > 0 && (layer + 1 < mlp.layers.size() || mlp.groups.k == 1);
  }
  // The first layer's product with each point's features.
  Rows Projected(const Tape& tape) const;
  // A stored layer's output before batch norm.
  Rows Output(const Tape& tape, size_t layer) const;
  // The next block's rows of that, or none if the layer is not stored.
  Rows Upcoming(const Tape& tape, size_t layer, const Block& block) const {
    return Stores(mlp_, layer) ? block.NextIn(Output(tape, layer)) : Rows{};
  }
  // The last layer's output, before batch norm, at the row that wins each group and channel.
  Rows Extremes(const Tape& tape) const;
  TapeSize size() const { return {starts_.back(), starts_.front()}; }

 private:
  const PooledMlp& mlp_;
  int64_t rows_;
  std::vector<int64_t> starts_;
};

// The output of `layer` before batch norm: from the tape, or recomputed in `scratch`.
inline Rows Recall(const FirstLayer& first, const TapeLayout& layout, const Tape& tape, size_t layer,
                   const Block& block, const Matrix& scratch) {
  return layer == 0 ? first.Apply(block, scratch) : block.In(layout.Output(tape, layer));
}

// Two sums for each channel and chunk, in double precision.
class ChannelSums {
 public:
  ChannelSums(int64_t chunks, int64_t width)
      : chunks_(chunks), width_(Padded(width)), sums_(2 * chunks * width_, 0) {}
  double* Of(int64_t chunk) const { return &sums_[2 * chunk * width_]; }
  double Total(int which, int64_t channel) const;

 private:
  int64_t chunks_, width_;
  Buffer<double> sums_;
};

}  // namespace pointnet2
