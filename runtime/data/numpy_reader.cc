// The rows of one .npy array, whose last column may be a label or a response.

#include <absl/strings/str_cat.h>

#include "base/dims.h"
#include "runtime/data/array_dataset.h"
#include "runtime/formats/npy.h"

namespace weft::runtime {

std::unique_ptr<Dataset> OpenNumpy(const ReaderSpec& spec) {
  const bool has_labels = !spec.params.disable_labels(), has_responses = !spec.params.disable_responses();
  const std::filesystem::path path = spec.DataPath();
  if (has_labels && has_responses) {
    throw Error(spec.At(), "the numpy reader's last column cannot be both the label and the response")
        .Hint("set disable_labels, disable_responses, or both");
  }
  CheckGzippedNpyFits(path, spec.At("data_filename"));
  const auto array = OpenNpy(OpenBytes(path, spec.At("data_filename"), spec.MostBytesHeld()));
  const Columns all = Columns::All(array);
  const bool lacks_target =
      !spec.context.wants_targets && spec.fixed_dims() != nullptr && spec.fixed_dims()->samples == all.dims;
  if ((!has_labels && !has_responses) || lacks_target) return DatasetOfArrays(spec, all, {}, {});
  if (array->dims().size() != 2 || all.dims[0] < 2) {
    throw array
        ->Fault(absl::StrCat("has dims ", DescribeDims(array->dims()),
                             ", but a label or response is the last of two or more columns of a matrix"))
        .Hint("if it holds only samples, set both disable_labels and disable_responses");
  }
  const Columns features = {array, 0, {all.dims[0] - 1}};
  const Columns target = spec.context.wants_targets ? Columns{array, all.dims[0] - 1, {1}} : Columns();
  return DatasetOfArrays(spec, features, has_labels ? target : Columns(), has_responses ? target : Columns());
}

}  // namespace weft::runtime
