#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "weft/error.h"

namespace weft::python {

namespace nb = nanobind;

// A file and a line of the user's script.
using Origin = std::pair<std::string, int>;

inline SourcePosition PositionOf(const Origin& origin) { return {origin.first, origin.second}; }

void BindExperiments(nb::module_& module);
void BindLauncher(nb::module_& module);

}  // namespace weft::python
