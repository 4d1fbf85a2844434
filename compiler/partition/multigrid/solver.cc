#include "compiler/partition/multigrid/solver.h"

#include "compiler/partition/multigrid/steps.h"

namespace weft::compiler {
namespace {

using namespace ir;

struct Level {
  Grid grid;
  Function step;
  Values prepared;  // Per step.
};

// The outcome of stepping through all intervals at once, which is an F-relaxation and then a C-relaxation.
struct Sweep {
  Values before, after;  // Per step.
  Values ends;           // Per interval.
};

// A level's approximation is the state at the start of each of its intervals: the C-points. The points between them
// follow by a sweep, and are not kept. `forcing` is per step, and empty or absent where it is zero.
class Solver {
 public:
  Solver(const TimeProblem& problem, const Multigrid& settings, const TimeGroup& group)
      : settings_(settings), group_(group), reverse_(problem.reverse), invariants_(problem.invariants) {
    Series inputs = problem.inputs;
    for (int64_t points = problem.length; const Function& step : problem.steps) {
      const bool is_coarsest = levels_.size() == settings.levels.size();
      const Grid grid = is_coarsest ? Grid::Coarsest(group, points, reverse_)
                                    : Grid(group, points, settings.levels[levels_.size()].factor, reverse_);
      Values per_step = grid.PerStep(inputs);
      if (levels_.empty()) fine_inputs_ = per_step;
      const auto [prepare, finish] = Staged(step, per_step.size());
      levels_.push_back({grid, finish, grid.Unflat(OnRows(prepare, Joined(grid.Flat(per_step), invariants_)))});
      if (is_coarsest || !settings.corrects) break;
      for (size_t i = 0; i < per_step.size(); ++i)
        per_step[i] = i < problem.averaged_from ? grid.Earliest(per_step[i]) : grid.Mean(per_step[i]);
      inputs = grid.FromIntervals(per_step);
      points = grid.interval_count();
    }
    const auto holder = std::ranges::find_if(problem.initial.held, &Interval::size) - problem.initial.held.begin();
    initial_ = HandOver(problem.initial.parts, static_cast<int>(holder), fine().Chain()[0]);
    fine_forcing_ = fine().PerStep(problem.forcing);
  }

  const Grid& fine() const { return levels_[0].grid; }
  const Values& fine_inputs() const { return fine_inputs_; }

  // The last sweep, and the report.
  std::pair<Sweep, Value> Solve() const {
    Builder& builder = initial_[0].builder();
    if (settings_.levels.empty()) return {March(levels_[0], fine_forcing_), Table(builder, {DType::kF64, {2}}, {0, 1})};
    const bool is_forced = std::ranges::any_of(fine_forcing_, [](Value part) { return static_cast<bool>(part); });
    const int64_t skipped = settings_.skips_first_descent ? 1 : 0;
    // The first guess ignores the forcing, so it cannot be the only cycle.
    const int64_t cycles = std::max<int64_t>(settings_.cycles - skipped, is_forced ? 1 : 0);
    Values starts = skipped > 0 && settings_.corrects ? Guess(0) : ZeroStarts();
    Value count = builder.Constant({DType::kF64, {}}, static_cast<double>(skipped));
    if (cycles > 0) Iterate(cycles, starts, count);
    const Sweep last = Relax(levels_[0], starts, fine_forcing_);
    return {last, Concatenate({Reshape(Residual(starts, last.ends), {1}), Reshape(count, {1})}, 0)};
  }

 private:
  Values ZeroStarts() const {
    const auto zeros = [&](Value like) {
      Type type = like.type();
      type.dims[0] = fine_inputs_[0].dims()[1];
      return like.builder().Constant(type, 0);
    };
    return fine().StartsAfter(MapPresent(initial_, zeros), initial_);
  }

  // Once the tolerance is met, a cycle changes nothing, so a backend may leave it out.
  void Iterate(int64_t cycles, Values& starts, Value& count) const {
    const bool stops_early = settings_.tolerance > 0;
    ScanBuilder loop(count.builder(), cycles, /*reverse=*/false, stops_early);
    const Value done = loop.Carry(Like(count, 0)), made = loop.Carry(count);
    const Values old = MapPresent(starts, [&](Value start) { return loop.Carry(start); });
    Value residual;
    Values next = Inside(loop).Cycle(0, old, MapPresent(fine_forcing_, [&](Value x) { return loop.Invariant(x); }),
                                     stops_early ? &residual : nullptr);
    for (size_t i = 0; stops_early && i < next.size(); ++i) next[i] = Select(done > 0, old[i], next[i]);
    const Value now_done = stops_early ? Select(residual < settings_.tolerance, 1, done) : done;
    const Values results = loop.Finish(Joined({now_done, made + (1 - done)}, next), {});
    count = results[1];
    starts = Range(results, 2, results.size());
  }

  // The same solver, for use in the loop's body.
  Solver Inside(ScanBuilder& loop) const {
    const auto bring = [&](Values& values) { values = MapPresent(values, [&](Value x) { return loop.Invariant(x); }); };
    Solver inside = *this;
    bring(inside.initial_);
    bring(inside.invariants_);
    for (Level& level : inside.levels_) bring(level.prepared);
    return inside;
  }

