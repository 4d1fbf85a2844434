#include "runtime/backends/cuda/device/cudnn_graphs.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <cudnn_frontend.h>

#include <ranges>

#include "runtime/backends/cuda/device/cudnn_check.h"

namespace weft::runtime {
namespace {

namespace fe = cudnn_frontend;
using compiler::Call;
using compiler::View;
using Graph = fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Numbers = std::vector<int64_t>;

fe::DataType_t TypeOf(const View& view) {
  if (view.dtype == ir::DType::kI64) return fe::DataType_t::INT64;
  return view.dtype == ir::DType::kBF16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::FLOAT;
}

// Builds the graph of a call. A tensor's id is its place among the call's operands and results, from 1.
class GraphBuilder {
 public:
  // Without a compute capability, cuDNN asks the current GPU.
  GraphBuilder(const Call& call, bool deterministic, std::optional<int> compute_capability = {}) : call_(call) {
    if (compute_capability) graph_->set_sm_version(*compute_capability);
    graph_->set_io_data_type(TypeOf(call.operands[0]))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    if (call.opcode == ir::Opcode::kAttention) AddAttention();
    if (call.opcode == ir::Opcode::kAttentionGradient) AddAttentionGradient(deterministic);
    if (ir::IsConvolution(call.opcode)) AddConvolution();
  }

  const std::shared_ptr<Graph>& graph() const { return graph_; }

 private:
  // cuDNN wants a meaningful stride even on an axis of size 1.
  void Describe(fe::graph::Tensor_attributes& tensor, const View& view, size_t place) const {
    const bool convolves = ir::IsConvolution(call_.opcode), is_scalar = view.dtype == ir::DType::kI64;
    const Numbers dims = is_scalar ? Numbers(4, 1) : WithTwoAxes(view.dims, 2, 1);
    Numbers strides(dims.size());
    int64_t span = 1;
    for (const ir::Axes order = compiler::AxisOrder(static_cast<int>(dims.size()), convolves);
         const int axis : std::views::reverse(order)) {
      strides[axis] = convolves || dims[axis] == 1 ? span : view.strides[axis];
      span = std::max(span, strides[axis] * dims[axis]);
    }
    tensor.set_dim(dims).set_stride(strides).set_data_type(TypeOf(view)).set_uid(static_cast<int64_t>(place) + 1);
  }

  Tensor Operand(size_t index) const {
    fe::graph::Tensor_attributes tensor;
    Describe(tensor, call_.operands[index], index);
    return graph_->tensor(tensor);
  }

  void SetResults(std::span<const Tensor> results) const {
    for (size_t i = 0; i < results.size(); ++i)
      Describe(results[i]->set_output(true), call_.results[i], call_.operands.size() + i);
  }

  void AddConvolution() const {
    const auto& attr = call_.attributes.As<ir::ConvolutionAttr>();
    const auto with_geometry = [&](auto settings) {
      return settings.set_padding(WithTwoAxes(attr.padding, 0, 0))
          .set_stride(WithTwoAxes(attr.strides, 0, 1))
          .set_dilation(WithTwoAxes(attr.dilation, 0, 1));
    };
    const Tensor first = Operand(0), second = Operand(1);
    if (call_.opcode == ir::Opcode::kConvolution) {
      SetResults(std::array{graph_->conv_fprop(first, second, with_geometry(fe::graph::Conv_fprop_attributes()))});
    } else if (call_.opcode == ir::Opcode::kConvolutionToInput) {
      SetResults(std::array{graph_->conv_dgrad(first, second, with_geometry(fe::graph::Conv_dgrad_attributes()))});
    } else {
      SetResults(std::array{graph_->conv_wgrad(second, first, with_geometry(fe::graph::Conv_wgrad_attributes()))});
    }
  }

  template <class Settings>
  Settings AttentionSettings() const {
    const auto& attr = call_.attributes.As<ir::AttentionAttr>();
    Settings settings;
    settings.set_attn_scale(static_cast<float>(attr.scale)).set_causal_mask(attr.is_causal);
    if (attr.has_bias) settings.set_bias(Operand(3));
    if (attr.keep < 1)
      settings.set_dropout(static_cast<float>(1 - attr.keep), Operand(attr.OperandCount() - 2),
                           Operand(attr.OperandCount() - 1));
    return settings;
  }

  void AddAttention() const {
    SetResults(graph_->sdpa(Operand(0), Operand(1), Operand(2),
                            AttentionSettings<fe::graph::SDPA_attributes>().set_generate_stats(true)));
  }

  void AddAttentionGradient(bool deterministic) const {
    const size_t y = call_.operands.size() - 3;
    SetResults(graph_->sdpa_backward(
        Operand(0), Operand(1), Operand(2), Operand(y), Operand(y + 2), Operand(y + 1),
        AttentionSettings<fe::graph::SDPA_backward_attributes>().set_deterministic_algorithm(deterministic)));
  }

