#include "weft/predictor.h"

#include "bindings.h"

namespace weft::python {
namespace {

template <class Input, class Number>
void DefinePredict(nb::class_<Predictor>& type,
                   void (Predictor::*predict)(const Input&, const std::vector<std::span<Number>>&)) {
  type.def(
      "predict",
      [predict](Predictor& predictor, const ArrayOf<const Number>& samples, const Floats& lengths,
                const std::vector<ArrayOf<Number>>& outputs) {
        const nb::gil_scoped_release release;
        std::vector<std::span<Number>> buffers(outputs.size());
        std::ranges::transform(outputs, buffers.begin(), SpanOf<Number>);
        (predictor.*predict)({static_cast<int64_t>(samples.shape(0)), SpanOf(samples), SpanOf(lengths)}, buffers);
      },
      nb::arg("samples").noconvert(), ArrayArgument("lengths"), nb::arg("outputs").noconvert());
}

template <class Input, class Number>
void DefineProduct(nb::class_<Predictor>& type,
                   void (Predictor::*multiply)(const Input&, const std::vector<std::span<const Number>>&,
                                               std::span<Number>)) {
  type.def(
      "vector_jacobian_product",
      [multiply](Predictor& predictor, const ArrayOf<const Number>& samples, const Floats& lengths,
                 const std::vector<ArrayOf<const Number>>& factors, const ArrayOf<Number>& product) {
        const nb::gil_scoped_release release;
        std::vector<std::span<const Number>> buffers(factors.size());
        std::ranges::transform(factors, buffers.begin(), SpanOf<const Number>);
        (predictor.*multiply)({static_cast<int64_t>(samples.shape(0)), SpanOf(samples), SpanOf(lengths)}, buffers,
                              SpanOf(product));
      },
      nb::arg("samples").noconvert(), ArrayArgument("lengths"), nb::arg("factors").noconvert(),
      nb::arg("product").noconvert());
}

}  // namespace

void BindPredictor(nb::module_& module) {
  nb::enum_<DerivativeKind>(module, "DerivativeKind")
      .value("none", DerivativeKind::kValue)
      .value("jacobian", DerivativeKind::kJacobian)
      .value("divergence", DerivativeKind::kDivergence)
      .value("laplacian", DerivativeKind::kLaplacian);
  nb::class_<Prediction>(module, "Prediction")
      .def(nb::init<std::vector<std::string>, std::optional<DataDims>, bool, std::vector<DerivativeKind>>(),
           nb::arg("layers"), nb::arg("data").none(), nb::arg("in_double"), nb::arg("derivatives"))
      .def_ro("in_double", &Prediction::in_double);
  nb::class_<Block>(module, "Block")
      .def_ro("whole", &Block::whole)
      .def_ro("start", &Block::start)
      .def_ro("size", &Block::size);
  nb::class_<Predictor::Output>(module, "Output")
      .def_ro("layer", &Predictor::Output::layer)
      .def_ro("dims", &Predictor::Output::dims)
      .def_ro("names", &Predictor::Output::names)
      .def_ro("is_class_scores", &Predictor::Output::is_class_scores)
      .def_ro("block", &Predictor::Output::block);

  nb::class_<Predictor> type(module, "Predictor");
  type.def(
          "__init__",
          [](Predictor* predictor, const Experiment& experiment, const WeightsSet& weights,
             const Prediction& prediction, int64_t max_batch_size, const RunOptions& run) {
            new (predictor) Predictor(experiment, weights,
                                      {.prediction = prediction,
                                       .max_batch_size = max_batch_size,
                                       .device = run.device,
                                       .gpu = run.gpu,
                                       .threads = run.threads,
                                       .precision = run.precision.value_or(Precision::kFp32),
                                       .deterministic = run.deterministic,
                                       .plain_kernels = run.plain_kernels,
                                       .kernel_time_limit = run.kernel_time_limit,
                                       .memory_limit = run.memory_limit,
                                       .comm = run.comm});
          },
          WithoutGil())
      // Copies, since `set_weights` may replace what these refer to.
      .def("data", &Predictor::data, nb::rv_policy::copy)
      .def("outputs", &Predictor::outputs, nb::rv_policy::copy)
      .def("input_block", &Predictor::input_block, nb::rv_policy::copy)
      .def("columns", &Predictor::columns)
      .def("encode", &Predictor::Encode)
      .def("set_weights", &Predictor::set_weights, WithoutGil());
  DefinePredict(type, &Predictor::Predict);
  DefinePredict(type, &Predictor::PredictInDouble);
  DefineProduct(type, &Predictor::VectorJacobianProduct);
  DefineProduct(type, &Predictor::VectorJacobianProductInDouble);

  module.def("export_onnx", ExportOnnx, WithoutGil());
}

}  // namespace weft::python
