#include "runtime/formats/npz.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <zip.h>

#include <mutex>
#include <utility>

#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/formats/open_file.h"

namespace weft::runtime {
namespace {

using ZipArchive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

ZipArchive OpenArchive(const DataFile& file) {
  ZipArchive archive(zip_open(file.path().c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive)
    throw file.Fault("is no .npz archive, or is cut short").Hint("the numpy reader reads a single .npy array");
  return archive;
}

// Each member opens its own archive handle, since libzip's are not thread-safe.
class ZipMember final : public Bytes {
 public:
  ZipMember(std::filesystem::path path, const zip_stat_t& status, std::string subject, const SourcePosition& named_at)
      : Bytes(std::move(subject), named_at), path_(std::move(path)), index_(status.index), size_(status.size) {}

  size_t size() const override { return size_; }

  std::string_view Read(size_t offset, size_t count, std::string& scratch) const override {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<zip_file_t> member = kept_ ? kept_ : Open();
    if (permit_) kept_ = member;
    scratch.resize(count);
    if (zip_fseek(member.get(), static_cast<zip_int64_t>(offset), SEEK_SET) != 0 ||
        std::cmp_not_equal(zip_fread(member.get(), scratch.data(), count), count))
      throw Damaged(member.get());
    return scratch;
  }

  // Only reading to the end verifies the checksum.
  std::string ReadAll() const {
    if (const auto shortfall = MemoryShortfall(static_cast<int64_t>(size_))) throw Fault(*shortfall);
    const std::shared_ptr<zip_file_t> member = Open();
    std::string content, block(size_t{1} << 20, '\0');
    content.reserve(size_);
    while (const zip_int64_t count = zip_fread(member.get(), block.data(), block.size())) {
      if (count < 0) throw Damaged(member.get());
      if (content.size() + count > size_) throw Fault("is damaged: it is longer than the archive says");
      content.append(block, 0, count);
    }
    return content;
  }

 private:
  std::shared_ptr<zip_file_t> Open() const {
    zip_t* const opened = zip_open(path_.c_str(), ZIP_RDONLY, nullptr);
    if (opened == nullptr) throw Fault("cannot be read: its archive no longer opens");
    const std::shared_ptr<zip_t> archive(opened, zip_discard);
    zip_file_t* const member = zip_fopen_index(opened, index_, 0);
    if (member == nullptr) throw Fault(absl::StrCat("cannot be read: ", zip_strerror(opened)));
    return {member, [archive](zip_file_t* done) { zip_fclose(done); }};
  }

  Error Damaged(zip_file_t* member) const { return Fault(absl::StrCat("is damaged: ", zip_file_strerror(member))); }

  std::filesystem::path path_;
  zip_uint64_t index_;
  size_t size_;
  PermitToStayOpen permit_;
  mutable std::shared_ptr<zip_file_t> kept_;
  mutable std::mutex mutex_;
};

void CheckZip(bool succeeded) {
  // The archive is built in memory, so a failure means that memory ran out.
  if (!succeeded) throw std::bad_alloc();
}

}  // namespace

bool HasNpzMember(const DataFile& file, const std::string& key) {
  return zip_name_locate(OpenArchive(file).get(), (key + ".npy").c_str(), 0) >= 0;
}

std::shared_ptr<const Array> OpenNpzMember(const DataFile& file, const std::string& key, const SourcePosition& at,
                                           int64_t most_held, const std::string& hint) {
  ZipArchive archive = OpenArchive(file);
  zip_stat_t status;
  if (zip_stat(archive.get(), (key + ".npy").c_str(), 0, &status) != 0) {
    std::vector<std::string> keys;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
      if (const char* name = zip_get_name(archive.get(), i, 0))
        keys.push_back(Quoted(std::string(absl::StripSuffix(name, ".npy"))));
    }
    throw file.Fault(absl::StrCat("has no array ", Quoted(key), ", only ", absl::StrJoin(keys, ", "))).Hint(hint);
  }
  const std::string subject = absl::StrCat("the array ", Quoted(key), " in ", file.Subject());
  const auto member = std::make_shared<ZipMember>(file.path(), status, subject, at);
  const bool streams = status.comp_method == ZIP_CM_STORE && std::cmp_greater(status.size, most_held);
  return OpenNpy(streams ? member : HoldBytes(member->ReadAll(), subject, at));
}

std::string Npz(const std::string& key, const Tensor& tensor, ir::DType dtype) {
  const std::string array = Npy(tensor, dtype);
  const std::shared_ptr<zip_source_t> buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  CheckZip(buffer != nullptr);
  zip_t* archive = zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr);
  CheckZip(archive != nullptr);
  zip_source_keep(buffer.get());  // Closing the archive gives up one reference.
  zip_source_t* member = zip_source_buffer(archive, array.data(), array.size(), 0);
  const bool is_added = member != nullptr && zip_file_add(archive, (key + ".npy").c_str(), member, 0) == 0;
  if (!is_added) zip_source_free(member);
  const bool is_closed =
      is_added && zip_set_file_compression(archive, 0, ZIP_CM_STORE, 0) == 0 && zip_close(archive) == 0;
  if (!is_closed) zip_discard(archive);

  zip_stat_t status;
  CheckZip(is_closed && zip_source_stat(buffer.get(), &status) == 0 && zip_source_open(buffer.get()) == 0);
  std::string bytes(status.size, '\0');
  CheckZip(zip_source_read(buffer.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return bytes;
}

}  // namespace weft::runtime