  const Call& call_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
};

std::unordered_map<int64_t, void*> PointersOf(const Call& call, const Addresses& addresses, int64_t iteration) {
  std::unordered_map<int64_t, void*> pointers;
  for (const View& view : ir::Joined(call.operands, call.results))
    pointers.emplace(pointers.size() + 1, addresses(view, iteration));
  return pointers;
}

void Require(const fe::error_t& status) {
  if (status.is_good()) return;
  throw Unsupported("cuDNN says: " +
                    absl::StrJoin(absl::StrSplit(status.err_msg, absl::ByAnyChar(" \n"), absl::SkipEmpty()), " "));
}

// Calls with the same key share one cuDNN graph.
class Graphs final : public CudnnGraphs {
 public:
  Graphs(cudnnHandle_t handle, LibrarySettings settings) : handle_(handle), settings_(std::move(settings)) {}

  std::vector<Candidate> ForConvolution(const Call& call, const Addresses& addresses,
                                        int64_t workspace_bytes) override {
    constexpr size_t kMostEngines = 4;  // Best first; each is slow to load.
    const auto [entry, is_new] = graphs_.try_emplace(KeyOf(call, workspace_bytes));
    if (is_new) entry->second = ListEngines(call, workspace_bytes);
    const std::shared_ptr<Graph> graph = entry->second;
    std::vector<Candidate> candidates;
    for (int64_t engine = 0; graph && engine < graph->get_execution_plan_count(); ++engine) {
      const auto prepare = [=, this, &call, &addresses]() -> CudaOperation {
        int64_t needed = 0;
        Require(graph->build_plan_at_index(engine));
        Require(graph->get_workspace_size_plan_at_index(engine, needed));
        if (needed > workspace_bytes) throw Unsupported("it needs a larger workspace");
        return [=, this, &call, &addresses](int64_t iteration) {
          auto pointers = PointersOf(call, addresses, iteration);
          Require(graph->execute_plan_at_index(handle_, pointers, addresses.of_buffer[call.workspace], engine));
        };
      };
      candidates.push_back(
          {.name = absl::StrCat("cuDNN's engine ", engine), .prepare = prepare, .quota = kMostEngines});
    }
    return candidates;
  }

  Candidate ForAttention(const Call& call, const Addresses& addresses, int64_t workspace_bytes) override {
    const auto prepare = [=, this, &call, &addresses]() -> CudaOperation {
      const std::string key = KeyOf(call, workspace_bytes);
      std::shared_ptr<Graph>& graph = graphs_[key];
      if (!graph) graph = BuildAttention(call, "attention " + key);
      int64_t needed = 0;
      Require(graph->get_workspace_size(needed));
      const std::shared_ptr<std::byte> larger = needed > workspace_bytes ? AllocateOnDevice(needed) : nullptr;
      return [this, graph, larger, &call, &addresses](int64_t iteration) {
        auto pointers = PointersOf(call, addresses, iteration);
        Require(graph->execute(handle_, pointers, larger ? larger.get() : addresses.of_buffer[call.workspace]));
      };
    };
    return {kFusedAttention, prepare};
  }

 private:
  // Null if there are none. Omits engines that compile at run time, which takes seconds.
  std::shared_ptr<Graph> ListEngines(const Call& call, int64_t workspace_bytes) const {
    std::shared_ptr<Graph> graph = GraphBuilder(call, settings_.deterministic).graph();
    if (graph->validate().is_bad() || graph->build_operation_graph(handle_).is_bad() ||
        graph->create_execution_plans({fe::HeurMode_t::A}).is_bad())
      return nullptr;
    std::vector<fe::NumericalNote_t> unwanted = {fe::NumericalNote_t::DOWN_CONVERT_INPUTS,
                                                 fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION};
    if (settings_.deterministic) unwanted.push_back(fe::NumericalNote_t::NONDETERMINISTIC);
    graph->deselect_numeric_notes(unwanted)
        .deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION})
        .deselect_workspace_greater_than(workspace_bytes);
    return graph;
  }

  // cuDNN compiles attention at run time, so its plan is kept on disk.
  std::shared_ptr<Graph> BuildAttention(const Call& call, const std::string& key) const {
    if (const std::optional<std::string> kept = settings_.cache.Find(key)) {
      auto graph = std::make_shared<Graph>();
      if (graph->deserialize(handle_, std::vector<uint8_t>(kept->begin(), kept->end())).is_good()) return graph;
    }
    std::shared_ptr<Graph> graph = GraphBuilder(call, settings_.deterministic).graph();
    Require(graph->build(handle_, {fe::HeurMode_t::A}));
    if (std::vector<uint8_t> bytes; graph->serialize(bytes).is_good())
      settings_.cache.Keep(key, {bytes.begin(), bytes.end()});
    return graph;
  }

  cudnnHandle_t handle_;
  LibrarySettings settings_;
  absl::flat_hash_map<std::string, std::shared_ptr<Graph>> graphs_;
};

}  // namespace

std::unique_ptr<CudnnGraphs> OpenCudnnGraphs(cudnnHandle_t handle, const LibrarySettings& settings) {
  return std::make_unique<Graphs>(handle, settings);
}

int CudnnFrontendVersion() { return CUDNN_FRONTEND_VERSION; }

std::optional<std::string> CheckWithCudnn(const Call& call, int compute_capability) {
  return GraphBuilder(call, /*deterministic=*/false, compute_capability).graph()->validate().err_msg;
}

}  // namespace weft::runtime
