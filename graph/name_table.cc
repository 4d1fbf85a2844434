#include "graph/name_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/spelling.h"
#include "weft/error.h"

namespace weft::internal {

void NameTable::CheckAvailable(const Name& name, std::source_location at) const {
  if (name.text.empty() || std::ranges::any_of(name.text, absl::ascii_isspace)) {
    throw Error(SourcePosition::Of(at), absl::StrCat(Quoted(name.text), " is not a valid ", kind_, " name"))
        .Hint("a name is not empty and has no whitespace");
  }
  const auto other = entries_.find(name.text);
  if (name.automatic || other == entries_.end() || other->second.automatic) return;
  throw Error(SourcePosition::Of(at), absl::StrCat("the ", kind_, " name ", Quoted(name.text), " is taken"))
      .Note(SourcePosition::Of(other->second.at), "it was first given here")
      .Hint("choose another name, or leave it out to get an automatic one");
}

void NameTable::Assign(const Name& name, std::string& holder, std::source_location at) {
  if (name.text != holder) CheckAvailable(name, at);
  entries_.erase(holder);
  const auto evicted = name.automatic ? decltype(entries_)::node_type() : entries_.extract(name.text);
  Insert(name.text, {&holder, name.automatic, at});
  if (evicted) Insert(name.text, evicted.mapped());
}

void NameTable::Insert(const std::string& text, const Entry& entry) {
  std::string unique = text;
  while (!entries_.try_emplace(unique, entry).second) unique = absl::StrCat(text, "_", ++clashes_[text] + 1);
  *entry.holder = std::move(unique);
}

}  // namespace weft::internal
