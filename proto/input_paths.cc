#include "proto/input_paths.h"

#include "proto/document.h"
#include "proto/names.h"

namespace weft::proto {
namespace {

namespace fs = std::filesystem;

void AddPathsOfReader(const lbann_data::Reader& reader, std::vector<InputPath>& paths) {
  const fs::path folder = LooksInFiledir(reader.name()) ? reader.data_filedir() : "";
  const auto add_file = [&](const char* field, const std::string& name) {
    if (!name.empty()) paths.push_back({&reader, field, {folder / name}, !folder.empty()});
  };
  add_file("data_filename", reader.data_filename());
  const auto add_plain_file = [&](const char* field, const std::string& name) {
    if (!name.empty()) paths.push_back({&reader, field, {name}});
  };
  if (reader.name() == "merge_features") {
    add_plain_file("label_filename", reader.label_filename());
  } else {
    add_file("label_filename", reader.label_filename());
  }
  add_plain_file("sample_list", reader.sample_list());
  add_plain_file("metadata_filename", reader.metadata_filename());
  add_plain_file("vocab_filename", reader.vocab_filename());
  add_plain_file("data_schema_filename", reader.data_schema_filename());
  add_plain_file("experiment_schema_filename", reader.experiment_schema_filename());
  if (!reader.sample_list().empty()) paths.push_back({&reader, "sample_list_workdir"});
  paths.push_back({&reader, "data_file_pattern", {}, !folder.empty()});
  paths.push_back({&reader, "data_filedir"});
  if (const auto& python = reader.python(); reader.has_python())
    paths.push_back({&python, "module_dir", {fs::path(python.module_dir()) / (python.module() + ".py")}});
  if (const auto& dataset = reader.python_dataset(); reader.has_python_dataset()) {
    paths.push_back({&dataset, "module_dir"});
    paths.push_back({&dataset, "dataset_path", {dataset.dataset_path()}});
  }
}

void AddPathsOfCallback(const lbann_data::Callback& callback, std::vector<InputPath>& paths) {
  if (const std::vector<std::string> stored = PathsOf(callback.load_model()); !stored.empty())
    paths.push_back({&callback.load_model(), "dirs", {stored.begin(), stored.end()}});
  // A restart_dir that is also the checkpoint_dir counts as an output.
  const auto normal = [](const fs::path& folder) { return (folder / "").lexically_normal(); };
  if (normal(callback.checkpoint().restart_dir()) != normal(callback.checkpoint().checkpoint_dir()))
    paths.push_back({&callback.checkpoint(), "restart_dir"});
}

}  // namespace

std::vector<std::string> PathsOf(const lbann_data::Callback::CallbackLoadModel& settings) {
  std::error_code ignored;
  return fs::exists(settings.dirs(), ignored) ? std::vector{settings.dirs()} : SplitList(settings.dirs());
}

std::vector<InputPath> InputPaths(const lbann_data::LbannPB& root) {
  std::vector<InputPath> paths;
  for (const lbann_data::Reader& reader : root.data_reader().reader()) AddPathsOfReader(reader, paths);
  for (const lbann_data::Weights& weights : root.model().weights()) {
    const auto& numpy = weights.initializer().numpy_initializer();
    if (!numpy.file().empty()) paths.push_back({&numpy, "file", {numpy.file()}});
  }
  for (const lbann_data::Metric& metric : root.model().metric()) {
    if (const auto& python = metric.python_metric(); metric.has_python_metric())
      paths.push_back({&python, "module_dir", {fs::path(python.module_dir()) / (python.module() + ".py")}});
  }
  for (const lbann_data::Callback& callback : root.model().callback()) AddPathsOfCallback(callback, paths);
  for (const lbann_data::Callback& callback : root.trainer().callback()) AddPathsOfCallback(callback, paths);
  return paths;
}

}  // namespace weft::proto
