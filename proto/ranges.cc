#include "proto/ranges.h"

#include <absl/strings/str_cat.h>

#include "proto/reflection.h"

namespace weft::proto {
namespace {

double NumberIn(const Message& message, const Field* field) {
  const auto& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_FLOAT:
      return reflection.GetFloat(message, field);
    case Field::CPPTYPE_INT64:
      return static_cast<double>(reflection.GetInt64(message, field));
    case Field::CPPTYPE_UINT64:
      return static_cast<double>(reflection.GetUInt64(message, field));
    default:
      return reflection.GetDouble(message, field);
  }
}

}  // namespace

double InRange(const Message& message, const std::string& field, const Range& range, const SourceMap& sources) {
  const SourcePosition position = sources.Of(message, field);
  const double value = NumberIn(message, message.GetDescriptor()->FindFieldByName(field));
  if (value >= range.low && value <= range.high) return value;
  throw Error(position, absl::StrCat(field, " in ", message.GetDescriptor()->name(), " must be ", range.description,
                                     ", but it is ", value));
}

}  // namespace weft::proto
