#include "runtime/data/preparation.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "proto/document.h"
#include "runtime/data/standardization.h"

namespace weft::runtime {
namespace {

// Ignores a leading `PixelScaling`, since an array may hold pixels that are already scaled to [0, 1].
bool AreSameTransforms(std::span<const compiler::FloatStep> a, std::span<const compiler::FloatStep> b) {
  const auto after_pixels = [](auto steps) {
    return !steps.empty() && steps[0] == PixelScaling() ? steps.subspan(1) : steps;
  };
  return std::ranges::equal(after_pixels(a), after_pixels(b));
}

}  // namespace

bool WantsDoubles(const Experiment& experiment, const ReaderSettings& settings,
                  const std::optional<compiler::Preprocessing>& trained) {
  const auto centres = [](const lbann_data::Reader& reader) {
    return reader.standardize_features() || reader.standardize_responses() ||
           std::ranges::any_of(reader.transforms(), [](const lbann_data::Transform& transform) {
             return transform.has_normalize() || transform.has_sample_normalize();
           });
  };
  return std::ranges::any_of(DocumentOf(experiment).root.data_reader().reader(), centres) ||
         (trained && (trained->of_features || trained->of_responses)) || settings.takes_indices;
}

compiler::Preprocessing PreprocessingOf(const OpenedReader& reader) {
  const DataFacts& facts = reader.raw->facts;
  const std::string layout = facts.images ? absl::StrCat(facts.images->is_transposed ? "transposed " : "",
                                                         facts.images->has_blue_first ? "BGR" : "RGB")
                                          : "";
  return {reader.raw->dims(), reader.steps,    std::nullopt, std::nullopt, facts.features,
          facts.classes,      facts.responses, layout,       facts.columns};
}

Preparation::Result Preparation::Apply(const ReaderSpec& spec, const OpenedReader& reader,
                                       const std::vector<int64_t>& own) {
  compiler::Preprocessing steps = PreprocessingOf(reader);
  if (spec.FollowsWeights()) CheckFollowsWeights(spec, steps);
  CheckFollowsFirstReader(spec, reader);
  for (const bool of_responses : {false, true}) {
    if (!(of_responses ? spec.params.standardize_responses() : spec.params.standardize_features())) continue;
    const std::string field = of_responses ? "standardize_responses" : "standardize_features";
    std::optional<compiler::FloatStep>& step = of_responses ? responses_ : features_;
    if (of_responses && !steps.dims.responses)
      throw Error(spec.At(field), "the reader has standardize_responses, but gives no responses");
    if (step) continue;
    if (of_responses ? trained_.dims.responses : trained_.dims.samples) {
      throw Error(spec.At(field), "the reader has " + field + ", but the weights were trained without it")
          .Hint(of_responses ? spec.HintOnNewTargets() : kHintOnNewInputs);
    }
    if (spec.params.role() != "train") {
      throw Error(spec.At(field),
                  field + " takes its statistics from the training split, so a train reader must have it")
          .Hint("without one, load_model brings those that were saved with the weights");
    }
    step = Standardization(spec, *Prepared(reader.raw, spec, steps), own, Use(steps.dims), of_responses);
  }
  steps.of_features = features_;
  if (steps.dims.responses) steps.of_responses = responses_;
  return {Checked(spec, reader.raw, steps), steps};
}

std::shared_ptr<const Dataset> Preparation::Checked(const ReaderSpec& spec, const std::shared_ptr<const Dataset>& raw,
                                                    compiler::Preprocessing steps) {
  IndexEntries indices;
  if (raw->facts.has_doubles && settings_.takes_indices && !spec.context.is_float64)
    indices = {Use(raw->dims()).samples.indices, Use(raw->dims()).responses.indices};
  return Prepared(raw, spec, std::move(steps), std::move(indices));
}

const compiler::DataUse& Preparation::Use(const DataDims& dims) {
  if (!use_) use_ = settings_.find_use(dims);
  return *use_;
}

void Preparation::CheckFollowsWeights(const ReaderSpec& spec, const compiler::Preprocessing& own) const {
  const auto check_names = [&](const char* what, const auto& then, const auto& now, const std::string& hint) {
    if (then.empty() || now.empty() || then == now) return;
    throw Error(spec.At(), absl::StrCat("the reader gives the ", what, " ", absl::StrJoin(now, ", "),
                                        ", but the weights were trained on ", absl::StrJoin(then, ", ")))
        .Hint(hint);
  };
  check_names("features", trained_.features, own.features, kHintOnNewInputs);
  check_names("responses", trained_.responses, own.responses, spec.HintOnNewTargets());
  check_names("classes", trained_.classes, own.classes, spec.HintOnNewTargets());
  compiler::Preprocessing statistics = trained_;
  statistics.of_samples.clear();
  statistics.CheckFits(own.dims, spec.At());
  trained_.CheckImageLayout(own, spec.At());
  // Skip the comparison if the reader has scaling_factor_int16, whose effect depends on the file's type.
  if (!trained_.dims.samples || AreSameTransforms(own.of_samples, trained_.of_samples) ||
      spec.params.scaling_factor_int16() != 0)
    return;
  throw Error(spec.At(), "the reader scales or normalizes its samples otherwise than the weights were trained with")
      .Hint("give it the same transforms")
      .Hint(kHintOnNewInputs);
}

void Preparation::CheckFollowsFirstReader(const ReaderSpec& spec, const OpenedReader& reader) {
  compiler::Preprocessing own = PreprocessingOf(reader);
  // Ignore the steps that come from the file format, which may differ between readers.
  own.of_samples.erase(own.of_samples.begin(), own.of_samples.begin() + std::ssize(reader.raw->facts.first_steps));
  if (!first_) first_.emplace(spec.At(), own);
  first_->second.CheckImageLayout(own, spec.At());
  if (spec.params.name() == "jag_conduit" && !first_->second.features.empty() &&
      (own.features != first_->second.features || own.responses != first_->second.responses)) {
    throw Error(spec.At(), "the reader's files have other scalars or inputs than the first one's, or in another order")
        .Note(first_->first, "this is the first")
        .Hint("list them in jag_scalar_keys and jag_input_keys");
  }
  if (own.of_samples == first_->second.of_samples) return;
  throw Error(spec.At(), "the reader scales or normalizes its samples otherwise than the first one does")
      .Note(first_->first, "this is the first")
      .Hint("give them the same such transforms");
}

}  // namespace weft::runtime
