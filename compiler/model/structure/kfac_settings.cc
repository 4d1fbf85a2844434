#include "compiler/model/structure/kfac_settings.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/spelling.h"
#include "proto/algorithms.h"
#include "proto/ranges.h"

namespace weft::compiler {
namespace {

// The message lies inside an `Any`, so all of its fields have one position.
struct KfacReader {
  const lbann_data::KFAC& message;
  SourcePosition position;

  Error Fail(const char* field, const std::string& needs, const std::string& text) const {
    return Error(position, absl::StrCat(field, " in KFAC needs ", needs, ", but it is ", Quoted(text)));
  }

  double Number(const char* field, const proto::Range& range, double if_unset) const {
    proto::SourceMap sources;
    sources.SetDefault(position);
    const double value = proto::InRange(message, field, range, sources);
    return value == 0 ? if_unset : value;
  }

  // A word that is no finite number gives a NaN.
  static std::vector<double> Numbers(const std::string& text) {
    std::vector<double> numbers;
    for (const std::string& word : proto::SplitList(text)) {
      double& number = numbers.emplace_back();
      if (!absl::SimpleAtod(word, &number) || !std::isfinite(number)) number = NAN;
    }
    return numbers;
  }

  static bool IsWhole(double number) { return number >= 0 && number < 1e15 && number == std::floor(number); }

  KfacSettings::Ramp Damping(const char* field, const std::string& text) const {
    constexpr double kDefault = 3e-2;
    const std::vector<double> numbers = Numbers(text);
    if (numbers.empty()) return {kDefault, kDefault};
    const bool is_valid =
        numbers.size() == 1 ? numbers[0] >= 0 : numbers.size() == 2 && numbers[0] > 0 && numbers[1] > 0;
    if (!is_valid) throw Fail(field, "a number of 0 or more, or a first and a last one above 0", text);
    return {numbers.front(), numbers.back()};
  }

  KfacSettings::Ramp UpdateInterval() const {
    const std::vector<double> numbers = Numbers(message.update_intervals());
    if (numbers.empty()) return {1, 1};
    if (numbers.size() > 2 || !std::ranges::all_of(numbers, [](double steps) { return IsWhole(steps) && steps > 0; }))
      throw Fail("update_intervals", "one or two whole numbers above 0", message.update_intervals());
    return {numbers.front(), numbers.back()};
  }

  std::vector<double> SwitchingEpochs() const {
    std::vector<double> epochs = Numbers(message.kfac_use_interval());
    if (!std::ranges::all_of(epochs, IsWhole) ||
        std::ranges::adjacent_find(epochs, std::greater_equal()) != epochs.end())
      throw Fail("kfac_use_interval", "rising numbers of epochs", message.kfac_use_interval());
    return epochs;
  }

  std::vector<std::string> IdleFields() const {
    const std::string& strategy = message.inverse_strategy();
    if (!strategy.empty() && strategy != "all" && strategy != "each" && strategy != "root")
      throw Fail("inverse_strategy", "all, each or root", strategy);
    std::vector<std::string> fields;
    for (const auto& [name, is_set] : {std::pair{"inverse_strategy", !strategy.empty()},
                                       {"distribute_precondition_compute", message.distribute_precondition_compute()},
                                       {"use_eigen_decomposition", message.use_eigen_decomposition()},
                                       {"enable_copy_errors", message.enable_copy_errors()},
                                       {"enable_copy_activations", message.enable_copy_activations()},
                                       {"print_time", message.print_time()}}) {
      if (is_set) fields.emplace_back(name);
    }
    return fields;
  }
};

}  // namespace

std::optional<KfacSettings> KfacSettings::Read(const proto::Document& document) {
  const lbann_data::TrainingAlgorithm* algorithm = AlgorithmOf(document);
  lbann_data::KFAC kfac;
  if (algorithm == nullptr || !proto::LocalAlgorithm(*algorithm).parameters().UnpackTo(&kfac)) return std::nullopt;
  const KfacReader read = {kfac, document.sources.Of(*algorithm, "parameters")};
  if (document.root.trainer().averaging_case() != lbann_data::Trainer::AVERAGING_NOT_SET)
    throw Error(read.position, "KFAC cannot be combined with neighbor_averaging or periodic_averaging");
  constexpr proto::Range kCount = {0, 1e15, "from 0 to 10^15"};
  const double rate_factor = read.Number("learning_rate_factor", proto::kNotNegative, 1);
  return KfacSettings{
      .dampings = {read.Damping("damping_act", kfac.damping_act()), read.Damping("damping_err", kfac.damping_err()),
                   read.Damping("damping_bn_act", kfac.damping_bn_act()),
                   read.Damping("damping_bn_err", kfac.damping_bn_err())},
      .damping_warmup_steps = read.Number("damping_warmup_steps", kCount, 100),
      .decay = read.Number("kronecker_decay", proto::kFraction, 0.99),
      .update_interval = read.UpdateInterval(),
      .update_interval_steps = read.Number("update_interval_steps", kCount, 0),
      .compute_interval = static_cast<int64_t>(read.Number("compute_interval", kCount, 1)),
      .switching_epochs = read.SwitchingEpochs(),
      .uses_pi = kfac.use_pi(),
      .prints_matrices = kfac.print_matrix(),
      .prints_norms = kfac.print_matrix_summary(),
      .rate_factor = rate_factor,
      .recurrent_rate_factor = read.Number("learning_rate_factor_gru", proto::kNotNegative, rate_factor),
      .disabled_layers = proto::SplitList(kfac.disable_layers()),
      .idle_fields = read.IdleFields(),
      .position = read.position};
}

KfacPhase KfacSettings::PhaseAt(int64_t step, int64_t epoch) const {
  const double progress = std::min(static_cast<double>(step) / std::max(update_interval_steps, 1.0), 1.0);
  const auto interval =
      static_cast<int64_t>(update_interval.first + (update_interval.last - update_interval.first) * progress);
  const auto switches =
      std::ranges::upper_bound(switching_epochs, static_cast<double>(epoch)) - switching_epochs.begin();
  return {.updates_factors = step % compute_interval == 0 && step % interval == 0,
          .preconditions = switching_epochs.empty() || switches % 2 == 1};
}

bool KfacSettings::UpdatesInEveryStep() const {
  return compute_interval == 1 && update_interval.first == 1 && update_interval.last == 1;
}

std::vector<KfacPhase> KfacSettings::Phases() const {
  std::vector<KfacPhase> phases = {{true, true}, {true, false}, {false, true}, {false, false}};
  std::erase_if(phases, [&](const KfacPhase& phase) {
    return (!phase.updates_factors && UpdatesInEveryStep()) || (!phase.preconditions && switching_epochs.empty());
  });
  return phases;
}

// Each step at the compute_interval closes a fixed share of the gap to the last damping, as in arXiv:1811.12019.
std::vector<double> KfacSettings::NumbersAt(int64_t step) const {
  const int64_t moves = step / compute_interval + 1;
  std::vector<double> numbers;
  numbers.reserve(kNumberCount);
  for (const auto [first, last] : dampings) {
    const double share =
        first == last ? 0 : std::min(2 * std::abs(std::log10(first / last)) / damping_warmup_steps, 1.0);
    numbers.push_back(last + (first - last) * std::pow(1 - share, static_cast<double>(moves)));
  }
  numbers.push_back(step == 0 ? 0 : decay);
  return numbers;
}

}  // namespace weft::compiler
