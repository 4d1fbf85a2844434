#pragma once

#include "compiler/plan/task.h"

// Moving the work of a nest into the epilogue of a library call.
namespace weft::compiler {

// A nest that loops once over a matrix without gaps: a convolution's pixels by its channels, or a product's result.
class NestOverMatrix {
 public:
  // What a view holds of a matrix like that one, where a library can take it.
  enum class Shape : uint8_t { kWhole, kRow, kScalar, kOther };

  // None if the nest does not read all of the matrix.
  static std::optional<NestOverMatrix> Of(const Nest& nest, const View& matrix);

  const Nest& nest() const { return nest_; }
  const Node& node(int index) const { return nest_.nodes[index]; }
  int64_t width() const { return matrix_.dims[1]; }
  // The node that reads the matrix.
  int entry() const { return entry_; }

  Shape ShapeOf(const View& view) const;
  // An argument of a node, before any casts between f32 and bf16.
  int Argument(int index, int argument) const;
  // The unguarded writes of whole matrices.
  std::vector<int> WholeWrites() const;
  // The nest's reductions, if each adds up rows of the matrix, all or some; else none.
  std::vector<int> SumsOfRows() const;
  // Among the nest's rows, the axis that runs along a row of the matrix.
  std::optional<int> AxisOfWidth() const;

 private:
  NestOverMatrix(const Nest& nest, View matrix, int entry) : nest_(nest), matrix_(std::move(matrix)), entry_(entry) {}

  const Nest& nest_;
  View matrix_;
  int entry_;
};

// A call with an epilogue, and the nodes of the nest that it stands in for.
struct Absorption {
  struct Total {
    int node;
    View sum;  // Of all rows of the matrix, even if the node adds up only some.
  };

  Call call;
  std::vector<int> writes{};
  std::vector<Total> totals{};

  // Adds a result to the call. Another view gives its dims and strides.
  void AddWrite(const NestOverMatrix& nest, int write, const View& like);
  void AddTotal(int node, const ir::Type& type, std::vector<Buffer>& buffers);
};

struct AbsorptionOptions {
  bool keeps_result;  // The call's own result must still be stored.
  bool takes_sums;
};

// Of a nest over the call's result. None if the library can do nothing of it.
std::optional<Absorption> AbsorbIntoConvolution(const Call& call, const NestOverMatrix& nest, AbsorptionOptions options,
                                                std::vector<Buffer>& buffers);
std::optional<Absorption> AbsorbActivation(const Call& product, const NestOverMatrix& nest, AbsorptionOptions options,
                                           const Target& target, std::vector<Buffer>& buffers);
// Of a nest that sums an operand along the product's depth, as a bias's gradient does beside that of the weights.
std::optional<Absorption> AbsorbSumOfOperand(const Call& product, int operand, const NestOverMatrix& nest,
                                             std::vector<Buffer>& buffers);

// The place of one view, with the dims and strides of another.
View ShapedLike(View view, const View& like);
inline bool IsF32OrBf16(ir::DType dtype) { return dtype == ir::DType::kF32 || dtype == ir::DType::kBF16; }

}  // namespace weft::compiler
