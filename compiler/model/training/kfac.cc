// K-FAC (Martens and Grosse, arXiv:1503.05671), with LBANN's scales. It computes in f64, so that rounding cannot
// outweigh a small damping, whatever the model's precision.

#include "compiler/model/training/kfac.h"

#include "compiler/ir/ops.h"

namespace weft::compiler {
namespace {

using namespace ir;
using UseKind = LinearUse::Kind;

// The weights that share a preconditioner, and all their uses of one form.
struct KfacBlock {
  size_t matrix;
  std::optional<size_t> bias;
  std::vector<const LinearUse*> uses;
};

bool HaveOneForm(const LinearUse& a, const LinearUse& b) {
  const auto form = [](const LinearUse& use) {
    return std::tuple(use.kind, use.is_transposed, use.gates, use.convolution.groups, use.window);
  };
  return form(a) == form(b);
}

std::vector<KfacBlock> FindBlocks(const LoweredModel& model, const ProbedValues& probed) {
  const std::vector<WeightsInfo>& weights = model.summary.weights;
  std::vector<KfacBlock> blocks;
  absl::flat_hash_map<size_t, size_t> block_of_weights;
  for (const LinearUse& use : model.linear_uses) {
    const std::vector<size_t>& own = model.summary.layers[use.layer].weights;
    const size_t matrix = own[use.place];
    if (!weights[matrix].IsTrained() || !probed.at(use.errors)) continue;
    const auto [entry, is_new] = block_of_weights.try_emplace(matrix, blocks.size());
    if (!is_new) {
      KfacBlock& block = blocks[entry->second];
      if (block.matrix == matrix && HaveOneForm(*block.uses[0], use)) block.uses.push_back(&use);
      continue;
    }
    const size_t bias = use.has_bias ? own[use.place + 1] : matrix;
    const bool takes_bias = weights[bias].IsTrained() && block_of_weights.try_emplace(bias, blocks.size()).second;
    blocks.push_back({matrix, takes_bias ? std::optional(bias) : std::nullopt, {&use}});
  }
  return blocks;
}

Value InF64(Value x) { return Cast(x, DType::kF64); }

// The entries of each window as channels, in the order of a kernel's.
Value WindowsOf(Value x, const LinearUse& use) {
  const int64_t channels = x.dims()[1], taps = ElementCount(use.window);
  const Type type = {x.dtype(), {channels, taps, taps}};
  const Value picks = Cast(Equal(Iota(x.builder(), type, 1), Iota(x.builder(), type, 2)), x.dtype());
  ConvolutionAttr attr = use.convolution;
  attr.groups = channels;
  return Convolution(x, Reshape(picks, Joined({channels * taps, 1}, use.window)), attr);
}

// Divides an axis into groups, and sums the outer products of each one's vectors over all other axes: [groups, n, n].
Value SumOfOuterProducts(Value x, int axis, int64_t groups, bool appends_one) {
  Dims dims = x.dims();
  dims[axis] /= groups;
  dims.insert(dims.begin() + axis, groups);
  Value vectors = Reshape(InF64(x), dims);
  if (appends_one) {
    dims[axis + 1] = 1;
    vectors = Concatenate({vectors, x.builder().Constant({DType::kF64, dims}, 1)}, axis + 1);
  }
  const Axes others = OtherAxes({axis, axis + 1}, vectors.rank());
  return Dot(vectors, vectors, {others, others, {axis}, {axis}});
}

Value OnDiagonal(Value matrices) {
  return Equal(Iota(matrices.builder(), matrices.type(), 1), Iota(matrices.builder(), matrices.type(), 2));
}

Value MeanOfDiagonal(Value matrices) {
  return SumAll(Where(OnDiagonal(matrices), matrices)) / static_cast<double>(matrices.dims()[0] * matrices.dims()[1]);
}

// Of [groups, rows, inner] and [groups, inner, columns].
Value MultiplyGroups(Value a, Value b) { return Dot(a, b, {{2}, {1}, {0}, {0}}); }

class KfacEmitter {
 public:
  KfacEmitter(const KfacSettings& settings, KfacPhase phase, const ProbedValues& probed, const PendingUpdate& update)
      : settings_(settings),
        phase_(phase),
        probed_(probed),
        update_(update),
        samples_(BatchSize(update.program.builder(), DType::kF64)) {}

