// The arrays "data", "labels" and "responses" of a .npz archive. Those of a model's named inputs can replace "data".

#include "proto/named_inputs.h"
#include "runtime/data/named_arrays.h"
#include "runtime/formats/npz.h"

namespace weft::runtime {

std::unique_ptr<Dataset> OpenNpz(const ReaderSpec& spec) {
  const DataFile file(spec.DataPath(), spec.At("data_filename"));
  const auto open = [&](const std::string& key, const std::string& hint) {
    return Columns::All(OpenNpzMember(file, key, spec.At("data_filename"), spec.MostBytesHeld(), hint));
  };
  const auto target = [&](const std::string& key, bool is_disabled) {
    return is_disabled || !spec.context.wants_targets ? Columns() : open(key, "if there is none, set disable_" + key);
  };
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(spec.context.document);
  const auto named = [&](const std::string& name) {
    return open(name, "the model takes " + proto::DescribeInputs(inputs));
  };
  const bool is_by_name =
      !inputs.empty() && (!HasNpzMember(file, "data") || std::ranges::count(inputs, "data", &NamedInput::name) > 0);
  const Columns samples = is_by_name ? JoinNamedArrays(inputs, named) : open("data", "");
  const Columns labels = target("labels", spec.params.disable_labels());
  return DatasetOfArrays(spec, samples, labels, target("responses", spec.params.disable_responses()));
}

}  // namespace weft::runtime
