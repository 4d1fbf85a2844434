#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "compiler/ir/layout.h"
#include "compiler/ir/scalar_op.h"

namespace weft::ir {

class Function;

enum class Reduction : uint8_t { kSum, kMax, kMin, kProduct };

// A `rank_group` says over whose samples a batch statistic is taken: groups of that many neighbouring ranks.
inline constexpr int kAllRanks = 0;
inline constexpr int kRanksOfANode = -1;

// `Fields` lists the members for printing, parsing and hashing.
struct NoAttr {
  static void Fields(auto&, auto&&) {}
  bool operator==(const NoAttr&) const = default;
};

struct ConstantAttr {
  std::vector<double> values;  // One value everywhere, or all of them in row-major order.
  static void Fields(auto& self, auto&& visit) { visit("values", self.values); }
  bool operator==(const ConstantAttr&) const = default;
};

struct ScalarAttr {
  ScalarOp op{};  // Stands in place of the opcode in the text form.
  static void Fields(auto&, auto&&) {}
  bool operator==(const ScalarAttr&) const = default;
};

struct AxesAttr {
  Axes axes;
  static void Fields(auto& self, auto&& visit) { visit("axes", self.axes); }
  bool operator==(const AxesAttr&) const = default;
};

struct GroupAttr {
  int rank_group = kAllRanks;
  static void Fields(auto& self, auto&& visit) { visit("rank_group", self.rank_group); }
  bool operator==(const GroupAttr&) const = default;
};

struct SplitAttr {
  int axis = 0;
  Dims sizes;
  static void Fields(auto& self, auto&& visit) { visit("axis", self.axis), visit("sizes", self.sizes); }
  bool operator==(const SplitAttr&) const = default;
};

struct ReduceAttr {
  Reduction kind{};
  Axes axes;  // Ascending.
  int rank_group = kAllRanks;
  static void Fields(auto& self, auto&& visit) {
    visit("kind", self.kind), visit("axes", self.axes), visit("rank_group", self.rank_group);
  }
  bool operator==(const ReduceAttr&) const = default;
};

struct DotAttr {
  Axes lhs_contracted{}, rhs_contracted{}, lhs_batch{}, rhs_batch{};

