#pragma once

#include <nanobind/nanobind.h>

#include <ostream>
#include <sstream>

namespace weft::python {

// Writes to a Python file object, such as a notebook's sys.stdout, whenever it is flushed. It takes the GIL for that,
// but must be made and destroyed with the GIL held.
class PythonStream final : private std::stringbuf, public std::ostream {
 public:
  explicit PythonStream(nanobind::object file)
      : std::ostream(this),
        file_(std::move(file)),
        decoder_(nanobind::module_::import_("codecs").attr("getincrementaldecoder")("utf-8")("replace")) {
    setf(std::ios::unitbuf);
  }

 private:
  int sync() override {
    const nanobind::gil_scoped_acquire lock;
    const std::string text = str();
    str("");
    file_.attr("write")(decoder_.attr("decode")(nanobind::bytes(text.data(), text.size())));
    file_.attr("flush")();
    return 0;
  }

  nanobind::object file_, decoder_;
};

}  // namespace weft::python
