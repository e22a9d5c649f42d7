// Walks a tree with a packet of queries, one to a lane. Highway includes this once per target.
//
// Both searches want the k least pairs of (distance, index). For a ball, the distance counts as 0 inside the
// radius and as infinite outside, so the order is that of the indices.
#if defined(PN2_TREE_SEARCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PN2_TREE_SEARCH_INL_H_
#undef PN2_TREE_SEARCH_INL_H_
#else
#define PN2_TREE_SEARCH_INL_H_
#endif

#include "tf_ops/common/distance-inl.h"
#include "tf_ops/common/kd_tree.h"

HWY_BEFORE_NAMESPACE();
namespace pointnet2::HWY_NAMESPACE {

using Lanes = hn::Mask<decltype(hn::DFromV<Floats>())>;

struct Pairs {
  HWY_INLINE static Pairs Of(float distance, int32_t index) {
    return {hn::Set(kFloats, distance), hn::Set(kInts, index)};
  }
  // No pair with an infinite distance comes before this one.
  HWY_INLINE static Pairs None() { return Of(kInfinity, 0); }

  HWY_INLINE Lanes Before(const Pairs& other) const {
    const Lanes lower_index = hn::RebindMask(kFloats, hn::Lt(index, other.index));
    return hn::Or(hn::Lt(distance, other.distance), hn::And(hn::Eq(distance, other.distance), lower_index));
  }

  Floats distance;
  Ints index;
};

// The queries `first` .. `first` + kLanes - 1, and the tree that they search.
struct Packet {
  HWY_INLINE Floats Axis(int axis) const { return hn::Load(kFloats, queries.Axis(axis) + first); }

  const KdTree& tree;
  const PlanarCloud& queries;
  int64_t first;
};

// One query's result, least first.
struct Neighbors {
  const float* distances;
  const int32_t* indices;
  int32_t count;
};

// Keeps up to three neighbours of each query in registers, and measures one point against all the queries.
template <int kDims>
class NearestThree {
 public:
  static constexpr int kSlots = 3;

  HWY_INLINE void Reset() { std::fill_n(best_, kSlots, Pairs::None()); }
  HWY_INLINE Floats Rate(Floats distance) const { return distance; }
  HWY_INLINE Pairs Worst() const { return best_[kSlots - 1]; }

  void Scan(const Packet& packet, const KdTree::Node& leaf, Lanes lanes) {
    const PlanarCloud& points = packet.tree.points;
    // Indices ascend within a leaf, so distances alone settle its own best three.
    Pairs local[] = {Pairs::None(), Pairs::None(), Pairs::None()};
    for (int32_t i = leaf.begin; i < leaf.end; ++i) {
      Floats distance = SumOfSquares<kDims>(points.dims, [&](int axis) HWY_ATTR {
        return hn::Sub(packet.Axis(axis), hn::Set(kFloats, points.Axis(axis)[i]));
      });
      const Pairs point = {distance, hn::Set(kInts, packet.tree.index[i])};
      Insert(local, point, [&](const Pairs& held) HWY_ATTR { return hn::Lt(distance, held.distance); });
    }
    for (Pairs point : local) {
      point.distance = hn::IfThenElse(lanes, point.distance, hn::Set(kFloats, kInfinity));
      Insert(best_, point, [&](const Pairs& held) HWY_ATTR { return point.Before(held); });
    }
  }

  template <typename Emit>
  HWY_INLINE void Finish(int lanes, const Emit& emit) const {
    HWY_ALIGN float distances[kSlots][kLanes];
    HWY_ALIGN int32_t indices[kSlots][kLanes];
    for (int slot = 0; slot < kSlots; ++slot) {
      hn::Store(best_[slot].distance, kFloats, distances[slot]);
      hn::Store(best_[slot].index, kInts, indices[slot]);
    }
    for (int lane = 0; lane < lanes; ++lane) {
      const float distance[] = {distances[0][lane], distances[1][lane], distances[2][lane]};
      const int32_t index[] = {indices[0][lane], indices[1][lane], indices[2][lane]};
      emit(lane,
           Neighbors{distance, index, int32_t(kSlots - std::count(distance, distance + kSlots, kInfinity))});
    }
  }

 private:
  template <typename Precedes>
  HWY_INLINE static void Insert(Pairs* slots, const Pairs& point, Precedes precedes) {
    Pairs carried = point;
#pragma GCC unroll 3
    for (int slot = 0; slot < kSlots; ++slot) {
      const Pairs held = slots[slot];
      const auto shifts = hn::RebindMask(kInts, precedes(held));
      slots[slot] = {hn::Min(carried.distance, held.distance),
                     hn::IfThenElse(shifts, carried.index, held.index)};
      carried = {hn::Max(point.distance, held.distance), hn::IfThenElse(shifts, held.index, point.index)};
    }
  }

