#include "base/files.h"
#include "bindings.h"
#include "compiler/model/layers/check_model.h"
#include "proto/io/load.h"
#include "proto/io/origins.h"
#include "proto/reflection.h"

namespace weft::python {
namespace {

// The origins of the messages at a path of fields, of which only the last may be repeated.
using Origins = std::pair<std::vector<std::string>, std::vector<Origin>>;

void Record(const Origins& origins, proto::Document& document) {
  const proto::Message* holder = &document.root;
  const proto::Field* field = nullptr;
  for (const std::string& name : origins.first) {
    if (field != nullptr) holder = &proto::Child(*holder, *field);
    field = holder->GetDescriptor()->FindFieldByName(name);
  }
  const int count = std::min(proto::ValueCount(*holder, *field), static_cast<int>(origins.second.size()));
  for (int i = 0; i < count; ++i)
    document.sources.RecordTree(proto::Child(*holder, *field, i), PositionOf(origins.second[i]));
}

std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes BytesOf(const std::string& content) { return nb::bytes(content.data(), content.size()); }

Experiment ExperimentOfScript(const nb::bytes& message, const Origin& at, const std::vector<Origins>& origins) {
  const std::shared_ptr<proto::Document> document = proto::ReadBinary(ViewOf(message), at.first);
  document->sources.SetDefault(PositionOf(at));
  for (const Origins& each : origins) Record(each, *document);
  Experiment experiment = MakeExperiment(document);
  if (document->root.has_model()) compiler::CheckModel(experiment, {});
  return experiment;
}

std::string FileContent(const Experiment& experiment, bool is_binary) {
  return is_binary ? experiment.ToBinary() : proto::TextWithOrigins(DocumentOf(experiment));
}

}  // namespace

void BindExperiments(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Experiment>(module, "Experiment", "A model with its trainer, optimizer and readers. It is immutable.")
      .def_static("load", &Experiment::Load, "path"_a, "overrides"_a = std::vector<std::string>(),
                  R"(Reads a file in any dialect. Each override is "path=value", as in "model.num_epochs=3".)")
      .def_static("from_text", &Experiment::FromText, "text"_a, "name"_a = "<text>")
      .def_static(
          "from_binary", [](const nb::bytes& bytes) { return Experiment::FromBinary(ViewOf(bytes)); }, "content"_a)
      .def("to_text", &Experiment::ToText)
      .def("to_binary", [](const Experiment& experiment) { return BytesOf(experiment.ToBinary()); })
      .def("save", &Experiment::Save, "path"_a, "Writes text, or the binary form if the name contains \"protobin\".");
  module.def("experiment_of_script", ExperimentOfScript);
  module.def("file_content",
             [](const Experiment& experiment, bool is_binary) { return BytesOf(FileContent(experiment, is_binary)); });
  module.def("write_experiment", [](const Experiment& experiment, const std::filesystem::path& path, bool is_binary) {
    ReplaceFile(path, FileContent(experiment, is_binary || proto::NamesBinaryFile(path)));
  });
}

}  // namespace weft::python
