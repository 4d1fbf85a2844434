#include "runtime/cli/stand_in_reader.h"

#include <absl/strings/str_join.h>

#include "proto/named_inputs.h"

namespace weft::runtime {

void AddStandInReader(proto::Document& document, const std::string& input) {
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(document);
  if (inputs.empty() || !document.root.data_reader().reader().empty()) return;
  lbann_data::Reader& reader = *document.root.mutable_data_reader()->add_reader();
  reader.set_role("test");
  reader.set_fraction_of_data_to_use(1);
  if (input.empty()) {
    reader.set_name("synthetic");
    reader.set_num_samples(document.root.trainer().mini_batch_size());
    reader.set_synth_dimensions(absl::StrJoin(proto::SampleDimsOf(inputs), " "));
    return;
  }
  if (!input.ends_with(".npy") && !input.ends_with(".npz"))
    throw Error({input}, "without a reader in the experiment, the input must be a .npy or .npz file");
  reader.set_name(input.ends_with(".npy") ? "numpy" : "numpy_npz");
  reader.set_data_filename(input);
  reader.set_keep_non_finite(true);  // The model may well mask them, and there is no reader to say so.
  reader.set_disable_labels(true);
  reader.set_disable_responses(true);
}

}  // namespace weft::runtime