  Pairs best_[kSlots];
};

// Gives each query an unsorted list, which it cuts back to the best k whenever that has grown enough.
template <int kDims, bool kBall>
class Shortlists {
 public:
  explicit Shortlists(int32_t k, float squared_radius = 0)
      : k_(k),
        squared_radius_(squared_radius),
        full_(2 * int64_t{k} + kMaxLanes),
        capacity_(RoundUp(full_, kLanes) + 2 * kLanes),
        distances_((kLanes + 1) * capacity_),
        indices_((kLanes + 1) * capacity_) {}

  HWY_INLINE void Reset() {
    std::fill_n(worst_distance_, kLanes, kInfinity);
    std::fill_n(worst_index_, kLanes, 0);
    std::fill_n(size_, kLanes, 0);
  }

  HWY_INLINE Floats Rate(Floats distance) const {
    if (!kBall) return distance;
    return hn::IfThenZeroElse(hn::Lt(distance, hn::Set(kFloats, squared_radius_)),
                              hn::Set(kFloats, kInfinity));
  }

  HWY_INLINE Pairs Worst() const {
    return {hn::Load(kFloats, worst_distance_), hn::Load(kInts, worst_index_)};
  }

  void Scan(const Packet& packet, const KdTree::Node& leaf, Lanes lanes) {
    const int32_t end = leaf.end, *index = packet.tree.index.data();
    for (uint64_t bits = hn::BitsFromMask(kFloats, lanes); bits != 0; bits &= bits - 1) {
      const int lane = hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
      const DistanceTo<kDims> distance(packet.tree.points, packet.queries.Axis(0) + packet.first + lane,
                                       packet.queries.stride);
      float* distances = &distances_[lane * capacity_];
      int32_t* indices = &indices_[lane * capacity_];
      int64_t size = size_[lane];
      for (int32_t i = leaf.begin; i < end; i += kLanes) {
        const Pairs points = {Rate(distance.From(i)), hn::LoadU(kInts, index + i)};
        const Lanes better = hn::And(points.Before(Pairs::Of(worst_distance_[lane], worst_index_[lane])),
                                     hn::FirstN(kFloats, std::min(end - i, kLanes)));
        if (!kBall) hn::StoreU(hn::Compress(points.distance, better), kFloats, distances + size);
        hn::StoreU(hn::Compress(points.index, hn::RebindMask(kInts, better)), kInts, indices + size);
        size += hn::CountTrue(kFloats, better);
        if (HWY_UNLIKELY(size >= full_)) size = Cut(lane, size);
      }
      // Without a radius, nothing is pruned until the first cut.
      size_[lane] = !kBall && worst_distance_[lane] == kInfinity && size >= k_ ? Cut(lane, size) : size;
    }
  }

  template <typename Emit>
  HWY_INLINE void Finish(int lanes, const Emit& emit) {
    for (int lane = 0; lane < lanes; ++lane) emit(lane, Sort(lane, size_[lane]));
  }

 private:
  // Up to here, comparing all pairs in vectors beats a sort's mispredicted branches.
  static constexpr int64_t kMostToRank = 32 * kLanes;

  HWY_NOINLINE int64_t Cut(int lane, int64_t size) {
    const Neighbors best = Sort(lane, size);
    if (!kBall) std::copy_n(best.distances, k_, &distances_[lane * capacity_]);
    std::copy_n(best.indices, k_, &indices_[lane * capacity_]);
    worst_distance_[lane] = kBall ? 0 : best.distances[k_ - 1];
    worst_index_[lane] = best.indices[k_ - 1];
    return k_;
  }

