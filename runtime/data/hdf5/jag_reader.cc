// LBANN's jag_conduit reader: a group for each simulation, whose images, scalars and inputs data_set_metadata selects.

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/data/hdf5/packed_groups.h"

namespace weft::runtime {
namespace {

using JagSchema = lbann_data::DataSetMetaData::Schema;
using JagScaling = lbann_data::DataSetMetaData::Normalization::JagLinearNormalizationParams;
template <class Element>
using Repeated = google::protobuf::RepeatedPtrField<Element>;

// The fields of the metadata that describe the scalars, or the inputs.
struct JagNumbers {
  std::string noun;
  const std::string& prefix;
  const Repeated<std::string>&keys, &filters;
  const Repeated<JagSchema::JagKeyPrefixFilter>& prefix_filters;
  const Repeated<JagScaling>& scalings;

  bool FiltersOut(const std::string& key) const {
    return std::ranges::count(filters, key) > 0 || std::ranges::any_of(prefix_filters, [&](const auto& filter) {
             return key.starts_with(filter.key_prefix()) && key.size() >= filter.min_len();
           });
  }
};

std::string JagKey(const std::string& prefix, const std::string& key) {
  const std::string path = prefix + key;
  return path.substr(path.starts_with('/') ? 1 : 0);
}

class JagMetadata {
 public:
  explicit JagMetadata(const ReaderSpec& spec)
      : sources_(spec.context.document.sources),
        schema_(spec.context.document.root.data_set_metadata().schema()),
        normalization_(spec.context.document.root.data_set_metadata().normalization()) {
    if (!spec.context.document.root.has_data_set_metadata())
      throw spec.Needs("data_set_metadata").Hint("add it to the experiment, or name its file with --metadata");
    if (schema_.independent().empty())
      throw Error(At("independent"), "the schema needs independent, which lists the parts of a sample");
    for (const auto* parts : {&schema_.independent(), &schema_.dependent()}) {
      for (const JagSchema::JAGDataSlice& part : *parts) CheckPart(part);
    }
  }

  const JagSchema& schema() const { return schema_; }

  // A path that every sample has.
  std::string Landmark() const {
    const int kind = schema_.independent(0).pieces(0);
    if (kind == JagSchema::JAG_Image) return JagKey(schema_.image_prefix(), schema_.jag_image_keys(0));
    const JagNumbers numbers = NumbersOf(kind);
    return JagKey(numbers.prefix, numbers.keys.empty() ? "" : numbers.keys[0]);
  }

  // Appends the pieces of `parts`, and returns the points between the parts.
  std::vector<int64_t> Pack(const Repeated<JagSchema::JAGDataSlice>& parts, const ListedGroups& groups,
                            std::vector<Piece>& pieces) const {
    std::vector<int64_t> points = {0};
    for (const JagSchema::JAGDataSlice& part : parts) {
      const size_t first = pieces.size();
      for (const int kind : part.pieces())
        std::ranges::move(kind == JagSchema::JAG_Image ? Images() : Numbers(NumbersOf(kind), groups),
                          std::back_inserter(pieces));
      points.push_back(points.back() + MeasurePieces(groups, std::span(pieces).subspan(first)));
    }
    return points;
  }

 private:
  SourcePosition At(const std::string& field, int index = 0) const { return sources_.Of(schema_, field, index); }

  void CheckPart(const JagSchema::JAGDataSlice& part) const {
    const auto is_known = [](int kind) { return kind != JagSchema::Undefined && JagSchema::JAG_Data_IsValid(kind); };
    if (part.pieces().empty() || !std::ranges::all_of(part.pieces(), is_known))
      throw Error(sources_.Of(part), "pieces takes one or more of JAG_Image, JAG_Scalar and JAG_Input");
    if (std::ranges::count(part.pieces(), JagSchema::JAG_Image) > 0 && schema_.jag_image_keys().empty())
      throw Error(sources_.Of(part), "pieces has JAG_Image, but the schema has no jag_image_keys");
  }

  void CheckScalings(const std::string& noun, const Repeated<JagScaling>& scalings, int64_t count,
                     const std::string& counted) const {
    if (scalings.empty() || scalings.size() == count) return;
    const std::string field = absl::StrCat("jag_", noun, "_normalization_params");
    throw Error(
        sources_.Of(normalization_, field),
        absl::StrCat(field, " needs an entry for each of ", Counted(count, counted), ", but has ", scalings.size()));
  }

