#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/formats/data_file.h"
#include "runtime/training/checkpoints/changes.h"

namespace weft::runtime {
namespace {

constexpr int64_t kMostBytesSummed = int64_t{1} << 30;

constexpr std::array kRoles = {std::pair{"train", Mode::kTraining}, std::pair{"validate", Mode::kValidation},
                               std::pair{"test", Mode::kTest}, std::pair{"tournament", Mode::kTournament}};

const lbann_data::Reader* ReaderOf(const proto::Document& document, const std::string& role) {
  const auto& readers = document.root.data_reader().reader();
  const auto found = std::ranges::find(readers, role, &lbann_data::Reader::role);
  return found == readers.end() ? nullptr : &*found;
}

// For each of a few samples, a sum that depends on the order of its values, and the sum of their sizes.
std::vector<double> Probe(const Dataset& dataset) {
  constexpr int64_t kProbes = 8;
  const int64_t count = std::min(kProbes, dataset.size());
  const int64_t samples = EntryCount(dataset.dims().samples), labels = EntryCount(StoredDims(dataset.dims()).labels);
  std::vector<float> values(samples + labels + EntryCount(dataset.dims().responses));
  const std::span all(values);
  std::vector<double> sums;
  for (int64_t probe = 0; probe < count; ++probe) {
    dataset.Read(probe * dataset.size() / count, 0,
                 {all.first(samples), all.subspan(samples, labels), all.subspan(samples + labels)});
    double sum = 0, sizes = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) continue;
      sum += values[i] * std::sin(static_cast<double>(i + 1));
      sizes += std::abs(values[i]);
    }
    sums.insert(sums.end(), {sum, sizes});
  }
  return sums;
}

// Python may round differently on another processor.
bool ProbesAgree(const std::vector<double>& then, const std::vector<double>& now, double rounding) {
  constexpr double kTolerance = 1e-6;
  for (size_t i = 0; i + 1 < std::min(then.size(), now.size()); i += 2) {
    if (std::abs(then[i] - now[i]) + std::abs(then[i + 1] - now[i + 1]) > kTolerance * now[i + 1] + rounding)
      return false;
  }
  return true;
}

// Checkpoints of weft 0.1 hold probes that were centred in float32.
double RoundingOfProbes(const compiler::Preprocessing& steps) {
  constexpr double kRoundingsInBothSums = 4;
  const auto entries = [](const auto& dims) { return static_cast<double>(EntryCount(dims)); };
  return kRoundingsInBothSums * (steps.Float32ErrorOfSamples() * entries(steps.dims.samples) +
                                 steps.Float32ErrorOfResponses() * entries(steps.dims.responses));
}

DataSignature Sign(const Dataset& dataset) {
  const DataDims& dims = dataset.dims();
  DataSignature signature = {dataset.size(), ""};
  for (const auto& field : {dims.samples, dims.labels, dims.responses}) {
    if (field) absl::StrAppend(&signature.dims, signature.dims.empty() ? "" : " and ", DescribeDims(*field));
  }
  signature.files.insert(dataset.facts.sums.begin(), dataset.facts.sums.end());
  for (const auto& [field, path] : dataset.facts.files) {
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored))
      signature.files[field] = SumOfFile(path, kMostBytesSummed);
  }
  // Store the probes only if two reads agree, since a reader with random samples cannot be compared.
  if (dataset.HasWorkers() || dataset.facts.is_slow) {
    if (std::vector<double> probes = Probe(dataset); probes == Probe(dataset)) signature.probes = std::move(probes);
  }
  return signature;
}

}  // namespace

DataSignatures SignData(const proto::Document& document, const Data& data) {
  DataSignatures signatures;
  for (const auto& [role, mode] : kRoles) {
    if (ReaderOf(document, role) == nullptr) continue;
    signatures[role] = Sign(*data[mode]->dataset);
    signatures[role].rounding = RoundingOfProbes(data.preprocessing);
  }
  return signatures;
}

std::vector<Change> ChangedData(const DataSignatures& then, const DataSignatures& now,
                                const proto::Document& document) {
  std::vector<Change> changes;
  for (const auto& [role, signature] : now) {
    if (!then.contains(role)) continue;  // A new reader is reported as a changed setting.
    const DataSignature& old = then.at(role);
    const lbann_data::Reader& reader = *ReaderOf(document, role);
    const std::string subject = absl::StrCat("the data set of the ", role, " reader ");
    if (old.samples != signature.samples || old.dims != signature.dims) {
      changes.push_back({document.sources.Of(reader),
                         absl::StrCat(subject, "had ", Counted(old.samples, "sample"), " of dims ", old.dims,
                                      ", and now has ", signature.samples, " of dims ", signature.dims)});
      continue;
    }
    if (!ProbesAgree(old.probes, signature.probes, signature.rounding))
      changes.push_back({document.sources.Of(reader), subject + "has other samples"});
    for (const auto& [key, sum] : signature.files) {
      if (!old.files.contains(key) || old.files.at(key) == sum) continue;
      const std::string field = key.substr(0, key.find(' '));
      const std::string path =
          reader.GetReflection()->GetString(reader, reader.GetDescriptor()->FindFieldByName(field));
      changes.push_back(
          {document.sources.Of(reader, field), absl::StrCat(subject, "has other content in ", Quoted(path))});
    }
  }
  return changes;
}

}  // namespace weft::runtime