  // The best k of a list, which last until the next call.
  Neighbors Sort(int lane, int64_t size) {
    const float* distances = &distances_[lane * capacity_];
    const int32_t* indices = &indices_[lane * capacity_];
    float* sorted_distances = &distances_[kLanes * capacity_];
    int32_t* sorted_indices = &indices_[kLanes * capacity_];
    const int32_t count = std::min<int64_t>(size, k_);
    const auto place = [&](int64_t from, int64_t to) {
      if (!kBall) sorted_distances[to] = distances[from];
      sorted_indices[to] = indices[from];
    };
    if (size <= kMostToRank) {
      HWY_ALIGN int32_t ranks[kMostToRank + 2 * kLanes];
      for (int64_t i = 0; i < size; i += 2 * kLanes) Rank(distances, indices, size, i, ranks);
      for (int64_t i = 0; i < size; ++i) place(i, ranks[i]);
    } else {
      Rows order = RowRange(0, size);
      const auto before = [&](int32_t a, int32_t b) {
        return kBall || distances[a] == distances[b] ? indices[a] < indices[b] : distances[a] < distances[b];
      };
      std::nth_element(order.begin(), order.begin() + count, order.end(), before);
      std::sort(order.begin(), order.begin() + count, before);
      for (int32_t i = 0; i < count; ++i) place(order[i], i);
    }
    return {sorted_distances, sorted_indices, count};
  }

  // Counts the entries that come before each of two vectors of them.
  HWY_INLINE static void Rank(const float* distances, const int32_t* indices, int64_t size, int64_t first,
                              int32_t* ranks) {
    Ints rank[] = {hn::Zero(kInts), hn::Zero(kInts)};
    const Ints one = hn::Set(kInts, 1);
    for (int64_t other = 0; other < size; ++other) {
      for (int half = 0; half < 2; ++half) {
        const int64_t i = first + half * kLanes;
        auto before = hn::Lt(hn::Set(kInts, indices[other]), hn::Load(kInts, indices + i));
        if (!kBall) {
          // The bits of distances order as they do, and adding 1 lets a lower index win a tie.
          const Ints own = hn::BitCast(kInts, hn::Load(kFloats, distances + i));
          before = hn::Lt(hn::BitCast(kInts, hn::Set(kFloats, distances[other])),
                          hn::MaskedAddOr(own, before, own, one));
        }
        rank[half] = hn::MaskedAddOr(rank[half], before, rank[half], one);
      }
    }
    for (int half = 0; half < 2; ++half) hn::Store(rank[half], kInts, ranks + first + half * kLanes);
  }

  const int32_t k_;
  const float squared_radius_;
  const int64_t full_, capacity_;
  // A list for each lane, then the result of Sort.
  Buffer<float> distances_;
  Buffer<int32_t> indices_;
  HWY_ALIGN float worst_distance_[kLanes];
  HWY_ALIGN int32_t worst_index_[kLanes];
  int64_t size_[kLanes];
};

// Each lane meets the nodes in the order that it would alone, so scattered queries cost no more than apart.
template <int kDims, typename Best>
void Visit(const Packet& packet, const KdTree::Node& node, Lanes lanes, Best& best) {
  if (node.children == nullptr) return best.Scan(packet, node, lanes);
  Pairs bounds[2];  // no point of a child comes before its bound
  for (int side = 0; side < 2; ++side) {
    const KdTree::Node& child = node.children[side];
    const Floats distance = SumOfSquares<kDims>(packet.queries.dims, [&](int axis) HWY_ATTR {
      return Gap(packet.Axis(axis), hn::Set(kFloats, child.box[2 * axis]),
                 hn::Set(kFloats, child.box[2 * axis + 1]));
    });
    bounds[side] = {best.Rate(distance), hn::Set(kInts, child.first_index)};
  }
  const auto enter = [&](int side, Lanes asking) HWY_ATTR __attribute__((always_inline)) {
    const Lanes hopeful = hn::And(asking, bounds[side].Before(best.Worst()));
    if (!hn::AllFalse(kFloats, hopeful)) Visit<kDims>(packet, node.children[side], hopeful, best);
  };
  const Lanes first_is_nearer = hn::Le(bounds[0].distance, bounds[1].distance);
  enter(0, hn::And(first_is_nearer, lanes));
  enter(1, lanes);
  enter(0, hn::AndNot(first_is_nearer, lanes));
}

// Calls emit(row, neighbors) for the queries from `begin`, a multiple of kLanes, to `end`. Their own tree has
// put close queries side by side.
template <int kDims, typename Best, typename Emit>
void SearchTree(const KdTree& tree, const KdTree& queries, int64_t begin, int64_t end, Best&& best,
                const Emit& emit) {
  for (int64_t first = begin; first < end; first += kLanes) {
    const int lanes = std::min<int64_t>(end - first, kLanes);
    best.Reset();
    Visit<kDims>(Packet{tree, queries.points, first}, tree.root, hn::FirstN(kFloats, lanes), best);
    best.Finish(lanes,
                [&](int lane, const Neighbors& found) HWY_ATTR { emit(queries.index[first + lane], found); });
  }
}

}  // namespace pointnet2::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
