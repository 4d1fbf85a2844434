#include "graph/generator/emitter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/substitute.h>

#include <fstream>
#include <sstream>

#include "graph/generator/layer_types.h"
#include "proto/schema/annotations.pb.h"

namespace weft::generator {
namespace {

constexpr const char* kAt = "std::source_location at = std::source_location::current()";

// The fields that end every layer's options, as in `LayerOptions`.
constexpr const char* kLayerMembers = R"(  std::string name{};
  std::vector<Weights> weights{};
  std::optional<Layer> hint_layer{};
  LayerAttributes attributes{};
)";

template <typename Described>
std::string DocComment(const Described& described, const char* indent = "") {
  std::string comment;
  for (const auto line : absl::StrSplit(CommentOf(described), '\n', absl::SkipEmpty())) {
    absl::StrAppend(&comment, indent, "///", line, "\n");
  }
  return comment;
}

// The statements that copy `options` into a message.
std::string Assignments(const Descriptor& type, const char* writer) {
  std::string code;
  for (int i = 0; i < type.field_count(); ++i) {
    absl::StrAppend(&code, "  ", writer, ".Set(", type.field(i)->number(), ", options.", type.field(i)->name(), ");\n");
  }
  return code;
}

// How a builder declares its inputs, and how it hands them to `BuildLayer`.
struct InputList {
  std::string parameters, arguments;
};

InputList ListInputs(int count) {
  if (count < 0) return {"const std::vector<Layer>& parents", "draft, parents"};
  if (count == 0) return {"const Graph& graph", "graph, draft, {}"};
  if (count == 1) return {"Layer x", "draft, {x}"};
  std::string parameters, names;
  for (int i = 0; i < count; ++i) {
    const std::string name(1, static_cast<char>('a' + i));
    absl::StrAppend(&parameters, i == 0 ? "" : ", ", "Layer ", name);
    absl::StrAppend(&names, i == 0 ? "" : ", ", name);
  }
  return {parameters, absl::StrCat("draft, {", names, "}")};
}

}  // namespace

std::string CamelCase(const std::string& name) {
  std::string camel;
  for (const auto word : absl::StrSplit(name, '_', absl::SkipEmpty())) {
    camel += absl::ascii_toupper(word.front());
    camel += absl::AsciiStrToLower(word.substr(1));
  }
  return camel;
}

std::string Emitter::Enum(const EnumDescriptor& type) {
  const auto [entry, is_new] = names_.try_emplace(&type, type.name());
  if (!is_new) return entry->second;
  absl::StrAppend(&header_, DocComment(type), "enum class ", type.name(), " {\n");
  for (int i = 0; i < type.value_count(); ++i) {
    const auto& value = *type.value(i);
    absl::StrAppend(&header_, "  k", CamelCase(std::string(value.name())), " = ", value.number(), ",\n");
  }
  header_ += "};\n\n";
  return entry->second;
}

std::string Emitter::Struct(const Descriptor& type, const std::string& name) {
  const auto [entry, is_new] = names_.try_emplace(&type, name);
  if (!is_new) return entry->second;
  const std::string members = Members(type);
  absl::StrAppend(&header_, DocComment(type), "struct ", name, members.empty() ? " {" : " {\n", members, "};\n\n");
  const std::string signature = absl::StrCat("void Write(const ", name, "& options, FieldWriter writer)");
  absl::StrAppend(&writer_declarations_, signature, ";\n");
  absl::StrAppend(&writers_, members.empty() ? absl::StrCat("void Write(const ", name, "&, FieldWriter)") : signature,
                  " {\n", Assignments(type, "writer"), "}\n\n");
  return name;
}

void Emitter::Choice(const Descriptor& type, const std::string& suffix, bool may_be_empty) {
  const std::string name = names_[&type] = type.name();
  std::string constructors = may_be_empty ? absl::StrCat("  ", name, "() = default;\n") : "";
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    const std::string member = Struct(*field.message_type(), CamelCase(std::string(field.name())) + suffix);
    absl::SubstituteAndAppend(&constructors, "  $0(const $1& options, $2);\n", name, member, kAt);
    absl::SubstituteAndAppend(
        &definitions_,
        "$0::$0(const $1& options, std::source_location at) : Choice(Choose(\"$2\", $3, options, at)) {}\n\n", name,
        member, type.full_name(), field.number());
  }
  absl::SubstituteAndAppend(
      &header_, "/// Holds any one of the structs above.\nclass $0 : public internal::Choice {\n public:\n$1};\n\n",
      name, constructors);
}