  Axes LhsFree(int rank) const { return OtherAxes(Joined(lhs_contracted, lhs_batch), rank); }
  Axes RhsFree(int rank) const { return OtherAxes(Joined(rhs_contracted, rhs_batch), rank); }
  static void Fields(auto& self, auto&& visit) {
    visit("lhs_contracted", self.lhs_contracted), visit("rhs_contracted", self.rhs_contracted);
    visit("lhs_batch", self.lhs_batch), visit("rhs_batch", self.rhs_batch);
  }
  bool operator==(const DotAttr&) const = default;
};

// One number per spatial axis.
using Extents = Dims;

struct ConvolutionAttr {
  Extents strides, padding, dilation;
  int64_t groups = 1;
  static void Fields(auto& self, auto&& visit) {
    visit("strides", self.strides), visit("padding", self.padding), visit("dilation", self.dilation);
    visit("groups", self.groups);
  }
  bool operator==(const ConvolutionAttr&) const = default;
};

// dropout(softmax(scale * q * transpose(k) + bias)) * v. The extras are the bias
// [B,heads,queries,keys] if it has one, then for dropout an i64 seed and offset, of which the first entries count.
struct AttentionAttr {
  double scale = 1;
  bool is_causal = false, has_bias = false;
  double keep = 1;
  static void Fields(auto& self, auto&& visit) {
    visit("scale", self.scale), visit("is_causal", self.is_causal), visit("has_bias", self.has_bias);
    visit("keep", self.keep);
  }
  int OperandCount() const { return 3 + (has_bias ? 1 : 0) + (keep < 1 ? 2 : 0); }
  bool operator==(const AttentionAttr&) const = default;
};

struct WindowAttr {
  Reduction kind{};  // Sum or max; both ignore the padding.
  Extents size, strides, padding;
  static void Fields(auto& self, auto&& visit) {
    visit("kind", self.kind), visit("size", self.size), visit("strides", self.strides), visit("padding", self.padding);
  }
  bool operator==(const WindowAttr&) const = default;
};

// It transforms the last `rank` axes of numbers. A real signal of [..., n] has a spectrum of [..., n / 2 + 1, 2].
struct FftAttr {
  int rank = 1;
  bool is_real = false, is_inverse = false;
  static void Fields(auto& self, auto&& visit) {
    visit("rank", self.rank), visit("is_real", self.is_real), visit("is_inverse", self.is_inverse);
  }
  bool operator==(const FftAttr&) const = default;
};

// In LBANN's formula the variance is `floored` at epsilon, and epsilon is then added as well.
struct NormalizeAttr {
  double epsilon = 0;
  bool bessel = true;
  int rank_group = kAllRanks;
  bool floored = true;
  static void Fields(auto& self, auto&& visit) {
    visit("epsilon", self.epsilon), visit("bessel", self.bessel), visit("rank_group", self.rank_group);
    visit("floored", self.floored);
  }
  bool operator==(const NormalizeAttr&) const = default;
};

struct LayerNormalizeAttr {
  Axes axes;
  double epsilon = 0;
  static void Fields(auto& self, auto&& visit) { visit("axes", self.axes), visit("epsilon", self.epsilon); }
  bool operator==(const LayerNormalizeAttr&) const = default;
};

// The body takes the carried values, one slice along axis 0 of each scanned operand, and the invariants. It returns
// the next carried values, then values to stack along a new axis 0. The scan gives the last carried values, then the
// stacks. A reverse scan visits the slices from last to first. Scans nest only after partitioning.
struct ScanAttr {
  int64_t length = 0;
  int carried = 0, scanned = 0;
  bool reverse = false;
  std::shared_ptr<const Function> body;
  // It stacks nothing, and its first carried value is an f64 scalar. Once that is not 0, the body changes nothing.
  bool stops_early = false;
  static void Fields(auto& self, auto&& visit) {
    visit("length", self.length), visit("carried", self.carried), visit("scanned", self.scanned);
    visit("reverse", self.reverse), visit("body", self.body), visit("stops_early", self.stops_early);
  }
  bool IsScanned(int operand) const { return operand >= carried && operand < carried + scanned; }
  bool operator==(const ScanAttr&) const = default;
};

// How a parallel scan is solved in one direction.
struct Multigrid {
  struct Level {
    int64_t factor = 2;       // So many of its steps make one of the next level,
    int64_t relaxations = 0;  // after this many more sweeps than the one that finds the residual.
    std::shared_ptr<const Function> coarse_step{};
    bool operator==(const Level&) const = default;
  };

  std::vector<Level> levels{};  // All but the coarsest, which is stepped through in order.
  int64_t cycles = 1;
  double tolerance = 0;  // No cycle follows one that finds a smaller residual.
  bool skips_first_descent = false;
  bool corrects = true;          // Otherwise it only sweeps the finest level.
  bool averages_inputs = false;  // Otherwise a coarse step sees the first of its inputs.

