#include "compiler/partition/multigrid/time_group.h"

#include <numeric>

#include "compiler/ir/collectives.h"

namespace weft::compiler {
namespace {

using namespace ir;

Type Resized(Value like, int64_t steps, int64_t samples) {
  Type type = like.type();
  type.dims[0] = steps;
  type.dims[1] = samples;
  return type;
}

Values Zeros(const Values& like, int64_t steps, int64_t samples) {
  return MapPresent(like, [&](Value x) { return x.builder().Constant(Resized(x, steps, samples), 0); });
}

// Part by part.
Values Concatenated(const std::vector<Values>& pieces, int axis) {
  Values wholes = pieces[0];
  for (size_t part = 0; part < wholes.size(); ++part) {
    if (!wholes[part]) continue;
    Values column;
    for (const Values& piece : pieces) {
      if (piece[part].dims()[axis] > 0) column.push_back(piece[part]);
    }
    if (!column.empty()) wholes[part] = Concatenate(column, axis);
  }
  return wholes;
}

// Those with entries, in the order of time.
std::vector<int> InOrder(const Stretches& stretches) {
  std::vector<int> members(stretches.size());
  std::iota(members.begin(), members.end(), 0);
  std::erase_if(members, [&](int member) { return stretches[member].size() == 0; });
  std::ranges::sort(members, {}, [&](int member) { return stretches[member].begin; });
  return members;
}

}  // namespace

Series Series::Moved(int64_t by) const {
  Series moved = *this;
  for (Interval& stretch : moved.held) stretch = stretch.Moved(by);
  return moved;
}

TimeGroup::TimeGroup(const Mesh& mesh, int size, int64_t batch_size)
    : mesh_(mesh), size_(size), first_(mesh.rank / size * size), batch_size_(batch_size) {}

Stretches TimeGroup::Blocks(int64_t count) const {
  Stretches blocks(size_);
  for (int m = 0; m < size_; ++m) blocks[m] = Interval{0, count}.Block(m, size_);
  return blocks;
}

Series TimeGroup::ByTime(const Values& sequences, int64_t length) const {
  const Stretches blocks = Blocks(length);
  std::vector<Values> outgoing;
  std::vector<Extent> incoming;
  for (int m = 0; m < size_; ++m) {
    outgoing.push_back(MapPresent(sequences, [&](Value x) { return Slice(x, 0, blocks[m].begin, blocks[m].end); }));
    incoming.push_back({blocks[member()].size(), SamplesOf(m)});
  }
  return {Concatenated(Swap(sequences, outgoing, incoming), 1), blocks};
}

Values TimeGroup::BySamples(const Series& series, Interval stretch) const {
  const Series cropped = Cropped(series, stretch);
  std::vector<Values> outgoing;
  std::vector<Extent> incoming;
  for (int64_t m = 0, first = 0; m < size_; ++m) {
    const int64_t end = first + SamplesOf(static_cast<int>(m));
    outgoing.push_back(MapPresent(cropped.parts, [&](Value x) { return Slice(x, 1, first, end); }));
    incoming.push_back({cropped.held[m].size(), SamplesOf(member())});
    first = end;
  }
  const std::vector<Values> received = Swap(series.parts, outgoing, incoming);
  std::vector<Values> pieces;
  for (const int m : InOrder(cropped.held)) pieces.push_back(received[m]);
  return Concatenated(pieces, 0);
}

Values TimeGroup::PartsIn(const Series& series, Interval stretch) const {
  const Interval own = series.held[member()], part = own.Within(stretch);
  if (part.size() == 0) return Zeros(series.parts, 0, samples());
  return MapPresent(series.parts, [&](Value x) { return Slice(x, 0, part.begin - own.begin, part.end - own.begin); });
}

Series TimeGroup::Cropped(const Series& series, Interval stretch) const {
  Series cropped = {PartsIn(series, stretch), series.held};
  for (Interval& held : cropped.held) held = held.Within(stretch);
  return cropped;
}

Values TimeGroup::Fetch(const Series& series, const Stretches& wanted) const {
  const Interval own = wanted[member()];
  Stretches arriving;
  std::vector<Values> outgoing;
  std::vector<Extent> incoming;
  for (int m = 0; m < size_; ++m) {
    outgoing.push_back(PartsIn(series, wanted[m]));
    arriving.push_back(series.held[m].Within(own));
    incoming.push_back({arriving[m].size(), samples()});
  }
  const std::vector<Values> received = Swap(series.parts, outgoing, incoming);
  std::vector<Values> pieces;
  Interval rest = own;
  for (const int m : InOrder(arriving)) {
    pieces.push_back(Zeros(series.parts, arriving[m].begin - rest.begin, samples()));
    pieces.push_back(received[m]);
    rest.begin = arriving[m].end;
  }
  pieces.push_back(Zeros(series.parts, rest.size(), samples()));
  return Concatenated(pieces, 0);
}

Value TimeGroup::SumOverMesh(Value x) const { return mesh_.ranks == 1 ? x : AllReduce(x); }

std::vector<Values> TimeGroup::Swap(const Values& like, const std::vector<Values>& outgoing,
                                    const std::vector<Extent>& incoming) const {
  std::vector<Values> received(size_);
  std::vector<Parcel> sent, awaited;
  for (int m = 0; m < size_; ++m) {
    received[m] = m == member() ? outgoing[m] : Zeros(like, incoming[m].steps, incoming[m].samples);
    for (size_t part = 0; m != member() && part < like.size(); ++part) {
      if (!like[part]) continue;
      sent.push_back({first_ + m, outgoing[m][part]});
      awaited.push_back({first_ + m, received[m][part]});
    }
  }
  ir::Swap(sent, awaited, mesh_.ranks);
  auto next = awaited.begin();
  for (int m = 0; m < size_; ++m) {
    if (m != member()) received[m] = MapPresent(like, [&](Value) { return (next++)->value; });
  }
  return received;
}

}  // namespace weft::compiler
