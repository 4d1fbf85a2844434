#include "proto/io/origins.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/text_format.h>

#include "base/check.h"
#include "base/counter_random.h"

namespace weft::proto {
namespace {

using google::protobuf::TextFormat;

// What follows the name of a message that has an origin. The root's stands on a line of its own.
constexpr absl::string_view kOpening = " {  # ", kRoot = "# Made at ";

std::string Heading(std::string_view rest) {
  return absl::StrCat("# Errors cite the lines in the comments, until this file is edited. Checksum: ",
                      absl::Hex(MixName(0, rest)), "\n");
}

std::string OriginText(const SourcePosition& origin) { return absl::Utf8SafeCEscape(origin.ToString()); }

// Notes a message's origin where it differs from that of the message around it.
class OriginPrinter final : public TextFormat::FastFieldValuePrinter {
 public:
  explicit OriginPrinter(const Document& document)
      : sources_(document.sources), open_({OriginText(sources_.Of(document.root))}) {}

  void PrintString(const std::string& text, TextFormat::BaseTextGenerator* out) const override {
    out->PrintString(absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""));
  }

  void PrintMessageStart(const Message& message, int, int, bool, TextFormat::BaseTextGenerator* out) const override {
    std::string origin = sources_.Knows(message) ? OriginText(sources_.Of(message)) : open_.back();
    out->PrintString(origin == open_.back() ? " {\n" : absl::StrCat(kOpening, origin, "\n"));
    open_.push_back(std::move(origin));
  }

  void PrintMessageEnd(const Message&, int, int, bool, TextFormat::BaseTextGenerator* out) const override {
    open_.pop_back();
    out->PrintLiteral("}\n");
  }

 private:
  const SourceMap& sources_;
  mutable std::vector<std::string> open_;
};

}  // namespace

SourcePosition ParseOrigin(absl::string_view text) {
  SourcePosition origin;
  const size_t colon = text.rfind(':');
  const bool has_line = colon != absl::string_view::npos && absl::SimpleAtoi(text.substr(colon + 1), &origin.line);
  absl::CUnescape(has_line ? text.substr(0, colon) : text, &origin.file);
  return origin;
}

std::string TextWithOrigins(const Document& document) {
  TextFormat::Printer printer;
  printer.SetExpandAny(true);
  printer.SetDefaultFieldValuePrinter(new OriginPrinter(document));  // The printer owns it.
  std::string text;
  Check(printer.PrintToString(document.root, &text), "an experiment cannot be printed");
  text.insert(0, absl::StrCat(kRoot, OriginText(document.sources.Of(document.root)), "\n"));
  return text.insert(0, Heading(text));
}

void ApplyOrigins(std::string_view text, SourceMap& sources) {
  const std::string_view rest = text.substr(text.find('\n') + 1);
  if (!rest.starts_with(std::string(kRoot)) || !text.starts_with(Heading(rest))) return;
  std::vector<SourcePosition> origins;
  std::vector<size_t> open = {0}, of_line = {0, 0};  // Indices of origins. Lines count from 1, the heading.
  for (const absl::string_view line : absl::StrSplit(absl::string_view(rest.data(), rest.size()), '\n')) {
    if (origins.empty()) origins.push_back(ParseOrigin(line.substr(kRoot.size())));
    // A field's name is followed by a colon, and a message's by a brace.
    const size_t mark = line.find_first_of(":{}");
    const char kind = mark == absl::string_view::npos ? ':' : line[mark];
    if (kind == '{' && mark > 0) {
      const bool has_origin = absl::StartsWith(line.substr(mark - 1), kOpening);
      if (has_origin) origins.push_back(ParseOrigin(line.substr(mark - 1 + kOpening.size())));
      open.push_back(has_origin ? origins.size() - 1 : open.back());
    }
    of_line.push_back(open.back());
    if (kind == '}' && open.size() > 1) open.pop_back();
  }
  sources.Translate([&](int line) { return origins[of_line.at(line)]; });
}

}  // namespace weft::proto
