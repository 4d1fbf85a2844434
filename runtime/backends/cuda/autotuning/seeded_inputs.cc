#include "runtime/backends/cuda/autotuning/seeded_inputs.h"

#include <algorithm>
#include <cmath>

#include "base/counter_random.h"
#include "compiler/ir/elements.h"
#include "compiler/plan/indexing.h"
#include "compiler/plan/windows.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

double PowerOfTwoNear(double number) { return std::exp2(std::round(std::log2(number))); }

// Scales inputs so that a product or a convolution is near 1, where activations do not saturate and a missing bias
// shows.
void FitToFactors(int lhs, int rhs, int64_t terms, const Region& region, Distribution& distribution) {
  if (region.Holds(lhs) || region.Holds(rhs)) distribution.is_positive = false;
  if (!region.Holds(rhs)) return;
  distribution.scale = std::min(distribution.scale, PowerOfTwoNear(1 / std::sqrt(std::max<int64_t>(1, terms))));
}

void FitToProduct(const compiler::Product& product, const Region& region, Distribution& distribution) {
  FitToFactors(product.lhs.buffer, product.rhs.buffer, product.depth(), region, distribution);
}

// Gives the softmax scores that differ, and its gradient statistics that could have come from them.
void FitToAttention(const compiler::Call& call, const Region& region, Distribution& distribution) {
  const ir::Dims& keys = call.operands[1].dims;
  const double scale = std::abs(call.attributes.As<ir::AttentionAttr>().scale);
  if (region.Holds(call.operands[0].buffer) || region.Holds(call.operands[1].buffer))
    distribution.scale = PowerOfTwoNear(std::sqrt(3 / std::max(0.01, scale * std::sqrt(keys[3]))));
  if (call.opcode == ir::Opcode::kAttentionGradient && region.Holds(call.operands.end()[-2].buffer))
    distribution.offset = std::log(keys[2]) + 1;
}

bool HoldsPositionsOfMaxima(const Region& region, const compiler::Call& call) {
  return call.opcode == ir::Opcode::kWindowScatter && call.operands.size() > 1 && region.Holds(call.operands[1].buffer);
}

void FitToCall(const compiler::Call& call, const Region& region, Distribution& distribution) {
  if (call.opcode == ir::Opcode::kDot) FitToProduct({call.operands[0], call.operands[1]}, region, distribution);
  if (call.opcode == ir::Opcode::kConvolution || call.opcode == ir::Opcode::kConvolutionToInput) {
    const compiler::View& kernel = call.operands[1];
    const int64_t channels = kernel.dims[call.opcode == ir::Opcode::kConvolution ? 0 : 1];
    FitToFactors(call.operands[0].buffer, kernel.buffer, kernel.size() / std::max<int64_t>(1, channels), region,
                 distribution);
  }
  if (ir::IsAttention(call.opcode)) FitToAttention(call, region, distribution);
  if (HoldsPositionsOfMaxima(region, call)) distribution.bound = compiler::WindowGeometry::Of(call).InputPlane();
  // One index is out of range.
  if (call.opcode == ir::Opcode::kGather || call.opcode == ir::Opcode::kScatterAdd)
    distribution.bound = compiler::IndexingGeometry::Of(call).size + 1;
}

// The CPU and the GPU agree only where each position lies within its own window.
void MoveIntoWindows(const compiler::Call& call, std::span<int32_t> positions) {
  const auto geometry = compiler::WindowGeometry::Of(call);
  const int64_t inner = call.channels_last ? call.operands[1].dims[1] : 1;
  for (int64_t entry = 0; entry < std::ssize(positions); ++entry) {
    int64_t window = entry / inner, random = positions[entry], position = 0, stride = 1;
    for (int i = 2; i >= 0; --i) {
      const auto& axis = geometry.axes[i];
      const int64_t tap = window % axis.output * axis.stride - axis.padding + random % axis.size;
      position += stride * std::clamp<int64_t>(tap, 0, axis.input - 1);
      window /= axis.output, random /= axis.size, stride *= axis.input;
    }
    positions[entry] = static_cast<int32_t>(position);
  }
}

