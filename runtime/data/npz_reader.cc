// The arrays "data", "labels" and "responses" of a .npz archive.

#include "runtime/data/array_dataset.h"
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
  const Columns samples = open("data", ""), labels = target("labels", spec.params.disable_labels());
  return DatasetOfArrays(spec, samples, labels, target("responses", spec.params.disable_responses()));
}

}  // namespace weft::runtime
