#include "runtime/data/smiles/molecule_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <cstring>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

constexpr int64_t kBytesPerOffset = sizeof(int64_t) + sizeof(uint16_t);

bool EndsMolecule(char c) { return c == ',' || absl::ascii_isspace(c); }

struct OffsetsOfFile {
  std::string path;
  int64_t count;
  SourcePosition named_at;
};

// The list and the metadata may spell one path in two ways.
std::string ComparablePath(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).lexically_normal();
}

std::map<std::string, OffsetsOfFile> ReadMetadataFile(const ReaderSpec& spec) {
  if (spec.params.metadata_filename().empty()) throw spec.Needs("metadata_filename");
  const std::filesystem::path start = spec.params.sample_list_workdir();
  std::map<std::string, OffsetsOfFile> files;
  for (TextLines lines(spec.params.metadata_filename(), spec.At("metadata_filename")); lines.Next();) {
    std::string_view words = lines.line();
    if (words.starts_with('#')) continue;
    const std::optional<int64_t> count = ParseCount(TakeWord(words));
    const std::string_view text = TakeWord(words), offsets = TakeWord(words);
    if (!count || offsets.empty() || (!words.empty() && !words.starts_with('#')))
      throw lines.Fault(
          "a line needs a number of molecules, their file and the file of their offsets, but this one has " +
          Excerpt(lines.line()));
    const OffsetsOfFile own = {start / offsets, *count, lines.position()};
    const OffsetsOfFile& first = files.try_emplace(ComparablePath(start / text), own).first->second;
    if (first.path != own.path || first.count != own.count)
      throw lines.Fault(
          absl::StrCat("line ", first.named_at.line, " gives ", Quoted(std::string(text)), " other offsets"));
  }
  return files;
}

}  // namespace

MoleculeFile::MoleculeFile(const std::string& path, const std::string& offsets_path, int64_t size,
                           SourcePosition named_at)
    : text_(path, named_at), offsets_(offsets_path, named_at), size_(size), named_at_(std::move(named_at)) {
  if (offsets_.size() % kBytesPerOffset == 0 && offsets_.size() / kBytesPerOffset == size) return;
  throw Error(named_at_,
              absl::StrCat("the line announces ", Counted(size, "molecule"), ", but ", Quoted(offsets_path), " has ",
                           Counted(offsets_.size(), "byte"), ", and needs ", kBytesPerOffset, " for each"));
}

std::string MoleculeFile::Read(int64_t id) const {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const auto misfit = [&](const char* why) {
    return Error(named_at_, absl::StrCat("molecule ", id, " of ", Quoted(text_.path()), ", as ",
                                         Quoted(offsets_.path()), " places it, ", why))
        .Hint("the file must be plain ASCII or UTF-8, and needs new offsets after any change, even of its line ends");
  };
  std::array<char, kBytesPerOffset> record{};
  offsets_.Read(id * kBytesPerOffset, record);
  offsets_.CheckUnchanged();
  int64_t offset = 0;
  uint16_t length = 0;
  std::memcpy(&offset, record.data(), sizeof offset);
  std::memcpy(&length, record.data() + sizeof offset, sizeof length);
  if (offset < 0 || offset > text_.size() - length) throw misfit("lies outside the file");

  // What comes before and after it shows whether the offsets belong to this text.
  const int64_t lead = std::min(offset, std::ssize(kByteOrderMark));
  std::string around(std::min(lead + length + 1, text_.size() - offset + lead), '\0');
  text_.Read(offset - lead, around);
  text_.CheckUnchanged();
  const bool follows_mark = offset == lead && around.starts_with(kByteOrderMark) && lead == std::ssize(kByteOrderMark);
  if (lead > 0 && around[lead - 1] != '\n' && around[lead - 1] != '\r' && !follows_mark)
    throw misfit("does not start a line");
  if (std::ssize(around) > lead + length && !EndsMolecule(around.back()))
    throw misfit("is not followed by a blank or a comma");
  std::string_view line = std::string_view(around).substr(lead, length);
  if (offset == 0 && line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::string_view molecule(line.begin(), std::ranges::find_if(line, EndsMolecule));
  if (molecule.empty()) throw misfit("is empty");
  if (molecule.find('\0') != std::string_view::npos) throw misfit("is not text");
  return std::string(molecule);
}

std::vector<std::unique_ptr<const MoleculeFile>> OpenMoleculeFiles(const ReaderSpec& spec, const SampleList& list) {
  const std::map<std::string, OffsetsOfFile> known = ReadMetadataFile(spec);
  std::vector<std::unique_ptr<const MoleculeFile>> files;
  for (const SampleList::File& file : list.files()) {
    const std::string path = list.PathOf(file);
    const auto found = known.find(ComparablePath(path));
    if (found == known.end()) {
      throw Error(list.PositionOf(file), absl::StrCat("the metadata file ", Quoted(spec.params.metadata_filename()),
                                                      " has no line for ", Quoted(path)));
    }
    const auto& [offsets, count, named_at] = found->second;
    files.push_back(std::make_unique<MoleculeFile>(path, offsets, count, named_at));
  }
  return files;
}

}  // namespace weft::runtime
