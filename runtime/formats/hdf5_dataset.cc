#include "runtime/formats/hdf5_dataset.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "base/dims.h"
#include "base/spelling.h"

namespace weft::runtime {
namespace {

// Looks for a virtual dataset's source file in the places where HDF5 searches.
bool HasSource(std::filesystem::path file, const std::string& key, const std::filesystem::path& beside) {
  std::vector<std::filesystem::path> places = {file};
  if (file.is_absolute()) places.push_back(file = file.filename());
  places.push_back(beside / file);
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  for (const auto prefix : absl::StrSplit(prefixes == nullptr ? "" : prefixes, ':', absl::SkipEmpty()))
    places.push_back(absl::StrReplaceAll(prefix, {{"${ORIGIN}", (beside / ".").string()}}) / file);
  return std::ranges::any_of(places, [&](const std::filesystem::path& place) {
    const Hdf5Id source(OpenHdf5File(place));
    return source >= 0 && Hdf5Id(H5Dopen2(source, key.c_str(), H5P_DEFAULT)) >= 0;
  });
}

}  // namespace

Hdf5Dataset::Hdf5Dataset(std::shared_ptr<const Hdf5File> file, const std::string& key, SourcePosition named_at)
    : subject_(absl::StrCat("the dataset ", Quoted(key), " in the data file ", Quoted(file->path()))),
      named_at_(std::move(named_at)),
      file_(std::move(file)),
      dataset_(H5Dopen2(file_->id(), key.c_str(), H5P_DEFAULT)) {
  if (dataset_ < 0) throw WhyNotOpen(key);
  CheckVirtualSources(file_->path());
  SettleType();
  const Hdf5Id space(H5Dget_space(dataset_)), creation(H5Dget_create_plist(dataset_));
  std::vector<hsize_t> sizes(std::max(0, H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  dims_.assign(sizes.begin(), sizes.end());
  if (H5Sget_simple_extent_type(space) == H5S_NULL) throw Fault("holds no values");
  if (std::ranges::any_of(dims_, [](int64_t dim) { return dim < 0; }) || !CheckedProduct(dims_))
    throw Fault("has impossible dims");
  CheckStorage(space, creation);
  if (dims_.empty()) return;
  // The sources of a virtual dataset may have any chunks.
  constexpr int64_t kRowsOfVirtualChunk = 4096;
  if (H5Pget_layout(creation) == H5D_VIRTUAL) rows_per_chunk_ = kRowsOfVirtualChunk;
  if (H5Pget_layout(creation) == H5D_CHUNKED &&
      H5Pget_chunk(creation, static_cast<int>(sizes.size()), sizes.data()) > 0)
    rows_per_chunk_ = static_cast<int64_t>(sizes[0]);
}

// Throws for unwritten data, which HDF5 would silently read as zeros, unless the dataset sets its own fill value.
void Hdf5Dataset::CheckStorage(hid_t space, hid_t creation) const {
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 64> name{};
    if (H5Zfilter_avail(H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size(), name.data(), nullptr)) > 0)
      continue;
    throw Fault(absl::StrCat("is compressed with ", Quoted(name.data()), ", for which HDF5 has no plugin"))
        .Hint("store it with gzip, or name the plugin's folder in HDF5_PLUGIN_PATH");
  }
  H5D_fill_value_t fill{};
  H5Pfill_value_defined(creation, &fill);
  if (fill == H5D_FILL_VALUE_USER_DEFINED || bytes() == 0) return;
  bool is_whole = H5Pget_layout(creation) != H5D_CONTIGUOUS || H5Dget_storage_size(dataset_) > 0;
  if (H5Pget_layout(creation) == H5D_CHUNKED) {
    std::vector<hsize_t> chunk(dims_.size());
    H5Pget_chunk(creation, static_cast<int>(chunk.size()), chunk.data());
    hsize_t needed = 1, written = 0;
    for (size_t i = 0; i < chunk.size(); ++i) needed *= (dims_[i] + chunk[i] - 1) / chunk[i];
    is_whole = H5Dget_num_chunks(dataset_, space, &written) < 0 || written >= needed;
  }
  if (!is_whole) throw Fault("has parts that were never written").Hint("if they are meant, give it a fillvalue");
}

void Hdf5Dataset::SettleType() {
  const Hdf5Id stored(H5Dget_type(dataset_));
  const H5T_class_t kind = H5Tget_class(stored);
  // h5py stores booleans as an enumeration.
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) throw Fault("holds neither integers nor floats");
  const size_t size = H5Tget_size(stored);
  const bool is_unsigned = kind == H5T_INTEGER && H5Tget_sign(stored) == H5T_SGN_NONE;
  using Choice = std::pair<const char*, hid_t>;
  Choice choice = {"f8", H5T_NATIVE_DOUBLE};
  if (kind != H5T_INTEGER && size <= sizeof(float)) choice = {"f4", H5T_NATIVE_FLOAT};
  if (kind == H5T_INTEGER && size == 1)
    choice = is_unsigned ? Choice{"u1", H5T_NATIVE_UINT8} : Choice{"i1", H5T_NATIVE_INT8};
  if (kind == H5T_INTEGER && size == 2)
    choice = is_unsigned ? Choice{"u2", H5T_NATIVE_UINT16} : Choice{"i2", H5T_NATIVE_INT16};
  if (kind == H5T_INTEGER && size == 4 && !is_unsigned) choice = {"i4", H5T_NATIVE_INT32};
  type_ = EntryType::Of(choice.first);
  native_type_ = choice.second;
}

