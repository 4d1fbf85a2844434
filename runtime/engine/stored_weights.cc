#include "runtime/engine/stored_weights.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/dims.h"
#include "base/file_names.h"
#include "base/files.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/checkpoint_parts.h"
#include "runtime/formats/checkpoint_store.h"
#include "runtime/formats/durable_files.h"
#include "runtime/formats/matrices.h"
#include "runtime/formats/safetensors.h"

namespace weft {
namespace runtime {
namespace {

namespace fs = std::filesystem;
using compiler::WeightsInfo;

// Also accepts a single column, which is how LBANN stores all weights that are not matrices.
bool Fits(const Tensor& tensor, const WeightsInfo& weights) {
  const auto squeezed = [](const auto& dims) {
    std::vector<int64_t> rest;
    std::ranges::copy_if(dims, std::back_inserter(rest), [](int64_t dim) { return dim != 1; });
    return rest;
  };
  if (weights.is_matrix && UserDims(weights)[1] > 1) return std::ranges::equal(tensor.dims, UserDims(weights));
  if (tensor.dims.size() == UserDims(weights).size() && squeezed(tensor.dims).size() > 1)
    return std::ranges::equal(tensor.dims, UserDims(weights));
  return squeezed(tensor.dims) == squeezed(UserDims(weights)) ||
         tensor.dims == std::vector{ir::ElementCount(weights.type.dims), int64_t{1}};
}

// Nothing if the directory has no files of LBANN's save_model.
std::optional<WeightsSet> ReadMatrices(const fs::path& directory, const std::vector<WeightsInfo>& all) {
  std::map<std::string, fs::path> files;  // Keyed by the file name without its size suffix.
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("model_weights_") && name.ends_with(".bin"))
      files[name.substr(0, name.rfind('_'))] = entry.path();
  }
  if (files.empty()) return std::nullopt;
  WeightsSet set;
  for (const WeightsInfo& weights : all) {
    const std::string name = SavedMatrixName(weights);
    const auto found = files.find(name.substr(0, name.rfind('_')));
    if (found == files.end()) continue;
    const fs::path path = Exists(directory / name) ? directory / name : found->second;
    const std::optional<Tensor> matrix = ParseMatrixBinary(ReadFile(path));
    if (!matrix) throw Error({}, Quoted(path) + " is cut short, or is no matrix of LBANN");
    set.tensors[weights.name] = Fits(*matrix, AsInLbann(weights))
                                    ? ToUserLayout(weights, ToStoredLayout(AsInLbann(weights), *matrix, {}))
                                    : *matrix;
  }
  return set;
}

}  // namespace

std::string ModelName(const proto::Document& document) {
  return document.root.model().name().empty() ? "model0" : document.root.model().name();
}

WeightsPlace PlaceOfTrainer(const proto::Document& document, const std::string& trainer, const std::string& path) {
  const std::string& name = trainer.empty() ? document.root.trainer().name() : trainer;
  return {path, InFileName(name.empty() ? "trainer0" : name), InFileName(ModelName(document))};
}

WeightsSet ReadStoredWeights(const WeightsPlace& place, const std::vector<WeightsInfo>& weights,
                             std::ostream& warnings) {
  const auto& [path, trainer, model] = place;
  if (!Exists(path)) throw Error({}, "there is no directory or file " + Quoted(path));
  if (!fs::is_directory(path)) return WeightsSet::Load(path);
  for (const fs::path& saved : {path, path / model, path / trainer / model}) {
    if (Exists(saved / kWeightsFile) && !Exists(saved / kManifestFile)) return WeightsSet::Load(saved / kWeightsFile);
    if (std::optional<WeightsSet> matrices = ReadMatrices(saved, weights)) return std::move(*matrices);
  }
  if (const auto checkpoint = FindCheckpoint(path, trainer, warnings))
    return checkpoint->manifest.IsInParts() ? CheckpointParts(checkpoint->path).ReadWeights()
                                            : WeightsSet::Load(checkpoint->path / kWeightsFile);
  if (Exists(path / "model.bin"))
    throw Error({}, Quoted(path) + " is a checkpoint of LBANN, which weft cannot read")
        .Hint("what LBANN's save_model writes, it can");
  return {};
}

std::vector<RenameRule> RulesOf(const lbann_data::Callback::CallbackLoadModel& settings) {
  std::vector<RenameRule> rules;
  for (const auto& rule : settings.rename()) rules.push_back({rule.from(), rule.to(), rule.skip()});
  return rules;
}

// Running statistics also have no optimizer, but they belong to a layer other than a weights layer.
bool IsFixed(const WeightsInfo& weights, const compiler::ModelSummary& summary) {
  const auto computes_with = [&](const compiler::LayerInfo& layer) {
    return !layer.message->has_weights_layer() &&
           std::ranges::any_of(layer.weights, [&](size_t i) { return summary.weights[i].name == weights.name; });
  };
  return !weights.IsTrained() && std::ranges::none_of(summary.layers, computes_with);
}

