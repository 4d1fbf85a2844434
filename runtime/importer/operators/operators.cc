#include "runtime/importer/operators/operators.h"

namespace weft::importer {

Operator FindOperator(const std::string& type) {
  static const Operators kAll = [] {
    Operators all;
    for (const auto family :
         {ElementwiseOperators, ActivationOperators, ShapeOperators, IndexingOperators, ReductionOperators,
          ProductOperators, WindowOperators, NormalizationOperators, RecurrentOperators, ControlOperators,
          ResizingOperators, SignalOperators, TransformerOperators, RandomOperators})
      all.merge(family());
    return all;
  }();
  const auto found = kAll.find(type);
  return found == kAll.end() ? nullptr : found->second;
}

}  // namespace weft::importer