int64_t Hdf5Dataset::bytes() const { return *CheckedProduct(dims_) * static_cast<int64_t>(type_->size); }

void Hdf5Dataset::ReadRows(int64_t first, int64_t count, char* into) const {
  std::vector<int64_t> start(dims_.size()), size = dims_;
  start[0] = first;
  size[0] = count;
  ReadBox(start, size, into);
}

void Hdf5Dataset::ReadBox(const std::vector<int64_t>& start, const std::vector<int64_t>& size, char* into) const {
  const Hdf5Turn turn;
  const Hdf5Id space(H5Dget_space(dataset_));
  const std::vector<hsize_t> starts(start.begin(), start.end()), sizes(size.begin(), size.end());
  H5Sselect_hyperslab(space, H5S_SELECT_SET, starts.data(), nullptr, sizes.data(), nullptr);
  Read(Hdf5Id(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr)), space, into);
}

void Hdf5Dataset::Read(hid_t in_memory, hid_t in_file, char* into) const {
  const Hdf5Turn turn;
  if (H5Dread(dataset_, native_type_, in_memory, in_file, H5P_DEFAULT, into) < 0)
    throw Fault("cannot be read: it is damaged");
}

Error Hdf5Dataset::WhyNotOpen(const std::string& key) const {
  if (H5Lexists(file_->id(), key.c_str(), H5P_DEFAULT) <= 0)
    return Fault("does not exist").Hint(file_->SuggestKey(key));
  if (const Hdf5Id group(H5Gopen2(file_->id(), key.c_str(), H5P_DEFAULT)); group >= 0) return Fault("is a group");
  return Fault(
             absl::StrCat("cannot be opened: it is a link that leads nowhere, is damaged, or needs a newer HDF5 than ",
                          H5_VERS_MAJOR, ".", H5_VERS_MINOR))
      .Hint("h5py writes for older libraries unless it is given libver=\"latest\"");
}

// Throws if a source file is missing, which HDF5 would silently read as zeros.
void Hdf5Dataset::CheckVirtualSources(const std::filesystem::path& path) const {
  const Hdf5Id creation(H5Dget_create_plist(dataset_));
  size_t count = 0;
  if (H5Pget_layout(creation) != H5D_VIRTUAL || H5Pget_virtual_count(creation, &count) < 0) return;
  for (size_t i = 0; i < count; ++i) {
    const auto text_of = [&](auto get) {
      std::string text(get(creation, i, nullptr, 0), '\0');
      get(creation, i, text.data(), text.size() + 1);
      return text;
    };
    const std::string name = text_of(H5Pget_virtual_filename), key = text_of(H5Pget_virtual_dsetname);
    if (absl::StrContains(name + key, '%')) continue;  // A pattern stands for as many sources as there are.
    if (!HasSource(name == "." ? path : std::filesystem::path(name), key, path.parent_path()))
      throw Fault(absl::StrCat("is virtual, and its source ", Quoted(key), " in ", Quoted(name), " is missing"));
  }
}

}  // namespace weft::runtime
