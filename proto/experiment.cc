#include "weft/experiment.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "proto/document.h"
#include "proto/files.h"
#include "proto/override.h"
#include "proto/text_parser.h"

namespace weft {
namespace {

bool NamesBinaryFile(const std::filesystem::path& path) {
  return absl::StrContains(path.filename().string(), "protobin");
}

void CheckVersion(const lbann_data::LbannPB& root, const std::string& name) {
  if (root.weft_format_version() <= proto::kFormatVersion) return;
  throw Error({name}, absl::StrCat("the file has format version ", root.weft_format_version(),
                                   ", but this weft reads versions up to ", proto::kFormatVersion))
      .Hint("use a newer weft");
}

std::shared_ptr<proto::Document> ReadText(std::string_view text, const std::string& name) {
  auto document = std::make_shared<proto::Document>();
  document->sources.SetDefault({name});
  try {
    proto::ParseText(text, name, document->root, document->sources);
  } catch (const Error&) {
    // A field from a later version is no misspelling.
    proto::ParseTextLeniently(text, document->root);
    CheckVersion(document->root, name);
    throw;
  }
  CheckVersion(document->root, name);
  return document;
}

std::shared_ptr<proto::Document> ReadBinary(std::string_view bytes, const std::string& name) {
  auto document = std::make_shared<proto::Document>();
  document->sources.SetDefault({name});
  if (!document->root.ParseFromString(std::string(bytes))) {
    throw Error({name}, "the file is not a binary experiment, or it was cut short")
        .Hint("a file whose name contains \"protobin\" is read as binary");
  }
  CheckVersion(document->root, name);
  const size_t size = document->root.ByteSizeLong();
  document->root.DiscardUnknownFields();
  if (document->root.ByteSizeLong() != size) throw Error({name}, "the file holds fields that are not in weft's schema");
  return document;
}

}  // namespace

Experiment Experiment::Load(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  const std::string content = proto::ReadFile(path);
  const auto document = NamesBinaryFile(path) ? ReadBinary(content, path.string()) : ReadText(content, path.string());
  for (const std::string& assignment : overrides) proto::ApplyOverride(assignment, document->root, document->sources);
  return Experiment(document);
}

Experiment Experiment::FromText(std::string_view text, const std::string& name) {
  return Experiment(ReadText(text, name));
}

Experiment Experiment::FromBinary(std::string_view bytes, const std::string& name) {
  return Experiment(ReadBinary(bytes, name));
}

std::string Experiment::ToText() const {
  google::protobuf::TextFormat::Printer printer;
  printer.SetExpandAny(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintToString(document_->root, &text);
  return text;
}

std::string Experiment::ToBinary() const {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    document_->root.SerializeToCodedStream(&stream);
  }
  return bytes;
}

void Experiment::Save(const std::filesystem::path& path) const {
  proto::ReplaceFile(path, NamesBinaryFile(path) ? ToBinary() : ToText());
}

}  // namespace weft
