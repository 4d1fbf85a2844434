#pragma once

#include <absl/container/flat_hash_map.h>

#include <source_location>
#include <string>
#include <utility>

namespace weft::internal {

struct Name {
  std::string text;
  bool automatic;  // Chosen by weft, so it gives way to a name that the user chose.
};

// Keeps the names of one kind of object unique. It knows an object by the string that holds its name, which must not
// move.
class NameTable {
 public:
  explicit NameTable(std::string kind) : kind_(std::move(kind)) {}

  // Throws `Error` if `name` is malformed, or if the user gave it to another object too.
  void CheckAvailable(const Name& name, std::source_location at) const;
  // Stores `name` in `holder`, and frees the name that was there. Where two names clash, an automatic one gets a
  // suffix.
  void Assign(const Name& name, std::string& holder, std::source_location at);
  bool IsAutomatic(const std::string& name) const { return entries_.at(name).automatic; }

 private:
  struct Entry {
    std::string* holder;
    bool automatic;
    std::source_location at;
  };

  // Inserts `entry` under the first free one of `text`, `text`_2, `text`_3 and so on.
  void Insert(const std::string& text, const Entry& entry);

  std::string kind_;
  absl::flat_hash_map<std::string, Entry> entries_;
  absl::flat_hash_map<std::string, int> clashes_;
};

}  // namespace weft::internal
