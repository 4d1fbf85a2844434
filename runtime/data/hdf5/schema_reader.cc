// LBANN's hdf5_data_reader: a group for each sample, whose datasets two schemas select and pack.

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/data/hdf5/packed_groups.h"
#include "runtime/data/hdf5/schema.h"

namespace weft::runtime {
namespace {

// Empty if the leaf has no pack. One that has the name of a data field needs none.
std::string FieldOfLeaf(const SchemaLeaf& leaf) {
  static const std::map<std::string, std::string> kFields = {{"samples", "samples"},
                                                             {"datum", "samples"},
                                                             {"labels", "labels"},
                                                             {"label", "labels"},
                                                             {"responses", "responses"},
                                                             {"response", "responses"},
                                                             {"label_reconstruction", "label_reconstruction"}};
  if (const Directive* pack = leaf.Find("pack")) return kFields.at(pack->word);
  return kFields.contains(leaf.path) && kFields.at(leaf.path) == leaf.path ? leaf.path : "";
}

// The channels, and then the dims. Nothing unless the leaf has both.
std::optional<std::vector<int64_t>> ImageDimsOfLeaf(const SchemaLeaf& leaf) {
  const Directive *channels = leaf.Find("channels"), *dims = leaf.Find("dims");
  if (channels == nullptr || dims == nullptr) return std::nullopt;
  std::vector<int64_t> all = {static_cast<int64_t>(channels->numbers[0])};
  for (const double dim : dims->numbers) all.push_back(static_cast<int64_t>(dim));
  if (!CheckedProduct(all)) throw Error(dims->position, "these dims are too large");
  return all;
}

Piece::Channels LayoutOfLeaf(const SchemaLeaf& leaf) {
  const Directive *layout = leaf.Find("layout"), *transpose = leaf.Find("transpose");
  if (layout != nullptr && layout->word.starts_with('c')) return Piece::Channels::kFirst;
  if (transpose == nullptr) return Piece::Channels::kLast;
  if (layout == nullptr || !ImageDimsOfLeaf(leaf))
    throw Error(transpose->position,
                absl::StrCat("to transpose ", Quoted(leaf.path), ", its metadata needs layout, dims and channels"));
  return Piece::Channels::kMovedFirst;
}

Piece PieceOfLeaf(const SchemaLeaf& leaf) {
  Piece piece = {.key = leaf.path, .named_at = leaf.position};
  if (const Directive* channels = leaf.Find("channels")) piece.channels = static_cast<int64_t>(channels->numbers[0]);
  if (piece.channels > 1) piece.layout = LayoutOfLeaf(leaf);
  // As in LBANN, dims that nothing depends on are not compared with the data.
  if (const auto dims = ImageDimsOfLeaf(leaf);
      dims && (piece.layout == Piece::Channels::kMovedFirst || leaf.Find("pack") == nullptr)) {
    piece.size = CheckedProduct(*dims);
    piece.dims = *dims;
    if (piece.layout == Piece::Channels::kMovedFirst) std::ranges::rotate(piece.dims, piece.dims.begin() + 1);
  }
  if (const Directive* coerce = leaf.Find("coerce");
      coerce != nullptr && coerce->word != "double" && coerce->word != "float64")
    piece.rounding = coerce->word.starts_with("float") ? Piece::Rounding::kToFloat : Piece::Rounding::kToWhole;
  for (const auto& [key, numbers] : {std::pair{"scale", &piece.scales}, {"bias", &piece.biases}}) {
    const Directive* given = leaf.Find(key);
    if (given == nullptr) continue;
    if (given->numbers.size() != 1 && std::ssize(given->numbers) != piece.channels) {
      throw Error(given->position, absl::StrCat(key, " has ", given->numbers.size(), " numbers, but ",
                                                Quoted(leaf.path), " has ", Counted(piece.channels, "channel")));
    }
    *numbers = given->numbers;
  }
  return piece;
}

// Leaves of equal ordering keep the order of the data schema.
std::vector<Piece> PiecesOfLeaves(const std::vector<SchemaLeaf>& leaves, const std::string& field) {
  std::multimap<double, const SchemaLeaf*> ordered;
  for (const SchemaLeaf& leaf : leaves) {
    const Directive* ordering = leaf.Find("ordering");
    if (ordering == nullptr && leaves.size() > 1)
      throw Error(leaf.position, absl::StrCat(Quoted(leaf.path), " needs an ordering, as ", leaves.size(),
                                              " datasets are packed as ", field));
    ordered.emplace(ordering == nullptr ? 0 : ordering->numbers[0], &leaf);
  }
  std::vector<Piece> pieces;
  pieces.reserve(leaves.size());
  for (const auto& [ordering, leaf] : ordered) pieces.push_back(PieceOfLeaf(*leaf));
  return pieces;
}

// The leaves that the reader gives, by the field that serves them.
std::map<std::string, std::vector<SchemaLeaf>> LeavesByField(const ReaderSpec& spec) {
  const lbann_data::Reader& params = spec.params;
  if (params.data_schema_filename().empty()) throw spec.Needs("data_schema_filename");
  if (params.experiment_schema_filename().empty()) throw spec.Needs("experiment_schema_filename");
  std::vector<SchemaLeaf> data = ReadSchema(params.data_schema_filename(), spec.At("data_schema_filename"));
  const std::vector<SchemaLeaf> experiment =
      ReadSchema(params.experiment_schema_filename(), spec.At("experiment_schema_filename"));
  std::map<std::string, std::vector<SchemaLeaf>> fields;
  for (SchemaLeaf& leaf : SelectLeaves(std::move(data), experiment))
    fields[FieldOfLeaf(leaf)].push_back(std::move(leaf));

  if (const auto& unpacked = fields[""]; !unpacked.empty()) {
    spec.Notice(unpacked[0].position, absl::StrCat("left out ", Counted(unpacked.size(), "selected dataset"),
                                                   " without a pack, such as ", Quoted(unpacked[0].path)));
  }
  for (const auto& [field, is_on] : std::map<std::string, bool>{
           {"samples", true}, {"labels", params.enable_labels()}, {"responses", params.enable_responses()}}) {
    if (is_on && fields[field].empty()) {
      throw Error({params.experiment_schema_filename()}, "the schema selects no dataset with \"pack: " + field + "\"")
          .Note(field == "samples" ? spec.At() : spec.At("enable_" + field), "this reader needs one");
    }
    if (is_on || fields[field].empty()) continue;
    spec.Notice(spec.At(),
                absl::StrCat("the schema packs ", field, ", which the reader gives only with enable_", field));
    fields[field].clear();
  }
  if (auto& points = fields["label_reconstruction"]; !points.empty()) {
    if (params.enable_responses())
      throw Error(points[0].position, "a reader cannot give both a label for each point and responses");
    fields["responses"] = std::move(points);
  }
  return fields;
}

}  // namespace

std::unique_ptr<Dataset> OpenHdf5Groups(const ReaderSpec& spec) {
  auto fields = LeavesByField(spec);
  if (!spec.context.wants_targets) fields["labels"] = fields["responses"] = {};
  Packing packing = {PiecesOfLeaves(fields["samples"], "samples"), PiecesOfLeaves(fields["labels"], "labels"),
                     PiecesOfLeaves(fields["responses"], "responses")};
  auto groups = std::make_unique<const ListedGroups>(spec, packing.samples[0].key);
  const auto measure = [&](const char* field, std::vector<Piece>& pieces) -> std::optional<std::vector<int64_t>> {
    if (pieces.empty()) return std::nullopt;
    const std::vector flat = {MeasurePieces(*groups, pieces)};
    const SchemaLeaf& leaf = fields[field][0];
    const bool keeps_dims = pieces.size() == 1 && leaf.Find("pack") == nullptr && &pieces != &packing.labels;
    return keeps_dims ? ImageDimsOfLeaf(leaf).value_or(flat) : flat;
  };
  DataDims dims = {measure("samples", packing.samples), measure("labels", packing.labels),
                   measure("responses", packing.responses)};
  std::unique_ptr<Dataset> dataset = DatasetOfGroups(spec, std::move(groups), std::move(packing), std::move(dims));
  dataset->facts.files = {{"data_schema_filename", spec.params.data_schema_filename()},
                          {"experiment_schema_filename", spec.params.experiment_schema_filename()}};
  return dataset;
}

}  // namespace weft::runtime