  static void Fields(auto& self, auto&& visit) {
    size_t count = self.levels.size();
    visit("levels", count);
    if constexpr (requires { self.levels.resize(count); }) self.levels.resize(count);
    for (auto& level : self.levels)
      visit("factor", level.factor), visit("relaxations", level.relaxations), visit("coarse_step", level.coarse_step);
    visit("cycles", self.cycles), visit("tolerance", self.tolerance);
    visit("skips_first_descent", self.skips_first_descent), visit("corrects", self.corrects);
    visit("averages_inputs", self.averages_inputs);
  }
  bool operator==(const Multigrid&) const = default;
};

// A step takes what a scan's body does, and returns the next carried values. It treats each sample by itself, and keeps
// a symbolic batch axis, first in all but the invariants, since it will run on many steps at once.
struct ParallelScanAttr {
  int carried = 0, scanned = 0;
  int rank_group = kAllRanks;  // These pool their samples, and split the steps.
  std::shared_ptr<const Function> step{};
  Multigrid forward{}, adjoint{};
  static void Fields(auto& self, auto&& visit) {
    visit("carried", self.carried), visit("scanned", self.scanned), visit("rank_group", self.rank_group);
    visit("step", self.step), Multigrid::Fields(self.forward, visit), Multigrid::Fields(self.adjoint, visit);
  }
  bool operator==(const ParallelScanAttr&) const = default;
};

struct AllReduceAttr {
  Reduction kind = Reduction::kSum;
  Dims groups{};  // A number for each rank; ranks with the same one reduce among themselves. Empty: all together.
  static void Fields(auto& self, auto&& visit) { visit("kind", self.kind), visit("groups", self.groups); }
  bool operator==(const AllReduceAttr&) const = default;
};

struct BlocksAttr {
  Dims sizes{};   // Along axis 0, for each rank of the group. Empty while the batch axis stands for them.
  Dims groups{};  // As for an allreduce.
  static void Fields(auto& self, auto&& visit) { visit("sizes", self.sizes), visit("groups", self.groups); }
  bool operator==(const BlocksAttr&) const = default;
};

struct RootAttr {
  int root = 0;
  static void Fields(auto& self, auto&& visit) { visit("root", self.root); }
  bool operator==(const RootAttr&) const = default;
};

// The entries of a sparse matrix: rank receivers[i] adds weights[i] times the x of rank senders[i], in this order.
struct MixAttr {
  Dims receivers{}, senders{};
  std::vector<double> weights{};

  MixAttr Transposed() const { return {senders, receivers, weights}; }
  static void Fields(auto& self, auto&& visit) {
    visit("receivers", self.receivers), visit("senders", self.senders), visit("weights", self.weights);
  }
  bool operator==(const MixAttr&) const = default;
};

// x and the result are flat: so many elements go to each rank, and come from each.
struct AllToAllAttr {
  Dims sent{}, received{};
  static void Fields(auto& self, auto&& visit) { visit("sent", self.sent), visit("received", self.received); }
  bool operator==(const AllToAllAttr&) const = default;
};

struct ExchangeAttr {
  Dims sources{}, destinations{};  // Other ranks.
  static void Fields(auto& self, auto&& visit) {
    visit("sources", self.sources), visit("destinations", self.destinations);
  }
  bool operator==(const ExchangeAttr&) const = default;
};

struct ShardAttr {
  Layout layout{}, gradient_layout{};
  static void Fields(auto& self, auto&& visit) {
    visit("layout", self.layout), visit("gradient_layout", self.gradient_layout);
  }
  bool operator==(const ShardAttr&) const = default;
};

// One of the structs above. It never changes, so that the copies of an instruction in all passes can share it.
class Attributes {
 public:
  using Variant = std::variant<NoAttr, ConstantAttr, ScalarAttr, AxesAttr, GroupAttr, SplitAttr, ReduceAttr, DotAttr,
                               ConvolutionAttr, AttentionAttr, WindowAttr, FftAttr, NormalizeAttr, LayerNormalizeAttr,
                               ScanAttr, ParallelScanAttr, AllReduceAttr, BlocksAttr, RootAttr, MixAttr, AllToAllAttr,
                               ExchangeAttr, ShardAttr>;

  Attributes(NoAttr = {});
  Attributes(ScalarAttr scalar);
  template <std::convertible_to<Variant> Attr>
  Attributes(Attr attr) : variant_(std::make_shared<const Variant>(std::move(attr))) {}

  const Variant& variant() const { return *variant_; }
  template <class Attr>
  const Attr& As() const {
    return std::get<Attr>(*variant_);
  }
  // Null if it is another struct.
  template <class Attr>
  const Attr* Find() const {
    return std::get_if<Attr>(variant_.get());
  }
  bool operator==(const Attributes& other) const { return variant_ == other.variant_ || *variant_ == *other.variant_; }

 private:
  std::shared_ptr<const Variant> variant_;
};

}  // namespace weft::ir
