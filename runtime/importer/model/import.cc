#include "runtime/importer/model/import.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "base/dims.h"
#include "base/files.h"
#include "base/listing.h"
#include "base/spelling.h"
#include "compiler/model/layers/check_model.h"
#include "proto/document.h"
#include "proto/named_inputs.h"
#include "runtime/importer/model/signature.h"
#include "runtime/importer/model/writer.h"
#include "runtime/importer/parameters.h"

namespace weft::importer {
namespace {

constexpr size_t kLargestFile = (size_t{1} << 31) - 1;  // Protobuf's limit. Larger models have external data.
constexpr size_t kMostNamed = 4;

// The model for one size of the batch.
struct Attempt {
  std::unique_ptr<Network> network;
  WrittenModel model;
  std::vector<NamedInput> inputs;

  bool IsSameAs(const Attempt& other) const {
    const auto are_same = [](const NamedNode& a, const NamedNode& b) {
      return a.node->numbers == b.node->numbers || *a.node->numbers == *b.node->numbers;
    };
    return model.message.SerializeAsString() == other.model.message.SerializeAsString() &&
           std::ranges::equal(model.tensors, other.model.tensors, are_same);
  }
};

class Importer {
 public:
  Importer(OnnxFile file, const ImportOptions& options)
      : file_(std::move(file)),
        parameters_(RestoreParameters(file_)),
        signature_(ReadSignature(file_, parameters_.tensors, options.dims)),
        outputs_(options.outputs),
        prefix_(options.prefix) {
    for (const auto& [name, tensor] : parameters_.tensors) stored_entries_ += std::ssize(*tensor.numbers);
    CheckOutputs();
    if (!outputs_.empty()) return;
    for (const onnx::ValueInfoProto& output : file_.model().graph().output()) outputs_.push_back(output.name());
    if (outputs_.empty()) throw Error({file_.path()}, "the model has no outputs");
  }

  ImportedModel Run() const {
    const Attempt attempt = signature_.batch_size ? ForFixedBatch(*signature_.batch_size) : ForAnyBatch();
    ImportedModel imported = {Experiment::FromText(ExperimentText(attempt.model.message), file_.path()),
                              {},
                              attempt.inputs,
                              attempt.model.outputs,
                              parameters_.notices};
    compiler::CheckModel(imported.experiment, {.samples = proto::SampleDimsOf(attempt.inputs)});
    const bool is_float64 = attempt.model.message.datatype() == lbann_data::DOUBLE;
    for (const auto& [name, node] : attempt.model.tensors) {
      Tensor& tensor = imported.weights.tensors[name] = {node->dims, *node->numbers};
      if (node->Splat()) tensor.values.resize(Count(node->dims), tensor.values[0]);
      for (double& value : tensor.values) value = is_float64 ? value : static_cast<float>(value);
    }
    std::ranges::copy(attempt.network->notices(), std::back_inserter(imported.notices));
    NoticeUntrained(attempt.model, imported);
    for (const lbann_data::Layer& layer : attempt.model.message.layer()) {
      if (layer.has_uniform() || layer.has_gaussian())
        imported.notices.push_back(Quoted(layer.name()) + " draws random numbers, in predictions too");
    }
    return imported;
  }

 private:
  void CheckOutputs() const {
    std::vector<std::string> values;
    for (const onnx::NodeProto& node : file_.model().graph().node())
      values.insert(values.end(), node.output().begin(), node.output().end());
    for (const std::string& name : outputs_) {
      if (std::ranges::count(values, name) == 0)
        throw Error({file_.path()}, "no node gives the value " + Quoted(name)).Hint(SuggestName(name, values));
    }
  }

  const Node* OutputNode(const std::string& name, const Value& output, bool has_batch_axis) const {
    if (output.items) throw Refusal("gives ", Quoted(name), ", which is no tensor");
    if (output.modulus != 0) RefuseMixing();
    if (output.size() == 0) throw Refusal("gives ", Quoted(name), ", which has no entries");
    const Value each = has_batch_axis ? GuessBatch(output) : output;
    Dims dims = each.SampleDims();
    const int axis = each.batch ? each.batch->axis : 0;
    const bool drops_axis = each.batch || (has_batch_axis && each.network().batch_size() == 1);
    if (drops_axis && !dims.empty() && dims[axis] == 1) dims.erase(dims.begin() + axis);
    return NodeAs(each, dims.empty() ? Dims{1} : dims);
  }

