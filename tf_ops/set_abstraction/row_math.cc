#include "tf_ops/set_abstraction/row_math.h"

#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tf_ops/set_abstraction/row_math.cc"
#include "hwy/foreach_target.h"
#include "tf_ops/common/vectors-inl.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define PN2_UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < count; ++i)

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

// With kTileRows, this fills 32 or 16 registers.
constexpr int kStripVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

HWY_INLINE Floats Load(const float* row, int64_t vector) { return hn::LoadU(kFloats, row + vector * kLanes); }
HWY_INLINE void Store(Floats value, float* row, int64_t vector) {
  hn::StoreU(value, kFloats, row + vector * kLanes);
}
HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
// In this order of operands x86 keeps a NaN.
HWY_INLINE Floats Relu(Floats value) { return hn::Max(hn::Zero(kFloats), value); }

// Calls visit(first column, number of vectors as a constant) for strips that cover `width` columns.
template <int kVectors = kStripVectors, typename Visit>
HWY_INLINE void ForEachStrip(int64_t width, const Visit& visit, int64_t column = 0) {
  for (; column + kVectors * kLanes <= width; column += kVectors * kLanes) {
    visit(column, std::integral_constant<int, kVectors>());
  }
  if constexpr (kVectors > 1) ForEachStrip<kVectors / 2>(width, visit, column);
}

struct Product {
  Factor a;
  Rows b;
  Addend addend;
  Rows out;
  bool relu;
  // For each tile of rows: how many terms it needs, then which. Null if all need all.
  const int32_t* terms;
  int64_t terms_stride;
};

template <int kRows, int kVectors, bool kListed>
HWY_INLINE void MultiplyTile(const Product& product, int64_t row, int64_t column) {
  const auto& [a, b, addend, out, relu, terms, terms_stride] = product;
  Floats sums[kRows][kVectors];
  if (addend.data != nullptr) {
    PN2_UNROLLED(i, kRows) {
      const float* start = addend.data + addend.stride * (addend.index ? addend.index[row + i] : row + i);
      PN2_UNROLLED(v, kVectors) sums[i][v] = Load(start + column, v);
    }
  } else {
    PN2_UNROLLED(i, kRows) PN2_UNROLLED(v, kVectors) sums[i][v] = hn::Zero(kFloats);
  }
  const int64_t a_row = a.row_stride, a_step = kListed ? 1 : a.column_stride, b_step = b.stride;
  const float *left = a.data + row * a_row, *right = b.data + column;
  const int32_t* listed = kListed ? terms + row / kTileRows * terms_stride : nullptr;
  for (int64_t term = 0, count = kListed ? listed[0] : b.count; term < count; ++term) {
    const int64_t k = kListed ? listed[term + 1] : term;
    Floats factors[kVectors];
    PN2_UNROLLED(v, kVectors) factors[v] = Load(right + k * b_step, v);
    PN2_UNROLLED(i, kRows) {
      const Floats value = Splat(left[i * a_row + k * a_step]);
      PN2_UNROLLED(v, kVectors) sums[i][v] = hn::MulAdd(value, factors[v], sums[i][v]);
    }
  }
  if (relu) PN2_UNROLLED(i, kRows) PN2_UNROLLED(v, kVectors) sums[i][v] = Relu(sums[i][v]);
  float* result = out[row] + column;
  const int64_t out_row = out.stride;
  PN2_UNROLLED(i, kRows) PN2_UNROLLED(v, kVectors) Store(sums[i][v], result + i * out_row, v);
}

template <int kRows, int kVectors, bool kListed>
HWY_NOINLINE void MultiplyStrip(const Product& product, int64_t row, int64_t column) {
  for (; row + kRows <= product.out.count; row += kRows) {
    MultiplyTile<kRows, kVectors, kListed>(product, row, column);
  }
  if constexpr (kRows > 1) {
    constexpr int kFewer = kRows > 4 ? 4 : kRows / 2;
    if (row < product.out.count) MultiplyStrip<kFewer, kVectors, kListed>(product, row, column);
  }
}

template <bool kListed>
HWY_INLINE void MultiplyStrips(const Product& product) {
  ForEachStrip(product.out.width, [&](int64_t column, auto strip) HWY_ATTR {
    MultiplyStrip<kTileRows, strip, kListed>(product, 0, column);
  });
}

// Lists the first `columns` of `tile` that hold anything but zeros, after their count.
HWY_INLINE void ListTerms(Rows tile, int64_t columns, int32_t* terms) {
  int64_t found = 0;
  for (int64_t column = 0; column < columns; column += kLanes) {
    Floats any = Load(tile[0] + column, 0);
    for (int64_t row = 1; row < tile.count; ++row) any = hn::Or(any, Load(tile[row] + column, 0));
    const Ints index = hn::Iota(kInts, column);
    const auto live =
        hn::And(hn::Ne(hn::BitCast(kInts, any), hn::Zero(kInts)), hn::Lt(index, hn::Set(kInts, columns)));
    hn::StoreU(hn::Compress(index, live), kInts, terms + 1 + found);
    found += hn::CountTrue(kInts, live);
  }
  terms[0] = found;
}

