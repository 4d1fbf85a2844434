#pragma once

#include "proto/experiment_parts.h"
#include "runtime/data/data.h"
#include "runtime/formats/checkpoint_manifest.h"

// Whether a checkpoint belongs to the experiment that is about to continue from it.
namespace weft::runtime {

struct Change {
  SourcePosition position;  // In the present experiment.
  std::string description;
};

// The settings that differ and bear on the results. When to stop, where files lie, what is logged and which device
// runs a layer do not.
std::vector<Change> ChangedSettings(const proto::Document& then, const proto::Document& now);

// Reads the readers' files, or a few samples of those that have none.
DataSignatures SignData(const proto::Document& document, const Data& data);
std::vector<Change> ChangedData(const DataSignatures& then, const DataSignatures& now, const proto::Document& document);

// Eight hexadecimal digits, which differ for experiments that differ in more than their length, device and reports.
std::string Fingerprint(const proto::Document& document);

}  // namespace weft::runtime
