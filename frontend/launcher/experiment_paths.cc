#include "frontend/launcher/experiment_paths.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "base/spelling.h"
#include "proto/document.h"
#include "proto/reflection.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSpaces = " \t\n";

// In any callback and in the summarizer, these say where it writes.
constexpr std::array kOutputFields = {"checkpoint_dir", "checkpoint_basedir", "per_rank_dir", "dir",
                                      "directory",      "basename",           "prefix",       "image_prefix"};

void Anchor(std::string* path) {
  if (!path->empty()) *path = fs::absolute(*path);
}

void AnchorReader(lbann_data::Reader& reader) {
  // The images of a list, like all other files, are then found from the working directory.
  if (reader.name() == "imagenet" && reader.data_filedir().empty()) reader.set_data_filedir(".");
  if (reader.data_filedir().empty() || !proto::LooksInFiledir(reader.name())) {
    Anchor(reader.mutable_data_filename());
    Anchor(reader.mutable_label_filename());
    Anchor(reader.mutable_data_file_pattern());
  }
  Anchor(reader.mutable_data_filedir());
  const auto anchor_modules = [](auto& settings) {
    settings.set_module_dir(settings.module_dir().empty() ? fs::current_path() : fs::absolute(settings.module_dir()));
  };
  if (reader.has_python()) anchor_modules(*reader.mutable_python());
  if (reader.has_python_dataset()) {
    anchor_modules(*reader.mutable_python_dataset());
    Anchor(reader.mutable_python_dataset()->mutable_dataset_path());
  }
}

// The list is split at spaces, unless all of it is one path that exists.
std::string AnchoredList(const std::string& list, const SourcePosition& at) {
  std::error_code absent;
  if (fs::exists(list, absent)) return fs::absolute(list);
  std::vector<std::string> paths = absl::StrSplit(list, absl::ByAnyChar(kSpaces), absl::SkipEmpty());
  for (std::string& path : paths) {
    Anchor(&path);
    if (paths.size() == 1 || path.find_first_of(kSpaces) == std::string::npos) continue;
    throw Error(at, "dirs cannot hold " + Quoted(path) + " beside other paths, as it has a space")
        .Hint("give each directory a load_model of its own");
  }
  return absl::StrJoin(paths, " ");
}

void AnchorCallback(lbann_data::Callback& callback, const SourcePosition& at) {
  if (callback.has_load_model())
    callback.mutable_load_model()->set_dirs(AnchoredList(callback.load_model().dirs(), at));
  if (callback.has_checkpoint()) {
    auto& checkpoint = *callback.mutable_checkpoint();
    const auto normal = [](const std::string& path) { return (fs::path(path) / "").lexically_normal(); };
    if (normal(checkpoint.restart_dir()) != normal(checkpoint.checkpoint_dir()))
      Anchor(checkpoint.mutable_restart_dir());
  }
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
  for (int i = 0; i < root.data_reader().reader_size(); ++i)
    AnchorReader(*root.mutable_data_reader()->mutable_reader(i));
  for (int i = 0; i < root.model().weights_size(); ++i) {
    if (!root.model().weights(i).initializer().has_numpy_initializer()) continue;
    Anchor(
        root.mutable_model()->mutable_weights(i)->mutable_initializer()->mutable_numpy_initializer()->mutable_file());
  }
  for (int i = 0; i < root.model().callback_size(); ++i) {
    AnchorCallback(*root.mutable_model()->mutable_callback(i), original.sources.Of(original.root.model().callback(i)));
  }
  for (int i = 0; i < root.trainer().callback_size(); ++i) {
    AnchorCallback(*root.mutable_trainer()->mutable_callback(i),
                   original.sources.Of(original.root.trainer().callback(i)));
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
