#include "bindings.h"
#include "runtime/formats/preprocessing_json.h"
#include "weft/weights_set.h"

namespace weft::python {

void BindWeights(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__",
           [](Tensor* tensor, const ArrayOf<const double>& array) {
             new (tensor) Tensor{{array.shape_ptr(), array.shape_ptr() + array.ndim()},
                                 {array.data(), array.data() + array.size()}};
           })
      .def_ro("dims", &Tensor::dims)
      // A view, which keeps its tensor alive.
      .def_prop_ro("values", [](Tensor& tensor) {
        return nb::ndarray<nb::numpy, double>(tensor.values.data(), {tensor.values.size()});
      });

  nb::class_<WeightsSet>(module, "WeightsSet")
      .def(nb::init<std::map<std::string, Tensor>, std::string>())
      .def_ro("tensors", &WeightsSet::tensors)
      .def_ro("preprocessing", &WeightsSet::preprocessing)
      .def_static("load", &WeightsSet::Load, WithoutGil())
      .def("save", &WeightsSet::Save, WithoutGil());

  nb::class_<LoadReport>(module, "LoadReport")
      .def_ro("loaded", &LoadReport::loaded)
      .def_ro("missing", &LoadReport::missing)
      .def_ro("wrong_shape", &LoadReport::wrong_shape)
      .def_ro("unused", &LoadReport::unused);

  module.def("preprocessing_of_raw", [](const DataDims& dims) { return runtime::ToJson({.dims = dims}); });
  module.def("needs_doubles", [](const std::string& preprocessing) {
    const auto parsed = runtime::ParsePreprocessing(preprocessing);
    return parsed && parsed->NeedsDoubles();
  });
}

}  // namespace weft::python