  Attempt Try(const Signature& signature, int64_t batch_size) const {
    auto network = std::make_unique<Network>(batch_size, stored_entries_);
    try {
      const NamedValues inputs = signature.MakeInputs(*network);
      const Values values = Translate(file_, parameters_.tensors, inputs, outputs_, *network);
      std::vector<NamedNode> outputs;
      for (size_t i = 0; i < values.size(); ++i) {
        network->set_origin(outputs_[i] + "/reshape");
        outputs.push_back({outputs_[i], OutputNode(outputs_[i], values[i], signature.HasBatchAxis())});
      }
      const auto is_double = [](Type type) { return type == Type::kDouble; };
      const bool is_float64 = std::ranges::any_of(signature.inputs, is_double, &DeclaredInput::type) ||
                              std::ranges::any_of(values, is_double, &Value::type);
      WrittenModel model = WriteModel(*network, signature.Parts(), outputs, {is_float64, prefix_});
      return {std::move(network), std::move(model), signature.Parts()};
    } catch (const std::runtime_error& refusal) {
      throw Error({file_.path()}, absl::StrCat("the model ", refusal.what()));
    }
  }

  Attempt ForFixedBatch(int64_t size) const {
    if (size > 1) {
      try {
        return Try(signature_, size);
      } catch (const Error&) {
        Attempt whole = Try(signature_.AsOneSample(), 1);
        whole.network->Notice(absl::StrCat("the model does not treat the ", size,
                                           " entries along its inputs' first axis alike and apart, so one sample holds "
                                           "them all; if they are independent, export it with a batch of 1"));
        return whole;
      }
    }
    return Try(signature_, 1);
  }

  // The next prime that is no factor of a dim, so that it shows where the batch goes.
  int64_t ProbeAfter(int64_t number) const {
    const auto divides = [&](const Dims& dims) {
      return std::ranges::any_of(dims, [&](int64_t dim) { return dim > 0 && dim % number == 0; });
    };
    const auto is_prime = [&] {
      for (int64_t factor = 2; factor * factor <= number; ++factor) {
        if (number % factor == 0) return false;
      }
      return true;
    };
    do {
      ++number;
    } while (!is_prime() || std::ranges::any_of(signature_.inputs, divides, &DeclaredInput::dims) ||
             std::ranges::any_of(parameters_.tensors, [&](const auto& entry) { return divides(entry.second.dims); }));
    return number;
  }

  // Shapes are folded with a number for the batch's size. If another gives the same layers, it has left no trace.
  Attempt ForAnyBatch() const {
    const int64_t probe = ProbeAfter(6);
    const auto attempt = [&](int64_t size) {
      try {
        return Try(signature_, size);
      } catch (Error& error) {
        if (!absl::StrContains(error.what(), "[")) throw;
        throw std::move(error).Note({}, absl::StrCat("in any dims above, ", size, " stands for the size of the batch"));
      }
    };
    Attempt first = attempt(probe);
    if (first.IsSameAs(attempt(ProbeAfter(probe)))) return first;
    throw Error({file_.path()}, "what the model gives for a sample depends on the size of the batch")
        .Hint("fix that size with --dim");
  }

  void NoticeUntrained(const WrittenModel& model, ImportedModel& imported) const {
    std::vector<std::string> lost;
    std::ranges::copy_if(parameters_.declared, std::back_inserter(lost),
                         [&](const std::string& name) { return !imported.weights.tensors.contains(prefix_ + name); });
    if (!lost.empty()) {
      imported.notices.push_back(absl::StrCat(
          "the weights lack ", Counted(lost.size(), "parameter"), " of the original: ", FirstFew(lost, kMostNamed),
          "; they are unused, tied or used to compute other weights, or else need an export with optimize=False"));
    }
    if (model.guessed_constants.empty() || file_.model().producer_name() == "pytorch") return;
    imported.notices.push_back(
        absl::StrCat("the file does not say what is trained, and these are taken for constants: ",
                     FirstFew(model.guessed_constants, kMostNamed), "; to train one, remove its no_optimizer"));
  }

  OnnxFile file_;
  Parameters parameters_;
  Signature signature_;
  std::vector<std::string> outputs_;
  std::string prefix_;
  int64_t stored_entries_ = 0;
};

}  // namespace

ImportedModel ImportBytes(std::string bytes, const std::filesystem::path& path, const ImportOptions& options) {
  OnnxFile file(bytes, path);
  std::string().swap(bytes);
  return Importer(std::move(file), options).Run();
}

}  // namespace weft::importer

namespace weft {

ImportedModel ImportOnnx(const std::filesystem::path& path, const ImportOptions& options) {
  return importer::ImportBytes(ReadFile(path, importer::kLargestFile), path, options);
}

void ImportedModel::Save(const std::filesystem::path& directory) const {
  const std::filesystem::path text = directory / "experiment.prototext", tensors = directory / "weights.safetensors";
  std::error_code error;
  for (const std::filesystem::path& file : {text, tensors}) {
    if (std::filesystem::exists(file, error))
      throw Error({file}, "this file exists, and may have been edited or trained")
          .Hint("import into another directory");
  }
  if (std::filesystem::create_directories(directory, error); error)
    throw Error({directory}, "cannot create this directory: " + error.message());
  lbann_data::Model model = DocumentOf(experiment).root.model();
  model.add_callback()->mutable_load_model()->set_dirs(std::filesystem::absolute(tensors).lexically_normal());
  weights.Save(tensors);
  ReplaceFile(text, importer::ExperimentText(model));
}

}  // namespace weft
