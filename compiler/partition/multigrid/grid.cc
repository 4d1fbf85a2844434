#include "compiler/partition/multigrid/grid.h"

#include "base/division.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Replaces the first `count` axes.
Value Regrouped(Value x, int count, const Dims& dims) {
  return Reshape(x, Joined(dims, Pick(x.dims(), AxisRange(count, x.rank()))));
}

Value SwapFirstAxes(Value x) { return Transpose(x, Joined({1, 0}, AxisRange(2, x.rank()))); }

}  // namespace

Grid::Grid(const TimeGroup& group, int64_t points, int64_t interval_length, bool reverse)
    : group_(&group),
      reverse_(reverse),
      interval_length_(interval_length),
      interval_count_(DivideUp(points, interval_length)),
      intervals_(Blocks(interval_count_, 1)),
      steps_(Blocks(interval_count_, interval_length)),
      own_intervals_(intervals_[group.member()].size()) {}

Grid Grid::Coarsest(const TimeGroup& group, int64_t points, bool reverse) {
  Grid grid(group, points, 1, reverse);
  grid.interval_length_ = std::exchange(grid.own_intervals_, 1);
  return grid;
}

// In reverse the last member comes first, so that it keeps about the same part of time.
Stretches Grid::Blocks(int64_t count, int64_t scale) const {
  Stretches blocks = group_->Blocks(count);
  for (Interval& block : blocks) block = Positions(block.begin * scale, block.end * scale);
  if (reverse_) std::ranges::reverse(blocks);
  return blocks;
}

std::vector<int> Grid::Chain() const {
  std::vector<int> members;
  for (int member = 0; member < group_->size(); ++member) {
    if (steps_[member].size() > 0) members.push_back(member);
  }
  if (reverse_) std::ranges::reverse(members);
  return members;
}

Values Grid::PerInterval(const Series& series) const {
  return MapPresent(group_->Fetch(series, intervals_), [&](Value x) { return Regrouped(x, 2, {rows()}); });
}

Series Grid::FromIntervals(const Values& values) const {
  return {MapPresent(values, [&](Value x) { return Regrouped(x, 1, {own_intervals_, group_->samples()}); }),
          intervals_};
}

Values Grid::PerStep(const Series& series) const {
  return MapPresent(group_->Fetch(series, steps_), [&](Value x) {
    return Regrouped(SwapFirstAxes(Regrouped(x, 1, {own_intervals_, interval_length_})), 3, {interval_length_, rows()});
  });
}

Series Grid::FromSteps(const Values& values) const {
  const auto in_time = [&](Value x) {
    const Value by_interval = SwapFirstAxes(Regrouped(x, 2, {interval_length_, own_intervals_, group_->samples()}));
    return Regrouped(by_interval, 2, {own_intervals_ * interval_length_});
  };
  return {MapPresent(values, in_time), steps_};
}

Values Grid::Flat(const Values& per_step) const {
  return MapPresent(per_step, [&](Value x) { return Regrouped(x, 2, {interval_length_ * rows()}); });
}

Values Grid::Unflat(const Values& flat) const {
  return MapPresent(flat, [&](Value x) { return Regrouped(x, 1, {interval_length_, rows()}); });
}

Value Grid::At(Value per_step, int64_t step) const { return Regrouped(Slice(per_step, 0, step, step + 1), 1, {}); }

Value Grid::Mean(Value per_step) const { return Sum(per_step, {0}) / static_cast<double>(interval_length_); }

Values Grid::StartsAfter(const Values& ends, const Values& initial) const {
  Stretches later = intervals_;
  for (Interval& stretch : later) stretch = stretch.Within(Positions(1, interval_count_));
  Values starts = group_->Fetch(FromIntervals(ends).Moved(reverse_ ? -1 : 1), later);
  const int64_t count = later[group_->member()].size();
  for (size_t i = 0; i < starts.size(); ++i) {
    starts[i] = Regrouped(starts[i], 2, {count * group_->samples()});
    if (count < own_intervals_)
      starts[i] = Concatenate(reverse_ ? Values{starts[i], initial[i]} : Values{initial[i], starts[i]}, 0);
  }
  return starts;
}

}  // namespace weft::compiler