  // A V-cycle from this level down, which gives better starts.
  Values Cycle(size_t index, Values starts, const Values& forcing, Value* residual = nullptr) const {
    const Level& level = levels_[index];
    for (int64_t i = 0; i < settings_.levels[index].relaxations; ++i)
      starts = level.grid.StartsAfter(Relax(level, starts, forcing).ends, initial_);
    const Values ends = Relax(level, starts, forcing).ends;
    if (residual != nullptr) *residual = Residual(starts, ends);
    if (!settings_.corrects) return level.grid.StartsAfter(ends, initial_);

    // The coarse level is forced by what its steps miss, so that both levels have the same solution.
    const Level& coarse = levels_[index + 1];
    const Values restricted = coarse.grid.PerStep(level.grid.FromIntervals(Joined(starts, ends)));
    const Values points = Range(restricted, 0, starts.size());
    Values missed =
        coarse.grid.Unflat(OnRows(coarse.step, Joined(coarse.grid.Flat(Joined(points, coarse.prepared)), invariants_)));
    for (size_t i = 0; i < missed.size(); ++i) missed[i] = restricted[starts.size() + i] - missed[i];
    if (IsCoarsest(index + 1)) return Interpolate(index, March(coarse, missed));
    const Values coarse_starts = MapPresent(points, [&](Value x) { return coarse.grid.First(x); });
    return Interpolate(index, Relax(coarse, Cycle(index + 1, coarse_starts, missed), missed));
  }

  // The upward half of a cycle alone.
  Values Guess(size_t index) const {
    const Level& coarse = levels_[index + 1];
    return Interpolate(index, IsCoarsest(index + 1) ? March(coarse, {}) : Relax(coarse, Guess(index + 1), {}));
  }

  bool IsCoarsest(size_t index) const { return index + 1 == levels_.size(); }

  // The points of the next coarser level are the starts of this one.
  Values Interpolate(size_t index, const Sweep& coarse) const {
    return levels_[index].grid.PerInterval(levels_[index + 1].grid.FromSteps(coarse.before));
  }

  // The length of all gaps between an interval's end and the next one's start.
  Value Residual(const Values& starts, const Values& ends) const {
    const Values reached = fine().StartsAfter(ends, initial_);
    Value squares;
    for (size_t i = 0; i < starts.size(); ++i) {
      const Value gap = reached[i] - starts[i];
      squares = AddPresent(squares, SumAll(gap * gap));
    }
    return Sqrt(group_.SumOverMesh(Cast(squares, DType::kF64)));
  }

  Sweep Relax(const Level& level, const Values& starts, const Values& forcing) const {
    const size_t count = starts.size();
    if (level.grid.interval_length() == 0) {
      const Values none =
          MapPresent(starts, [](Value x) { return Broadcast(x, Joined({0}, x.dims()), AxisRange(1, x.rank() + 1)); });
      return {none, none, starts};
    }
    ScanBuilder scan(starts[0].builder(), level.grid.interval_length(), reverse_);
    const Values before = MapPresent(starts, [&](Value x) { return scan.Carry(x); });
    const Values prepared = MapPresent(level.prepared, [&](Value x) { return scan.Scanned(x); });
    const Values invariants = MapPresent(invariants_, [&](Value x) { return scan.Invariant(x); });
    Values after = OnRows(level.step, Joined(Joined(before, prepared), invariants));
    for (size_t i = 0; i < forcing.size(); ++i) {
      if (forcing[i]) after[i] = after[i] + scan.Scanned(forcing[i]);
    }
    const Values results = scan.Finish(after, Joined(before, after));
    return {Range(results, count, 2 * count), Range(results, 2 * count, 3 * count), Range(results, 0, count)};
  }

  // Solves the coarsest level exactly: the members take turns, each from where the one before ended.
  Sweep March(const Level& level, const Values& forcing) const {
    const std::vector<int> chain = level.grid.Chain();
    const auto own = std::ranges::find(chain, group_.member());
    const bool is_first = own == chain.begin(), is_idle = own == chain.end();
    const Values start = is_first || is_idle ? initial_ : HandOver(MapPresent(initial_, Unsqueeze), own[-1], *own);
    Sweep sweep = Relax(level, start, forcing);
    if (!is_idle && own + 1 != chain.end()) HandOver(MapPresent(sweep.ends, Unsqueeze), *own, own[1]);
    return sweep;
  }

  // A state [1, samples, ...] of one member as [samples, ...] on another. Other members get zeros.
  Values HandOver(const Values& state, int from, int to) const {
    Stretches held(group_.size()), wanted(group_.size());
    held[from] = wanted[to] = {0, 1};
    return MapPresent(group_.Fetch({state, held}, wanted), [](Value x) { return Sum(x, {0}); });
  }

  const Multigrid& settings_;
  const TimeGroup& group_;
  bool reverse_;
  Values invariants_, initial_, fine_inputs_, fine_forcing_;
  std::vector<Level> levels_;
};

}  // namespace

TimeSolution SolveInTime(const TimeProblem& problem, const Multigrid& settings, const TimeGroup& group) {
  const Solver solver(problem, settings, group);
  const auto [sweep, report] = solver.Solve();
  const Grid& grid = solver.fine();
  const Interval all = grid.Positions(0, problem.length);
  const Series before = grid.FromSteps(sweep.before), after = grid.FromSteps(sweep.after);
  return {grid, solver.fine_inputs(), group.Cropped(before, all), group.Cropped(after, all), report};
}

}  // namespace weft::compiler
