#include "runtime/backends/cpu/nests/blocks.h"

#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "compiler/ir/elements.h"
#include "runtime/backends/cpu/kernels/transpose.h"

namespace weft::runtime {
namespace {

template <class T>
using RegisterOf =
    std::conditional_t<(std::is_integral_v<T> && sizeof(T) >= 4) || std::is_same_v<T, double>, double, float>;

// Calls `visit(offset, position in the block, length)` for each run of evenly spaced elements.
template <class Visit>
void ForEachRun(const Block& block, Visit visit) {
  block.walk.ForEachRun(block.first, block.count, [&](int64_t offset, int64_t done, int64_t length) {
    visit(block.offset + offset, done, length);
  });
}

template <class From, class To>
void CopyRun(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t length) {
  if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, static_cast<To>(*from));
  } else if (to_stride == 1 && from_stride == 1 && std::is_same_v<From, To>) {
    std::memmove(static_cast<void*>(to), from, length * sizeof(To));
  } else if (to_stride == 1 && from_stride == 1) {
    for (int64_t i = 0; i < length; ++i) to[i] = static_cast<To>(from[i]);
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = static_cast<To>(from[i * from_stride]);
  }
}

}  // namespace

BlockFunction BlockFunctionOf(ir::ScalarOp op, bool is_wide) {
  if (op == ir::ScalarOp::kRandom) return DrawUniform;
  if (const BlockFunction vectorized = Vectorized(op, is_wide)) return vectorized;
  return WithFloatType(is_wide, [&]<class T>(T) {
    return ir::WithFormula<T>(op, []<class Formula>(Formula) -> BlockFunction {
      return [](const void* a, const void* b, const void* c, void* result, int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
          static_cast<T*>(result)[i] =
              Formula()(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i], static_cast<const T*>(c)[i]);
        }
      };
    });
  });
}

BlockFunction ConversionTo(ir::DType dtype, bool from_wide) {
  return WithFloatType(from_wide, [&]<class From>(From) {
    return ir::WithElementType(dtype, []<class Stored>(Stored) -> BlockFunction {
      return [](const void* a, const void*, const void*, void* result, int64_t count) {
        using To = RegisterOf<Stored>;
        for (int64_t i = 0; i < count; ++i)
          static_cast<To*>(result)[i] = static_cast<To>(static_cast<Stored>(static_cast<const From*>(a)[i]));
      };
    });
  });
}

const void* ReadBlock(const compiler::View& view, const std::byte* memory, const Block& block, void* spare) {
  const int64_t stride = block.walk.stride();
  return ir::WithElementType(view.dtype, [&]<class Stored>(Stored) -> const void* {
    using Register = RegisterOf<Stored>;
    auto* values = static_cast<Register*>(spare);
    const auto* stored = reinterpret_cast<const Stored*>(memory);
    if (view.source == compiler::View::Source::kConstant) {
      std::fill_n(values, block.count, static_cast<Register>(static_cast<Stored>(view.constant)));
    } else if (view.source == compiler::View::Source::kPosition) {
      ForEachRun(block, [&](int64_t offset, int64_t done, int64_t length) {
        for (int64_t i = 0; i < length; ++i)
          values[done + i] = static_cast<Register>(view.offset + offset + i * stride);
      });
    } else if (std::is_same_v<Stored, Register> && stride == 1 && block.walk.RunFrom(block.first) >= block.count) {
      return stored + block.offset + block.walk.OffsetOf(block.first);
    } else {
      ForEachRun(block, [&](int64_t offset, int64_t done, int64_t length) {
        CopyRun(stored + offset, stride, values + done, 1, length);
      });
    }
    return values;
  });
}

void WriteBlock(const compiler::View& view, std::byte* memory, const Block& block, const void* values) {
  ir::WithElementType(view.dtype, [&]<class Stored>(Stored) {
    ForEachRun(block, [&](int64_t offset, int64_t done, int64_t length) {
      CopyRun(static_cast<const RegisterOf<Stored>*>(values) + done, 1, reinterpret_cast<Stored*>(memory) + offset,
              block.walk.stride(), length);
    });
  });
}

void TransposeBlock(ir::DType dtype, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                    int64_t lines, int64_t entries) {
  WithFloatType(IsWide(dtype), [&]<class T>(T) {
    Transpose(reinterpret_cast<const T*>(from), from_stride, lines, entries, reinterpret_cast<T*>(to), to_stride);
  });
}

bool WriteFiniteEntries(const compiler::View& view, std::byte* memory, const Block& block, const void* values) {
  return WithFloatType(IsWide(view.dtype), [&]<class T>(T) {
    const std::span entries(static_cast<const T*>(values), block.count);
    const auto is_finite = [](T entry) { return std::isfinite(entry); };
    // A finite sum is the quickest proof.
    if (std::isfinite(Fold(ir::Reduction::kSum, entries.data(), block.count)) ||
        std::ranges::all_of(entries, is_finite)) {
      WriteBlock(view, memory, block, values);
      return true;
    }
    for (int64_t i = 0; i < block.count; ++i) {
      if (is_finite(entries[i])) WriteBlock(view, memory, {block.walk, block.offset, block.first + i, 1}, &entries[i]);
    }
    return false;
  });
}

}  // namespace weft::runtime