template <bool kWithSlots>
HWY_INLINE void PoolRows(Rows y, const float* sign, int32_t first_slot, bool fresh, float* best,
                         int32_t* slots) {
  ForEachStrip(y.width, [&](int64_t column, auto strip) HWY_ATTR {
    constexpr int kVectors = strip;
    Floats top[kVectors], signs[kVectors];
    Ints at[kVectors];
    PN2_UNROLLED(v, kVectors) {
      top[v] = fresh ? Splat(-std::numeric_limits<float>::infinity()) : Load(best + column, v);
      if constexpr (kWithSlots) {
        signs[v] = Load(sign + column, v);
        at[v] = fresh ? hn::Set(kInts, first_slot) : hn::LoadU(kInts, slots + column + v * kLanes);
      }
    }
    for (int64_t row = 0; row < y.count; ++row) {
      PN2_UNROLLED(v, kVectors) {
        Floats value = Load(y[row] + column, v);
        if constexpr (kWithSlots) {
          value = hn::Mul(value, signs[v]);
          at[v] = hn::IfThenElse(hn::RebindMask(kInts, hn::Gt(value, top[v])),
                                 hn::Set(kInts, first_slot + row), at[v]);
        }
        top[v] = hn::Max(top[v], value);
      }
    }
    PN2_UNROLLED(v, kVectors) {
      Store(top[v], best + column, v);
      if constexpr (kWithSlots) hn::StoreU(at[v], kInts, slots + column + v * kLanes);
    }
  });
}

class TargetMath final : public RowMath {
  void Multiply(Factor a, Rows b, Addend addend, Rows out, bool relu) const override {
    MultiplyStrips<false>({a, b, addend, out, relu, nullptr, 0});
  }

  void MultiplyActivations(Rows a, Rows b, Addend addend, Rows out, bool relu) const override {
    const int64_t stride = b.count + kLanes + 1;
    const Buffer<int32_t> terms((out.count / kTileRows + 1) * stride);
    for (int64_t row = 0; row < out.count; row += kTileRows) {
      ListTerms(a.Slice(row, std::min<int64_t>(kTileRows, out.count - row)), b.count,
                &terms[row / kTileRows * stride]);
    }
    MultiplyStrips<true>({a, b, addend, out, relu, terms.data(), stride});
  }

  void Activate(Rows y, const float* scale, const float* shift, Rows x) const override {
    for (int64_t row = 0; row < y.count; ++row) {
      const float* in = y[row];
      float* out = x[row];
      for (int64_t v = 0, vectors = y.width / kLanes; v < vectors; ++v) {
        Store(Relu(hn::MulAdd(Load(in, v), Load(scale, v), Load(shift, v))), out, v);
      }
    }
  }

  // Sums about the first row, so that a large mean does not swamp the variance in float32.
  void AddMoments(Rows y, const float* weights, double* sums) const override {
    double total = 0;
    for (int64_t row = 0; row < y.count; ++row) total += weights[row];
    ForEachStrip(y.width, [&](int64_t column, auto strip) HWY_ATTR {
      constexpr int kVectors = strip;
      const float* pivot = y[0] + column;
      Floats pivots[kVectors], first[kVectors], second[kVectors];
      PN2_UNROLLED(v, kVectors) pivots[v] = Load(pivot, v), first[v] = second[v] = hn::Zero(kFloats);
      for (int64_t row = 1; row < y.count; ++row) {
        PN2_UNROLLED(v, kVectors) {
          const Floats offset = hn::Sub(Load(y[row] + column, v), pivots[v]);
          const Floats weighted = hn::Mul(offset, Splat(weights[row]));
          first[v] = hn::Add(first[v], weighted);
          second[v] = hn::MulAdd(weighted, offset, second[v]);
        }
      }
      float lanes[2][kVectors * kLanes];
      PN2_UNROLLED(v, kVectors) Store(first[v], lanes[0], v), Store(second[v], lanes[1], v);
      for (int c = 0; c < kVectors * kLanes; ++c) {
        const double about = pivot[c];
        sums[column + c] += lanes[0][c] + total * about;
        sums[y.width + column + c] += lanes[1][c] + about * (2.0 * lanes[0][c] + total * about);
      }
    });
  }

  void Pool(Rows y, const float* sign, int32_t first_slot, bool fresh, float* best,
            int32_t* slots) const override {
    if (slots) return PoolRows<true>(y, sign, first_slot, fresh, best, slots);
    PoolRows<false>(y, sign, first_slot, fresh, best, slots);
  }

