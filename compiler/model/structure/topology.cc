#include "compiler/model/structure/topology.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <map>
#include <numeric>
#include <set>

#include "base/spelling.h"
#include "compiler/ir/collectives.h"
#include "proto/schema/common.pb.h"

namespace weft::compiler {
namespace {

using lbann_data::Mixing;

// For each receiver, the weight of each sender.
using Matrix = std::vector<std::map<int, double>>;

void MakeUniform(Matrix& matrix) {
  for (auto& row : matrix) {
    for (auto& [sender, weight] : row) weight = 1 / static_cast<double>(row.size());
  }
}

// Rank r averages itself with r - offset, for each offset.
Matrix Circulant(int size, const std::vector<int>& offsets) {
  Matrix matrix(size);
  for (int rank = 0; rank < size; ++rank) {
    matrix[rank][rank] = 0;
    for (const int offset : offsets) matrix[rank][(rank - offset + size) % size] = 0;
  }
  MakeUniform(matrix);
  return matrix;
}

// Metropolis weights, which are symmetric and so keep the mean.
Matrix Undirected(int size, const std::vector<std::pair<int, int>>& edges) {
  std::vector<int> degree(size);
  for (const auto& [a, b] : edges) ++degree[a], ++degree[b];
  Matrix matrix(size);
  for (const auto& [a, b] : edges) matrix[a][b] = matrix[b][a] = 1.0 / (1 + std::max(degree[a], degree[b]));
  for (int rank = 0; rank < size; ++rank) {
    double rest = 1;
    for (const auto& [sender, weight] : matrix[rank]) rest -= weight;
    matrix[rank][rank] = rest;
  }
  return matrix;
}

Matrix Lattice(int size) {
  int rows = 1;
  for (int divisor = 2; divisor * divisor <= size; ++divisor) rows = size % divisor == 0 ? divisor : rows;
  const int columns = size / rows;
  std::vector<std::pair<int, int>> edges;
  for (int rank = 0; rank < size; ++rank) {
    if ((rank + 1) % columns != 0) edges.emplace_back(rank, rank + 1);
    if (rank + columns < size) edges.emplace_back(rank, rank + columns);
  }
  return Undirected(size, edges);
}

Matrix Star(int size) {
  std::vector<std::pair<int, int>> edges;
  for (int leaf = 1; leaf < size; ++leaf) edges.emplace_back(0, leaf);
  return Undirected(size, edges);
}

std::vector<Matrix> BuiltIn(const std::string& name, const std::string& ring_style, int size) {
  if (name == "mesh") return {Lattice(size)};
  if (name == "star") return {Star(size)};
  std::vector<int> offsets;
  if (name == "ring") {
    if (ring_style != "left") offsets.push_back(1);
    if (ring_style != "right") offsets.push_back(-1);
  } else {
    for (int offset = 1; offset < size; offset += name == "fully_connected" ? 1 : offset) offsets.push_back(offset);
  }
  if (name != "one_peer_exponential" || offsets.empty()) return {Circulant(size, offsets)};
  std::vector<Matrix> rounds;
  rounds.reserve(offsets.size());
  for (const int offset : offsets) rounds.push_back(Circulant(size, {offset}));
  return rounds;
}

std::map<int, double> ReadRow(const Mixing& mixing, int rank, const proto::SourceMap& sources) {
  constexpr double kTolerance = 1e-6;
  const lbann_data::RankNeighbors& neighbors = mixing.neighbors(rank);
  const auto fail = [&](const char* field, const std::string& complaint) {
    return Error(sources.Of(neighbors, field), absl::StrCat("in the topology, rank ", rank, " ", complaint));
  };
  for (const auto& [field, list] :
       {std::pair{"sources", &neighbors.sources()}, std::pair{"destinations", &neighbors.destinations()}}) {
    std::set<int64_t> seen;
    for (const int64_t other : *list) {
      if (other < 0 || other >= mixing.neighbors_size()) {
        throw fail(field, absl::StrCat("has ", other, " among its ", field, ", but the ranks are 0 to ",
                                       mixing.neighbors_size() - 1));
      }
      if (!seen.insert(other).second) throw fail(field, absl::StrCat("has ", other, " twice among its ", field));
    }
  }
  if (neighbors.weights_size() != (mixing.uniform() ? 0 : neighbors.sources_size()) || neighbors.sources().empty()) {
    throw fail("weights", absl::StrCat("has ", Counted(neighbors.sources_size(), "source"), " and ",
                                       Counted(neighbors.weights_size(), "weight")))
        .Hint("list at least one source, with a weight for each, or with no weights and uniform");
  }
  const double sum = std::accumulate(neighbors.weights().begin(), neighbors.weights().end(), 0.0);
  if (!mixing.uniform() && !(std::abs(sum - 1) <= kTolerance)) {
    throw fail("weights", absl::StrFormat("has weights that sum to %.9g, not to 1", sum))
        .Hint("a rank keeps a share of its own value only if it is among its sources");
  }
  std::map<int, double> row;
  for (int i = 0; i < neighbors.sources_size(); ++i)
    row[static_cast<int>(neighbors.sources(i))] = mixing.uniform() ? 0 : neighbors.weights(i);
  return row;
}

void CheckDestinations(const Mixing& mixing, const Matrix& matrix, const proto::SourceMap& sources) {
  if (std::ranges::all_of(mixing.neighbors(), [](const auto& each) { return each.destinations().empty(); })) return;
  for (int sender = 0; sender < mixing.neighbors_size(); ++sender) {
    for (int receiver = 0; receiver < mixing.neighbors_size(); ++receiver) {
      const bool sends = std::ranges::count(mixing.neighbors(sender).destinations(), receiver) > 0;
      if (sender == receiver || sends == matrix[receiver].contains(sender)) continue;
      throw Error(sources.Of(mixing.neighbors(sender), "destinations"),
                  absl::StrCat("in the topology, rank ", sender, sends ? " sends" : " does not send", " to rank ",
                               receiver, ", which ", sends ? "does not have" : "has", " it among its sources"))
          .Note(sources.Of(mixing.neighbors(receiver), "sources"), absl::StrCat("the sources of rank ", receiver));
    }
  }
}

Matrix Custom(const Mixing& mixing, const proto::SourceMap& sources) {
  Matrix matrix;
  for (int rank = 0; rank < mixing.neighbors_size(); ++rank) matrix.push_back(ReadRow(mixing, rank, sources));
  CheckDestinations(mixing, matrix, sources);
  return matrix;
}

void CheckSettings(const std::string& name, const Mixing& mixing, const SourcePosition& position,
                   const proto::SourceMap& sources) {
  const std::vector<std::string> names = {
      "ring", "exponential_two", "one_peer_exponential", "mesh", "star", "fully_connected", "custom"};
  if (std::ranges::count(names, name) == 0)
    throw Error(position, "there is no topology " + Quoted(name)).Hint(SuggestName(name, names));
  if (const std::string& style = mixing.ring_style(); !style.empty()) {
    const std::vector<std::string> styles = {"both", "left", "right"};
    const SourcePosition at = sources.Of(mixing, "ring_style");
    if (name != "ring") throw Error(at, absl::StrCat("ring_style needs the topology \"ring\", not ", Quoted(name)));
    if (std::ranges::count(styles, style) == 0)
      throw Error(at, "there is no ring_style " + Quoted(style)).Hint(SuggestName(style, styles));
  }
  if (name == "custom" && mixing.neighbors().empty())
    throw Error(position, "the topology \"custom\" needs mixing { neighbors { ... } } for each rank");
  if (name != "custom" && !mixing.neighbors().empty())
    throw Error(sources.Of(mixing, "neighbors"),
                absl::StrCat("neighbors need the topology \"custom\", not ", Quoted(name)));
  if (mixing.group_size() < ir::kRanksOfANode) {
    throw Error(sources.Of(mixing, "group_size"),
                absl::StrCat("group_size must be a number of ranks, or -1 for a node, but is ", mixing.group_size()));
  }
}

// All ranks of a group hold the same mean, so each receives only from the ranks at its own position in theirs.
ir::MixAttr Entries(const Matrix& matrix, int group_size) {
  ir::MixAttr entries;
  for (int rank = 0; rank < std::ssize(matrix) * group_size; ++rank) {
    for (const auto& [group, weight] : matrix[rank / group_size]) {
      entries.receivers.push_back(rank);
      entries.senders.push_back(group * group_size + rank % group_size);
      entries.weights.push_back(weight);
    }
  }
  return entries;
}

}  // namespace

ir::Value Topology::Average(ir::Value x, int64_t round) const {
  const ir::MixAttr& matrix = rounds[round % std::ssize(rounds)];
  // The mean over everyone needs no room for each rank's copy.
  const int64_t groups = ranks / group_size;
  if (std::ranges::count(matrix.weights, 1 / static_cast<double>(groups)) == ranks * groups)
    return AllReduce(x) / ranks;
  if (group_size == 1) return Mix(x, matrix);
  ir::AllReduceAttr within;
  for (int rank = 0; rank < ranks; ++rank) within.groups.push_back(rank / group_size);
  return Mix(AllReduce(x, within) / group_size, matrix);
}

Topology ReadTopology(const std::string& given_name, const Mixing& mixing, const std::optional<Mesh>& mesh,
                      const SourcePosition& position, const proto::SourceMap& sources) {
  const std::string name = given_name.empty() ? "exponential_two" : given_name;
  CheckSettings(name, mixing, position, sources);
  const Matrix custom = Custom(mixing, sources);
  if (!mesh) return {.rounds = {Entries(Circulant(1, {}), 1)}};

  const int64_t group_size =
      mixing.group_size() == ir::kRanksOfANode ? mesh->ranks_per_node : std::max<int64_t>(1, mixing.group_size());
  if (mesh->ranks % group_size != 0) {
    throw Error(sources.Of(mixing, "group_size"),
                absl::StrCat("groups of ", group_size, " do not divide ", Counted(mesh->ranks, "rank")));
  }
  const auto size = static_cast<int>(mesh->ranks / group_size);
  if (name == "custom" && std::ssize(custom) != size) {
    const char* unit = group_size == 1 ? "rank" : "group";
    throw Error(sources.Of(mixing, "neighbors"),
                absl::StrCat("the topology lists the neighbors of ", Counted(custom.size(), unit),
                             ", but the trainer has ", Counted(size, unit)));
  }
  Topology topology = {mesh->ranks, static_cast<int>(group_size), {}};
  for (Matrix& matrix : name == "custom" ? std::vector<Matrix>{custom} : BuiltIn(name, mixing.ring_style(), size)) {
    if (mixing.uniform()) MakeUniform(matrix);
    topology.rounds.push_back(Entries(matrix, topology.group_size));
  }
  return topology;
}

}  // namespace weft::compiler