bool IsListedConstant(const WeightsInfo& weights) {
  return weights.has_no_optimizer && weights.initializer->has_value_initializer();
}

void CheckUsable(const std::string& name, const Tensor& tensor, bool may_be_mask) {
  if (tensor.values.empty() && std::ranges::count(tensor.dims, 0) == 0) {
    throw Error({}, "the tensor " + Quoted(name) + " has no values, or has them in a type that weft cannot read")
        .Hint("save it as float32");
  }
  for (const double value : tensor.values) {
    if (std::isfinite(value) || (may_be_mask && value < 0)) continue;
    throw Error({}, absl::StrCat("the tensor ", Quoted(name), " has ", std::isnan(value) ? "a NaN" : "an infinity"))
        .Hint("its training has diverged; take earlier weights");
  }
}

std::vector<std::string> NamesThatFit(const WeightsSet& set, const std::vector<WeightsInfo>& weights) {
  std::vector<std::string> names;
  for (const WeightsInfo& info : weights) {
    const auto found = set.tensors.find(info.name);
    if (found == set.tensors.end() || !Fits(found->second, info)) continue;
    CheckUsable(info.name, found->second, /*may_be_mask=*/!info.IsTrained() && !info.fans);
    names.push_back(info.name);
  }
  return names;
}

LoadReport MatchWeights(const WeightsSet& set, const std::vector<WeightsInfo>& weights,
                        absl::FunctionRef<void(const WeightsInfo&, const std::vector<double>&)> write) {
  LoadReport report = {NamesThatFit(set, weights), {}, {}, {}};
  std::set<std::string_view> known;
  for (const WeightsInfo& info : weights) {
    known.insert(info.name);
    const auto found = set.tensors.find(info.name);
    if (found != set.tensors.end() && Fits(found->second, info)) {
      write(info, ToStoredLayout(info, found->second, {}));
    } else if (found != set.tensors.end() || !IsListedConstant(info)) {
      (found == set.tensors.end() ? report.missing : report.wrong_shape).push_back(info.name);
    }
  }
  for (const auto& [name, tensor] : set.tensors) {
    if (!known.contains(name)) report.unused.push_back(name);
  }
  return report;
}

}  // namespace runtime

WeightsSet WeightsSet::Load(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_part = path.filename().string().starts_with("part") &&
                       std::filesystem::exists(path.parent_path() / runtime::kPartsIndexFile, ignored);
  if (is_part || std::filesystem::is_directory(path, ignored)) {
    throw Error(
        {}, Quoted(path) + (is_part ? " is one rank's part of a checkpoint" : " is a folder, not a safetensors file"))
        .Hint("weft export --weights=FOLDER -o FILE.safetensors makes one file of a checkpoint or a saved model");
  }
  return runtime::SafetensorsFile(path).ReadAll();
}

void WeightsSet::Save(const std::filesystem::path& path) const {
  const auto is_single = [](double value) { return static_cast<float>(value) == value; };
  std::vector<runtime::TensorSource> sources;
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::any_of(tensor.dims, [](int64_t dim) { return dim < 0; }) ||
        CheckedProduct(tensor.dims) != std::ssize(tensor.values))
      throw Error({path}, absl::StrCat("the tensor ", Quoted(name), " has ", tensor.values.size(),
                                       " values for the dims ", DescribeDims(tensor.dims)));
    runtime::CheckUsable(name, tensor);
    sources.push_back({name,
                       {std::ranges::all_of(tensor.values, is_single) ? ir::DType::kF32 : ir::DType::kF64,
                        {tensor.dims.begin(), tensor.dims.end()}},
                       [&values = tensor.values] { return values; }});
  }
  std::string content;
  runtime::WriteSafetensors(std::move(sources), [&](std::string_view piece) { content += piece; }, preprocessing);
  ReplaceFile(path, content);
}

WeightsSet WeightsSet::Renamed(const std::vector<RenameRule>& rules) const {
  if (std::ranges::count(rules, "", &RenameRule::from) > 0)
    throw Error({}, "a rule for renaming needs a text to look for");
  WeightsSet renamed = {{}, preprocessing};
  for (const auto& [old_name, tensor] : tensors) {
    std::optional<std::string> name = old_name;
    for (const auto& [from, to, skip] : rules) {
      if (name && name->find(from) != std::string::npos)
        name = skip ? std::nullopt : std::optional(absl::StrReplaceAll(*name, {{from, to}}));
    }
    if (name && !renamed.tensors.try_emplace(*name, tensor).second)
      throw Error({}, absl::StrCat("renaming gives ", Quoted(old_name), " the name ", Quoted(*name),
                                   ", which another tensor has"));
  }
  return renamed;
}

}  // namespace weft
