#include "bindings.h"
#include "proto/io/overridden.h"

NB_MODULE(_native, module) {
  using namespace weft;
  using namespace weft::python;

  nb::module_::import_("lbann._native");  // It binds `Experiment` and `Error`.
  BindOptions(module);
  BindArraySource(module);
  BindRanks(module);
  BindWeights(module);
  BindSession(module);
  BindTraining(module);
  BindPredictor(module);
  module.def("overridden", [](const Experiment& experiment, const std::vector<std::string>& overrides,
                              const std::string& place) { return proto::Overridden(experiment, overrides, {place}); });
}
