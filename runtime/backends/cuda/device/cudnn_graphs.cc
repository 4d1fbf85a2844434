#include "runtime/backends/cuda/device/cudnn_graphs.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <cudnn_frontend.h>

#include <map>
#include <ranges>

#include "runtime/backends/cuda/device/cudnn_check.h"

namespace weft::runtime {
namespace {

namespace fe = cudnn_frontend;
using compiler::Call;
using compiler::EpilogueNode;
using compiler::View;
using Graph = fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Numbers = std::vector<int64_t>;

fe::DataType_t TypeOf(const View& view) {
  if (view.dtype == ir::DType::kI64) return fe::DataType_t::INT64;
  return view.dtype == ir::DType::kBF16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::FLOAT;
}

fe::PointwiseMode_t ModeOf(EpilogueNode::Kind kind) {
  using enum EpilogueNode::Kind;
  using Mode = fe::PointwiseMode_t;
  static const std::map<EpilogueNode::Kind, Mode> kModes = {
      {kAdd, Mode::ADD},    {kSubtract, Mode::SUB},  {kMultiply, Mode::MUL},          {kDivide, Mode::DIV},
      {kNegate, Mode::NEG}, {kRelu, Mode::RELU_FWD}, {kReluGradient, Mode::RELU_BWD}, {kTanh, Mode::TANH_FWD}};
  return kModes.at(kind);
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
  void SetShape(fe::graph::Tensor_attributes& tensor, const View& view) const {
    const bool convolves = ir::IsConvolution(call_.opcode), is_scalar = view.dtype == ir::DType::kI64;
    const Numbers dims = is_scalar ? Numbers(4, 1) : WithTwoAxes(view.dims, 2, 1);
    Numbers strides(dims.size());
    int64_t span = 1;
    for (const ir::Axes order = compiler::AxisOrder(static_cast<int>(dims.size()), convolves);
         const int axis : std::views::reverse(order)) {
      strides[axis] = convolves || dims[axis] == 1 ? span : view.strides[axis];
      span = std::max(span, strides[axis] * dims[axis]);
    }
    tensor.set_dim(dims).set_stride(strides);
  }

  void Describe(fe::graph::Tensor_attributes& tensor, const View& view, size_t place) const {
    SetShape(tensor, view);
    tensor.set_data_type(TypeOf(view)).set_uid(static_cast<int64_t>(place) + 1);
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

  Tensor Convolve() const {
    const auto& attr = call_.attributes.As<ir::ConvolutionAttr>();
    const auto with_geometry = [&](auto settings) {
      return settings.set_padding(WithTwoAxes(attr.padding, 0, 0))
          .set_stride(WithTwoAxes(attr.strides, 0, 1))
          .set_dilation(WithTwoAxes(attr.dilation, 0, 1));
    };
    const Tensor first = Operand(0), second = Operand(1);
    if (call_.opcode == ir::Opcode::kConvolution)
      return graph_->conv_fprop(first, second, with_geometry(fe::graph::Conv_fprop_attributes()));
    if (call_.opcode == ir::Opcode::kConvolutionToInput)
      return graph_->conv_dgrad(first, second, with_geometry(fe::graph::Conv_dgrad_attributes()));
    return graph_->conv_wgrad(second, first, with_geometry(fe::graph::Conv_wgrad_attributes()));
  }

  Tensor Constant(double value) const {
    const Numbers ones(WithTwoAxes(call_.results[0].dims, 2, 1).size(), 1);
    return graph_->tensor(fe::graph::Tensor_attributes(static_cast<float>(value)).set_dim(ones).set_stride(ones));
  }

  // In f32, unless it becomes a result.
  Tensor CopyOf(const Tensor& value) const {
    return graph_->pointwise(value, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::IDENTITY));
  }

  Tensor Pointwise(const EpilogueNode& node, const std::vector<Tensor>& values) const {
    const auto settings = fe::graph::Pointwise_attributes().set_mode(ModeOf(node.kind));
    return node.second < 0 ? graph_->pointwise(values[node.first], settings)
                           : graph_->pointwise(values[node.first], values[node.second], settings);
  }

  void AddConvolution() const {
    const auto* epilogue = std::get_if<compiler::ConvolutionEpilogue>(&call_.epilogue);
    if (epilogue == nullptr) return SetResults(std::array{Convolve()});
    std::vector<Tensor> values, results;
    size_t next_operand = 2;
    for (const EpilogueNode& node : *epilogue) {
      Tensor& value = values.emplace_back();
      switch (node.kind) {
        case EpilogueNode::Kind::kConvolution:
          value = Convolve();
          SetShape(*value, call_.results[0]);
          break;
        case EpilogueNode::Kind::kOperand:
          value = Operand(next_operand++);
          break;
        case EpilogueNode::Kind::kConstant:
          value = Constant(node.constant);
          break;
        case EpilogueNode::Kind::kStore: {
          // Later nodes get a stored value as it was rounded, as the kernels that read it do.
          const bool converts = (*epilogue)[node.first].kind == EpilogueNode::Kind::kConvolution &&
                                call_.results[results.size()].dtype != call_.operands[0].dtype;
          const Tensor& stored = values[node.first];
          results.push_back(converts || std::ranges::count(results, stored) > 0 ? CopyOf(stored) : stored);
          break;
        }
        case EpilogueNode::Kind::kSum:
          results.push_back(graph_->reduction(values[node.first],
                                              fe::graph::Reduction_attributes().set_mode(fe::ReductionMode_t::ADD)));
          break;
        case EpilogueNode::Kind::kMoments:
          // They take no bf16.
          std::ranges::copy(graph_->genstats(CopyOf(values[node.first]), {}), std::back_inserter(results));
          break;
        default:
          value = Pointwise(node, values);
      }
    }
    SetResults(results);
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
    if (graph && call.HasEpilogue())
      return ForEpilogue(call, addresses, workspace_bytes, graph->get_execution_plan_count());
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
      const std::shared_ptr<Graph> graph = Compiled("attention " + KeyOf(call, workspace_bytes), [&] {
        std::shared_ptr<Graph> built = GraphBuilder(call, settings_.deterministic).graph();
        Require(built->build(handle_, {fe::HeurMode_t::A}));
        return built;
      });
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
  std::vector<Candidate> ForEpilogue(const Call& call, const Addresses& addresses, int64_t workspace_bytes,
                                     int64_t engines) {
    constexpr int64_t kMostTried = 8;
    constexpr size_t kQuota = 3;  // The separate launches, and two engines to compile.
    std::vector<Candidate> candidates;
    for (int64_t engine = 0; engine < std::min(engines, kMostTried); ++engine) {
      const auto prepare = [=, this, &call, &addresses]() -> CudaOperation {
        const std::shared_ptr<Graph> graph =
            Compiled(absl::StrCat("engine ", engine, " ", KeyOf(call, workspace_bytes)), [&] {
              std::shared_ptr<Graph> built = ListEngines(call, workspace_bytes);
              if (!built) throw Unsupported("cuDNN no longer offers it");
              Require(built->build_plan_at_index(engine));
              return built;
            });
        int64_t needed = 0;
        Require(graph->get_workspace_size(needed));
        if (needed > workspace_bytes) throw Unsupported("it needs a larger workspace");
        return [this, graph, &call, &addresses](int64_t iteration) {
          auto pointers = PointersOf(call, addresses, iteration);
          Require(graph->execute(handle_, pointers, addresses.of_buffer[call.workspace]));
        };
      };
      candidates.push_back(
          {.name = absl::StrCat("cuDNN's fused engine ", engine), .prepare = prepare, .quota = kQuota});
    }
    return candidates;
  }

  // Null if there are none. Compiling at run time takes seconds, so only an epilogue, which needs it, gets such
  // engines.
  std::shared_ptr<Graph> ListEngines(const Call& call, int64_t workspace_bytes) const {
    std::shared_ptr<Graph> graph = GraphBuilder(call, settings_.deterministic).graph();
    if (graph->validate().is_bad() || graph->build_operation_graph(handle_).is_bad() ||
        graph->create_execution_plans({fe::HeurMode_t::A}).is_bad())
      return nullptr;
    using Note = fe::NumericalNote_t;
    // FFT and Winograd are left out for the reason that cudnn.cc gives.
    std::vector<Note> unwanted = {Note::DOWN_CONVERT_INPUTS,
                                  Note::REDUCED_PRECISION_REDUCTION,
                                  Note::FFT,
                                  Note::WINOGRAD,
                                  Note::WINOGRAD_TILE_4x4,
                                  Note::WINOGRAD_TILE_6x6,
                                  Note::WINOGRAD_TILE_13x13};
    if (settings_.deterministic) unwanted.push_back(Note::NONDETERMINISTIC);
    graph->deselect_numeric_notes(unwanted).deselect_workspace_greater_than(workspace_bytes);
    if (!call.HasEpilogue()) graph->deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});
    return graph;
  }

  // A graph with one plan, which cuDNN compiles at run time. So it is kept on disk.
  std::shared_ptr<Graph> Compiled(const std::string& key, absl::FunctionRef<std::shared_ptr<Graph>()> build) {
    if (const auto known = graphs_.find(key); known != graphs_.end()) return known->second;
    if (const std::optional<std::string> kept = settings_.cache.Find(key)) {
      auto graph = std::make_shared<Graph>();
      if (graph->deserialize(handle_, std::vector<uint8_t>(kept->begin(), kept->end())).is_good())
        return graphs_[key] = graph;
    }
    const std::shared_ptr<Graph> graph = build();
    if (std::vector<uint8_t> bytes; graph->serialize(bytes).is_good())
      settings_.cache.Keep(key, {bytes.begin(), bytes.end()});
    return graphs_[key] = graph;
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
