#include "proto/ranges.h"

#include <absl/strings/str_cat.h>

#include "proto/reflection.h"

namespace weft::proto {

double InRange(const Message& message, const std::string& field, const Range& range, const SourceMap& sources) {
  const SourcePosition position = sources.Of(message, field);
  const double value = message.GetReflection()->GetDouble(message, message.GetDescriptor()->FindFieldByName(field));
  if (value >= range.low && value <= range.high) return value;
  throw Error(position, absl::StrCat(field, " in ", message.GetDescriptor()->name(), " must be ", range.description,
                                     ", but it is ", value));
}

}  // namespace weft::proto
