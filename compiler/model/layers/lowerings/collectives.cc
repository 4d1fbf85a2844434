// Layers that communicate between ranks. `SettleRows` later decides which rows of a mini-batch each one acts on.

#include "compiler/ir/collectives.h"

#include "base/spelling.h"
#include "compiler/model/layers/registry.h"
#include "compiler/model/structure/topology.h"

namespace weft::compiler {
namespace {

using namespace ir;

WEFT_LAYER(AllReduce)(const auto& params, LayerScope& scope) {
  const std::string& mode = params.mode();
  if (!mode.empty() && mode != "mean" && mode != "sum") throw scope.FailOnChoice("mode", mode, {"mean", "sum"});
  const Value sum = AllReduce(scope.Input());
  return mode == "sum" ? sum : sum / scope.model().mesh.value_or(Mesh()).ranks;
}

WEFT_LAYER(Broadcast)(const auto& params, LayerScope& scope) {
  scope.InRange("root", proto::kNotNegative);
  const std::optional<Mesh>& mesh = scope.model().mesh;
  if (mesh && params.root() >= mesh->ranks) {
    throw scope.FailAt(
        "root", absl::StrCat("has the root ", params.root(), ", but the trainer has ", Counted(mesh->ranks, "rank")));
  }
  return BroadcastFrom(scope.Input(), mesh ? static_cast<int>(params.root()) : 0);
}

WEFT_LAYER(AllGather)(const auto&, LayerScope& scope) { return AllGather(scope.Input(), kBatch); }

WEFT_LAYER(ReduceScatter)(const auto&, LayerScope& scope) { return ReduceScatter(scope.Input(), kBatch); }

WEFT_LAYER(NeighborAverage)(const auto& params, LayerScope& scope) {
  const proto::SourceMap& sources = scope.model().sources;
  const Topology topology =
      ReadTopology(params.topology(), params.mixing(), scope.model().mesh, sources.Of(params, "topology"), sources);
  if (scope.InRange("round", proto::kNotNegative) > 0 && params.topology() != "one_peer_exponential")
    throw scope.FailAt("round", "has a round, which only the topology one_peer_exponential has");
  return topology.Average(scope.Input(), params.round());
}

}  // namespace
}  // namespace weft::compiler
