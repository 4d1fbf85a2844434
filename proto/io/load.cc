#include "proto/io/load.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

#include "base/files.h"
#include "base/unicode.h"
#include "proto/dialects/upgrade.h"
#include "proto/io/origins.h"
#include "proto/io/text_parser.h"
#include "proto/limits.h"
#include "proto/reflection.h"
#include "proto/text/typography.h"

namespace weft::proto {
namespace {

// LBANN looks for "protobin" anywhere in the path. Here a match in a folder's name counts only if the file is not text.
bool IsBinary(const std::filesystem::path& path, std::string_view content) {
  const auto is_binary = [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); };
  return NamesBinaryFile(path) ||
         (absl::StrContains(path.string(), "protobin") && std::ranges::any_of(content, is_binary));
}

void CheckVersion(const lbann_data::LbannPB& root, const std::string& name) {
  if (root.weft_format_version() <= kFormatVersion) return;
  throw Error({name}, absl::StrCat("the file has format version ", root.weft_format_version(),
                                   ", but this weft reads versions up to ", kFormatVersion))
      .Hint("use a newer weft");
}

void RefuseUnknownFields(const Message& message, const std::string& name) {
  if (const auto& unknown = message.GetReflection()->GetUnknownFields(message); !unknown.empty()) {
    throw Error({name}, absl::StrCat("the file holds fields that are not in weft's schema, such as number ",
                                     unknown.field(0).number(), " of ", message.GetDescriptor()->name()))
        .Hint("binary files need the field numbers of LBANN v0.104; have an older front-end write prototext");
  }
  for (const Field* field : SetFields(message)) {
    if (field->message_type() == nullptr) continue;
    for (int i = 0; i < ValueCount(message, *field); ++i) RefuseUnknownFields(Child(message, *field, i), name);
  }
}

// In "data\train.csv", the parser takes "\t" for a tab.
void RefuseEscapesInPaths(const Message& message, const SourceMap& sources) {
  for (const Field* field : SetFields(message)) {
    const std::string name(field->name());
    for (int i = 0; field->message_type() != nullptr && name != "layer" && i < ValueCount(message, *field); ++i)
      RefuseEscapesInPaths(Child(message, *field, i), sources);
    const auto names = [&](const char* word) { return absl::StrContains(name, word); };
    if (field->type() != Field::TYPE_STRING || field->is_repeated() || name == "dirs" ||
        std::ranges::none_of(std::array{"dir", "file", "path", "prefix", "basename"}, names) ||
        std::ranges::none_of(message.GetReflection()->GetString(message, field), absl::ascii_iscntrl))
      continue;
    throw Error(sources.Of(message, name), "a backslash in " + name + " begins an escape, such as \\t for a tab")
        .Hint("in a path, write / or two backslashes");
  }
}

std::shared_ptr<Document> Parse(std::string_view text, const std::string& name, const Upgrade& upgrade) {
  auto document = std::make_shared<Document>();
  document->sources.SetDefault({name});
  try {
    ParseText(text, name, document->root, document->sources, upgrade.edited ? &*upgrade.edited : nullptr);
  } catch (const Error&) {
    // Check the format version first, so that a field of a newer format is not reported as a typo.
    ParseTextLeniently(text, document->root);
    CheckVersion(document->root, name);
    throw;
  }
  CheckVersion(document->root, name);
  RefuseEscapesInPaths(document->root, document->sources);
  document->notices = upgrade.notices;
  document->trainer_size = upgrade.trainer_size;
  return document;
}

std::string AsPrototext(std::string saved) { return WithPlainPunctuation(DecodeText(std::move(saved))); }

std::shared_ptr<Document> ReadOne(const std::filesystem::path& path) {
  const std::string content = ReadFile(path, kLargestExperimentFile);
  return IsBinary(path, content) ? ReadBinary(content, path.string()) : ReadText(content, path.string());
}

struct Piece {
  const Message* message;
  const SourceMap* sources;
};

// Gives each part of `merged` the position that it has in the piece that it came from.
void CopyPositions(const std::vector<Piece>& pieces, const Message& merged, SourceMap& sources) {
  for (const Field* field : SetFields(merged)) {
    const std::string name(field->name());
    std::vector<Piece> parts;  // Of a single message, which several pieces may have filled.
    int index = 0;
    for (const auto& [message, known] : pieces) {
      if (!field->is_repeated() && !message->GetReflection()->HasField(*message, field)) continue;
      for (int i = 0; i < ValueCount(*message, *field) && (index == 0 || !IsBulkData(*field)); ++i) {
        const SourcePosition position = known->Of(*message, name, i);
        sources.RecordField(merged, field->number(), index, position);
        if (field->message_type() != nullptr) {
          const Piece part = {&Child(*message, *field, i), known};
          sources.Record(Child(merged, *field, index), position);
          if (field->is_repeated()) CopyPositions({part}, Child(merged, *field, index), sources);
          if (!field->is_repeated()) parts.push_back(part);
        }
        if (field->is_repeated()) ++index;
      }
    }
    if (!parts.empty()) CopyPositions(parts, Child(merged, *field), sources);
  }
}

void DropReplacedReaders(lbann_data::LbannPB& earlier, const lbann_data::LbannPB& later) {
  for (int i = earlier.data_reader().reader_size(); i-- > 0;) {
    const std::string& role = earlier.data_reader().reader(i).role();
    if (std::ranges::count(later.data_reader().reader(), role, &lbann_data::Reader::role) == 0) continue;
    earlier.mutable_data_reader()->mutable_reader()->DeleteSubrange(i, 1);
  }
}

}  // namespace

