#include "proto/dialects/rewrite.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/spelling.h"

namespace weft::proto {
namespace {

// The field's first line, as the user wrote it.
std::string Excerpt(const TextField& field) {
  constexpr size_t kWidth = 100;
  const std::string_view whole = field.Whole();
  std::string excerpt(whole.substr(0, std::min(whole.find_first_of("\r\n"), kWidth)));
  std::ranges::replace_if(excerpt, absl::ascii_iscntrl, ' ');
  return excerpt;
}

// Old front-ends wrote whatever Python printed, such as "128.0" for a size.
std::optional<std::string> AsPrototext(const std::string& word, bool whole) {
  constexpr double kLargestExact = 1e15;
  if (int64_t integer = 0; whole && absl::SimpleAtoi(word, &integer)) return absl::StrCat(integer);
  double number = 0;
  if (!absl::SimpleAtod(word, &number)) return std::nullopt;
  if (whole) {
    if (std::abs(number) > kLargestExact || number != std::floor(number)) return std::nullopt;
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> digits{};
  return std::string(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

}  // namespace

bool Rewrite::Boolean(const TextField& field) const {
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, field.value) > 0;
  };
  if (is_among({"true", "True", "t", "1"})) return true;
  if (is_among({"false", "False", "f", "0"})) return false;
  throw Expected(field, "true or false");
}

int64_t Rewrite::Integer(const TextField& field) const {
  int64_t value = 0;
  if (!absl::SimpleAtoi(std::string(field.value), &value)) throw Expected(field, "a whole number");
  return value;
}

std::string Rewrite::String(const TextField& field) const {
  if (field.form != TextField::Form::kString) throw Expected(field, "a string in quotes");
  return field.Unquoted();
}

std::vector<std::string> Rewrite::Numbers(const TextField& field, bool whole) const {
  std::vector<std::string> words = SplitList(String(field));
  for (std::string& word : words) {
    const std::optional<std::string> number = AsPrototext(word, whole);
    if (!number) {
      throw Error(At(field), absl::StrCat(Quoted(word), " in ", std::string(field.name), " is not a ",
                                          whole ? "whole " : "", "number"))
          .Note({}, "in: " + Excerpt(field))
          .Hint("the values in the string are separated by spaces");
    }
    word = *number;
  }
  return words;
}

void Rewrite::Rename(const TextField& message, const TextField& field, const std::string& name) {
  if (const TextField* other = message.Find(name)) {
    throw Error(At(field),
                absl::StrCat("the file mixes dialects: ", std::string(field.name), " is an old name of ", name))
        .Note(At(*other), name + " is set here too")
        .Hint("keep one of them");
  }
  editor.Replace(field.name, name);
}

void Rewrite::SetList(const TextField& field, const std::vector<std::string>& values) {
  if (values.empty()) return editor.Remove(field);
  editor.Replace(field.value, values.size() == 1 ? values[0] : absl::StrCat("[", absl::StrJoin(values, ", "), "]"));
}

void Rewrite::Notice(const TextField& field, const std::string& text) {
  if (const auto earlier = std::ranges::find(notices_, text, &Remark::text); earlier != notices_.end()) {
    ++earlier->repeats;
  } else {
    notices_.push_back({At(field), text, 0});
  }
}

std::vector<std::string> Rewrite::Notices() const {
  std::vector<std::string> lines;
  lines.reserve(notices_.size());
  for (const auto& [position, text, repeats] : notices_) {
    lines.push_back(absl::StrCat(position.ToString(), ": notice: ", text,
                                 repeats == 0 ? "" : absl::StrCat(" (and in ", Counted(repeats, "more place"), ")")));
  }
  return lines;
}

void Rewrite::SawOld(const TextField& field, Release last, const std::string& what, const std::string& advice) {
  last = std::max(last, kLastWithStringLists);  // The releases up to that one share a dialect.
  if (!oldest_ || last < oldest_->release) oldest_ = {&field, last, what, advice};
}

void Rewrite::SawNew(const TextField& field, Release first, const std::string& what) {
  if (!newest_ || first > newest_->release) newest_ = {&field, first, what, ""};
}

std::optional<Error> Rewrite::Mixture() const {
  if (!oldest_ || !newest_ || newest_->release <= oldest_->release) return std::nullopt;
  return Error(At(*oldest_->field), absl::StrCat("the file mixes dialects: ", oldest_->what, " is from LBANN v0.",
                                                 oldest_->release, " or older"))
      .Note({}, "in: " + Excerpt(*oldest_->field))
      .Note(At(*newest_->field), absl::StrCat("but ", newest_->what, " is from v0.", newest_->release, " or newer"))
      .Hint(oldest_->advice + "; `weft upgrade` rewrites the old parts");
}

Error Rewrite::Expected(const TextField& field, const char* kind) const {
  return Error(At(field), absl::StrCat(std::string(field.name), " takes ", kind)).Note({}, "in: " + Excerpt(field));
}

}  // namespace weft::proto
