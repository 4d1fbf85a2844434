#include "runtime/data/data.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/counter_random.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "runtime/data/preparation.h"
#include "runtime/data/reader.h"
#include "runtime/data/selection.h"
#include "runtime/data/streams.h"
#include "runtime/formats/column_features.h"
#include "runtime/formats/image.h"

namespace weft::runtime {
namespace {

struct Role {
  const char* name;
  std::optional<Split> Data::* split;
};

// In the order of opening: the first reader present fixes the dims.
constexpr std::array<Role, 4> kRoles = {{{"train", &Data::training},
                                         {"validate", &Data::validation},
                                         {"test", &Data::test},
                                         {"tournament", &Data::tournament}}};

std::map<std::string, const lbann_data::Reader*> ReadersByRole(const proto::Document& document,
                                                               std::vector<std::string>& notices) {
  std::vector<std::string> roles(kRoles.size());
  std::ranges::transform(kRoles, roles.begin(), &Role::name);
  std::map<std::string, const lbann_data::Reader*> readers;
  for (const lbann_data::Reader& reader : document.root.data_reader().reader()) {
    const std::string& role = reader.role();
    const SourcePosition at = document.sources.Of(reader, "role");
    if (std::ranges::count(roles, role) == 0) {
      const std::string complaint = role.empty() ? "the reader has no role" : Quoted(role) + " is not a reader's role";
      const std::string hint = SuggestName(role, roles);
      // Some LBANN applications have an unused "validation" reader, so only warn, unless there is no train reader.
      if (std::ranges::count(document.root.data_reader().reader(), "train", &lbann_data::Reader::role) == 0)
        throw Error(at, complaint).Hint(hint);
      notices.push_back(
          absl::StrCat(at.ToString(), ": warning: ", complaint, "; as in LBANN, it is not used\n  hint: ", hint));
      continue;
    }
    if (const lbann_data::Reader* earlier = std::exchange(readers[role], &reader)) {
      notices.push_back(absl::StrCat(at.ToString(), ": notice: as in LBANN, this ", role,
                                     " reader replaces the one at ", document.sources.Of(*earlier, "role").ToString()));
    }
  }
  return readers;
}

void RefuseCoordinatorTransforms(const proto::Document& document) {
  const lbann_data::DataCoordinator& coordinator = document.root.trainer().data_coordinator();
  if (coordinator.transforms().empty()) return;
  throw Error(document.sources.Of(coordinator, "transforms"), "transforms in data_coordinator are not supported")
      .Hint("give them to a reader");
}

void CheckSameDims(const ReaderSpec& spec, const DataDims& dims, const Split& first) {
  for (const auto& [name, field] : kDataFields) {
    const auto &found = dims.*field, &fixed = first.dataset->dims().*field;
    if (found == fixed) continue;
    const auto describe = [label = name](const std::optional<std::vector<int64_t>>& of) {
      return of ? absl::StrCat(label, " of dims ", DescribeDims(*of)) : absl::StrCat("no ", label);
    };
    const std::string& file = spec.params.data_filename();
    throw Error(spec.At("data_filename"), absl::StrCat("the ", spec.params.role(), " reader gives ", describe(found),
                                                       file.empty() ? "" : " from " + Quoted(file)))
        .Note(first.position, "this reader fixes the dims for all of them, and gives " + describe(fixed));
  }
  if (dims.has_lengths != first.dataset->dims().has_lengths) {
    throw Error(spec.At(),
                absl::StrCat("the ", spec.params.role(), " reader ", dims.has_lengths ? "gives" : "lacks", " lengths"))
        .Note(first.position, "this reader decides that for all of them, and differs");
  }
  if (dims.integer_labels != first.dataset->dims().integer_labels) {
    throw Error(spec.At("integer_labels"), absl::StrCat("the ", spec.params.role(), " reader ",
                                                        dims.integer_labels ? "has" : "lacks", " integer_labels"))
        .Note(first.position, "this reader decides that for all of them, and differs");
  }
}

// Makes the reader read `input` instead of its own file, folder or sample list.
void Redirect(lbann_data::Reader& reader, const std::string& input) {
  std::error_code ignored;
  const bool is_folder =
      std::filesystem::is_directory(input, ignored) || (reader.name() == "imagenet" && HasImageName(input));
  if (!reader.sample_list().empty()) {
    reader.clear_sample_list_per_trainer();
    reader.clear_sample_list_per_model();
    reader.set_sample_list(is_folder && reader.name() == "imagenet" ? "" : input);
    if (!reader.sample_list().empty()) return;
  }
  if (is_folder || proto::LooksInFiledir(reader.name())) reader.set_data_filedir(is_folder ? input : "");
  if (!reader.data_file_pattern().empty()) {
    reader.set_data_file_pattern(is_folder ? std::filesystem::path(reader.data_file_pattern()).filename().string()
                                           : input);
  } else if (!is_folder || reader.name() != "mnist") {
    reader.set_data_filename(is_folder ? "" : input);
  }
}

// Whether only a file's width tells if one of its columns is a label or a response.
bool MayHoldTargetColumn(const lbann_data::Reader& reader) {
  const std::string& format = reader.name() == "merge_samples" ? reader.format() : reader.name();
  return (format == "numpy" || (format == "csv" && !reader.has_columns())) &&
         !(reader.disable_labels() && reader.disable_responses());
}

}  // namespace

std::unique_ptr<SampleStream> Dataset::Stream(std::vector<int64_t> indices, uint64_t draw,
                                              int64_t /*batch_size*/) const {
  return OneByOne(std::move(indices),
                  [this, draw](int64_t index, const SampleBuffers& into) { Read(index, draw, into); });
}

std::unique_ptr<SampleStream> Dataset::StreamBlocks(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size,
                                                    const SampleBlocks& blocks) const {
  return Cropped(Stream(std::move(indices), draw, batch_size), blocks);
}

bool SampleStream::NextBatch(const SampleBuffers& into, int64_t count, const std::stop_token& stop) {
  if (count == 0) return true;
  SampleBuffers row = into;
  const auto each_field = [&](const auto& change) {
    for (std::span<float>* field : {&row.samples, &row.labels, &row.responses, &row.lengths}) change(*field);
    for (std::span<double>* field : {&row.wide_samples, &row.wide_labels, &row.wide_responses}) change(*field);
  };
  each_field([&](auto& field) { field = field.first(field.size() / count); });
  for (int64_t i = 0; i < count; ++i) {
    if (!Next(row, stop)) return false;
    each_field([](auto& field) { field = {field.data() + field.size(), field.size()}; });
  }
  return true;
}

void FirstWarning::Offer(const SourcePosition& position, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (text_.empty()) text_ = absl::StrCat(position.ToString(), ": warning: ", message);
}

std::string FirstWarning::text() const {
  const std::scoped_lock lock(mutex_);
  return text_;
}

std::vector<int64_t> Split::Order(int64_t pass) const {
  std::vector<int64_t> order = indices;
  if (shuffle) ShuffleWithinKinds(order, dataset->facts.kinds, Mix(MixName(key, "order"), pass));
  return order;
}

uint64_t Split::Draw(int64_t pass) const {
  return is_held_out && dataset->facts.augments ? kWithoutAugmentation : Mix(MixName(key, "draw"), pass);
}

const std::optional<Split>& Data::operator[](Mode mode) const {
  if (mode == Mode::kTraining) return training;
  if (mode == Mode::kTournament) return tournament;
  return mode == Mode::kValidation ? validation : test;
}

const Split* Data::First() const {
  for (const std::optional<Split>* split : {&training, &validation, &test}) {
    if (*split) return &**split;
  }
  return nullptr;
}

Data OpenData(const Experiment& experiment, uint64_t seed, const ReaderSettings& settings) {
  const proto::Document& document = DocumentOf(experiment);
  RefuseCoordinatorTransforms(document);
  const uint64_t data_key = MixName(seed, "data");
  ReaderContext context{document, data_key, settings};
  const auto readers = ReadersByRole(document, context.notices);
  Data data;
  data.warning = context.warning;
  context.is_float64 = proto::IsFloat64(document);
  context.wants_doubles = context.is_float64 || WantsDoubles(experiment, settings, context.settings.trained);
  if (context.settings.trained) context.first = &*context.settings.trained;
  Preparation preparation(settings, settings.trained);
  for (const Role& role : kRoles) {
    const auto found = readers.find(role.name);
    if (found == readers.end()) continue;
    const Split* first = data.First();
    const ReaderSpec spec{*found->second, document.sources, context};
    const OpenedReader reader = OpenReader(spec);
    const DataDims& dims = reader.raw->dims();
    if (first != nullptr) CheckSameDims(spec, dims, *first);
    const uint64_t key = MixName(data_key, role.name);
    auto [own, validation, tournament] = SelectSamples(spec, *reader.raw, MixName(key, "selection"));
    reader.raw->FitTo(own);
    const auto [dataset, steps] = preparation.Apply(spec, reader, own);
    if (first == nullptr) context.first = &(data.preprocessing = steps);
    const bool shuffle = spec.params.shuffle();
    const auto split = [&, samples = dataset](std::vector<int64_t> indices, uint64_t own_key, bool is_held_out) {
      return Split{samples, std::move(indices), shuffle, own_key, spec.At(), is_held_out, context.is_float64};
    };
    data.*role.split = split(std::move(own), key, false);
    // A `validate` or `tournament` reader is opened later, and replaces the split that is held out here.
    if (!validation.empty()) data.validation = split(std::move(validation), MixName(key, "validation"), true);
    if (!tournament.empty()) data.tournament = split(std::move(tournament), MixName(key, "tournament"), true);
  }
  data.notices = std::move(context.notices);
  return data;
}

RawSamples OpenRawSamples(const Experiment& experiment, const std::string& input,
                          const std::optional<compiler::Preprocessing>& trained, const ReaderSettings& settings) {
  const proto::Document& document = DocumentOf(experiment);
  ReaderContext context{document, 0, settings, /*wants_targets=*/false, trained ? &*trained : nullptr};
  context.is_float64 = proto::IsFloat64(document);
  context.wants_doubles = context.is_float64 || WantsDoubles(experiment, settings, trained);
  const auto readers = ReadersByRole(document, context.notices);
  auto chosen = readers.end();
  for (const char* role : {"train", "validate", "test"}) {
    if (readers.contains(role)) chosen = readers.find(role);
  }
  if (chosen == readers.end())
    throw Error(document.sources.Of(document.root, "data_reader"),
                "the experiment has no reader to read the input with");
  lbann_data::Reader redirected = *chosen->second;
  proto::SourceMap its_sources;
  its_sources.SetDefault(document.sources.Of(*chosen->second));
  if (!input.empty()) Redirect(redirected, input);
  const ReaderSpec spec = input.empty() ? ReaderSpec{*chosen->second, document.sources, context}
                                        : ReaderSpec{redirected, its_sources, context};
  const OpenedReader reader = OpenReader(spec);
  if (const auto& dims = reader.raw->dims().samples;
      trained && dims != trained->dims.samples && MayHoldTargetColumn(redirected)) {
    throw Error(spec.At(), absl::StrCat("the input has samples of dims ", DescribeDims(*dims),
                                        ", but the weights were trained on ", DescribeDims(*trained->dims.samples)))
        .Hint(
            "a column may be a target, so the size cannot change; if none is, set disable_labels and "
            "disable_responses");
  }
  if (!trained && !ArePlain(reader.raw->facts.columns)) {
    throw Error(spec.At(), "the table has more than numbers, but no weights that say how to read it are given")
        .Hint("pass the weights as training gave them");
  }
  if (trained) trained->CheckImageLayout(PreprocessingOf(reader), spec.At());
  compiler::Preprocessing preprocessing = trained.value_or(PreprocessingOf(reader));
  // The int16 scaling depends on the file's type, which may differ from that of the training data.
  if (std::ranges::any_of(readers, [](const auto& entry) { return entry.second->scaling_factor_int16() != 0; }))
    preprocessing.of_samples = reader.steps;
  const int64_t size = reader.raw->size();
  return {{Preparation(settings, std::nullopt).Checked(spec, reader.raw), FirstIndices(spec, size, size), false, 0,
           spec.At()},
          std::move(preprocessing),
          std::move(context.notices),
          context.warning};
}

}  // namespace weft::runtime
