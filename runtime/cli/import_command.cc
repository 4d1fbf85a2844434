#include <absl/strings/str_join.h>

#include <iostream>

#include "base/spelling.h"
#include "proto/named_inputs.h"
#include "runtime/cli/commands.h"

namespace weft::runtime {

void ImportCommand(const std::filesystem::path& model, const ImportOptions& options,
                   const std::filesystem::path& directory) {
  const ImportedModel imported = ImportOnnx(model, options);
  imported.Save(directory);
  for (const std::string& notice : imported.notices) std::cerr << "notice: " << notice << "\n";
  std::cout << "inputs:  " << proto::DescribeInputs(imported.inputs)
            << "\noutputs: " << absl::StrJoin(imported.outputs, ", ") << "\nwrote "
            << (directory / "experiment.prototext").string() << " with "
            << Counted(DocumentOf(imported.experiment).root.model().layer_size(), "layer") << ", and "
            << (directory / "weights.safetensors").string() << " with "
            << Counted(imported.weights.tensors.size(), "tensor") << "\n";
}

}  // namespace weft::runtime
