// `Train`, which runs without the GIL and takes it only to print and to look for signals.

#include <chrono>
#include <utility>

#include "bindings.h"
#include "python_calls.h"
#include "weft/train.h"

namespace weft::python {
namespace {

// Returns the result, the text of an error after training or "", and what has interrupted the run or None.
// `should_stop` is asked at most once in `seconds_between_looks`: with another busy thread, taking the GIL costs 5 ms.
nb::tuple TrainWithoutGil(const Experiment& experiment, const RunOptions& options, nb::handle write_log,
                          nb::handle write_warnings, bool has_terminal, nb::handle should_stop,
                          double seconds_between_looks, const std::filesystem::path& stop_file, bool always_saves) {
  using Clock = std::chrono::steady_clock;
  Interruption interruption;
  TrainingResult result;
  std::string error_after_training;
  Clock::time_point last_look;
  bool is_asked_to_stop = false;
  const auto is_requested = [&] {
    if (std::chrono::duration<double>(Clock::now() - last_look).count() >= seconds_between_looks) {
      interruption.RunSignalHandlers();
      interruption.Call([&] { is_asked_to_stop = nb::cast<bool>(should_stop()); });
      last_look = Clock::now();
    }
    return is_asked_to_stop || interruption.has_come();
  };
  try {
    const nb::gil_scoped_release release;
    PythonWriter log_writer(write_log, interruption), warnings_writer(write_warnings, interruption);
    std::ostream log(&log_writer), warnings(&warnings_writer);
    result = Train(experiment, options, {&log, &warnings, has_terminal ? &warnings : nullptr},
                   {is_requested, stop_file, always_saves});
  } catch (const ErrorAfterTraining& error) {
    result = error.result();
    error_after_training = error.what();
  }
  interruption.RunSignalHandlers();  // A late signal would otherwise lose the result.
  return nb::make_tuple(std::move(result), error_after_training, interruption.exception());
}

}  // namespace

void BindTraining(nb::module_& module) {
  nb::enum_<Ending>(module, "Ending")
      .value("finished", Ending::kFinished)
      .value("request", Ending::kRequest)
      .value("stop_file", Ending::kStopFile);
  nb::class_<TrainingResult>(module, "TrainingResult")
      .def_ro("weights", &TrainingResult::weights)
      .def_ro("preprocessing", &TrainingResult::preprocessing)
      .def_ro("training", &TrainingResult::training)
      .def_ro("validation", &TrainingResult::validation)
      .def_ro("test", &TrainingResult::test)
      .def_ro("lbfgs", &TrainingResult::lbfgs)
      .def_ro("ending", &TrainingResult::ending);
  module.def("train", TrainWithoutGil, nb::arg("experiment"), nb::arg("options"), nb::kw_only(), nb::arg("write_log"),
             nb::arg("write_warnings"), nb::arg("has_terminal"), nb::arg("should_stop"),
             nb::arg("seconds_between_looks"), nb::arg("stop_file"), nb::arg("always_saves"));
}

}  // namespace weft::python
