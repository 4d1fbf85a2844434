// Padding by a constant, or by the input's own entries.

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// One axis of a value, cut at some places. Since all ranges come from one split, their gradients join in one pass.
class CutAxis {
 public:
  CutAxis(Value x, int axis, Dims cuts) : axis_(axis), cuts_(Joined(std::move(cuts), {0, x.dims()[axis]})) {
    std::ranges::sort(cuts_);
    cuts_.erase(std::ranges::unique(cuts_).begin(), cuts_.end());
    Dims sizes(cuts_.size() - 1);
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = cuts_[i + 1] - cuts_[i];
    pieces_ = Split(x, axis, sizes);
  }

  // The pieces from one cut up to another.
  Values Between(int64_t begin, int64_t end) const { return Range(pieces_, PieceAt(begin), PieceAt(end)); }

  // The same entries in reverse.
  Values Reflected(int64_t begin, int64_t end) const {
    Values pieces = Between(begin, end);
    std::ranges::reverse(pieces);
    for (Value& piece : pieces) {
      const int64_t size = piece.dims()[axis_];
      if (size > 1)
        piece = Take(piece, static_cast<double>(size - 1) - Iota(piece.builder(), {DType::kI32, {size}}, 0), axis_);
    }
    return pieces;
  }

  // The entry between two neighbouring cuts, so many times.
  Values Repeated(int64_t place, int64_t count) const {
    if (count == 0) return {};
    const Value entry = pieces_[PieceAt(place)];
    Dims dims = entry.dims();
    dims[axis_] = count;
    return {Spread(Reshape(entry, Pick(dims, OtherAxes({axis_}, entry.rank()))), dims, {axis_})};
  }

 private:
  size_t PieceAt(int64_t cut) const { return std::ranges::find(cuts_, cut) - cuts_.begin(); }

  int axis_;
  Dims cuts_;
  Values pieces_;
};

Value PadWithOwnEntries(const std::string& mode, Value x, int axis, int64_t before, int64_t after) {
  const int64_t size = x.dims()[axis];
  const auto surround = [&](const CutAxis& cut, const Values& front, const Values& back) {
    return Concatenate(Joined(Joined(front, cut.Between(0, size)), back), axis);
  };
  if (mode == "circular") {
    const CutAxis cut(x, axis, {size - before, after});
    return surround(cut, cut.Between(size - before, size), cut.Between(0, after));
  }
  if (mode == "reflect") {
    // A few entries are reversed by cutting them apart, which costs less than a gather.
    constexpr int64_t kFew = 4;
    Dims cuts = {1, 1 + before, size - 1 - after, size - 1};
    for (int64_t i = 1; before <= kFew && i < before; ++i) cuts.push_back(1 + i);
    for (int64_t i = 1; after <= kFew && i < after; ++i) cuts.push_back(size - 1 - i);
    const CutAxis cut(x, axis, cuts);
    return surround(cut, cut.Reflected(1, 1 + before), cut.Reflected(size - 1 - after, size - 1));
  }
  const CutAxis cut(x, axis, {1, size - 1});
  return surround(cut, cut.Repeated(0, before), cut.Repeated(size - 1, after));
}

// PyTorch's limits.
void CheckPadding(const std::string& field, int64_t count, const std::string& mode, int axis, const LayerScope& scope) {
  constexpr int64_t kWidest = int64_t{1} << 31;
  const int64_t size = scope.Input().dims()[axis], least = mode == "constant" ? -size : 0;
  const int64_t most = mode == "circular" ? size : (mode == "reflect" ? size - 1 : kWidest);
  if (count >= least && count <= most) return;
  throw scope.FailAt(field, absl::StrCat("can pad axis ", axis - 1, " of ", SampleShape(scope.Input()), " by ", least,
                                         " to ", most, " in ", mode, " mode, but ", field, " has ", count));
}

WEFT_LAYER(Pad)(const auto& params, LayerScope& scope) {
  const std::vector<std::string> modes = {"constant", "circular", "reflect", "replicate"};
  const std::string mode = params.mode().empty() ? modes[0] : params.mode();
  if (std::ranges::count(modes, mode) == 0) throw scope.FailOnChoice("mode", mode, modes);
  if (mode != "constant" && params.value() != 0)
    throw scope.FailAt("value", absl::StrCat("has a value, which ", mode, " mode does not use"));
  Value y = scope.Input();
  const auto &before = params.before(), &after = params.after().empty() ? before : params.after();
  if (before.empty() || before.size() >= y.rank()) {
    throw scope.FailAt("before",
                       absl::StrCat("needs a value of before for each of the last axes that it pads, but has ",
                                    before.size(), " for ", SampleShape(y)));
  }
  if (after.size() != before.size()) {
    throw scope.FailAt("after", absl::StrCat("needs as many values of after as of before, but has ", after.size(),
                                             " and ", before.size()));
  }
  if (SampleSize(y) == 0) throw scope.FailOnInputs(absl::StrCat("got the empty input ", SampleShape(y)), {0});
  for (int i = before.size() - 1, axis = y.rank() - 1; i >= 0; --i, --axis) {
    CheckPadding("before", before[i], mode, axis, scope);
    CheckPadding("after", after[i], mode, axis, scope);
    if (y.dims()[axis] + std::min<int64_t>(before[i], 0) + std::min<int64_t>(after[i], 0) < 1)
      throw scope.FailAt("before", absl::StrCat("removes all of axis ", axis - 1, " of ", SampleShape(scope.Input())));
    if (before[i] == 0 && after[i] == 0) continue;
    y = mode == "constant" ? PadWith(params.value(), y, axis, before[i], after[i])
                           : PadWithOwnEntries(mode, y, axis, before[i], after[i]);
  }
  return y;
}

}  // namespace
}  // namespace weft::compiler
