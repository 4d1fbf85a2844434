#include "compiler/model/layers/initializers.h"

#include <cmath>

#include "proto/schema/layers.pb.h"
#include "proto/schema/weights.pb.h"

namespace weft::compiler {
namespace {

Initializer MakeInitializer(const auto& choose) {
  auto initializer = std::make_shared<lbann_data::Initializer>();
  choose(*initializer);
  return initializer;
}

Initializer ForRecurrence(uint64_t hidden_size) { return Symmetric(1 / std::sqrt(static_cast<double>(hidden_size))); }

}  // namespace

Initializer Filled(double value) {
  return MakeInitializer([&](auto& chosen) { chosen.mutable_constant_initializer()->set_value(value); });
}

Initializer Symmetric(double bound) {
  return MakeInitializer([&](auto& chosen) {
    chosen.mutable_uniform_initializer()->set_min(-bound);
    chosen.mutable_uniform_initializer()->set_max(bound);
  });
}

Initializer Listed(const std::vector<double>& values) {
  return MakeInitializer([&](auto& chosen) {
    chosen.mutable_value_initializer()->mutable_values_d()->Assign(values.begin(), values.end());
  });
}

Initializer OwnInitializer(const lbann_data::Layer& layer, size_t place) {
  using Layer = lbann_data::Layer;
  switch (layer.layer_type_case()) {
    case Layer::kFullyConnected:
    case Layer::kChannelwiseFullyConnected:
    case Layer::kConvolution:
    case Layer::kDeconvolution:
      return place == 0 ? MakeInitializer([](auto& chosen) { chosen.mutable_he_normal_initializer(); }) : nullptr;
    case Layer::kSpectralConvolution:
      return MakeInitializer([](auto& chosen) { chosen.mutable_glorot_normal_initializer(); });
    case Layer::kArcFace:
      return MakeInitializer([](auto& chosen) { chosen.mutable_unit_rows_initializer(); });
    case Layer::kEmbedding:
    case Layer::kDistEmbedding:
      return MakeInitializer([](auto& chosen) { chosen.mutable_normal_initializer()->set_standard_deviation(1); });
    case Layer::kGru:
      return ForRecurrence(layer.gru().hidden_size());
    case Layer::kLstm:
      return ForRecurrence(layer.lstm().hidden_size());
    // Scales and running variances start at 1.
    case Layer::kBatchNormalization:
      return place == 0 || place == 3 ? Filled(1) : nullptr;
    case Layer::kEntrywiseBatchNormalization:
      return place == 1 ? Filled(1) : nullptr;
    case Layer::kGroupNorm:
    case Layer::kRmsNorm:
      return place == 0 ? Filled(1) : nullptr;
    case Layer::kLayerNorm:
      return place == 0 && layer.layer_norm().scale() ? Filled(1) : nullptr;
    case Layer::kChannelwiseScaleBias:
    case Layer::kEntrywiseScaleBias:
    case Layer::kExternal:
      return MakeInitializer([](auto& chosen) { chosen.mutable_layer_initializer(); });
    default:
      return nullptr;
  }
}

}  // namespace weft::compiler
