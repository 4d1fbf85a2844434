#include <omp.h>

#include "bindings.h"
#include "proto/float64.h"
#include "proto/io/overridden.h"

NB_MODULE(_native, module) {
  using namespace weft;
  using namespace weft::python;

  nb::module_::import_("lbann._native");  // It binds `Experiment` and `Error`.
  nb::set_leak_warnings(false);           // Whatever a script or another library keeps alive at exit would be reported.
  BindOptions(module);
  BindArraySource(module);
  BindRanks(module);
  BindWeights(module);
  BindSession(module);
  BindTraining(module);
  BindPredictor(module);
  BindImport(module);
  // A forked child, as in a multiprocessing.Pool, would wait for OpenMP's threads, which it does not inherit.
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function([] { omp_pause_resource_all(omp_pause_soft); }));
  module.def("is_float64", [](const Experiment& experiment) { return proto::IsFloat64(DocumentOf(experiment)); });
  module.def("overridden", [](const Experiment& experiment, const std::vector<std::string>& overrides,
                              const std::string& place) { return proto::Overridden(experiment, overrides, {place}); });
}
