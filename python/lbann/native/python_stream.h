#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <ostream>
#include <sstream>

namespace weft::python {

// What Python raised while C++ was at work, such as KeyboardInterrupt. It is kept until that work has stopped in order.
class Interruption {
 public:
  void Keep(nanobind::python_error error) {
    if (!error_) error_.emplace(std::move(error));
  }
  // Takes the GIL, to run the signal handlers.
  bool HasHappened() {
    const nanobind::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) Keep({});
    return error_.has_value();
  }
  void Rethrow() {
    if (error_) throw nanobind::python_error(std::move(*error_));
  }

 private:
  std::optional<nanobind::python_error> error_;
};

// Writes to a Python file object, such as a notebook's sys.stdout. It takes the GIL for that, but must be made and
// destroyed with the GIL held.
class PythonStream final : private std::stringbuf, public std::ostream {
 public:
  PythonStream(nanobind::object file, Interruption& interruption)
      : std::ostream(this),
        file_(std::move(file)),
        decoder_(nanobind::module_::import_("codecs").attr("getincrementaldecoder")("utf-8")("replace")),
        interruption_(interruption) {
    setf(std::ios::unitbuf);
  }

 private:
  int sync() override {
    const std::string text = str();
    if (text.empty()) return 0;
    str("");
    const nanobind::gil_scoped_acquire lock;
    try {
      file_.attr("write")(decoder_.attr("decode")(nanobind::bytes(text.data(), text.size())));
      file_.attr("flush")();
    } catch (nanobind::python_error& error) {
      interruption_.Keep(std::move(error));
    }
    return 0;
  }

  nanobind::object file_, decoder_;
  Interruption& interruption_;
};

}  // namespace weft::python
