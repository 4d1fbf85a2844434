#pragma once

#include "proto/schema/experiment.pb.h"
#include "proto/source_map.h"

namespace weft::proto {

// The version of the experiment format that this release writes, and the newest that it reads.
inline constexpr unsigned kFormatVersion = 1;

// What an `Experiment` holds. It is filled in place and never copied, because `sources` knows messages by address.
struct Document {
  Document() = default;
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  lbann_data::LbannPB root;
  SourceMap sources;
};

}  // namespace weft::proto