  void Emit(const KfacBlock& block) {
    update_.program.builder().set_origin(block.uses[0]->layer);
    block.uses[0]->kind == UseKind::kScaleAndShift ? EmitExactBlock(block) : EmitKroneckerBlock(block);
  }

 private:
  Value Number(KfacSettings::Number index) const {
    return Reshape(Slice(update_.program.Read(variable::KfacNumbers()), 0, index, index + 1), {});
  }

  Variable StateOf(const KfacBlock& block, const std::string& part, Value like) const {
    return {variable::KfacFactor(update_.weights[block.matrix].name, part), like.type()};
  }

  // A step that does not update the factors uses only their types, and the rest is dead code.
  Value RunningMean(const KfacBlock& block, const char* factor, Value latest) const {
    if (!phase_.updates_factors) return latest;
    const Variable state = StateOf(block, factor, latest);
    const Value decay = Number(KfacSettings::kDecay), mean = decay * update_.program.Read(state) + (1 - decay) * latest;
    update_.program.Write(state, mean);
    return mean;
  }

  Value DampedInverse(const KfacBlock& block, const char* factor, Value mean, Value damping) const {
    const Variable state = StateOf(block, std::string(factor) + "_inverse", mean);
    if (!phase_.updates_factors) return update_.program.Read(state);
    const Value inverse = mean.builder().Emit(Opcode::kInverse, {Select(OnDiagonal(mean), mean + damping, mean)})[0];
    if (!settings_.UpdatesInEveryStep()) update_.program.Write(state, inverse);
    return inverse;
  }

  // The errors are those of the mini-batch's mean, so they already hold a factor of 1 / samples.
  std::pair<Value, Value> KroneckerFactors(const KfacBlock& block) const {
    const LinearUse& form = *block.uses[0];
    const bool convolves = form.kind == UseKind::kConvolution, recurs = form.kind == UseKind::kRecurrent;
    Value of_inputs, of_errors;
    // How often a sample meets the weights. LBANN counts all channels of a channelwise layer as one.
    double places = 0;
    for (const LinearUse* use : block.uses) {
      const Value x = probed_.at(use->inputs), errors = probed_.at(use->errors);
      const int axis = convolves ? 1 : x.rank() - 1;
      const int64_t groups = use->convolution.groups;
      of_inputs = AddPresent(
          of_inputs, SumOfOuterProducts(convolves ? WindowsOf(x, *use) : x, axis, groups, block.bias.has_value()));
      of_errors = AddPresent(of_errors, SumOfOuterProducts(errors, axis, groups * use->gates, /*appends_one=*/false));
      places += static_cast<double>(convolves || recurs ? ElementCount(errors.dims()) / errors.dims()[axis] : 1);
    }
    if (recurs) return {of_inputs / places, of_errors / places};
    return {of_inputs / samples_, of_errors * (samples_ / places)};
  }

  // Martens and Grosse's pi, which shares the damping between the factors by their sizes.
  Value Balance(UseKind kind, Value of_inputs, Value of_errors) const {
    if (!settings_.uses_pi || (kind != UseKind::kDense && kind != UseKind::kConvolution)) return Like(samples_, 1);
    const Value inputs = MeanOfDiagonal(of_inputs), errors = MeanOfDiagonal(of_errors);
    return Select(Min(inputs, errors) > 0, Sqrt(inputs / errors), 1);
  }

  void EmitKroneckerBlock(const KfacBlock& block) const {
    const LinearUse& form = *block.uses[0];
    const auto [inputs_name, errors_name, unused] = variable::kKfacFactors;
    const auto [latest_inputs, latest_errors] = KroneckerFactors(block);
    const Value of_inputs = RunningMean(block, inputs_name, latest_inputs),
                of_errors = RunningMean(block, errors_name, latest_errors),
                pi = Balance(form.kind, of_inputs, of_errors);
    const Value right = DampedInverse(block, inputs_name, of_inputs, Number(KfacSettings::kInputDamping) * pi),
                left = DampedInverse(block, errors_name, of_errors, Number(KfacSettings::kErrorDamping) / pi);
    if (!phase_.preconditions) return;

    const int64_t groups = left.dims()[0], outputs = left.dims()[1], inputs = right.dims()[1] - (block.bias ? 1 : 0);
    const bool has_outputs_first = form.is_transposed || form.kind == UseKind::kConvolution;
    Value gradient = InF64(update_.gradients[block.matrix]);
    gradient = has_outputs_first ? Reshape(gradient, {groups, outputs, inputs})
                                 : Transpose(Reshape(gradient, {inputs, groups, outputs}), {1, 2, 0});
    if (block.bias)
      gradient = Concatenate({gradient, Reshape(InF64(update_.gradients[*block.bias]), {groups, outputs, 1})}, 2);
    // All gates share the factor of the inputs.
    const Value halfway =
        Reshape(MultiplyGroups(left, gradient), {right.dims()[0], form.gates * outputs, right.dims()[1]});
    const bool recurs = form.kind == UseKind::kRecurrent;
    const Value step = (recurs ? settings_.recurrent_rate_factor : settings_.rate_factor) *
                       Reshape(MultiplyGroups(halfway, right), gradient.dims());
    const auto bounded = [&](Value part) { return recurs ? part : Bounded(part, update_.rates[block.matrix]); };
    const Value of_matrix = bounded(Slice(step, 2, 0, inputs));
    Replace(block.matrix, has_outputs_first ? of_matrix : Transpose(of_matrix, {2, 0, 1}));
    if (block.bias) Replace(*block.bias, bounded(Slice(step, 2, inputs, inputs + 1)));
  }

