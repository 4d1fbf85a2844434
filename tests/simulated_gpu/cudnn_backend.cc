// The calls of cuDNN's graph API. Finalizing a descriptor checks it, and adds the attributes that a caller may ask for.

#include <charconv>

#include "tests/simulated_gpu/cudnn_graph.h"
#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/settings.h"

namespace weft::simulated_gpu {
namespace {

struct ExecutionPlan : Descriptor {
  ExecutionPlan() : Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {}

  std::shared_ptr<const OperationGraph> graph;
  int engine = 0;
};

cudnnStatus_t BackendCall(auto body) {
  try {
    body();
    return CUDNN_STATUS_SUCCESS;
  } catch (const CudnnFailure& failure) {
    return FailCudnn(failure.status, failure.reason);
  }
}

Descriptor& DescriptorAt(cudnnBackendDescriptor_t address, bool is_finalized) {
  ExpectOfCaller(address != nullptr, "a descriptor is null");
  auto& descriptor = *static_cast<Descriptor*>(address);
  ExpectOfCaller(descriptor.is_finalized == is_finalized, is_finalized
                                                              ? "a descriptor is used before it is finalized"
                                                              : "a descriptor is changed after it is finalized");
  return descriptor;
}

OperationGraph ReadOperationGraph(const Descriptor& graph) {
  const auto& operations = graph.At(CUDNN_ATTR_OPERATIONGRAPH_OPS).parts;
  ExpectOfCaller(!operations.empty(), "a graph has no operations");
  if (std::ranges::none_of(operations, [](const auto& operation) { return IsConvolutionOperation(*operation); }))
    return AttentionGraph(operations);
  return operations.size() == 1 ? ConvolutionGraph(*operations[0]) : FusionGraph(operations);
}

Descriptor ConfigurationOf(const Descriptor& graph, const GraphEngine& traits, int64_t index) {
  Dims numerics = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, behavior;
  if (traits.is_nondeterministic) numerics.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  if (traits.transform) numerics.push_back(*traits.transform);
  if (traits.compiles_at_run_time) behavior.push_back(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR), configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  engine.is_finalized = configuration.is_finalized = true;
  engine.attributes = {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {CUDNN_TYPE_INT64, {index}, {}}},
                       {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, {CUDNN_TYPE_NUMERICAL_NOTE, numerics, {}}},
                       {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, {CUDNN_TYPE_BEHAVIOR_NOTE, behavior, {}}}};
  engine.SetPart(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph);
  configuration.attributes = {{CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, {CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, {}}},
                              {CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, {CUDNN_TYPE_INT64, {traits.workspace_bytes}, {}}},
                              {CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, {CUDNN_TYPE_INT32, {0}, {}}}};
  configuration.SetPart(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  return configuration;
}

void FinalizeHeuristics(Descriptor& heuristics) {
  const Descriptor& graph = heuristics.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  Descriptor::Attribute results = {CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, {}};
  for (const GraphEngine& engine : ReadOperationGraph(graph).engines)
    results.parts.push_back(std::make_shared<Descriptor>(ConfigurationOf(graph, engine, std::ssize(results.parts))));
  heuristics.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS] = std::move(results);
}

// A JSON array of the GPU's architecture and the numbers of the configuration.
std::string SerializedPlan(const Descriptor& configuration) {
  Dims numbers = {Architecture()};
  configuration.AppendTo(numbers);
  std::string text;
  for (const int64_t number : numbers) text += (text.empty() ? "[" : ",") + std::to_string(number);
  return text + "]";
}

Descriptor DeserializedConfiguration(const std::string& text) {
  ExpectOfCaller(text.starts_with('['), "a serialized plan is malformed");
  Dims numbers;
  for (const char* next = text.data(); *next != ']';) {
    const auto [end, error] = std::from_chars(next + 1, text.data() + text.size(), numbers.emplace_back());
    ExpectOfCaller(error == std::errc() && (*end == ',' || *end == ']'), "a serialized plan is malformed");
    next = end;
  }
  if (numbers[0] != Architecture()) throw CudnnFailure{CUDNN_STATUS_NOT_SUPPORTED, "the plan is for another GPU"};
  std::span<const int64_t> rest = std::span(numbers).subspan(1);
  return Descriptor::TakeFrom(rest);
}

void FinalizePlan(ExecutionPlan& plan) {
  if (plan.Has(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)) {
    const Dims& characters = plan.At(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION).words;
    plan.SetPart(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                 DeserializedConfiguration({characters.begin(), characters.end()}));
  }
  const Descriptor& configuration = plan.Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Descriptor& engine = configuration.Part(CUDNN_ATTR_ENGINECFG_ENGINE);
  plan.graph = std::make_shared<OperationGraph>(ReadOperationGraph(engine.Part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)));
  plan.engine = static_cast<int>(engine.Value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  ExpectOfCaller(plan.engine >= 0 && plan.engine < std::ssize(plan.graph->engines), "a graph has no such engine");

  const GraphEngine& traits = plan.graph->engines[plan.engine];
  if (traits.is_declined) throw CudnnFailure{CUDNN_STATUS_NOT_SUPPORTED, "the engine cannot run this graph"};
  if (FaultIn(traits.label) == Fault::kUncompilable)
    throw CudnnFailure{CUDNN_STATUS_NOT_SUPPORTED, "the engine does not compile, as WEFT_SIM_FAULT asks"};
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &traits.workspace_bytes);
  const std::string text = SerializedPlan(configuration);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(text), text.data());
}

