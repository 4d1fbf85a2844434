#include "runtime/data/hdf5/packed_groups.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/dims.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/data/store.h"

namespace weft::runtime {
namespace {

std::vector<int64_t> WithoutUnitDims(std::vector<int64_t> dims) {
  std::erase(dims, 1);
  return dims;
}

// A dataset may be stored with fewer axes than it has, but other dims on as many axes mean another order of its values.
void CheckShape(const Hdf5Dataset& dataset, const Piece& piece, const char* decided_by) {
  const std::vector<int64_t> dims = WithoutUnitDims(dataset.dims()), wanted = WithoutUnitDims(piece.dims);
  if (dims.size() == wanted.size() && dims != wanted)
    throw dataset.Fault(
        absl::StrCat("has the dims ", DescribeDims(dims), ", but ", decided_by, " ", DescribeDims(wanted)));
  const bool uses_channels =
      piece.layout == Piece::Channels::kMovedFirst || piece.scales.size() > 1 || piece.biases.size() > 1;
  const bool are_first = piece.layout == Piece::Channels::kFirst;
  if (uses_channels && piece.channels > 1 && dims.size() > 2 &&
      (are_first ? dims.front() : dims.back()) != piece.channels)
    throw dataset.Fault(absl::StrCat("has the dims ", DescribeDims(dims), ", but its ", piece.channels,
                                     " channels are said to come ", are_first ? "first" : "last"));
}

int64_t CheckedSize(const Hdf5Dataset& dataset, const Piece& piece, const char* decided_by) {
  const int64_t size = *CheckedProduct(dataset.dims());
  if (size == 0) throw dataset.Fault("holds no values");
  if (piece.size && size != piece.size)
    throw dataset.Fault(absl::StrCat("has ", Counted(size, "value"), ", but ", decided_by, " ", *piece.size));
  if (size % piece.channels != 0)
    throw dataset.Fault(
        absl::StrCat("has ", Counted(size, "value"), ", which cannot be ", piece.channels, " channels"));
  CheckShape(dataset, piece, decided_by);
  return size;
}

// A piece as the file holds it.
struct StoredPiece {
  const EntryType* type;
  std::vector<char> entries;
};

template <class Number>
void Unpack(const Piece& piece, const StoredPiece& stored, std::span<Number> into) {
  thread_local std::vector<double> room;
  room.resize(std::max(room.size(), into.size()));
  const std::span values = std::span(room).first(into.size());
  stored.type->Decode(stored.entries, /*swaps=*/false, values);
  if (piece.rounding == Piece::Rounding::kToFloat) {
    for (double& value : values) value = static_cast<float>(value);
  } else if (piece.rounding == Piece::Rounding::kToWhole) {
    for (double& value : values) value = std::trunc(value);
  }
  const size_t channels = piece.channels, points = into.size() / channels;
  const bool is_stored_first = piece.layout == Piece::Channels::kFirst,
             goes_first = piece.layout != Piece::Channels::kLast;
  const size_t from_step = is_stored_first ? 1 : channels, to_step = goes_first ? 1 : channels;
  for (size_t channel = 0; channel < channels; ++channel) {
    const double scale = piece.scales[channel % piece.scales.size()],
                 bias = piece.biases[channel % piece.biases.size()];
    const double* from = &values[is_stored_first ? channel * points : channel];
    Number* to = &into[goes_first ? channel * points : channel];
    for (size_t point = 0; point < points; ++point)
      to[point * to_step] = static_cast<Number>(from[point * from_step] * scale + bias);
  }
}

// LBANN spreads its data store over the ranks, so its scripts ask for one whatever the size. Here each rank would come
// to hold all samples.
bool KeepsGroups(const ReaderSpec& spec, const ListedGroups& groups, const Packing& packing) {
  constexpr int64_t kShareOfMemory = 8, kBytesAroundPiece = 64;
  if (!spec.context.settings.keeps_in_memory) return false;
  const Hdf5Turn turn;
  const ListedGroups::Group first = groups.Open(0);
  int64_t bytes = 0;
  for (const auto* pieces : {&packing.samples, &packing.labels, &packing.responses}) {
    for (const Piece& piece : *pieces) bytes += first.Open(piece.key, piece.named_at).bytes() + kBytesAroundPiece;
  }
  if (bytes <= HostMemoryLeft() / kShareOfMemory / groups.list().size()) return true;
  spec.Notice(spec.At("sample_list"), absl::StrCat("these ", groups.list().size(), " samples of ", FormatBytes(bytes),
                                                   " stay in their files, as they are too many for the data store"));
  return false;
}

class PackedGroups final : public Dataset {
 public:
  PackedGroups(const ReaderSpec& spec, std::unique_ptr<const ListedGroups> groups, Packing packing, DataDims dims)
      : Dataset(std::move(dims)),
        groups_(std::move(groups)),
        packing_(std::move(packing)),
        store_(KeepsGroups(spec, *groups_, packing_)) {
    facts.sums["sample_list"] = groups_->list().sum();
    facts.has_doubles = facts.has_double_labels = spec.context.wants_doubles;
    facts.is_slow = true;
  }

