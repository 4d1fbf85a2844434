#pragma once

#include <span>
#include <string>

#include "runtime/formats/image.h"

// TensorBoard's event files. Each function gives the bytes to append to one.
namespace weft::runtime {

// The time that an event carries.
double SecondsSince1970();

std::string FirstEvent();
// Makes TensorBoard discard the events that it has already read from this step on.
std::string RestartEvent(int64_t step);
std::string ScalarEvent(const std::string& tag, int64_t step, double value);
// Of the finite values. Empty if there are none.
std::string HistogramEvent(const std::string& tag, int64_t step, std::span<const double> values);
std::string ImageEvent(const std::string& tag, int64_t step, const Image& image);

}  // namespace weft::runtime
