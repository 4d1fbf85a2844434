#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weft/data.h"
#include "weft/error.h"
#include "weft/experiment.h"

namespace weft::runtime {

// Room for one sample. An empty span is a field that is not wanted.
struct SampleBuffers {
  std::span<float> samples{}, labels{}, responses{};
};

// The samples of one reader, with its transforms applied. Safe to read from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  virtual const DataDims& dims() const = 0;
  // `draw` keys the random numbers of a reader that makes its samples afresh for each pass.
  virtual void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const = 0;
};

// The samples that one mode visits.
struct Split {
  std::shared_ptr<const Dataset> dataset;
  std::vector<int64_t> indices;  // Never empty.
  bool shuffle = false;
  uint64_t key = 0;         // Of its shuffles and draws; from the experiment's seed, and the same on every rank.
  SourcePosition position;  // Of its reader.

  // The order of pass number `pass`, from 0.
  std::vector<int64_t> Order(int64_t pass) const;
  uint64_t Draw(int64_t pass) const;
};

// What the readers of an experiment hold.
struct Data {
  std::optional<Split> training, validation, test;

  const std::optional<Split>& operator[](Mode mode) const;
  // The first split that exists, which fixes the dims for all of them; null if there is none.
  const Split* First() const;
};

// Opens and checks every reader, so that a missing or damaged file is an `Error` before the first step.
Data OpenData(const Experiment& experiment, uint64_t seed);

}  // namespace weft::runtime