  // LBANN keeps the squared length of each tensor's plain gradient step within a constant.
  static Value Bounded(Value step, Value rate) {
    constexpr double kLargestSquare = 0.001;
    return step / Sqrt(Max(SumAll(step * step) * (InF64(rate) * InF64(rate) / kLargestSquare), 1));
  }

  // Scales and shifts are few enough for their whole Fisher matrix, from each sample's gradient.
  void EmitExactBlock(const KfacBlock& block) const {
    const auto side_by_side = [&](Value of_scale, Value of_shift) {
      return block.bias ? Concatenate({of_scale, of_shift}, 1) : of_scale;
    };
    Value of_samples;
    for (const LinearUse* use : block.uses) {
      const Value x = InF64(probed_.at(use->inputs)), errors = InF64(probed_.at(use->errors));
      const Axes positions = AxisRange(2, x.rank());
      of_samples = AddPresent(of_samples, side_by_side(Sum(x * errors, positions), Sum(errors, positions)));
    }
    const char* name = variable::kKfacFactors.back();
    const Value fisher =
        RunningMean(block, name, samples_ * SumOfOuterProducts(of_samples, 1, 1, /*appends_one=*/false));
    const int64_t channels = ElementCount(update_.weights[block.matrix].type.dims);
    const Value is_scale = Iota(fisher.builder(), fisher.type(), 1) < static_cast<double>(channels);
    const auto everywhere = [&](KfacSettings::Number index) { return Broadcast(Number(index), fisher.dims(), {}); };
    const Value inverse = DampedInverse(
        block, name, fisher,
        Select(is_scale, everywhere(KfacSettings::kScaleDamping), everywhere(KfacSettings::kShiftDamping)));
    if (!phase_.preconditions) return;

    const auto column = [&](size_t weights) { return Reshape(InF64(update_.gradients[weights]), {1, channels, 1}); };
    const Value gradient = side_by_side(column(block.matrix), column(block.bias.value_or(block.matrix)));
    const Value step = settings_.rate_factor * MultiplyGroups(inverse, gradient);
    Replace(block.matrix, Slice(step, 1, 0, channels));
    if (block.bias) Replace(*block.bias, Slice(step, 1, channels, 2 * channels));
  }

  void Replace(size_t weights, Value step) const {
    Value& gradient = update_.gradients[weights];
    gradient = Reshape(Cast(step, gradient.dtype()), gradient.dims());
  }

  const KfacSettings& settings_;
  KfacPhase phase_;
  const ProbedValues& probed_;
  const PendingUpdate& update_;
  Value samples_;
};

}  // namespace

void EmitKfac(const KfacSettings& settings, KfacPhase phase, const LoweredModel& model, const ProbedValues& probed,
              const PendingUpdate& update) {
  const std::vector<KfacBlock> blocks = FindBlocks(model, probed);
  if (blocks.empty()) {
    throw Error(settings.position, "KFAC has no layer to act on")
        .Hint(
            "it needs a trained fully_connected, channelwise_fully_connected, convolution, batch_normalization, gru or "
            "lstm");
  }
  KfacEmitter emitter(settings, phase, probed, update);
  for (const KfacBlock& block : blocks) emitter.Emit(block);
  update.program.builder().set_origin(kNoOrigin);
}

}  // namespace weft::compiler
