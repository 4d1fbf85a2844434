#pragma once

#include "compiler/partition/multigrid/time_group.h"

namespace weft::compiler {

// One level's points, cut into intervals that the members of a group share out by the block rule. Step j leads from
// point j to the next. The last interval is filled up with steps on zeros, which affect no point.
//
// Points count from where the recurrence starts, but tensors always ascend in time: in reverse, point j has the
// position -1 - j. This rank's tensors have one of two forms, in both of which a row is one sample in one interval:
//   per interval   [rows, ...]
//   per step       [steps of an interval, rows, ...]
class Grid {
 public:
  Grid(const TimeGroup& group, int64_t points, int64_t interval_length, bool reverse);
  // The coarsest level has one interval on each member, of whatever length its block has.
  static Grid Coarsest(const TimeGroup& group, int64_t points, bool reverse);

  int64_t interval_length() const { return interval_length_; }
  int64_t interval_count() const { return interval_count_; }
  // The positions of the points from `first` to before `end`.
  Interval Positions(int64_t first, int64_t end) const {
    return reverse_ ? Interval{-end, -first} : Interval{first, end};
  }
  // The members that have steps, in the order in which the recurrence reaches them.
  std::vector<int> Chain() const;

  ir::Values PerInterval(const Series& series) const;
  Series FromIntervals(const ir::Values& values) const;
  ir::Values PerStep(const Series& series) const;
  Series FromSteps(const ir::Values& values) const;

  // Between the form per step and one row for each sample in each step.
  ir::Values Flat(const ir::Values& per_step) const;
  ir::Values Unflat(const ir::Values& flat) const;

  // From per step to per interval: the first in the order of the recurrence, or of time, or the mean.
  ir::Value First(ir::Value per_step) const { return At(per_step, reverse_ ? interval_length_ - 1 : 0); }
  ir::Value Earliest(ir::Value per_step) const { return At(per_step, 0); }
  ir::Value Mean(ir::Value per_step) const;

  // Starts each interval where the one before it ended. `initial` matters only to the member with the first.
  ir::Values StartsAfter(const ir::Values& ends, const ir::Values& initial) const;

 private:
  Stretches Blocks(int64_t count, int64_t scale) const;
  int64_t rows() const { return own_intervals_ * group_->samples(); }
  ir::Value At(ir::Value per_step, int64_t step) const;

  const TimeGroup* group_;
  bool reverse_;
  int64_t interval_length_, interval_count_;
  Stretches intervals_, steps_;
  int64_t own_intervals_;
};

}  // namespace weft::compiler