  JagNumbers NumbersOf(int kind) const {
    if (kind == JagSchema::JAG_Scalar) {
      return {"scalar",
              schema_.scalar_prefix(),
              schema_.jag_scalar_keys(),
              schema_.jag_scalar_filters(),
              schema_.jag_scalar_prefix_filters(),
              normalization_.jag_scalar_normalization_params()};
    }
    return {"input",
            schema_.input_prefix(),
            schema_.jag_input_keys(),
            schema_.jag_input_filters(),
            schema_.jag_input_prefix_filters(),
            normalization_.jag_input_normalization_params()};
  }

  std::vector<Piece> Images() const {
    Piece image = {.key = "",
                   .named_at = {},
                   .channels = std::max<int64_t>(1, static_cast<int64_t>(schema_.image_num_channels()))};
    if (schema_.image_height() != 0 || schema_.image_width() != 0) {
      const std::vector dims = {static_cast<int64_t>(schema_.image_height()),
                                static_cast<int64_t>(schema_.image_width()), image.channels};
      if (!ArePossibleDims(dims))
        throw Error(At("image_height"), "an image cannot have the height, width and channels " + DescribeDims(dims));
      image.size = CheckedProduct(dims);
      image.dims = dims;
    }
    if (schema_.split_jag_image_channels()) image.layout = Piece::Channels::kMovedFirst;
    const Repeated<JagScaling>& scalings = normalization_.jag_image_normalization_params();
    CheckScalings("image", scalings, image.channels, "channel");
    if (!scalings.empty()) image.scales = image.biases = {};
    for (const JagScaling& scaling : scalings) {
      image.scales.push_back(scaling.scale());
      image.biases.push_back(scaling.bias());
    }
    std::vector<Piece> images(schema_.jag_image_keys_size(), image);
    for (int i = 0; i < std::ssize(images); ++i) {
      images[i].key = JagKey(schema_.image_prefix(), schema_.jag_image_keys(i));
      images[i].named_at = At("jag_image_keys", i);
    }
    return images;
  }

  // Without keys, all that the first sample has and no filter removes.
  std::vector<std::string> KeysOf(const JagNumbers& numbers, const ListedGroups& groups) const {
    if (!numbers.keys.empty()) return {numbers.keys.begin(), numbers.keys.end()};
    const Hdf5Turn turn;
    const ListedGroups::Group first = groups.Open(0);
    std::vector<std::string> keys = first.file->Members(first.name + "/" + numbers.prefix);
    std::erase_if(keys, [&](const std::string& key) { return numbers.FiltersOut(key); });
    if (keys.empty()) {
      throw groups.Fault(0, absl::StrCat("has no ", numbers.noun, "s in ", Quoted(numbers.prefix)))
          .Note(At(numbers.noun + "_prefix"), "the schema takes all from there that no filter removes");
    }
    if (!numbers.prefix.ends_with('/')) {
      for (std::string& key : keys) key.insert(0, "/");
    }
    return keys;
  }

  std::vector<Piece> Numbers(const JagNumbers& numbers, const ListedGroups& groups) const {
    const std::vector<std::string> keys = KeysOf(numbers, groups);
    CheckScalings(numbers.noun, numbers.scalings, std::ssize(keys), numbers.noun);
    std::vector<Piece> pieces;
    for (int i = 0; i < std::ssize(keys); ++i) {
      Piece& piece =
          pieces.emplace_back(Piece{JagKey(numbers.prefix, keys[i]), At("jag_" + numbers.noun + "_keys", i), 1});
      if (numbers.scalings.empty()) continue;
      piece.scales = {numbers.scalings[i].scale()};
      piece.biases = {numbers.scalings[i].bias()};
    }
    return pieces;
  }

  const proto::SourceMap& sources_;
  const JagSchema& schema_;
  const lbann_data::DataSetMetaData::Normalization& normalization_;
};

}  // namespace

std::unique_ptr<Dataset> OpenJag(const ReaderSpec& spec) {
  const JagMetadata metadata(spec);
  auto groups = std::make_unique<const ListedGroups>(spec, metadata.Landmark());
  Packing packing;
  DataDims dims = {.sample_slice_points = metadata.Pack(metadata.schema().independent(), *groups, packing.samples)};
  dims.samples = std::vector{dims.sample_slice_points.back()};
  if (spec.context.wants_targets && !metadata.schema().dependent().empty()) {
    dims.response_slice_points = metadata.Pack(metadata.schema().dependent(), *groups, packing.responses);
    dims.responses = std::vector{dims.response_slice_points.back()};
  }
  std::unique_ptr<Dataset> dataset = DatasetOfGroups(spec, std::move(groups), packing, std::move(dims));
  // Without keys, the files decide the order. As names, it is compared between readers, and with trained weights.
  for (const Piece& piece : packing.samples) dataset->facts.features.push_back(piece.key);
  for (const Piece& piece : packing.responses) dataset->facts.responses.push_back(piece.key);
  return dataset;
}

}  // namespace weft::runtime