  int64_t size() const override { return groups_->list().size(); }
  std::string NameOf(int64_t index) const override { return groups_->NameOf(index); }
  std::optional<Error> FaultInFile(int64_t index, bool /*in_responses*/, const std::string& predicate) const override {
    return groups_->Fault(index, predicate);
  }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override {
    const std::shared_ptr<const Stored> stored = store_.Get(index, [&] { return Load(index); });
    auto next = stored->begin();
    const auto fill = [&](const std::vector<Piece>& pieces, std::span<float> floats, std::span<double> doubles) {
      size_t offset = 0;
      for (const Piece& piece : pieces) {
        if (!floats.empty()) Unpack(piece, *next, floats.subspan(offset, *piece.size));
        if (!doubles.empty()) Unpack(piece, *next, doubles.subspan(offset, *piece.size));
        offset += *piece.size;
        ++next;
      }
    };
    fill(packing_.samples, into.samples, into.wide_samples);
    fill(packing_.labels, into.labels, into.wide_labels);
    fill(packing_.responses, into.responses, into.wide_responses);
  }

 private:
  using Stored = std::vector<StoredPiece>;

  std::shared_ptr<const Stored> Load(int64_t index) const {
    // Checking first as well keeps a file that was rewritten from passing for a damaged one.
    groups_->CheckUnchanged(index);
    const auto stored = std::make_shared<Stored>();
    const Hdf5Turn turn;
    const ListedGroups::Group group = groups_->Open(index);
    for (const auto* pieces : {&packing_.samples, &packing_.labels, &packing_.responses}) {
      for (const Piece& piece : *pieces) {
        const Hdf5Dataset dataset = group.Open(piece.key, piece.named_at);
        CheckedSize(dataset, piece, "the first sample's has");
        stored->push_back({&dataset.type(), std::vector<char>(dataset.bytes())});
        dataset.ReadAll(stored->back().entries.data());
      }
    }
    groups_->CheckUnchanged(index);
    return stored;
  }

  std::unique_ptr<const ListedGroups> groups_;
  Packing packing_;
  SampleStore<std::shared_ptr<const Stored>> store_;
};

}  // namespace

int64_t MeasurePieces(const ListedGroups& groups, std::span<Piece> pieces) {
  const Hdf5Turn turn;
  const ListedGroups::Group first = groups.Open(0);
  int64_t total = 0;
  for (Piece& piece : pieces) {
    const Hdf5Dataset dataset = first.Open(piece.key, piece.named_at);
    piece.size = CheckedSize(dataset, piece, "the schema calls for");
    piece.dims = dataset.dims();
    total += *piece.size;
    if (const auto shortfall = MemoryShortfall(total, sizeof(double))) throw dataset.Fault(*shortfall);
  }
  return total;
}

std::unique_ptr<Dataset> DatasetOfGroups(const ReaderSpec& spec, std::unique_ptr<const ListedGroups> groups,
                                         Packing packing, DataDims dims) {
  return std::make_unique<PackedGroups>(spec, std::move(groups), std::move(packing), std::move(dims));
}

}  // namespace weft::runtime
