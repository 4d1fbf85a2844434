#pragma once

namespace weft {

/// What a prediction gives of a layer: its value, or a derivative of that by the raw samples, as the layers of these
/// names define them.
enum class DerivativeKind { kValue, kJacobian, kDivergence, kLaplacian };

}  // namespace weft
