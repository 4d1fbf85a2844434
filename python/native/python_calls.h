#pragma once

#include <absl/functional/function_ref.h>
#include <nanobind/nanobind.h>

#include <streambuf>
#include <string>

// How both extensions call Python from code that runs without the GIL.
namespace weft::python {

namespace nb = nanobind;

// Keeps the first exception that Python code raises during a run. Thrown at once, it would leave a job unattended, or
// other ranks waiting.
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

}  // namespace weft::python
