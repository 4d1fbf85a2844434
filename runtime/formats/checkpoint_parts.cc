#include "runtime/formats/checkpoint_parts.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "base/block.h"
#include "base/dims.h"
#include "base/files.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/formats/matrices.h"

namespace weft::runtime {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartsIndex::Part, rank, start, size)             // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartsIndex::Tiling, whole, parts)                // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartsIndex::Entry, dims, is_transposed, tiling)  // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartsIndex, tilings, tensors, preprocessing)     // NOLINT

namespace {

// The entries that two blocks of one array share, as a block of the first.
Block SharedWithin(const Block& block, const Block& other) {
  Block shared = {block.size, {}, {}};
  for (size_t axis = 0; axis < block.size.size(); ++axis) {
    const int64_t begin = std::max(block.start[axis], other.start[axis]);
    const int64_t end = std::min(block.start[axis] + block.size[axis], other.start[axis] + other.size[axis]);
    shared.start.push_back(begin - block.start[axis]);
    shared.size.push_back(std::max<int64_t>(0, end - begin));
  }
  return shared;
}

std::optional<int64_t> CountOf(const std::vector<int64_t>& dims) {
  return std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; }) ? std::nullopt : CheckedProduct(dims);
}

bool FillsWhole(const PartsIndex::Tiling& tiling) {
  int64_t left = CountOf(tiling.whole).value_or(-1);
  for (const auto& [rank, start, size] : tiling.parts) {
    if (left < 0 || start.size() != tiling.whole.size() || size.size() != start.size()) return false;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      if (start[axis] < 0 || size[axis] < 0 || size[axis] > tiling.whole[axis] - start[axis]) return false;
    }
    left -= *CheckedProduct(size);
  }
  return left == 0;
}

}  // namespace

// Names are escaped, since JSON holds only UTF-8.
void PartsIndex::Add(const std::string& name, std::vector<int64_t> dims, bool is_transposed, Tiling tiling) {
  const auto place = static_cast<size_t>(std::ranges::find(tilings, tiling) - tilings.begin());
  if (place == tilings.size()) tilings.push_back(std::move(tiling));
  tensors[absl::CEscape(name)] = {std::move(dims), is_transposed, place};
}

std::string PartsIndex::ToText() const { return nlohmann::json(*this).dump() + "\n"; }

CheckpointParts::CheckpointParts(std::filesystem::path directory) : directory_(std::move(directory)) {
  try {
    index_ = nlohmann::json::parse(ReadFile(directory_ / kPartsIndexFile)).get<PartsIndex>();
  } catch (const nlohmann::json::exception& exception) {
    throw Damage(absl::StrCat(kPartsIndexFile, " is malformed: ", exception.what()));
  }
  const auto fits = [&](const auto& named) {
    const PartsIndex::Entry& entry = named.second;
    return entry.tiling < index_.tilings.size() && CountOf(entry.dims) == CountOf(index_.tilings[entry.tiling].whole) &&
           (!entry.is_transposed || entry.dims.size() == 2);
  };
  if (!std::ranges::all_of(index_.tilings, FillsWhole) || !std::ranges::all_of(index_.tensors, fits))
    throw Damage(absl::StrCat("the blocks in ", kPartsIndexFile, " do not make up their tensors"));
}

Error CheckpointParts::Damage(const std::string& predicate) const {
  return Error({}, absl::StrCat("the checkpoint ", Quoted(directory_), " is damaged: ", predicate));
}

const PartsIndex::Entry* CheckpointParts::Find(const std::string& name) const {
  const auto found = index_.tensors.find(absl::CEscape(name));
  return found == index_.tensors.end() ? nullptr : &found->second;
}

std::vector<double> CheckpointParts::ReadBlock(const std::string& name, const Block& wanted) {
  const auto& [whole, parts] = index_.tilings[Find(name)->tiling];
  if (const auto shortfall = MemoryShortfall(EntryCount(wanted), sizeof(double)))
    throw Error({},
                absl::StrCat("the tensor ", Quoted(name), " of the checkpoint ", Quoted(directory_), " ", *shortfall));
  std::vector<double> values(EntryCount(wanted)), shared;
  if (wanted.whole != whole) {
    TakeBlock(wanted, ReadBlock(name, WholeBlock(whole)).data(), values.data());
    return values;
  }
  for (const auto& [rank, start, size] : parts) {
    const Block held = {whole, start, size}, in_held = SharedWithin(held, wanted);
    if (EntryCount(in_held) == 0) continue;
    const std::optional<Tensor> part = SafetensorsFile(directory_ / PartFileOf(rank)).Read(name);
    if (!part || part->dims != size) throw Damage(absl::StrCat(PartFileOf(rank), " lacks its block of ", Quoted(name)));
    shared.resize(EntryCount(in_held));
    TakeBlock(in_held, part->values.data(), shared.data());
    PutBlock(SharedWithin(wanted, held), shared.data(), values.data());
  }
  return values;
}

std::optional<Tensor> CheckpointParts::Read(const std::string& name) {
  const PartsIndex::Entry* entry = Find(name);
  if (entry == nullptr) return std::nullopt;
  return Tensor{entry->dims, ReadBlock(name, WholeBlock(index_.tilings[entry->tiling].whole))};
}

WeightsSet CheckpointParts::ReadWeights() {
  WeightsSet weights = {{}, index_.preprocessing};
  for (const auto& [key, entry] : index_.tensors) {
    std::string name;
    if (!absl::CUnescape(key, &name) || !name.starts_with(kWeightsInParts) || Find(name) == nullptr) continue;
    Tensor& tensor = weights.tensors[name.substr(kWeightsInParts.size())] = *Read(name);
    if (entry.is_transposed)
      tensor = {{tensor.dims[1], tensor.dims[0]}, Transposed(tensor.values, tensor.dims[0], tensor.dims[1])};
  }
  return weights;
}

}  // namespace weft::runtime
