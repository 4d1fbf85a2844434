// The arrays "data", "labels" and "responses" of a .npz archive.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <zip.h>

#include <mutex>

#include "proto/spelling.h"
#include "runtime/data/data_file.h"
#include "runtime/data/host_memory.h"
#include "runtime/data/npy.h"

namespace weft::runtime {
namespace {

using ZipArchive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

ZipArchive OpenArchive(const DataFile& file) {
  ZipArchive archive(zip_open(file.path().c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive)
    throw file.Fault("is no .npz archive, or is cut short").Hint("the numpy reader reads a single .npy array");
  return archive;
}

// With an archive of its own, since libzip's are not for several threads.
class ZipMember final : public Bytes {
 public:
  ZipMember(ZipArchive archive, const zip_stat_t& status, std::string subject, const SourcePosition& named_at)
      : Bytes(std::move(subject), named_at),
        archive_(std::move(archive)),
        member_(zip_fopen_index(archive_.get(), status.index, 0), zip_fclose),
        size_(status.size) {
    if (!member_) throw Fault(absl::StrCat("cannot be read: ", zip_strerror(archive_.get())));
  }

  size_t size() const override { return size_; }

  std::string_view Read(size_t offset, size_t count, std::string& scratch) const override {
    const std::scoped_lock lock(mutex_);
    scratch.resize(count);
    if (zip_fseek(member_.get(), static_cast<zip_int64_t>(offset), SEEK_SET) != 0 ||
        std::cmp_not_equal(zip_fread(member_.get(), scratch.data(), count), count))
      throw Damaged();
    return scratch;
  }

  // Only reading to the end verifies the checksum.
  std::string ReadAll() const {
    if (const auto shortfall = MemoryShortfall(static_cast<int64_t>(size_))) throw Fault(*shortfall);
    std::string content, block(size_t{1} << 20, '\0');
    content.reserve(size_);
    while (const zip_int64_t count = zip_fread(member_.get(), block.data(), block.size())) {
      if (count < 0) throw Damaged();
      if (content.size() + count > size_) throw Fault("is damaged: it is longer than the archive says");
      content.append(block, 0, count);
    }
    return content;
  }

 private:
  Error Damaged() const { return Fault(absl::StrCat("is damaged: ", zip_file_strerror(member_.get()))); }

  ZipArchive archive_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member_;
  size_t size_;
  mutable std::mutex mutex_;
};

Columns OpenMember(const ReaderSpec& spec, const DataFile& file, const std::string& key) {
  ZipArchive archive = OpenArchive(file);
  zip_stat_t status;
  if (zip_stat(archive.get(), (key + ".npy").c_str(), 0, &status) != 0) {
    std::vector<std::string> keys;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
      if (const char* name = zip_get_name(archive.get(), i, 0))
        keys.push_back(proto::Quoted(std::string(absl::StripSuffix(name, ".npy"))));
    }
    throw file.Fault(absl::StrCat("has no array ", proto::Quoted(key), ", only ", absl::StrJoin(keys, ", ")))
        .Hint(key == "data" ? "" : "if there is none, set disable_" + key);
  }
  const std::string subject = absl::StrCat("the array ", proto::Quoted(key), " in ", file.Subject());
  const SourcePosition at = spec.At("data_filename");
  const auto member = std::make_shared<ZipMember>(std::move(archive), status, subject, at);
  const bool streams =
      status.comp_method == ZIP_CM_STORE && status.size > kLargestAlwaysHeld && !spec.context.settings.keeps_in_memory;
  return Columns::All(OpenNpy(streams ? member : HoldBytes(member->ReadAll(), subject, at)));
}

}  // namespace

std::unique_ptr<Dataset> OpenNpz(const ReaderSpec& spec) {
  const DataFile file(spec.DataPath(), spec.At("data_filename"));
  const auto target = [&](const char* key, bool is_disabled) {
    return is_disabled || !spec.context.wants_targets ? Columns() : OpenMember(spec, file, key);
  };
  const Columns samples = OpenMember(spec, file, "data"), labels = target("labels", spec.params.disable_labels());
  return DatasetOfArrays(spec, samples, labels, target("responses", spec.params.disable_responses()));
}

}  // namespace weft::runtime
