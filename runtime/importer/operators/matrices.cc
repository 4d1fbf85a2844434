// Products of matrices and of tensors.

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/products.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

Results Gemm(Call& call) {
  call.Ignore({"broadcast"});
  const auto operand = [&](int input, const char* flag) {
    return call.Flag(flag) ? Transposed(call[input]) : call[input];
  };
  const Value y = MatMul(operand(0, "transA"), operand(1, "transB")) * call.Float("alpha", 1);
  const double beta = call.Float("beta", 1);
  return call.Has(2) ? y + call[2] * beta : y;
}

// A tensor of an Einsum, with a letter for each axis.
struct Lettered {
  Value value;
  std::string letters;

  bool Has(char letter) const { return letters.find(letter) != std::string::npos; }

  Dims DimsOf(const std::string& some) const {
    Dims dims;
    for (const char letter : some) dims.push_back(Has(letter) ? value.dims[letters.find(letter)] : 1);
    return dims;
  }

  // Sums over the axes that `order` lacks, and adds those of size 1 that it has beyond.
  Value Arranged(const std::string& order) const {
    Dims summed, axes;
    for (const char letter : order) {
      if (Has(letter)) axes.push_back(static_cast<int64_t>(letters.find(letter)));
    }
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) summed.push_back(axis);
    }
    return Reshape(Transpose(Sum(value, summed), Joined(axes, summed)), DimsOf(order));
  }
};

Lettered WithoutRepeats(Lettered x) {
  for (size_t axis = x.letters.size(); axis-- > 0;) {
    const auto first = static_cast<int>(x.letters.find(x.letters[axis])), again = static_cast<int>(axis);
    if (first == again) continue;
    const auto places = [&](int along) { return Iota(x.value.network(), x.value.dims[along], along, x.value.rank()); };
    x.value = Squeeze(Sum(Where(Equal(places(first), places(again)), x.value, Scalar(x.value, 0)), {again}), again);
    x.letters.erase(axis, 1);
  }
  return x;
}

// `later` has the letters that are still needed afterwards.
Lettered Contract(const Lettered& a, const Lettered& b, const std::string& later) {
  std::string stack, rows, inner, columns;
  const auto is_needed = [&](char letter) { return later.find(letter) != std::string::npos; };
  for (const char letter : a.letters) {
    if (b.Has(letter)) {
      (is_needed(letter) ? stack : inner) += letter;
    } else if (is_needed(letter)) {
      rows += letter;
    }
  }
  std::ranges::copy_if(b.letters, std::back_inserter(columns),
                       [&](char letter) { return !a.Has(letter) && is_needed(letter); });
  const auto matrices = [&](const Lettered& x, const std::string& down, const std::string& across) {
    return Reshape(x.Arranged(stack + down + across),
                   Joined(x.DimsOf(stack), {Count(x.DimsOf(down)), Count(x.DimsOf(across))}));
  };
  const Value y = MatMul(matrices(a, rows, inner), matrices(b, inner, columns));
  return {Reshape(y, Joined(Joined(Range(y.dims, 0, y.rank() - 2), a.DimsOf(rows)), b.DimsOf(columns))),
          stack + rows + columns};
}

// Gives the axes of an ellipsis marks that are no letters, the last axis always the same.
std::string Spelled(const std::string& term, int64_t rank) {
  const std::string marks = "!#$%&()*+/:;<=?@";
  const int64_t hidden = std::clamp<int64_t>(rank - std::ssize(term) + 3, 0, std::ssize(marks));
  return absl::StrReplaceAll(term, {{"...", marks.substr(marks.size() - hidden)}});
}

Results Einsum(Call& call) {
  const std::vector<std::string> sides = absl::StrSplit(absl::StrReplaceAll(call.Text("equation"), {{" ", ""}}), "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (std::ssize(terms) != call.size()) throw Refusal("needs a term for each input");
  std::vector<Lettered> operands;
  std::string all, hidden, result;
  for (int input = 0; input < call.size(); ++input) {
    const std::string letters = Spelled(terms[input], call[input].rank());
    if (std::ssize(letters) != call[input].rank()) throw Refusal("needs a letter for each axis of input ", input);
    operands.push_back(WithoutRepeats({call[input], letters}));
    all += letters;
  }
  std::ranges::sort(all);
  for (const char letter : all) {
    if (!absl::ascii_isalpha(letter) && !hidden.ends_with(letter)) hidden += letter;
    if (absl::ascii_isalpha(letter) && std::ranges::count(all, letter) == 1) result += letter;
  }
  result = sides.size() > 1 ? absl::StrReplaceAll(sides[1], {{"...", hidden}}) : hidden + result;
  Lettered y = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string later = result;
    for (size_t rest = next + 1; rest < operands.size(); ++rest) later += operands[rest].letters;
    y = Contract(y, operands[next], later);
  }
  return y.Arranged(result);
}

}  // namespace

Operators ProductOperators() {
  return {
      {"MatMul", [](Call& call) -> Results { return MatMul(call[0], call[1]); }}, {"Gemm", Gemm}, {"Einsum", Einsum}};
}

}  // namespace weft::importer