  void ReluGrad(Rows dx, Rows x, Rows y, const float* mean, Rows dz, double* sums) const override {
    ForEachStrip(y.width, [=](int64_t column, auto strip) HWY_ATTR {
      constexpr int kVectors = strip;
      Floats means[kVectors], first[kVectors], second[kVectors];
      PN2_UNROLLED(v, kVectors) means[v] = Load(mean + column, v), first[v] = second[v] = hn::Zero(kFloats);
      for (int64_t row = 0; row < y.count; ++row) {
        PN2_UNROLLED(v, kVectors) {
          const auto active = hn::Gt(Load(x[row] + column, v), hn::Zero(kFloats));
          const Floats grad = hn::IfThenElseZero(active, Load(dx[row] + column, v));
          first[v] = hn::Add(first[v], grad);
          second[v] = hn::MulAdd(grad, hn::Sub(Load(y[row] + column, v), means[v]), second[v]);
          Store(grad, dz[row] + column, v);
        }
      }
      float lanes[2][kVectors * kLanes];
      PN2_UNROLLED(v, kVectors) Store(first[v], lanes[0], v), Store(second[v], lanes[1], v);
      for (int c = 0; c < kVectors * kLanes; ++c) {
        sums[column + c] += lanes[0][c];
        sums[y.width + column + c] += lanes[1][c];
      }
    });
  }

  void BatchNormGrad(Rows dz, Rows y, const float* weights, NormGrad grad, Rows dy) const override {
    for (int64_t row = 0; row < y.count; ++row) {
      const Floats weight = Splat(weights[row]);
      const float *values = y[row], *in = dz[row];
      float* out = dy[row];
      for (int64_t v = 0, vectors = y.width / kLanes; v < vectors; ++v) {
        const Floats centered = hn::Sub(Load(values, v), Load(grad.mean, v));
        const Floats shared = hn::MulAdd(Load(grad.slope, v), centered, Load(grad.constant, v));
        Store(hn::NegMulAdd(weight, shared, hn::Mul(Load(grad.scale, v), Load(in, v))), out, v);
      }
    }
  }

  void Weigh(Rows x, const float* weights, Rows weighted, float* sum) const override {
    ForEachStrip(x.width, [=](int64_t column, auto strip) HWY_ATTR {
      constexpr int kVectors = strip;
      Floats totals[kVectors];
      PN2_UNROLLED(v, kVectors) totals[v] = hn::Zero(kFloats);
      for (int64_t row = 0; row < x.count; ++row) {
        const Floats weight = Splat(weights[row]);
        PN2_UNROLLED(v, kVectors) {
          const Floats value = hn::Mul(Load(x[row] + column, v), weight);
          totals[v] = hn::Add(totals[v], value);
          Store(value, weighted[row] + column, v);
        }
      }
      PN2_UNROLLED(v, kVectors) Store(hn::Add(totals[v], Load(sum + column, v)), sum + column, v);
    });
  }

  void PoolGrad(const float* dz, const float* scale, const int32_t* slots, int32_t first_slot, Rows x,
                Rows kernel_t, Rows dx, Rows kernel_t_grad) const override {
    // Listing the channels first keeps an unpredictable branch out of the loop that does the work.
    constexpr int64_t kListed = 256;
    int32_t channels[kListed + kLanes];
    for (int64_t begin = 0; begin < kernel_t.count; begin += kListed) {
      int64_t found = 0;
      for (int64_t c = begin; c < std::min(begin + kListed, kernel_t.count); c += kLanes) {
        const Ints row = hn::Sub(hn::LoadU(kInts, slots + c), hn::Set(kInts, first_slot));
        const auto here = hn::And(hn::Ge(row, hn::Zero(kInts)), hn::Lt(row, hn::Set(kInts, x.count)));
        const auto live = hn::And(here, hn::RebindMask(kInts, hn::Ne(Load(dz + c, 0), hn::Zero(kFloats))));
        hn::StoreU(hn::Compress(hn::Iota(kInts, c), live), kInts, channels + found);
        found += hn::CountTrue(kInts, live);
      }
      ForEachStrip(x.width, [=, &channels](int64_t column, auto strip) HWY_ATTR {
        constexpr int kVectors = strip;
        for (int64_t i = 0; i < found; ++i) {
          const int64_t c = channels[i], row = slots[c] - first_slot;
          const Floats grad = Splat(dz[c] * scale[c]);
          const float *from_kernel = kernel_t[c] + column, *from_row = x[row] + column;
          float *to_row = dx[row] + column, *to_kernel = kernel_t_grad[c] + column;
          PN2_UNROLLED(v, kVectors) {
            Store(hn::MulAdd(grad, Load(from_kernel, v), Load(to_row, v)), to_row, v);
            Store(hn::MulAdd(grad, Load(from_row, v), Load(to_kernel, v)), to_kernel, v);
          }
        }
      });
    }
  }

  void AddRows(Rows rows, Rows total, const int64_t* index, int64_t base) const override {
    for (int64_t row = 0; row < rows.count; ++row) {
      const float* from = rows[row];
      float* to = total[index ? index[row] - base : row];
      for (int64_t v = 0, vectors = rows.width / kLanes; v < vectors; ++v) {
        Store(hn::Add(Load(to, v), Load(from, v)), to, v);
      }
    }
  }
};

const RowMath* GetRowMath() {
  static constexpr TargetMath kMath;
  return &kMath;
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pointnet2 {

HWY_EXPORT(GetRowMath);

const RowMath& RowMath::Get() { return *HWY_DYNAMIC_DISPATCH(GetRowMath)(); }

}  // namespace pointnet2
#endif
