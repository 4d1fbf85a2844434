#include "weft/import.h"

#include "bindings.h"
#include "proto/named_inputs.h"

namespace weft::python {

void BindImport(nb::module_& module) {
  nb::class_<NamedInput>(module, "NamedInput")
      .def_ro("name", &NamedInput::name)
      .def_ro("dims", &NamedInput::dims)
      .def_ro("is_integer", &NamedInput::is_integer);

  nb::class_<ImportedModel>(module, "ImportedModel")
      .def(
          "__init__",
          [](ImportedModel* model, const std::filesystem::path& path, const std::map<std::string, int64_t>& dims,
             const std::vector<std::string>& outputs,
             const std::string& prefix) { new (model) ImportedModel(ImportOnnx(path, {dims, outputs, prefix})); },
          WithoutGil())
      .def_ro("experiment", &ImportedModel::experiment, nb::rv_policy::copy)
      .def_ro("weights", &ImportedModel::weights)
      .def_ro("outputs", &ImportedModel::outputs)
      .def_ro("notices", &ImportedModel::notices)
      .def("model_bytes",
           [](const ImportedModel& model) {
             const std::string bytes = DocumentOf(model.experiment).root.model().SerializeAsString();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("save", &ImportedModel::Save, WithoutGil());

  module.def("named_inputs", [](const Experiment& experiment) { return proto::NamedInputsOf(DocumentOf(experiment)); });
}

}  // namespace weft::python
