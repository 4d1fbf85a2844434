#include "compiler/ir/layout.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>

#include "base/check.h"

namespace weft::ir {
namespace {

constexpr std::array kDistributionNames = {"replicated", "sharded", "partial", "varying"};

int64_t CountAfter(const Dims& dims, int axis) { return ElementCount({dims.begin() + axis + 1, dims.end()}); }

Placement ParsePlacement(const std::string& text) {
  if (const auto* name = std::ranges::find(kDistributionNames, text); name != kDistributionNames.end())
    return {static_cast<Distribution>(name - kDistributionNames.begin())};
  const std::vector<std::string> numbers = absl::StrSplit(text, absl::ByAnyChar("(x)"), absl::SkipEmpty());
  Placement cut = Placement::Cut(0);
  Check(!numbers.empty() && absl::SimpleAtoi(numbers[0], &cut.axis) &&
            (numbers.size() == 1 || (numbers.size() == 3 && absl::SimpleAtoi(numbers[1], &cut.extent) &&
                                     absl::SimpleAtoi(numbers[2], &cut.inner))),
        "not a placement in IR text: " + text);
  return cut;
}

}  // namespace

// In row-major order, the cut moves in steps of `step` entries and starts again after `period`.
std::optional<Placement> AfterReshape(const Placement& cut, const Dims& from, const Dims& to) {
  const int64_t step = cut.inner * CountAfter(from, cut.axis);
  const int64_t period = step * (cut.extent == 0 ? from[cut.axis] : cut.extent);
  for (int axis = 0; period > step && axis < std::ssize(to); ++axis) {
    const int64_t stride = CountAfter(to, axis);
    if (to[axis] == kBatch || stride >= period) continue;
    if (stride == 0 || stride * to[axis] % period != 0 || period % stride != 0 ||
        (step % stride != 0 && stride % step != 0))
      return std::nullopt;
    const int64_t inner = std::max<int64_t>(1, step / stride), extent = period / stride / inner;
    return Placement{Distribution::kSharded, axis, extent == to[axis] ? 0 : extent, inner};
  }
  return std::nullopt;
}

Layout::Layout(const Placements& placements) : placements_(placements.begin(), placements.end()) {
  while (placements_.size() > 1 && placements_.back() == placements_[placements_.size() - 2]) placements_.pop_back();
}

Layout Layout::DataParallel(const Dims& dims) {
  const std::optional<int> axis = BatchAxis(dims);
  return axis ? Placement::Cut(*axis) : Placement();
}

Placement Layout::operator[](int mesh_axis) const {
  return IsAssigned() ? placements_[std::min<size_t>(mesh_axis, placements_.size() - 1)] : Placement();
}

Placements Layout::For(int mesh_axes) const {
  Placements placements;
  for (int axis = 0; axis < mesh_axes; ++axis) placements.push_back((*this)[axis]);
  return placements;
}

bool Layout::Has(Distribution kind) const { return std::ranges::count(placements_, kind, &Placement::kind) > 0; }

bool Layout::Cuts(int axis) const {
  return std::ranges::any_of(placements_, [&](const Placement& placement) { return placement.Cuts(axis); });
}

bool Layout::CutsSamples(const Dims& dims) const {
  return std::ranges::any_of(placements_, [&](const Placement& placement) { return placement.CutsSamples(dims); });
}

std::string Layout::ToString() const {
  return absl::StrJoin(placements_, "/", [](std::string* text, const Placement& placement) {
    if (!placement.IsSharded()) return absl::StrAppend(text, kDistributionNames[static_cast<int>(placement.kind)]);
    absl::StrAppend(text, placement.axis);
    if (placement.extent != 0) absl::StrAppend(text, "(", placement.extent, "x", placement.inner, ")");
  });
}

Layout Layout::Parse(const std::string& text) {
  Placements placements;
  for (const auto each : absl::StrSplit(text, '/', absl::SkipEmpty()))
    placements.push_back(ParsePlacement(std::string(each)));
  return Layout(placements);
}

}  // namespace weft::ir
