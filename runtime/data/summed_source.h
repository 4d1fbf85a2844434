#pragma once

#include "runtime/formats/durable_files.h"
#include "weft/data.h"

namespace weft::runtime {

// A source with a checksum of its content, so that a restart notices any change, and not only one in a few samples.
class SummedSource : public DataSource {
 public:
  virtual FileSum Sum() const = 0;
};

}  // namespace weft::runtime
