#include "compiler/ir/text.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/check.h"
#include "compiler/ir/verify.h"

namespace weft::ir {
namespace {

using Body = std::shared_ptr<const Function>;
constexpr int kReductionCount = 4;

template <class Field>
std::string FieldText(const Field& field) {
  if constexpr (std::is_same_v<Field, Body>) {
    return absl::StrCat("{", absl::StrReplaceAll("\n" + ToText(*field), {{"\n", "\n  "}}), "}");
  } else if constexpr (std::is_same_v<Field, Reduction>) {
    return std::string(NameOf(field));
  } else if constexpr (std::is_same_v<Field, Layout>) {
    return field.ToString();
  } else if constexpr (std::ranges::range<Field>) {
    std::string text;
    for (const auto& element : field) absl::StrAppend(&text, text.empty() ? "" : ",", FieldText(element));
    return absl::StrCat("[", text, "]");
  } else if constexpr (std::is_same_v<Field, double>) {
    return NumberText(field);
  } else {
    return absl::StrCat(static_cast<int64_t>(field));
  }
}

template <class Enum>
Enum EnumNamed(const std::string& name, int count) {
  for (int i = 0; i < count; ++i) {
    if (NameOf(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  throw InternalError("unknown name in IR text: " + name);
}

template <class Field>
void ParseField(const std::string& text, Field& field) {
  if constexpr (std::is_same_v<Field, Reduction>) {
    field = EnumNamed<Reduction>(text, kReductionCount);
  } else if constexpr (std::is_same_v<Field, Layout>) {
    field = Layout::Parse(text);
  } else if constexpr (std::ranges::range<Field>) {
    for (const auto element : absl::StrSplit(text, absl::ByAnyChar("[,]"), absl::SkipEmpty())) {
      ParseField(std::string(element), field.emplace_back());
    }
  } else {
    double number = kBatch;
    Check(text == "B" || absl::SimpleAtod(text, &number), "not a number in IR text: " + text);
    if constexpr (!std::is_same_v<Field, double>) {
      const double largest = sizeof(Field) < sizeof(int64_t) ? INT32_MAX : 0x1p48;
      Check(std::abs(number) <= largest, "too large a number in IR text: " + text);
    }
    field = static_cast<Field>(number);
  }
}

class Parser {
 public:
  explicit Parser(const std::string& text) : words_(absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {}

  Function Parse() {
    Function function;
    absl::flat_hash_map<std::string, ValueId> ids;
    while (Peek() != "return") ParseInstruction(function, ids);
    Take();
    std::vector<ValueId> results;
    while (Peek().starts_with('%')) results.push_back(TakeValue(ids));
    function.set_results(std::move(results));
    return function;
  }

 private:
  std::string Peek() const { return next_ < words_.size() ? words_[next_] : ""; }
  std::string Take() {
    Check(next_ < words_.size(), "the IR text ends early");
    return words_[next_++];
  }
  void Expect(const std::string& word) { Check(Take() == word, "expected in IR text: " + word); }

  ValueId TakeValue(const absl::flat_hash_map<std::string, ValueId>& ids) {
    Check(ids.contains(Peek()), "undefined in IR text: " + Peek());
    return ids.at(Take());
  }

  static Instruction Blank(const std::string& name) {
    for (const ScalarOpInfo& info : AllScalarOps()) {
      if (info.name == name) return {Opcode::kElementwise, {}, ScalarAttr{info.op}};
    }
    for (const OpcodeInfo& info : AllOpcodes()) {
      if (info.name == name) return {info.opcode, {}, info.blank};
    }
    throw InternalError("unknown operation in IR text: " + name);
  }

  // An attribute that is left out keeps its default.
  template <class Field>
  void TakeAttribute(const std::string& name, Field& field) {
    if (!Peek().starts_with(name + "=")) return;
    const std::string text = Take().substr(name.size() + 1);
    if constexpr (std::is_same_v<Field, Body>) {
      field = std::make_shared<const Function>(Parse());
      Expect("}");
    } else {
      ParseField(text, field);
    }
  }

  void ParseInstruction(Function& function, absl::flat_hash_map<std::string, ValueId>& ids) {
    std::vector<std::string> names;
    while (Peek().starts_with('%')) names.push_back(Take());
    Expect("=");
    Instruction instruction = Blank(Take());
    while (Peek().starts_with('%')) instruction.operands.push_back(TakeValue(ids));
    const auto take = [&](const char* name, auto& field) { TakeAttribute(name, field); };
    const auto filled = [&](auto attr) -> Attributes { return attr.Fields(attr, take), attr; };
    instruction.attributes = std::visit(filled, instruction.attributes.variant());
    Expect(":");

    std::vector<Type> types(names.size());
    std::vector<Layout> layouts(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const std::vector<std::string> parts = absl::StrSplit(Take(), absl::ByAnyChar("[@"));
      Check(parts.size() >= 2, "a type in IR text has no dims");
      types[i].dtype = EnumNamed<DType>(parts[0], kDTypeCount);
      ParseField(parts[1], types[i].dims);
      if (parts.size() > 2) layouts[i] = Layout::Parse(parts[2]);
    }
    const Instruction& appended =
        function.Append(instruction.opcode, instruction.operands, instruction.attributes, kNoOrigin, types);
    for (int i = 0; i < appended.result_count; ++i) {
      ids[names[i]] = appended.result(i);
      function.set_layout(appended.result(i), layouts[i]);
    }
  }

  std::vector<std::string> words_;
  size_t next_ = 0;
};

}  // namespace

std::string_view NameOf(Reduction kind) {
  constexpr std::array<std::string_view, kReductionCount> kNames = {"sum", "max", "min", "product"};
  return kNames[static_cast<int>(kind)];
}

std::string NumberText(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

std::string ToText(const Attributes& attributes) {
  std::string text;
  const auto print = [&](const char* name, const auto& field) {
    absl::StrAppend(&text, " ", name, "=", FieldText(field));
  };
  std::visit([&](const auto& attr) { attr.Fields(attr, print); }, attributes.variant());
  return text;
}

std::string ToText(const Function& function) {
  std::string text;
  for (const Instruction& instruction : function.instructions()) {
    for (int i = 0; i < instruction.result_count; ++i) absl::StrAppend(&text, "%", instruction.result(i), " ");
    text += "= ";
    text += instruction.Is(Opcode::kElementwise) ? InfoOf(instruction.attr<ScalarAttr>().op).name
                                                 : InfoOf(instruction.opcode).name;
    for (const ValueId operand : instruction.operands) absl::StrAppend(&text, " %", operand);
    absl::StrAppend(&text, ToText(instruction.attributes), " :");
    for (int i = 0; i < instruction.result_count; ++i) {
      absl::StrAppend(&text, " ", ToString(function.type(instruction.result(i))));
      const Layout& layout = function.layout(instruction.result(i));
      if (layout.IsAssigned()) absl::StrAppend(&text, "@", layout.ToString());
    }
    text += "\n";
  }
  text += "return";
  for (const ValueId result : function.results()) absl::StrAppend(&text, " %", result);
  return text + "\n";
}

Function ParseFunction(const std::string& text) {
  Function function = Parser(text).Parse();
  Verify(function);
  return function;
}

}  // namespace weft::ir
