#include "runtime/formats/bytes.h"

#include <utility>

#include "runtime/formats/data_file.h"
#include "runtime/formats/open_file.h"

namespace weft::runtime {
namespace {

class BytesInMemory final : public Bytes {
 public:
  BytesInMemory(std::string subject, const SourcePosition& named_at, std::string content)
      : Bytes(std::move(subject), named_at), content_(std::move(content)) {}

  size_t size() const override { return content_.size(); }
  std::string_view Read(size_t offset, size_t count, std::string& /*scratch*/) const override {
    return std::string_view(content_).substr(offset, count);
  }
  std::optional<std::string_view> Held() const override { return content_; }

 private:
  std::string content_;
};

class BytesInFile final : public Bytes {
 public:
  BytesInFile(const DataFile& file, const SourcePosition& named_at)
      : Bytes(file.Subject(), named_at), file_(file.path(), named_at), size_(file.size_on_disk()) {}

  size_t size() const override { return size_; }
  std::string_view Read(size_t offset, size_t count, std::string& scratch) const override {
    scratch.resize(count);
    file_.Read(offset, scratch);
    return scratch;
  }

 private:
  OpenFile file_;
  size_t size_;
};

}  // namespace

std::shared_ptr<const Bytes> Bytes::Hold() const {
  std::string content;
  if (const std::string_view all = Read(0, size(), content); content.empty()) content = all;
  return HoldBytes(std::move(content), subject_, named_at_);
}

std::shared_ptr<const Bytes> OpenBytes(const std::filesystem::path& path, const SourcePosition& named_at,
                                       int64_t most_held) {
  DataFile file(path, named_at);
  if (std::cmp_greater(file.size_on_disk(), most_held) && !file.IsCompressed())
    return std::make_shared<BytesInFile>(file, named_at);
  return HoldBytes(file.ReadRest(), file.Subject(), named_at);
}

std::shared_ptr<const Bytes> HoldBytes(std::string content, std::string subject, const SourcePosition& named_at) {
  return std::make_shared<BytesInMemory>(std::move(subject), named_at, std::move(content));
}

}  // namespace weft::runtime