bool NamesBinaryFile(const std::filesystem::path& path) {
  return absl::StrContains(path.filename().string(), "protobin");
}

std::shared_ptr<Document> ReadText(std::string_view saved, const std::string& name) {
  const std::string text = AsPrototext(std::string(saved));
  const Upgrade upgrade = UpgradeText(text, name);
  if (upgrade.mixture) throw Error(*upgrade.mixture);
  std::shared_ptr<Document> document = Parse(text, name, upgrade);
  ApplyOrigins(saved, document->sources);
  return document;
}

std::shared_ptr<Document> ReadBinary(std::string_view bytes, const std::string& name) {
  auto document = std::make_shared<Document>();
  document->sources.SetDefault({name});
  if (!document->root.ParseFromString(std::string(bytes))) {
    throw Error({name}, "the file is not a binary experiment, or it was cut short")
        .Hint("a file whose name contains \"protobin\" is read as binary");
  }
  CheckVersion(document->root, name);
  RefuseUnknownFields(document->root, name);
  return document;
}

std::shared_ptr<Document> ReadFiles(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::shared_ptr<Document>> documents;
  for (const std::filesystem::path& path : paths) {
    std::shared_ptr<Document> document = ReadOne(path);
    for (const auto& earlier : documents) DropReplacedReaders(earlier->root, document->root);
    documents.push_back(std::move(document));
  }
  auto merged = paths.size() == 1 ? documents[0] : std::make_shared<Document>();
  merged->files = paths;
  if (paths.size() == 1) return merged;
  merged->sources.SetDefault({paths.at(0).string()});
  std::vector<Piece> pieces;
  for (const auto& document : documents) {
    merged->root.MergeFrom(document->root);
    std::ranges::copy(document->notices, std::back_inserter(merged->notices));
    if (document->trainer_size) merged->trainer_size = document->trainer_size;
    pieces.push_back({&document->root, &document->sources});
  }
  CopyPositions(pieces, merged->root, merged->sources);
  return merged;
}

UpgradedFile UpgradeFile(const std::filesystem::path& path) {
  const std::string saved = ReadFile(path, kLargestExperimentFile);
  if (IsBinary(path, saved)) return {ReadBinary(saved, path.string()), std::nullopt, false};
  const std::string content = AsPrototext(saved);
  const Upgrade upgrade = UpgradeText(content, path.string());
  return {Parse(content, path.string(), upgrade), upgrade.edited ? upgrade.edited->text : content,
          upgrade.edited.has_value()};
}

}  // namespace weft::proto
