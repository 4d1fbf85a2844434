#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <span>

// The module `weft._native`. It takes only arrays that the package's Python code has checked and converted.
namespace weft::python {

namespace nb = nanobind;

// Each may be None, for a field that the data lacks. Arguments refuse conversion, so that nothing is copied unseen.
template <class Number>
using ArrayOf = nb::ndarray<Number, nb::c_contig, nb::device::cpu>;
using Floats = ArrayOf<const float>;
using FloatsOrDoubles = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

inline bool HoldsDoubles(const FloatsOrDoubles& array) {
  return array.is_valid() && array.dtype() == nb::dtype<double>();
}

inline auto ArrayArgument(const char* name) { return nb::arg(name).noconvert().none(); }

template <class Number>
std::span<Number> SpanOf(const ArrayOf<Number>& array) {
  return {array.data(), array.size()};
}

// For calls that compute, or that wait for other ranks.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindArraySource(nb::module_& module);
void BindImport(nb::module_& module);
void BindOptions(nb::module_& module);
void BindPredictor(nb::module_& module);
void BindRanks(nb::module_& module);
void BindSession(nb::module_& module);
void BindTraining(nb::module_& module);
void BindWeights(nb::module_& module);

}  // namespace weft::python
