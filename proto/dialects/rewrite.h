#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/dialects/old_fields.h"
#include "proto/names.h"
#include "proto/text/editor.h"
#include "weft/error.h"

namespace weft::proto {

// The state of upgrading one file: its edits, its notices, and the evidence of which release it was written for.
class Rewrite {
 public:
  Rewrite(std::string_view text, std::string file) : editor(text), file_(std::move(file)) {}

  SourcePosition At(const TextField& field) const { return {file_, editor.LineOf(field.name)}; }

  // These throw `Error` for a value of another type.
  bool Boolean(const TextField& field) const;
  int64_t Integer(const TextField& field) const;
  std::string String(const TextField& field) const;
  // The values of a string list of numbers, each as prototext writes it.
  std::vector<std::string> Numbers(const TextField& field, bool whole) const;

  // Throws if `message` already has a field of the new name.
  void Rename(const TextField& message, const TextField& field, const std::string& name);
  // Writes `values` as the field's list, or removes the field if there are none.
  void SetList(const TextField& field, const std::vector<std::string>& values);

  // Repeats of a notice are counted, not printed again.
  void Notice(const TextField& field, const std::string& text);
  std::vector<std::string> Notices() const;

  // Records that `what` is valid only up to release `last`, or only from release `first`.
  void SawOld(const TextField& field, Release last, const std::string& what, const std::string& advice);
  void SawNew(const TextField& field, Release first, const std::string& what);
  bool IsNoNewerThan(Release release) const { return oldest_ && oldest_->release <= release; }
  // An error if the file mixes fields that no single release accepted together.
  std::optional<Error> Mixture() const;

  TextEditor editor;

 private:
  struct Sign {
    const TextField* field;
    Release release;
    std::string what, advice;
  };
  struct Remark {
    SourcePosition position;
    std::string text;
    size_t repeats;
  };

  Error Expected(const TextField& field, const char* kind) const;

  std::string file_;
  std::optional<Sign> oldest_, newest_;
  std::vector<Remark> notices_;
};

// The rules that look at more than one field. Each overrides what the walk over single fields did.
void RewriteLayer(const TextField& layer, Rewrite& rewrite);
void RewriteInputs(const TextField& root, const TextField& model, Rewrite& rewrite);

}  // namespace weft::proto
