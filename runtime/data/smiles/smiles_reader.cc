// Molecules in the SMILES notation, with an id for each character.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/data/smiles/molecule_files.h"
#include "runtime/data/smiles/vocabulary.h"

namespace weft::runtime {
namespace {

DataDims DimsOfMolecules(const ReaderSpec& spec) {
  const int64_t length = spec.params.sequence_length();
  if (length == 0) throw spec.Needs("sequence_length").Hint("set that field, or pass --sequence_length");
  // That is the longest that a file of offsets can describe.
  if (length < 0 || length > UINT16_MAX)
    throw Error(spec.At("sequence_length"),
                absl::StrCat("sequence_length must be from 1 to ", UINT16_MAX, ", but is ", length));
  return {.samples = std::vector{length + 2}};
}

class SmilesDataset final : public Dataset {
 public:
  explicit SmilesDataset(const ReaderSpec& spec)
      : Dataset(DimsOfMolecules(spec)),
        vocabulary_(ReadVocabulary(spec)),
        list_(spec),
        position_(spec.At()),
        warning_(spec.context.warning) {
    if (list_.form() == SampleList::Form::kFilePerSample)
      throw Error(spec.At("sample_list"),
                  "the smiles reader needs a sample list with ids, not one of the kind SINGLE-SAMPLE");
    list_.NoteUnusedLabels(spec);
    files_ = OpenMoleculeFiles(spec, list_);
    for (size_t number = 0; number < files_.size(); ++number) {
      const SampleList::File& listed = list_.files()[number];
      const MoleculeFile& file = *files_[number];
      CheckIds(listed, file.size());
      if (list_.form() == SampleList::Form::kExclusion)
        used_before_gaps_.push_back(UsedBeforeGaps(listed, file.size()));
      // After an edit of the file, the last offset is the likeliest to be wrong.
      if (listed.used > 0) file.Read(IdOf(number, listed.first_sample + listed.used - 1));
    }
    facts.files["vocab_filename"] = spec.params.vocab_filename();
    facts.sums["sample_list"] = list_.sum();
    facts.is_slow = facts.is_finite = true;
  }

  int64_t size() const override { return list_.size(); }
  std::string NameOf(int64_t index) const override {
    const size_t number = list_.FileOf(index);
    return absl::StrCat(list_.PathOf(list_.files()[number]), ":", IdOf(number, index));
  }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override {
    if (into.samples.empty()) return;
    const size_t number = list_.FileOf(index), room = into.samples.size() - 2;
    const std::string molecule = files_[number]->Read(IdOf(number, index));
    if (molecule.size() > room)
      Warn(index, absl::StrCat("has ", molecule.size(),
                               " characters; like all long ones, it is cut to the sequence_length of ", room));
    auto next = into.samples.begin();
    *next++ = vocabulary_.begin;
    for (const char c : std::string_view(molecule).substr(0, room)) {
      const std::optional<float>& id = vocabulary_.of_character[static_cast<unsigned char>(c)];
      if (!id)
        Warn(index, absl::StrCat("has ", Excerpt({&c, 1}),
                                 "; like all characters that the vocabulary lacks, it is read as <unk>"));
      *next++ = id.value_or(vocabulary_.unknown);
    }
    *next++ = vocabulary_.end;
    std::fill(next, into.samples.end(), vocabulary_.padding);
  }

 private:
  void Warn(int64_t index, const std::string& predicate) const {
    warning_->Offer(position_, absl::StrCat("the molecule ", Quoted(NameOf(index)), " ", predicate));
  }

  void CheckIds(const SampleList::File& listed, int64_t molecules) const {
    list_.VisitIds(listed, [&](std::string_view word, int64_t count) {
      const std::optional<int64_t> first = ParseCount(word);
      if (first && *first <= molecules - count) return;
      throw Error(list_.PositionOf(listed),
                  absl::StrCat("the line has the id ", first ? absl::StrCat(*first + (count - 1)) : Excerpt(word),
                               ", but the molecules of ", Quoted(list_.PathOf(listed)), " are numbered from 0 to ",
                               molecules - 1));
    });
  }

  // For each id that the line leaves out, in ascending order, the number of used ids below it.
  std::vector<int64_t> UsedBeforeGaps(const SampleList::File& listed, int64_t molecules) const {
    const SourcePosition at = list_.PositionOf(listed);
    if (listed.used + listed.unused != molecules) {
      throw Error(at, absl::StrCat(Quoted(list_.PathOf(listed)), " has ", Counted(molecules, "molecule"),
                                   ", but the line announces ", listed.used, " used and ", listed.unused, " unused"));
    }
    if (const auto shortfall = MemoryShortfall(listed.unused, sizeof(int64_t)))
      throw Error(at, "the line " + *shortfall);
    std::vector<int64_t> ids(listed.unused);
    auto next = ids.begin();
    list_.VisitIds(listed, [&](std::string_view first, int64_t count) {
      std::iota(next, next + count, *ParseCount(first));
      next += count;
    });
    std::ranges::sort(ids);
    if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end())
      throw Error(at, absl::StrCat("the line leaves out ", *twice, " twice"));
    for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] -= i;
    return ids;
  }

  int64_t IdOf(size_t number, int64_t index) const {
    const SampleList::File& listed = list_.files()[number];
    const int64_t place = index - listed.first_sample;
    if (list_.form() == SampleList::Form::kInclusion) return *ParseCount(list_.IdAt(listed, place));
    const std::vector<int64_t>& gaps = used_before_gaps_[number];
    return place + (std::ranges::upper_bound(gaps, place) - gaps.begin());
  }

  Vocabulary vocabulary_;
  SampleList list_;
  SourcePosition position_;
  std::shared_ptr<FirstWarning> warning_;
  std::vector<std::unique_ptr<const MoleculeFile>> files_;
  std::vector<std::vector<int64_t>> used_before_gaps_;  // By file, for an exclusion list.
};

}  // namespace

std::unique_ptr<Dataset> OpenSmiles(const ReaderSpec& spec) { return std::make_unique<SmilesDataset>(spec); }

}  // namespace weft::runtime
