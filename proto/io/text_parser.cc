#include "proto/io/text_parser.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <tuple>

#include "base/spelling.h"
#include "proto/dialects/old_fields.h"
#include "proto/text/editor.h"

namespace weft::proto {
namespace {

namespace protobuf = google::protobuf;
using protobuf::TextFormat;

struct FirstProblem : protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int at_line, int at_column, absl::string_view text) override {
#else
  void AddError(int at_line, int at_column, const std::string& text) override {
#endif
    if (!message.empty()) return;
    line = at_line;
    column = at_column;
    message = std::string(text);
  }

  int line = 0, column = 0;  // From 0.
  std::string message;
};

class Parser {
 public:
  Parser() {
    parser_.RecordErrorsTo(&problem_);
    parser_.SetRecursionLimit(kDeepestNesting);
  }

  TextFormat::Parser* operator->() { return &parser_; }
  const FirstProblem& problem() const { return problem_; }

 private:
  FirstProblem problem_;
  TextFormat::Parser parser_;
};

// The user's text, and what was parsed in its place.
struct Source {
  std::string_view text;
  const std::string& file;
  const EditedText* upgraded;

  // Maps a line of the parsed text to the user's line. Both count from 0.
  int LineOf(int parsed_line) const {
    if (upgraded == nullptr) return parsed_line;
    const std::vector<int>& lines = upgraded->original_lines;
    return lines[std::min<size_t>(parsed_line, lines.size() - 1)] - 1;
  }
};

void RecordLines(const Message& message, const TextFormat::ParseInfoTree& tree, const Source& source,
                 SourceMap& sources) {
  for (const Field* field : SetFields(message)) {
    for (int i = 0; i < (IsBulkData(*field) ? 1 : ValueCount(message, *field)); ++i) {
      const int index = field->is_repeated() ? i : -1;
      // A list in brackets has one location for all its values.
      const int line = tree.GetLocation(field, index).line;
      const SourcePosition position = line >= 0 ? SourcePosition{source.file, source.LineOf(line) + 1}
                                                : sources.Of(message, std::string(field->name()));
      sources.RecordField(message, field->number(), i, position);
      if (field->message_type() == nullptr) continue;
      const Message& child = Child(message, *field, i);
      sources.Record(child, position);
      if (const auto* nested = tree.GetTreeForNested(field, index)) RecordLines(child, *nested, source, sources);
    }
  }
}

std::vector<std::string> EnumValuesOfFieldsNamed(const std::string& name, const protobuf::Descriptor& root) {
  std::vector<std::string> values;
  std::vector<const protobuf::Descriptor*> types = {&root};
  for (size_t next = 0; next < types.size(); ++next) {
    for (int i = 0; i < types[next]->field_count(); ++i) {
      const Field& field = *types[next]->field(i);
      if (field.message_type() != nullptr && std::ranges::count(types, field.message_type()) == 0) {
        types.push_back(field.message_type());
      }
      if (field.name() != name || field.enum_type() == nullptr || !values.empty()) continue;
      for (int v = 0; v < field.enum_type()->value_count(); ++v)
        values.emplace_back(field.enum_type()->value(v)->name());
    }
  }
  return values;
}

struct Explanation {
  std::string cause;
  std::string hint{};
  std::string culprit{};  // The word at fault, if the message names one.
};

// Protocol Buffers reports problems as English sentences only, with the names in quotes.
Explanation Explain(const std::string& message, const protobuf::Descriptor& root, bool is_old_dialect = false) {
  const std::vector<std::string> parts = absl::StrSplit(message, '"');
  if (parts.size() >= 4 && absl::StrContains(parts[2], "has no field named")) {
    if (const auto* type = protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(parts[1])) {
      return {absl::StrCat(type->name(), " has no field ", Quoted(parts[3])),
              SuggestField(parts[3], *type, is_old_dialect), parts[3]};
    }
  }
  if (parts.size() >= 4 && absl::StartsWith(message, "Unknown enumeration value")) {
    return {absl::StrCat(Quoted(parts[1]), " is not a value of ", parts[3]),
            SuggestName(parts[1], EnumValuesOfFieldsNamed(parts[3], root)), parts[1]};
  }
  if (parts.size() >= 4 && absl::StartsWith(message, "Invalid value for boolean field")) {
    return {absl::StrCat(Quoted(parts[3]), " is not a value of ", parts[1]), "write true or false", parts[3]};
  }
  if (parts.size() >= 2 && absl::StartsWith(message, "Could not find type")) {
    const std::string type = parts[1].substr(parts[1].rfind('/') + 1);
    return {absl::StrCat("there is no type ", Quoted(type)), SuggestName(type, PackableTypeNames()), type};
  }
  if (absl::StrContains(message, "escape sequence")) {
    return {"a backslash in a string begins no escape", "in a path, write / or two backslashes"};
  }
  if (absl::StrContains(message, "non ascii") || absl::StrContains(message, "control characters")) {
    return {"there is a character other than plain ASCII outside a string", "it may be invisible; type the line anew"};
  }
  std::string cause = message;
  if (absl::EndsWith(cause, ".")) cause.pop_back();
  if (!cause.empty()) cause[0] = absl::ascii_tolower(cause[0]);
  if (absl::EndsWith(cause, "got: ") || absl::EndsWith(cause, "found \"\"")) {
    return {"the file ends in the middle of a message", "a closing brace is missing, or the file was cut short"};
  }
  return {cause};
}

Error SyntaxError(const Source& source, const FirstProblem& problem, const protobuf::Descriptor& root) {
  constexpr size_t kExcerptWidth = 100;
  const Explanation explanation = Explain(problem.message, root, source.upgraded != nullptr);
  const std::vector<std::string> lines = absl::StrSplit(std::string(source.text), '\n');
  size_t line = std::min<size_t>(source.LineOf(std::max(problem.line, 0)), lines.size() - 1);
  // An unknown word is reported at the token after it, which may be on a later line.
  for (size_t earlier = line + 1; earlier-- > 0;) {
    const absl::string_view written = absl::StripAsciiWhitespace(lines[earlier]);
    if (!written.empty() && absl::StrContains(written, explanation.culprit)) {
      line = earlier;
      break;
    }
  }
  size_t column = std::min<size_t>(std::max(problem.column, 0), lines[line].size());
  if (source.upgraded != nullptr && !explanation.culprit.empty()) {  // Upgrading has shifted the columns.
    column = std::min(lines[line].find(explanation.culprit), lines[line].size());
  }
  const size_t start =
      lines[line].size() > kExcerptWidth && column > kExcerptWidth / 2 ? column - kExcerptWidth / 2 : 0;
  std::string excerpt(absl::StripAsciiWhitespace(lines[line].substr(start, kExcerptWidth)));
  std::ranges::replace_if(excerpt, absl::ascii_iscntrl, '?');
  return Error({source.file, static_cast<int>(line) + 1}, explanation.cause)
      .Note({}, "in: " + excerpt)
      .Hint(explanation.hint);
}

}  // namespace

