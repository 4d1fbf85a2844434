#include "runtime/data/hdf5/listed_groups.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/spelling.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {

ListedGroups::ListedGroups(const ReaderSpec& spec, std::string landmark) : list_(spec), landmark_(std::move(landmark)) {
  list_.NoteUnusedLabels(spec);
  if (list_.form() == SampleList::Form::kExclusion) names_.resize(list_.files().size());
  for (const SampleList::File& file : list_.files()) {
    stamps_.push_back(FileStamp::Of(list_.PathOf(file)));
    if (stamps_.back() == FileStamp())
      throw DataFile(list_.PathOf(file), list_.PositionOf(file)).Fault("cannot be read");
  }
  CheckFirstSamples();
}

// All of a small data set, and as much of a large one as takes a moment.
void ListedGroups::CheckFirstSamples() const {
  constexpr int64_t kMostSamplesChecked = 10'000;
  constexpr size_t kMostFilesChecked = 100;
  const Hdf5Turn turn;
  for (int64_t sample = 0;
       sample < std::min(list_.size(), kMostSamplesChecked) && list_.FileOf(sample) < kMostFilesChecked; ++sample)
    Open(sample);
}

ListedGroups::Group ListedGroups::Open(int64_t sample) const {
  Group group = {FileAt(list_.FileOf(sample)), GroupOf(sample)};
  if (!group.file->Has(group.name + "/."))
    throw Fault(sample, "does not exist").Hint(group.file->SuggestKey(group.name));
  return group;
}

void ListedGroups::CheckUnchanged(int64_t sample) const {
  const size_t number = list_.FileOf(sample);
  const SampleList::File& file = list_.files()[number];
  if (FileStamp::Of(list_.PathOf(file)) != stamps_[number])
    throw FileHasChanged(list_.PathOf(file), list_.PositionOf(file));
}

std::string ListedGroups::NameOf(int64_t sample) const {
  const std::string group = GroupOf(sample);
  return absl::StrCat(list_.PathOf(list_.files()[list_.FileOf(sample)]), group.empty() ? "" : ":", group);
}

Error ListedGroups::Fault(int64_t sample, const std::string& predicate) const {
  const SampleList::File& file = list_.files()[list_.FileOf(sample)];
  const std::string group = GroupOf(sample);
  return Error(list_.PositionOf(file), absl::StrCat(group.empty() ? "" : "the group " + Quoted(group) + " in ",
                                                    "the data file ", Quoted(list_.PathOf(file)), " ", predicate));
}

const std::shared_ptr<const Hdf5File>& ListedGroups::FileAt(size_t number) const {
  auto& [held, file] = open_[number % kOpenFiles];
  if (!file || held != number) {
    file = std::make_shared<Hdf5File>(list_.PathOf(list_.files()[number]), list_.PositionOf(list_.files()[number]));
    held = number;
  }
  return file;
}

std::string ListedGroups::GroupOf(int64_t sample) const {
  if (list_.form() == SampleList::Form::kFilePerSample) return "";
  const size_t number = list_.FileOf(sample);
  const int64_t place = sample - list_.files()[number].first_sample;
  if (list_.form() == SampleList::Form::kInclusion) return list_.IdAt(list_.files()[number], place);
  const Hdf5Turn turn;
  if (names_[number].empty()) names_[number] = UsedSamplesIn(number);
  return names_[number][place];
}

// All names at the first depth at which one has the landmark. As in LBANN, those that lack it count too.
std::vector<std::string> ListedGroups::AllSamplesIn(size_t number) const {
  constexpr int kDeepest = 8;
  const SampleList::File& listed = list_.files()[number];
  const Hdf5File& file = *FileAt(number);
  std::vector<std::string> level = file.Members("");
  for (int depth = 1; depth <= kDeepest; ++depth) {
    if (std::ranges::any_of(level, [&](const std::string& name) { return file.Has(name + "/" + landmark_); }))
      return level;
    if (std::ssize(level) > listed.used + listed.unused) break;
    for (const std::string& parent : std::exchange(level, {})) {
      for (const std::string& member : file.Members(parent)) level.push_back(absl::StrCat(parent, "/", member));
    }
  }
  throw Error(list_.PositionOf(listed),
              absl::StrCat("the data file ", Quoted(file.path()), " has no samples with ", Quoted(landmark_)));
}

std::vector<std::string> ListedGroups::UsedSamplesIn(size_t number) const {
  const SampleList::File& listed = list_.files()[number];
  const SourcePosition at = list_.PositionOf(listed);
  const std::string subject = "the data file " + Quoted(list_.PathOf(listed));
  std::vector<std::string> names = AllSamplesIn(number);
  if (std::ssize(names) != listed.used + listed.unused) {
    throw Error(at, absl::StrCat(subject, " has ", Counted(names.size(), "sample"), ", but the line announces ",
                                 listed.used, " used and ", listed.unused, " unused"));
  }
  absl::flat_hash_set<std::string> used(names.begin(), names.end());
  for (int64_t place = 0; place < listed.unused; ++place) {
    const std::string id(absl::StripPrefix(list_.IdAt(listed, place), "/"));
    if (used.erase(id) > 0) continue;
    if (std::ranges::count(names, id) > 0) throw Error(at, "the line leaves out " + Quoted(id) + " twice");
    throw Error(at, absl::StrCat(subject, " has no sample ", Quoted(id), " to leave out")).Hint(SuggestName(id, names));
  }
  std::erase_if(names, [&](const std::string& name) { return !used.contains(name); });
  return names;
}

}  // namespace weft::runtime
