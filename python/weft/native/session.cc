#include "weft/session.h"

#include <nanobind/stl/tuple.h>

#include "bindings.h"

namespace weft::python {
namespace {

// Empty if the array has the other type.
template <class Number>
std::span<const Number> SpanIf(const FloatsOrDoubles& array) {
  if (HoldsDoubles(array) != std::is_same_v<Number, double>) return {};
  return {static_cast<const Number*>(array.data()), array.size()};
}

// `Fields` is `Batch` or `OwnSamples`.
template <class Fields>
Fields FieldsOf(int64_t count, const FloatsOrDoubles& samples, const FloatsOrDoubles& labels,
                const FloatsOrDoubles& responses, const Floats& lengths) {
  return {count,           SpanIf<float>(samples),  SpanIf<float>(labels),  SpanIf<float>(responses),
          SpanOf(lengths), SpanIf<double>(samples), SpanIf<double>(labels), SpanIf<double>(responses)};
}

template <class Fields>
void DefineStep(nb::class_<Session>& type, const char* name, void (Session::*step)(Mode, const Fields&)) {
  type.def(
      name,
      [step](Session& session, Mode mode, int64_t count, const FloatsOrDoubles& samples, const FloatsOrDoubles& labels,
             const FloatsOrDoubles& responses, const Floats& lengths) {
        const nb::gil_scoped_release release;
        (session.*step)(mode, FieldsOf<Fields>(count, samples, labels, responses, lengths));
      },
      nb::arg("mode"), nb::arg("count"), ArrayArgument("samples"), ArrayArgument("labels"), ArrayArgument("responses"),
      ArrayArgument("lengths"));
}

// A mini-batch's size over all ranks, and this rank's samples, labels, responses and lengths.
using BatchArrays = std::tuple<int64_t, FloatsOrDoubles, std::optional<FloatsOrDoubles>, std::optional<FloatsOrDoubles>,
                               std::optional<Floats>>;

Batch BatchOf(const BatchArrays& arrays) {
  const auto& [size, samples, labels, responses, lengths] = arrays;
  return FieldsOf<Batch>(size, samples, labels.value_or(FloatsOrDoubles()), responses.value_or(FloatsOrDoubles()),
                         lengths.value_or(Floats()));
}

void AccumulateOn(Session& session, const BatchArrays& arrays) {
  const Batch batch = BatchOf(arrays);
  const nb::gil_scoped_release release;
  session.Accumulate(batch);
}

LbfgsResult MinimizeOn(Session& session, const std::vector<BatchArrays>& arrays) {
  std::vector<Batch> batches(arrays.size());
  std::ranges::transform(arrays, batches.begin(), BatchOf);
  const nb::gil_scoped_release release;
  return session.Minimize(batches);
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<MetricValue>(module, "MetricValue")
      .def_ro("name", &MetricValue::name)
      .def_ro("value", &MetricValue::value);
  nb::class_<Convergence>(module, "Convergence")
      .def_ro("layer", &Convergence::layer)
      .def_ro("is_adjoint", &Convergence::is_adjoint)
      .def_ro("residual", &Convergence::residual)
      .def_ro("cycles", &Convergence::cycles)
      .def_ro("tolerance", &Convergence::tolerance);
  nb::class_<PassResult>(module, "PassResult")
      .def_ro("objective", &PassResult::objective)
      .def_ro("metrics", &PassResult::metrics)
      .def_ro("convergence", &PassResult::convergence);

  nb::enum_<LbfgsEnding>(module, "LbfgsEnding")
      .value("unfinished", LbfgsEnding::kUnfinished)
      .value("max_iterations", LbfgsEnding::kMaxIterations)
      .value("max_evaluations", LbfgsEnding::kMaxEvaluations)
      .value("gradient_tolerance", LbfgsEnding::kGradientTolerance)
      .value("change_tolerance", LbfgsEnding::kChangeTolerance)
      .value("no_progress", LbfgsEnding::kNoProgress);
  nb::class_<LbfgsResult>(module, "LbfgsResult")
      .def_ro("ending", &LbfgsResult::ending)
      .def_ro("iterations", &LbfgsResult::iterations)
      .def_ro("evaluations", &LbfgsResult::evaluations)
      .def_ro("objective", &LbfgsResult::objective)
      .def_ro("largest_gradient", &LbfgsResult::largest_gradient);

  nb::class_<Session> session(module, "Session");
  session.def(nb::init<const Experiment&, const DataDims&, const RunOptions&>(), WithoutGil())
      .def("finish_pass", &Session::FinishPass, WithoutGil())
      .def("minimize", MinimizeOn)
      .def("accumulate", AccumulateOn)
      .def("gradient", &Session::gradient, WithoutGil())
      .def("update", &Session::Update, WithoutGil())
      .def("weights_names", &Session::weights_names)
      .def("weights", &Session::weights, WithoutGil())
      .def("set_weights", &Session::set_weights, WithoutGil())
      .def("all_weights", &Session::all_weights, WithoutGil())
      .def("load_weights", &Session::LoadWeights, WithoutGil())
      .def("set_learning_rate", &Session::set_learning_rate, WithoutGil());
  DefineStep(session, "step", &Session::Step);
  DefineStep(session, "step_on_own", &Session::StepOnOwn);
}

}  // namespace weft::python
