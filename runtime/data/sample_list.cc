#include "runtime/data/sample_list.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <array>

#include "base/spelling.h"
#include "proto/document.h"

namespace weft::runtime {
namespace {

struct ListKind {
  const char* name;
  SampleList::Form form;
  bool counts_unused, names_labels;
};

constexpr auto kListKinds = std::to_array<ListKind>({
    {"CONDUIT_HDF5_INCLUSION", SampleList::Form::kInclusion, true, false},
    {"CONDUIT_HDF5_EXCLUSION", SampleList::Form::kExclusion, true, false},
    {"MULTI-SAMPLE_INCLUSION", SampleList::Form::kInclusion, true, true},
    {"MULTI-SAMPLE_EXCLUSION", SampleList::Form::kExclusion, true, true},
    {"MULTI-SAMPLE_INCLUSION_V2", SampleList::Form::kInclusion, false, false},
    {"SINGLE-SAMPLE", SampleList::Form::kFilePerSample, false, true},
});

const ListKind& KindOfList(const TextLines& lines) {
  constexpr size_t kLongestName = 40;
  std::string_view words = lines.line();
  const std::string name = absl::AsciiStrToUpper(std::string(TakeWord(words).substr(0, kLongestName)));
  std::vector<std::string> names;
  for (const ListKind& kind : kListKinds) {
    if (kind.name == name) return kind;
    names.emplace_back(kind.name);
  }
  throw lines.Fault("a sample list begins with its kind, but this one with " + Excerpt(lines.line()))
      .Hint(SuggestName(name, names));
}

std::filesystem::path PathOfList(const ReaderSpec& spec) {
  const lbann_data::Reader& params = spec.params;
  if (params.sample_list().empty()) throw spec.Needs("sample_list");
  const std::string prefix =
      absl::StrCat(params.sample_list_per_model() ? spec.context.document.root.model().name() + "_" : "",
                   params.sample_list_per_trainer() ? absl::StrCat("t", spec.context.settings.trainer, "_") : "");
  std::filesystem::path path = params.sample_list();
  path.replace_filename(prefix + path.filename().string());
  if (std::error_code ignored; prefix.empty() || std::filesystem::exists(path, ignored)) return path;
  const char* field = params.sample_list_per_trainer() ? "sample_list_per_trainer" : "sample_list_per_model";
  throw Error(spec.At("sample_list"), absl::StrCat("the sample list ", Quoted(path), " does not exist"))
      .Note(spec.At(field), absl::StrCat(field, " puts ", Quoted(prefix), " before the name of the file"));
}

}  // namespace

SampleList::SampleList(const ReaderSpec& spec) : lines_(PathOfList(spec), spec.At("sample_list")) {
  ReadHeaderLine("its kind");
  const ListKind& kind = KindOfList(lines_);
  form_ = kind.form;

  ReadHeaderLine("its counts");
  const SourcePosition counts_at = lines_.position();
  std::string_view counts = lines_.line();
  const bool has_one_count = form_ == Form::kFilePerSample;
  const int64_t samples = TakeCount(counts, has_one_count ? "files" : "used samples");
  if (kind.counts_unused) TakeCount(counts, "unused samples");
  const int64_t files = has_one_count ? samples : TakeCount(counts, "files");
  if (!counts.empty())
    throw lines_.Fault(absl::StrCat("a list of the kind ", kind.name,
                                    " has nothing after its number of files, but this one has ", Excerpt(counts)));

  const std::filesystem::path start = spec.params.sample_list_workdir();
  ReadHeaderLine("the folder of its files");
  folder_ = start / lines_.line() / "";
  if (kind.names_labels) {
    ReadHeaderLine("the path of its labels");
    label_path_ = start / lines_.line();
    label_position_ = lines_.position();
  }

  while (lines_.Next()) ReadFileLine(kind.counts_unused);
  if (std::ssize(files_) != files)
    throw Error(counts_at, absl::StrCat("the list announces ", Counted(files, "file"), ", but has ", files_.size()));
  if (files == 0 || size() == 0) throw Error(counts_at, "the list has no samples");
  // LBANN does not read this count, so lists that were edited by hand often have an old one.
  if (size() != samples)
    spec.Warn(counts_at,
              absl::StrCat("the list announces ", Counted(samples, "sample"), ", but its lines have ", size()));
}

void SampleList::ReadHeaderLine(const char* content) {
  if (!lines_.Next()) throw lines_.Fault(absl::StrCat("the sample list ends before ", content));
}

int64_t SampleList::TakeCount(std::string_view& words, const char* meaning) const {
  const std::string_view word = TakeWord(words);
  const std::optional<int64_t> count = ParseCount(word);
  if (!count)
    throw lines_.Fault(absl::StrCat("the line has ", word.empty() ? "nothing" : Excerpt(word), " where the number of ",
                                    meaning, " belongs"));
  if (*count > kMostSamples)
    throw lines_.Fault(absl::StrCat("the number of ", meaning, " is ", *count, ", but can be at most ", kMostSamples));
  return *count;
}

void SampleList::ReadFileLine(bool counts_unused) {
  File file = {
      .name = lines_.line(), .ids = {}, .line = lines_.position().line, .first_sample = files_.empty() ? 0 : size()};
  sum_.Add(lines_.line());
  if (form_ != Form::kFilePerSample) {
    file.ids = lines_.line();
    file.name = TakeWord(file.ids);
    file.used = TakeCount(file.ids, "used samples");
    if (counts_unused) file.unused = TakeCount(file.ids, "unused samples");
    ReadIds(file);
  }
  files_.push_back(file);
  if (size() > kMostSamples) throw lines_.Fault(absl::StrCat("a list can have at most ", kMostSamples, " samples"));
}

void SampleList::ReadIds(File& file) {
  file.first_run = runs_.size();
  int64_t count = 0;
  for (std::string_view words = file.ids; !words.empty();) {
    const std::string_view word = TakeWord(words);
    if (word != "...") {
      runs_.push_back({static_cast<size_t>(word.data() - file.ids.data()), ++count});
      continue;
    }
    const std::optional<int64_t> first = count == 0 ? std::nullopt : ParseCount(FirstIdOf(file, runs_.size() - 1));
    const std::optional<int64_t> last = ParseCount(TakeWord(words));
    if (!first || !last) throw lines_.Fault("a range needs a whole number on each side of its \"...\"");
    const int64_t before = IdsBefore(file, runs_.size() - 1), reached = *first + (count - before - 1);
    if (*last < reached) throw lines_.Fault(absl::StrCat("the range ", reached, " ... ", *last, " runs backwards"));
    if (*last - reached > kMostSamples - count)
      throw lines_.Fault(absl::StrCat("a line can have at most ", kMostSamples, " ids"));
    runs_.back().end = count += *last - reached;
  }
  file.end_run = runs_.size();
  const bool lists_used = form_ == Form::kInclusion;
  if (const int64_t announced = lists_used ? file.used : file.unused; count != announced) {
    throw lines_.Fault(absl::StrCat("the line announces ",
                                    Counted(announced, lists_used ? "used sample" : "unused sample"), ", but has ",
                                    Counted(count, "id")));
  }
}

size_t SampleList::FileOf(int64_t sample) const {
  return std::ranges::upper_bound(files_, sample, {}, &File::first_sample) - files_.begin() - 1;
}

// A name that starts with a slash, as LBANN's tools write it, is still inside the folder.
std::string SampleList::PathOf(const File& file) const {
  return folder_ + std::string(file.name.substr(file.name.starts_with('/') ? 1 : 0));
}

std::string_view SampleList::FirstIdOf(const File& file, size_t run) const {
  std::string_view words = file.ids.substr(runs_[run].offset);
  return TakeWord(words);
}

std::string SampleList::IdAt(const File& file, int64_t place) const {
  const auto own = std::span(runs_).first(file.end_run).subspan(file.first_run);
  const size_t run = file.first_run + (std::ranges::upper_bound(own, place, {}, &Run::end) - own.begin());
  const std::string_view first = FirstIdOf(file, run);
  const int64_t step = place - IdsBefore(file, run);
  // The ids of a range keep the leading zeros of its first.
  return step == 0 ? std::string(first) : absl::StrFormat("%0*d", first.size(), *ParseCount(first) + step);
}

void SampleList::VisitIds(const File& file, absl::FunctionRef<void(std::string_view, int64_t)> visit) const {
  for (size_t run = file.first_run; run < file.end_run; ++run)
    visit(FirstIdOf(file, run), runs_[run].end - IdsBefore(file, run));
}

void SampleList::NoteUnusedLabels(const ReaderSpec& spec) const {
  if (!label_path_.empty())
    spec.Notice(label_position_, absl::StrCat("the ", spec.params.name(), " reader has no use for a file of labels"));
}

}  // namespace weft::runtime
