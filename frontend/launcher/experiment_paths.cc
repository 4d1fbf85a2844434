#include "frontend/launcher/experiment_paths.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "base/spelling.h"
#include "proto/document.h"
#include "proto/input_paths.h"
#include "proto/reflection.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

// The fields that name an output, in any callback or in the summarizer.
constexpr std::array kOutputFields = {"checkpoint_dir", "checkpoint_basedir", "per_rank_dir", "dir",
                                      "directory",      "basename",           "prefix",       "image_prefix"};

std::string AnchoredDirs(const std::vector<fs::path>& dirs, const SourcePosition& at) {
  std::vector<std::string> paths;
  for (const fs::path& dir : dirs) {
    const std::string& path = paths.emplace_back(fs::absolute(dir));
    if (dirs.size() == 1 || path.find_first_of(" \t\n") == std::string::npos) continue;
    throw Error(at, "dirs cannot hold " + Quoted(path) + " beside other paths, as it has a space")
        .Hint("give each directory a load_model of its own");
  }
  return absl::StrJoin(paths, " ");
}

// Empty unless trainers exchange their models through files.
std::string ExchangeDirectory(const lbann_data::TrainingAlgorithm& algorithm) {
  lbann_data::LTFB ltfb;
  lbann_data::RandomPairwiseExchange pairs;
  if (!algorithm.parameters().UnpackTo(&ltfb) || !ltfb.meta_learning_strategy().UnpackTo(&pairs)) return "";
  return pairs.exchange_strategy().checkpoint_file().checkpoint_dir();
}

}  // namespace

Experiment WithInputsAnchored(const Experiment& experiment) {
  const proto::Document& original = DocumentOf(experiment);
  const auto document = std::make_shared<proto::Document>();
  lbann_data::LbannPB& root = document->root = original.root;
  for (int i = 0; i < root.data_reader().reader_size(); ++i) {
    // Without a data_filedir, the images of a list are relative to the current directory.
    lbann_data::Reader& reader = *root.mutable_data_reader()->mutable_reader(i);
    if (reader.name() == "imagenet" && reader.data_filedir().empty()) reader.set_data_filedir(".");
  }
  // Both lists have the same order, and only the original's messages have source positions.
  const std::vector<proto::InputPath> inputs = proto::InputPaths(root), originals = proto::InputPaths(original.root);
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& message = const_cast<proto::Message&>(*inputs[i].message);  // It is part of the copy.
    const proto::Field* field = message.GetDescriptor()->FindFieldByName(inputs[i].field);
    const auto set = [&](const std::string& path) { message.GetReflection()->SetString(&message, field, path); };
    const std::string given = message.GetReflection()->GetString(message, field);
    if (inputs[i].field == "dirs") {
      set(AnchoredDirs(inputs[i].files, original.sources.Of(*originals[i].message)));
    } else if ((inputs[i].field == "module_dir" || inputs[i].field == "sample_list_workdir") && given.empty()) {
      set(fs::current_path());
    } else if (!given.empty() && !inputs[i].is_in_filedir) {
      set(fs::absolute(given));
    }
  }
  return MakeExperiment(document);
}

std::vector<OutputPath> OutputsElsewhere(const Experiment& experiment) {
  const proto::Document& document = DocumentOf(experiment);
  std::vector<OutputPath> outputs;
  const auto add = [&](const fs::path& given, const SourcePosition& position) {
    const fs::path path = given.lexically_normal();
    if (path.is_absolute() || (!path.empty() && *path.begin() == "..")) outputs.push_back({path, position});
  };
  const auto add_from = [&](const proto::Message& settings) {
    for (const proto::Field* field : proto::SetFields(settings)) {
      const std::string name(field->name());
      if (std::ranges::count(kOutputFields, name) == 0) continue;
      add(settings.GetReflection()->GetString(settings, field), document.sources.Of(settings, name));
    }
  };
  for (const auto* callbacks : {&document.root.model().callback(), &document.root.trainer().callback()}) {
    for (const lbann_data::Callback& callback : *callbacks) {
      for (const proto::Field* kind : proto::SetFields(callback)) add_from(proto::Child(callback, *kind));
    }
  }
  add_from(document.root.model().summarizer());
  const lbann_data::TrainingAlgorithm& algorithm = document.root.trainer().training_algorithm();
  add(ExchangeDirectory(algorithm), document.sources.Of(algorithm));
  return outputs;
}

}  // namespace weft::launcher