bool IsBulkData(const Field& field) {
  return field.cpp_type() == Field::CPPTYPE_FLOAT || field.cpp_type() == Field::CPPTYPE_DOUBLE;
}

void ParseText(std::string_view text, const std::string& file, Message& message, SourceMap& sources,
               const EditedText* upgraded) {
  const Source source = {text, file, upgraded};
  const std::string content(upgraded == nullptr ? text : upgraded->text);
  Parser parser;
  TextFormat::ParseInfoTree tree;
  parser->WriteLocationsTo(&tree);
  if (!parser->ParseFromString(content, &message)) {
    throw SyntaxError(source, parser.problem(), *message.GetDescriptor());
  }
  RecordLines(message, tree, source, sources);
}

void ParseTextLeniently(std::string_view text, Message& message) {
  Parser parser;
  parser->AllowUnknownField(true);
  std::ignore = parser->ParseFromString(std::string(text), &message);
}

std::optional<std::string> ParseFieldValue(const std::string& text, int field_number, Message& message) {
  Parser parser;
  const auto& type = *message.GetDescriptor();
  if (parser->ParseFieldValueFromString(text, type.FindFieldByNumber(field_number), &message)) return std::nullopt;
  if (parser.problem().message.empty()) return absl::StrCat(Quoted(text), " is not a single value");
  const Explanation explanation = Explain(parser.problem().message, type);
  return explanation.hint.empty() ? explanation.cause : absl::StrCat(explanation.cause, "; ", explanation.hint);
}

}  // namespace weft::proto
