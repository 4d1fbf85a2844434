// `Train`, which runs without the GIL and takes it only to print and to look for signals.

#include <absl/functional/function_ref.h>

#include <chrono>
#include <streambuf>
#include <string_view>
#include <utility>

#include "bindings.h"
#include "weft/train.h"

namespace weft::python {
namespace {

// Keeps the first exception that Python code raises during a run. Thrown at once, it would leave other ranks waiting.
class Interruption {
 public:
  void Call(absl::FunctionRef<void()> python) {
    const nb::gil_scoped_acquire gil;
    try {
      python();
    } catch (const nb::python_error& error) {
      if (!exception_.is_valid()) exception_ = nb::borrow(error.value());
    }
  }

  void RunSignalHandlers() {
    Call([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }

  bool has_come() const { return exception_.is_valid(); }
  nb::object exception() const { return has_come() ? exception_ : nb::none(); }

 private:
  nb::object exception_;
};

// Hands whole lines, and whatever is flushed, to a Python function of bytes.
class PythonWriter final : public std::streambuf {
 public:
  PythonWriter(nb::handle write, Interruption& interruption) : write_(write), interruption_(interruption) {}
  PythonWriter(const PythonWriter&) = delete;
  PythonWriter& operator=(const PythonWriter&) = delete;
  ~PythonWriter() override { Flush(); }

 protected:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    if (pending_.append(text, count).ends_with('\n')) Flush();
    return count;
  }

  int_type overflow(int_type character) override {
    const char text = traits_type::to_char_type(character);
    if (character != traits_type::eof()) xsputn(&text, 1);
    return traits_type::not_eof(character);
  }

  int sync() override { return Flush(), 0; }

 private:
  void Flush() {
    if (!pending_.empty()) interruption_.Call([&] { write_(nb::bytes(pending_.data(), pending_.size())); });
    pending_.clear();
  }

  nb::handle write_;
  Interruption& interruption_;
  std::string pending_;
};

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
      .def_ro("ending", &TrainingResult::ending);
  module.def("train", TrainWithoutGil, nb::arg("experiment"), nb::arg("options"), nb::kw_only(), nb::arg("write_log"),
             nb::arg("write_warnings"), nb::arg("has_terminal"), nb::arg("should_stop"),
             nb::arg("seconds_between_looks"), nb::arg("stop_file"), nb::arg("always_saves"));
}

}  // namespace weft::python
