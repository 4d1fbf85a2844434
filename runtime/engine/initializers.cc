#include "runtime/engine/initializers.h"

#include <future>

#include "base/block.h"
#include "base/check.h"
#include "base/counter_random.h"
#include "compiler/ir/elements.h"
#include "proto/schema/weights.pb.h"
#include "runtime/engine/shards.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/npy.h"

namespace weft::runtime {
namespace {

using compiler::WeightsInfo;
using lbann_data::Initializer;

struct Sampler {
  uint64_t key;
  Block own;
  int threads;

  std::vector<double> Draw(double (*random)(uint64_t, uint64_t), double offset, double scale) const {
    const int64_t count = EntryCount(own), run = RunLength(own);
    std::vector<double> values(count);
    const auto fill = [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t shift = PlaceInWhole(own, begin) - begin, stop = std::min(end, (begin / run + 1) * run);
        for (; begin < stop; ++begin) values[begin] = offset + scale * random(key, begin + shift);
      }
    };
    constexpr int64_t kLeastPart = 1 << 15;
    const int64_t parts = std::clamp<int64_t>(count / kLeastPart, 1, threads);
    std::vector<std::future<void>> others;
    for (int64_t part = 1; part < parts; ++part)
      others.push_back(std::async(std::launch::async, fill, count * part / parts, count * (part + 1) / parts));
    fill(0, count / parts);
    for (auto& other : others) other.get();
    return values;
  }
  std::vector<double> Uniform(double min, double max) const { return Draw(RandomUniform, min, max - min); }
  std::vector<double> Normal(double mean, double deviation) const { return Draw(RandomNormal, mean, deviation); }
  std::vector<double> WithVariance(double variance, bool is_uniform) const {
    return is_uniform ? Uniform(-std::sqrt(3 * variance), std::sqrt(3 * variance)) : Normal(0, std::sqrt(variance));
  }

  // A row of the matrix is a column as it is stored. Its length also counts the entries that other ranks hold.
  std::vector<double> UnitRows(const ir::Dims& stored) const {
    constexpr double kShortest = 1e-5;
    const int64_t rows = stored[1];
    std::vector<double> lengths(rows), values = Uniform(-1, 1);
    const auto length_of = [&](int64_t row) {
      double squares = 0;
      for (int64_t column = 0; column < stored[0]; ++column)
        squares += std::pow(-1 + 2 * RandomUniform(key, column * rows + row), 2);
      return std::max(std::sqrt(squares), kShortest);
    };
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = PlaceInWhole(own, i) % rows;
      if (lengths[row] == 0) lengths[row] = length_of(row);
      values[i] /= lengths[row];
    }
    return values;
  }
};

std::vector<double> RunInitializer(const WeightsInfo& weights, const Sampler& sampler,
                                   const proto::SourceMap& sources) {
  const Initializer& initializer = *weights.initializer;
  switch (initializer.initializer_type_case()) {
    case Initializer::kConstantInitializer:
      return std::vector(EntryCount(sampler.own), initializer.constant_initializer().value());
    case Initializer::kValueInitializer: {
      const auto& given = initializer.value_initializer();
      if (given.values().empty())
        return TakeOwn(sampler.own, {given.values_d().data(), static_cast<size_t>(given.values_d_size())});
      return TakeOwn(sampler.own, std::vector<double>(given.values().begin(), given.values().end()));
    }
    case Initializer::kNumpyInitializer: {
      const SourcePosition position = sources.Of(initializer.numpy_initializer(), "file");
      NpyArray array = ReadNpy(initializer.numpy_initializer().file(), position);
      return TakeOwn(sampler.own,
                     ToStoredLayout(AsInLbann(weights), {std::move(array.dims), std::move(array.values)}, position));
    }
    case Initializer::kUniformInitializer: {
      const double min = initializer.uniform_initializer().min(), max = initializer.uniform_initializer().max();
      return sampler.Uniform(min, min == 0 && max == 0 ? 1 : max);
    }
    case Initializer::kNormalInitializer: {
      const double mean = initializer.normal_initializer().mean(),
                   deviation = initializer.normal_initializer().standard_deviation();
      return sampler.Normal(mean, mean == 0 && deviation == 0 ? 1 : deviation);
    }
    case Initializer::kGlorotNormalInitializer:
    case Initializer::kGlorotUniformInitializer:
      return sampler.WithVariance(2 / (weights.fans->in + weights.fans->out),
                                  initializer.has_glorot_uniform_initializer());
    case Initializer::kHeNormalInitializer:
    case Initializer::kHeUniformInitializer:
      return sampler.WithVariance(2 / weights.fans->in, initializer.has_he_uniform_initializer());
    case Initializer::kLecunNormalInitializer:
    case Initializer::kLecunUniformInitializer:
      return sampler.WithVariance(1 / weights.fans->in, initializer.has_lecun_uniform_initializer());
    case Initializer::kKaimingUniformInitializer: {
      const double slope = initializer.kaiming_uniform_initializer().negative_slope();
      return sampler.WithVariance(2 / ((1 + slope * slope) * weights.fans->in), /*is_uniform=*/true);
    }
    case Initializer::kXavierUniformInitializer: {
      const double gain = initializer.xavier_uniform_initializer().gain();
      return sampler.WithVariance(2 * (gain == 0 ? 1 : gain * gain) / (weights.fans->in + weights.fans->out),
                                  /*is_uniform=*/true);
    }
    case Initializer::kBiasUniformInitializer:
      return sampler.WithVariance(1 / (3 * *weights.layer_fan_in), /*is_uniform=*/true);
    case Initializer::kUnitRowsInitializer:
      return sampler.UnitRows(weights.type.dims);
    case Initializer::kLayerInitializer:  // Lowering has replaced it.
    case Initializer::INITIALIZER_TYPE_NOT_SET:
      break;
  }
  throw InternalError("weights have no initializer");
}

}  // namespace

std::vector<double> InitialValues(const WeightsInfo& weights, uint64_t seed, const proto::SourceMap& sources,
                                  int threads, const compiler::Mesh& mesh) {
  const Block own = OwnBlock(weights.variable(), mesh);
  std::vector<double> values = RunInitializer(weights, {MixName(seed, weights.variable().name), own, threads}, sources);
  // The reference backend keeps doubles, so round to the weights' type here.
  for (double& value : values) value = ir::RoundTo(weights.type.dtype, value);
  const int64_t height = weights.type.dims.back();
  for (int64_t i = 0; !weights.zeroed_columns.empty() && i < std::ssize(values); ++i) {
    if (std::ranges::count(weights.zeroed_columns, PlaceInWhole(own, i) / height) > 0) values[i] = 0;
  }
  return values;
}

}  // namespace weft::runtime
