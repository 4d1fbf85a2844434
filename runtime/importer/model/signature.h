#pragma once

#include "runtime/importer/model/translator.h"
#include "weft/data.h"

// The inputs of an ONNX model, and which of their axes is the batch.
namespace weft::importer {

struct DeclaredInput {
  std::string name;
  Type type;
  Dims dims;
  std::optional<int> batch_axis{};  // Its entry of `dims` is 1.

  Dims SampleDims() const;
};

struct Signature {
  std::vector<DeclaredInput> inputs;
  // Nothing if a batch can have any size. If it is 1, and no input has a batch axis, a sample is all of the inputs.
  std::optional<int64_t> batch_size;

  // The same inputs, all of which are one sample.
  Signature AsOneSample() const;
  bool HasBatchAxis() const;
  NamedValues MakeInputs(Network& network) const;
  std::vector<NamedInput> Parts() const;
};

// `sizes` are for the dims that the file leaves open: by their names, or as "input.axis". Throws `Error`.
Signature ReadSignature(const OnnxFile& file, const Initializers& initializers,
                        const std::map<std::string, int64_t>& sizes);

}  // namespace weft::importer