// A random symmetric matrix has eigenvalues of about the root of its size, which this diagonal outweighs.
template <class T>
void MakePositiveDefinite(std::span<T> matrices, int64_t rows) {
  for (int64_t first = 0; first < std::ssize(matrices); first += rows * rows) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < row; ++column)
        matrices[first + row * rows + column] = matrices[first + column * rows + row];
      matrices[first + row * rows + row] = static_cast<T>(4 * std::sqrt(rows));
    }
  }
}

template <class T>
void FillSeeded(std::span<T> entries, const Distribution& distribution, uint64_t key, int threads) {
  const auto count = std::ssize(entries);
#pragma omp parallel for num_threads(threads) if (count > kLeastParallelWork)
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = Mix(key, i);
    if constexpr (std::is_integral_v<T>) {
      entries[i] = static_cast<T>((bits >> 32) % distribution.bound);
    } else {
      const double u = (static_cast<double>(bits >> 56) + 0.5) / 128 - 1;
      entries[i] =
          static_cast<T>(distribution.offset + distribution.scale * (distribution.is_positive ? std::abs(u) : u));
    }
  }
}

}  // namespace

std::vector<Seed> SeedsFor(const compiler::Step& step) {
  using enum ir::ScalarOp;
  bool needs_positive = false;
  ForEachPart(step, [&](const compiler::Step& part) {
    const auto* kernel = std::get_if<compiler::Kernel>(&part.work);
    if (kernel == nullptr) return;
    for (const compiler::Nest& nest : kernel->nests) {
      needs_positive |= std::ranges::any_of(nest.nodes, [](const compiler::Node& node) {
        return node.kind == compiler::Node::Kind::kApply &&
               std::ranges::count(std::array{kSqrt, kLog, kLog1p, kPow, kAcosh, kCrossEntropy}, node.op) > 0;
      });
    }
  });
  return needs_positive ? std::vector<Seed>{{1, false}, {2, true}} : std::vector<Seed>{{1, false}};
}

Distribution DistributionOf(const Region& region, const compiler::Step& step, const Seed& seed) {
  Distribution distribution = {.is_positive = seed.is_positive};
  if (region.dtype == ir::DType::kBool) distribution.bound = 2;
  ForEachPart(step, [&](const compiler::Step& part) {
    if (const auto* call = std::get_if<compiler::Call>(&part.work)) return FitToCall(*call, region, distribution);
    for (const compiler::Nest& nest : std::get<compiler::Kernel>(part.work).nests) {
      for (const compiler::Product& product : nest.products) FitToProduct(product, region, distribution);
      // Threads race to write the NaN alarm, so all must write the same mark, as they do in a real step.
      for (const compiler::Node& node : nest.nodes) {
        if (node.IsGuarded() && region.Holds(nest.nodes[node.arguments[compiler::Node::kMark]].view.buffer))
          distribution.bound = 1;
      }
    }
  });
  return distribution;
}

Images SeededImages(const std::vector<Region>& regions, const compiler::Step& step, const Seed& seed, int threads) {
  Images images;
  for (const Region& region : regions) {
    std::byte* first = images.emplace_back(region.image_bytes(), kPoison).data() + region.margin_bytes();
    if (!region.is_read) continue;
    const auto* call = std::get_if<compiler::Call>(&step.work);
    ir::WithElementType(region.dtype, [&]<class T>(T) {
      const std::span entries(reinterpret_cast<T*>(first), region.size());
      FillSeeded(entries, DistributionOf(region, step, seed), Mix(seed.key, images.size()), threads);
      if (call == nullptr || call->opcode != ir::Opcode::kInverse) return;
      const compiler::View& matrices = call->operands[0];
      if (region.Holds(matrices.buffer))
        MakePositiveDefinite(entries.subspan(Region::Of(matrices).begin - region.begin, matrices.size()),
                             matrices.dims.back());
    });
    if (call != nullptr && HoldsPositionsOfMaxima(region, *call))
      MoveIntoWindows(*call, std::span(reinterpret_cast<int32_t*>(first), region.size()));
  }
  return images;
}

}  // namespace weft::runtime
