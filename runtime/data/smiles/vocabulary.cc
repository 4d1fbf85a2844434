#include "runtime/data/smiles/vocabulary.h"

#include <absl/strings/str_cat.h>

#include "runtime/data/text_lines.h"

namespace weft::runtime {

Vocabulary ReadVocabulary(const ReaderSpec& spec) {
  constexpr int64_t kLargestVocabulary = 1 << 20;
  if (spec.params.vocab_filename().empty())
    throw spec.Needs("a vocabulary").Hint("set vocab_filename, or pass --vocab");
  Vocabulary vocabulary;
  const std::map<std::string_view, float*> marks = {{"<bos>", &vocabulary.begin},
                                                    {"<eos>", &vocabulary.end},
                                                    {"<pad>", &vocabulary.padding},
                                                    {"<unk>", &vocabulary.unknown}};
  TextLines lines(spec.params.vocab_filename(), spec.At("vocab_filename"), kLargestVocabulary);
  std::map<std::string_view, int> line_of;
  bool has_warned = false;
  while (lines.Next()) {
    for (std::string_view words = lines.line(); !words.empty();) {
      const std::string_view token = TakeWord(words), number = TakeWord(words);
      const std::optional<int64_t> id = ParseCount(number);
      if (!id || *id > kMostIntegerLabels) {
        throw lines.Fault(absl::StrCat("the token ", Excerpt(token), " needs an id from 0 to ", kMostIntegerLabels,
                                       " after it, but has ", number.empty() ? "none" : Excerpt(number)));
      }
      if (const auto [first, is_new] = line_of.try_emplace(token, lines.position().line); !is_new)
        throw lines.Fault(absl::StrCat("the token ", Excerpt(token), " already has an id in line ", first->second));
      if (token.size() == 1) {
        vocabulary.of_character[static_cast<unsigned char>(token[0])] = static_cast<float>(*id);
      } else if (marks.contains(token)) {
        *marks.at(token) = static_cast<float>(*id);
      } else if (!std::exchange(has_warned, true)) {
        spec.Warn(lines.position(), absl::StrCat("molecules are read one ASCII character at a time, so tokens such as ",
                                                 Excerpt(token), " are never used"));
      }
    }
  }
  for (const auto& [mark, id] : marks) {
    if (!line_of.contains(mark)) throw Error({lines.path()}, "the vocabulary has no id for " + Excerpt(mark));
  }
  return vocabulary;
}

}  // namespace weft::runtime
