#pragma once

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {

// A thread does `width` neighbouring points of a nest's loop at once, along one of its axes.
struct Vectors {
  int axis = 0, width = 1;

  // As wide as fits the axis, up to `limit` and to 16 bytes of the narrowest numbers that lie along it.
  static Vectors Along(const Nest& nest, int axis, int64_t limit);
};

// Writes the statements of a nest's nodes. They read the coordinates i0, i1, ... of the thread's first point.
class NodeWriter {
 public:
  NodeWriter(const Nest& nest, Vectors vectors, KernelWriter& out);

  const char* index_type() const { return index_type_; }
  // Defines the coordinates, from a variable that counts through all rows or all columns.
  void WriteRowCoordinates(const char* flat) { WriteCoordinates(flat, nest_.rows, 0); }
  void WriteColumnCoordinates(const char* flat) { WriteCoordinates(flat, nest_.columns, nest_.rows.size()); }

  // A write happens only if `condition` holds. A reduction takes in one more value. Not for products.
  void Write(int index, const char* condition);
  // Declares a node's variable, and gives it a value for each of the thread's points `e`.
  void Define(int node, const std::string& value);
  void Assign(int node, const std::string& value);
  // Its value at point `e`.
  std::string Name(int node) const { return absl::StrCat("v", node, varies_[node] ? "[e]" : ""); }

 private:
  void WriteCoordinates(const char* flat, const ir::Dims& dims, size_t first_axis);
  void WriteRead(int node);
  void WriteStore(int node, const char* condition);
  void WriteGuardedStore(int index, const char* condition);
  std::string Each() const { return absl::StrCat("EACH(", vectors_.width, ") "); }
  // For the thread's point `e`, or else for its first point.
  std::string Position(const View& view, bool of_each) const;

  const Nest& nest_;
  Vectors vectors_;
  KernelWriter& out_;
  std::vector<std::string> pointers_;
  std::vector<bool> varies_;  // Between a thread's points.
  const char* index_type_;
};

}  // namespace weft::compiler
