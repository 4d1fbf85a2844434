#include "runtime/importer/parameters.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/spelling.h"
#include "runtime/formats/matrices.h"

namespace weft::importer {
namespace {

// From "['', 'encoder', 'encoder.0', 'linear']": the modules from the outermost, and then the operation.
std::vector<std::string> ScopesOf(const onnx::NodeProto& node) {
  return absl::StrSplit(Metadata(node, "pkg.torch.onnx.name_scopes"), absl::ByAnyChar("[]', "), absl::SkipEmpty());
}

// The TorchScript exporter tells the calls of a module apart by "_1", "_2" and so on.
std::string WithoutCallNumber(const std::string& module) {
  const size_t mark = module.find_last_not_of("0123456789");
  return mark != std::string::npos && mark + 1 < module.size() && module[mark] == '_' ? module.substr(0, mark) : module;
}

// What PyTorch calls the vector that a node reads there.
std::string UsualName(const onnx::NodeProto& node, int input) {
  constexpr std::array kOfNormalizations = {"", "weight", "bias", "running_mean", "running_var"};
  const std::string& type = node.op_type();
  if (type.ends_with("Normalization")) return input < std::ssize(kOfNormalizations) ? kOfNormalizations.at(input) : "";
  if (type == "Add" || (input == 2 && (type == "Gemm" || type.starts_with("Conv")))) return "bias";
  return type == "Mul" || type == "PRelu" ? "weight" : "";
}

std::string Member(const std::string& module, const std::string& name) {
  return module.empty() ? name : absl::StrCat(module, ".", name);
}

class Restorer {
 public:
  explicit Restorer(OnnxFile& file)
      : graph_(file.graph()), producer_(file.model().producer_name()), result_{file.TakeInitializers(), {}, {}} {}

  Parameters Run() && {
    ReadSignature();
    if (IsTorch()) SeparateCopies();
    for (auto& [name, tensor] : result_.tensors) AssignRole(name, tensor);
    if (!IsTorch()) return std::move(result_);
    for (const onnx::NodeProto& node : graph_.node()) Survey(node);
    if (!HasSignature()) FixFrozenNormalizations();
    for (onnx::NodeProto& node : *graph_.mutable_node()) {
      if (node.op_type() == "MatMul" && node.input_size() == 2) RestoreMatrix(node);
      if ((node.op_type().starts_with("Conv") || node.op_type() == "Gemm") && node.input_size() > 1 &&
          MarkFoldedKernel(node))
        continue;
      for (int input = 0; input < node.input_size(); ++input) SeparateVector(node, input);
    }
    NoticeDoubts();
    return std::move(result_);
  }

 private:
  bool IsTorch() const { return producer_ == "pytorch"; }
  bool HasSignature() const { return !result_.declared.empty() || !buffers_.empty(); }

  const StoredTensor* Find(const std::string& name) const {
    const auto found = result_.tensors.find(name);
    return found == result_.tensors.end() || !IsFloating(found->second.type) ? nullptr : &found->second;
  }

  // Lines such as "p_fc_weight: PARAMETER target='fc.weight'".
  void ReadSignature() {
    const std::string signature = Metadata(graph_, "pkg.torch.export.ExportedProgram.graph_signature");
    for (const absl::string_view line : absl::StrSplit(signature, '\n')) {
      const std::vector<std::string> parts = absl::StrSplit(line, '\'');
      if (parts.size() < 3) continue;
      (absl::StrContains(parts[0], ": PARAMETER") ? result_.declared : buffers_).insert(parts[1]);
    }
  }

  // The TorchScript exporter stores parameters with equal values once, and copies them with Identity.
  void SeparateCopies() {
    if (HasSignature()) return;
    auto& nodes = *graph_.mutable_node();
    const auto separate = [&](const onnx::NodeProto& node) {
      if (node.op_type() != "Identity" || node.input_size() != 1 || node.output_size() != 1) return false;
      const StoredTensor* original = Find(node.input(0));
      return original != nullptr && !node.output(0).starts_with('/') &&
             result_.tensors.try_emplace(node.output(0), *original).second;
    };
    int kept = 0;
    for (int i = 0; i < nodes.size(); ++i) {
      if (!separate(nodes[i])) nodes.SwapElements(i, kept++);
    }
    nodes.DeleteSubrange(kept, nodes.size() - kept);
  }