void FinalizeDescriptor(Descriptor& descriptor) {
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    const int64_t engines = std::ssize(ReadOperationGraph(descriptor).engines);
    descriptor.Set(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, CUDNN_TYPE_INT64, 1, &engines);
  } else if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    FinalizeHeuristics(descriptor);
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    FinalizePlan(static_cast<ExecutionPlan&>(descriptor));
  }
  descriptor.is_finalized = true;
}

cudaError_t SubmitPlan(cudaStream_t stream, const ExecutionPlan& plan, const Descriptor& pack) {
  const GraphEngine& traits = plan.graph->engines[plan.engine];
  if (traits.transform) ForbidTransformedConvolution();
  void* workspace = traits.workspace_bytes == 0 ? nullptr : pack.Value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const auto run = [graph = plan.graph, engine = plan.engine, workspace,
                    tensors = VariantPack(pack, plan.graph->tensors)](bool is_wrong) {
    const GraphEngine& own = graph->engines[engine];
    PoisonWorkspace(workspace, own.workspace_bytes, own.workspace_alignment);
    graph->run(tensors, engine, is_wrong);
  };
  return Submit(stream, {traits.label, HashText(plan.graph->identity, traits.label), Work::Kind::kOrdinary, run});
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? new ExecutionPlan : new Descriptor(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t address) {
  auto* descriptor = static_cast<Descriptor*>(address);
  if (descriptor != nullptr && descriptor->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    delete static_cast<ExecutionPlan*>(descriptor);
  } else {
    delete descriptor;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  return BackendCall([&] { DescriptorAt(descriptor, /*is_finalized=*/false).Set(name, type, count, elements); });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return BackendCall([&] { FinalizeDescriptor(DescriptorAt(descriptor, /*is_finalized=*/false)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* elements) {
  return BackendCall([&] {
    const int64_t found = DescriptorAt(descriptor, /*is_finalized=*/true).Get(name, type, room, elements);
    if (count != nullptr) *count = found;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  cudaError_t error = cudaSuccess;
  const cudnnStatus_t status = BackendCall([&] {
    const Descriptor& built = DescriptorAt(plan, /*is_finalized=*/true);
    ExpectOfCaller(built.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "only a plan can be executed");
    error =
        SubmitPlan(handle->stream, static_cast<const ExecutionPlan&>(built), DescriptorAt(pack, /*is_finalized=*/true));
  });
  return status != CUDNN_STATUS_SUCCESS ? status : CudnnStatusOf(error);
}

}  // extern "C"
}  // namespace weft::simulated_gpu
