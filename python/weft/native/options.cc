#include "bindings.h"
#include "weft/session.h"

namespace weft::python {

void BindOptions(nb::module_& module) {
  nb::enum_<Device>(module, "Device")
      .value("auto", Device::kAuto)
      .value("cpu", Device::kCpu)
      .value("cuda", Device::kCuda)
      .value("reference", Device::kReference);
  nb::enum_<Precision>(module, "Precision")
      .value("fp32", Precision::kFp32)
      .value("tf32", Precision::kTf32)
      .value("bf16", Precision::kBf16);
  nb::enum_<Mode>(module, "Mode")
      .value("training", Mode::kTraining)
      .value("validation", Mode::kValidation)
      .value("test", Mode::kTest)
      .value("tournament", Mode::kTournament);

  using Dims = std::optional<std::vector<int64_t>>;
  nb::class_<DataDims>(module, "DataDims")
      .def(nb::init<Dims, Dims, Dims, bool, bool>(), nb::arg("samples").none(), nb::arg("labels").none(),
           nb::arg("responses").none(), nb::arg("integer_labels"), nb::arg("has_lengths"))
      .def_ro("samples", &DataDims::samples)
      .def_ro("has_lengths", &DataDims::has_lengths);

  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init())
      .def_rw("device", &RunOptions::device)
      .def_rw("gpu", &RunOptions::gpu)
      .def_rw("threads", &RunOptions::threads)
      .def_rw("deterministic", &RunOptions::deterministic)
      .def_rw("reader_workers", &RunOptions::reader_workers)
      .def_rw("precision", &RunOptions::precision)
      .def_rw("procs_per_trainer", &RunOptions::procs_per_trainer)
      .def_rw("global_statistics", &RunOptions::global_statistics)
      .def_rw("use_data_store", &RunOptions::use_data_store)
      .def_rw("plain_kernels", &RunOptions::plain_kernels)
      .def_rw("kernel_time_limit", &RunOptions::kernel_time_limit)
      .def_rw("memory_limit", &RunOptions::memory_limit);
}

}  // namespace weft::python