  void AssignRole(const std::string& name, StoredTensor& tensor) const {
    const auto is_finite = [](double number) { return std::isfinite(number); };
    if (!IsFloating(tensor.type) || tensor.numbers->empty() || !std::ranges::all_of(*tensor.numbers, is_finite)) return;
    const bool is_made_up = absl::StrContains(name, "::") || name.starts_with('/') || name.starts_with("val_") ||
                            std::ranges::all_of(name, absl::ascii_isdigit);
    tensor.name = name;
    if (producer_ == "weft" && !name.starts_with("weights/")) {  // That of the first release has other layouts.
      const bool is_trained = name.starts_with("trained/");
      tensor.name = is_trained || name.starts_with("fixed/") ? name.substr(name.find('/') + 1) : "";
      tensor.role = is_trained ? Role::kTrained : Role::kFixed;
    } else if (buffers_.contains(name) || absl::StrContains(name, "running_")) {
      tensor.role = Role::kFixed;
    } else if (HasSignature() ? result_.declared.contains(name) : IsTorch() && !is_made_up) {
      tensor.role = Role::kTrained;
    } else if (tensor.dims.empty()) {
      tensor.name.clear();
    } else {
      tensor.role = Role::kUndecided;
    }
  }

  // A batch normalization that is spelled out, as torchvision's frozen one, has only buffers.
  void FixFrozenNormalizations() {
    for (const auto& [name, variance] : result_.tensors) {
      if (!name.ends_with("running_var") || normalizing_.contains(name)) continue;
      for (const char* member : {"weight", "bias"}) {
        const auto found = result_.tensors.find(absl::StrCat(absl::StripSuffix(name, "running_var"), member));
        if (found != result_.tensors.end()) found->second.role = Role::kFixed;
      }
    }
  }

  void Survey(const onnx::NodeProto& node) {
    if (node.op_type().ends_with("Normalization")) normalizing_.insert(node.input().begin(), node.input().end());
    if (node.input_size() != 2) return;
    if (node.op_type() == "Gather" && Find(node.input(0)) != nullptr) tables_.insert(node.input(0));
    for (int side = 0; side < 2 && node.op_type() == "Add"; ++side) {
      const std::string& bias = node.input(side);
      if (Find(bias) != nullptr && bias.ends_with("bias")) bias_added_to_[node.input(1 - side)] = bias;
    }
  }

  void Rebind(onnx::NodeProto& node, int input, StoredTensor tensor) {
    node.set_input(input, absl::StrCat(node.input(input), "\n", result_.tensors.size()));
    result_.tensors[node.input(input)] = std::move(tensor);
  }

  std::string NameOfMatrix(const onnx::NodeProto& node, const Numbers& numbers) {
    for (const std::string& table : tables_) {
      if (Find(table)->role == Role::kTrained && *Find(table)->numbers == numbers) return table;
    }
    const std::string module = ModuleOf(node);
    if (HasSignature() && result_.declared.contains(Member(module, "weight"))) return Member(module, "weight");
    const auto bias = node.output().empty() ? bias_added_to_.end() : bias_added_to_.find(node.output(0));
    if (bias != bias_added_to_.end()) return absl::StrCat(absl::StripSuffix(bias->second, "bias"), "weight");
    if (module.empty() || HasSignature()) return "";
    const auto first = matrices_.find(Member(WithoutCallNumber(module), "weight"));
    return first != matrices_.end() && *first->second == numbers ? first->first : Member(module, "weight");
  }

  // Both exporters store the transpose of a Linear's matrix, under a name that they make up.
  void RestoreMatrix(onnx::NodeProto& node) {
    const StoredTensor* stored = Find(node.input(1));
    if (stored == nullptr || stored->role != Role::kUndecided || stored->dims.size() != 2) return;
    const auto numbers =
        std::make_shared<const Numbers>(runtime::Transposed(*stored->numbers, stored->dims[0], stored->dims[1]));
    const std::string name = NameOfMatrix(node, *numbers);
    if (name.empty() || (HasSignature() && !result_.declared.contains(name))) return;
    const StoredTensor* known = Find(name);
    if (*matrices_.try_emplace(name, known != nullptr ? known->numbers : numbers).first->second != *numbers) return;
    Rebind(node, 1, {name, {stored->dims[1], stored->dims[0]}, stored->type, matrices_[name], Role::kTrained, true});
  }

