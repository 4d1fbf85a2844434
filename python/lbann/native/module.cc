#include "bindings.h"

NB_MODULE(_native, module) {
  module.doc() = "weft's frontend library. It loads neither MPI nor CUDA.";
  module.attr("HAS_CUDA") = WEFT_HAS_CUDA;
  const nanobind::exception<weft::Error> error(module, "Error");
  error.attr("__doc__") = "A mistake in a model, a file or a setting. Its text begins with the line at fault.";
  weft::python::BindExperiments(module);
  weft::python::BindLauncher(module);
}
