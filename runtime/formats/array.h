#pragma once

#include <vector>

#include "base/block.h"
#include "runtime/formats/entries.h"
#include "weft/error.h"

namespace weft::runtime {

// Numbers in a file, with one row for each sample. Safe to read from several threads.
class Array {
 public:
  virtual ~Array() = default;

  virtual const std::vector<int64_t>& dims() const = 0;
  virtual const EntryType& type() const = 0;
  // From entry `first` of the row on, in row-major order.
  virtual void ReadRow(int64_t row, int64_t first, std::span<float> into) const = 0;
  virtual void ReadRow(int64_t row, int64_t first, std::span<double> into) const = 0;
  // A block of those entries. By default it reads each run of it.
  virtual void ReadBlock(int64_t row, int64_t first, const Block& block, std::span<float> into) const {
    ReadRuns(row, first, block, into);
  }
  virtual void ReadBlock(int64_t row, int64_t first, const Block& block, std::span<double> into) const {
    ReadRuns(row, first, block, into);
  }
  virtual Error Fault(const std::string& predicate) const = 0;
  // As `Fault`, but names the file that holds this row.
  virtual Error FaultInRow(int64_t /*row*/, const std::string& predicate) const { return Fault(predicate); }

  // The dims of one row, with at least one axis. Throws `Error` if the array is empty.
  std::vector<int64_t> RowDims() const;

 private:
  void ReadRuns(int64_t row, int64_t first, const Block& block, auto into) const {
    ForEachRun(block,
               [&](int64_t from, int64_t to, int64_t length) { ReadRow(row, first + from, into.subspan(to, length)); });
  }
};

}  // namespace weft::runtime