void Emitter::Builder(const Descriptor& type, const std::string& name, int inputs) {
  const std::string members = Members(type);
  const std::string options = members.empty() ? "LayerOptions" : name + "Options";
  if (!members.empty()) absl::StrAppend(&header_, "struct ", options, " {\n", members, kLayerMembers, "};\n\n");
  const InputList list = ListInputs(inputs);
  absl::SubstituteAndAppend(&header_, "$0Layer $1($2, const $3& options = {},\n    $4);\n\n", DocComment(type), name,
                            list.parameters, options, kAt);
  absl::SubstituteAndAppend(&definitions_, R"(Layer $0($1, const $2& options, std::source_location at) {
  internal::Draft draft("$3", at);
$4  return BuildLayer($5, $6);
}

)",
                            name, list.parameters, options, type.full_name(), Assignments(type, "draft.writer()"),
                            list.arguments, members.empty() ? "options" : "CommonOptions(options)");
}

void Emitter::FinishHeader(const std::string& name, const std::vector<std::string>& includes) {
  std::string text = "#pragma once\n\n";
  for (const char* standard : {"cstdint", "optional", "source_location", "string", "vector"}) {
    absl::StrAppend(&text, "#include <", standard, ">\n");
  }
  if (!includes.empty()) text += "\n";
  for (const std::string& include : includes) absl::StrAppend(&text, "#include \"", include, "\"\n");
  const std::string path = absl::StrCat("weft/generated/", name, ".h");
  WriteFile(path, absl::StrCat(text, "\nnamespace weft {\n\n", std::exchange(header_, ""), "}  // namespace weft\n"));
  absl::StrAppend(&header_includes_, "#include \"", path, "\"\n");
}

void Emitter::FinishSources() {
  WriteFile("graph/generated/writers.h", absl::Substitute(R"(#pragma once

#include "graph/draft.h"
$0
namespace weft::internal {

$1
}  // namespace weft::internal
)",
                                                          header_includes_, writer_declarations_));
  WriteFile("graph/generated/builders.cc", absl::Substitute(R"(#include "graph/build_layer.h"
#include "graph/generated/writers.h"

namespace weft {
namespace internal {

$0}  // namespace internal

using internal::Choose;
using internal::CommonOptions;

$1}  // namespace weft
)",
                                                            writers_, definitions_));
}

// Integers are all int64_t, and single numbers double, so that braces take any literal without narrowing.
std::string Emitter::TypeOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return "bool";
    case Field::CPPTYPE_STRING:
      return "std::string";
    case Field::CPPTYPE_FLOAT:
      return field.is_repeated() ? "float" : "double";
    case Field::CPPTYPE_DOUBLE:
      return "double";
    case Field::CPPTYPE_ENUM:
      return Enum(*field.enum_type());
    case Field::CPPTYPE_MESSAGE: {
      const Descriptor& type = *field.message_type();
      const bool is_wrapper = absl::EndsWith(type.file()->name(), "/wrappers.proto");
      return is_wrapper ? TypeOf(*type.field(0)) : Struct(type, std::string(type.name()));
    }
    default:
      return "int64_t";
  }
}

std::string Emitter::Members(const Descriptor& type) {
  std::string members;
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    const char* form = field.is_repeated() ? "std::vector<$0>" : field.has_presence() ? "std::optional<$0>" : "$0";
    std::string initial = field.options().GetExtension(lbann_data::builder_default);
    if (!initial.empty() && field.cpp_type() == Field::CPPTYPE_STRING) initial = absl::StrCat("\"", initial, "\"");
    absl::StrAppend(&members, DocComment(field, "  "), "  ", absl::Substitute(form, TypeOf(field)), " ", field.name(),
                    initial.empty() ? "{}" : " = " + initial, ";\n");
  }
  return members;
}

void Emitter::WriteFile(const std::string& path, const std::string& content) const {
  const std::string text = (path.ends_with(".md") ? "" : "// Generated from weft's schema. Do not edit.\n") + content;
  const std::filesystem::path target = root_ / path;
  std::filesystem::create_directories(target.parent_path());
  // Do not rewrite an unchanged file, so that its dependents are not rebuilt.
  std::ostringstream old;
  old << std::ifstream(target).rdbuf();
  if (old.str() == text) return;
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(target);
  file << text << std::flush;
}

}  // namespace weft::generator