  // A kernel with a batch normalization in it must not be loaded in place of the original.
  bool MarkFoldedKernel(onnx::NodeProto& node) {
    const StoredTensor* kernel = Find(node.input(1));
    const std::vector<std::string> scopes = ScopesOf(node);
    const bool is_renamed = kernel != nullptr && kernel->name.starts_with("onnx::Conv");
    if (!is_renamed && (kernel == nullptr || scopes.empty() || !absl::StrContains(scopes.back(), "batch_norm")))
      return false;
    const std::string module(is_renamed ? ModuleOf(node) : absl::StripSuffix(kernel->name, ".weight"));
    for (int input = 1; input < std::min(node.input_size(), 3); ++input) {
      const StoredTensor* stored = Find(node.input(input));
      if (stored == nullptr) continue;
      Rebind(node, input,
             {Member(module, input == 1 ? "folded_weight" : "folded_bias"), stored->dims, stored->type, stored->numbers,
              Role::kTrained});
    }
    ++folded_kernels_;
    return true;
  }

  // The newer exporter stores small tensors with equal values once, as those of fresh normalizations are.
  void SeparateVector(onnx::NodeProto& node, int input) {
    const StoredTensor* stored = Find(node.input(input));
    if (!HasSignature() || stored == nullptr || stored->dims.size() != 1) return;
    const std::string name = Member(ModuleOf(node), UsualName(node, input));
    const bool is_trained = result_.declared.contains(name);
    if (Find(name) != nullptr || (!is_trained && !buffers_.contains(name))) return;
    if (!result_.declared.contains(stored->name) && !buffers_.contains(stored->name)) return;
    Rebind(node, input,
           {name, stored->dims, stored->type, stored->numbers, is_trained ? Role::kTrained : Role::kFixed});
  }

  void NoticeDoubts() {
    if (folded_kernels_ > 0) {
      result_.notices.push_back(absl::StrCat(
          "the exporter folded batch normalizations into ", Counted(folded_kernels_, "layer"),
          ", which predict as before, but train differently and cannot be loaded back; to keep them, export with ",
          HasSignature() ? "optimize=False" : "do_constant_folding=False"));
    }
    const auto hides_parameters = [](const auto& entry) {
      const std::string& name = entry.second.name;
      const auto is_for = [&](const char* type) { return name.starts_with(absl::StrCat("onnx::", type)); };
      return is_for("") && std::ranges::none_of(std::array{"MatMul", "Conv", "LSTM", "GRU", "RNN"}, is_for);
    };
    if (std::ranges::any_of(result_.tensors, hides_parameters))
      result_.notices.emplace_back(
          "the exporter may have turned parameters into constants; to train all, export with "
          "do_constant_folding=False");
    std::vector<std::string> doubtful;
    for (const auto& [name, tensor] : result_.tensors) {
      if (tensor.role == Role::kTrained && !absl::StrContains(tensor.name, "weight") &&
          !absl::StrContains(tensor.name, "bias"))
        doubtful.push_back(Quoted(name));
    }
    if (HasSignature() || doubtful.empty()) return;
    result_.notices.push_back(
        absl::StrCat("the file does not tell parameters from buffers, so these will be trained unless a weights_group "
                     "freezes them: ",
                     absl::StrJoin(doubtful, ", ")));
  }

  onnx::GraphProto& graph_;
  std::string producer_;
  Parameters result_;
  std::set<std::string> buffers_, tables_, normalizing_;
  std::map<std::string, std::string> bias_added_to_;
  std::map<std::string, std::shared_ptr<const Numbers>> matrices_;
  int folded_kernels_ = 0;
};

}  // namespace

Parameters RestoreParameters(OnnxFile& file) { return Restorer(file).Run(); }

std::string ModuleOf(const onnx::NodeProto& node) {
  if (const std::vector<std::string> scopes = ScopesOf(node); !scopes.empty())
    return scopes.size() > 1 ? scopes[scopes.size() - 2] : "";
  if (!node.name().starts_with('/')) return "";
  // In "/layer1/layer1.0/conv/Conv", a member of a list repeats the list's name.
  std::vector<std::string> steps = absl::StrSplit(node.name(), '/', absl::SkipEmpty()), modules;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    if (!modules.empty() && steps[i].starts_with(modules.back() + ".")) modules.pop_back();
    modules.push_back(steps[i]);
  }
  return absl::StrJoin(modules, ".");
}

}  // namespace weft::importer
