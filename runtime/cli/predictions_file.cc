#include "runtime/cli/predictions_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <charconv>
#include <iostream>

#include "base/spelling.h"
#include "runtime/formats/npy.h"

namespace weft::runtime {
namespace {

std::string CsvCell(const std::string& text) {
  return text.find_first_of(",\"\r\n") == std::string::npos ? text
                                                            : "\"" + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + "\"";
}

// The shortest text that parses back to the same value.
std::string ShortestText(auto value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

// A model may have more outputs than its data had classes.
std::string ClassName(const Predictor::Output& output, int64_t entry) {
  return entry < std::ssize(output.names) ? output.names[entry] : absl::StrCat(entry);
}

// A drawn point is named by its coordinates, which get a column each.
std::vector<std::string> CellsOfName(const Dataset& dataset, int64_t sample) {
  const std::string name = dataset.NameOf(sample);
  if (dataset.facts.kinds.empty()) return {CsvCell(name)};
  return absl::StrSplit(name, ' ');
}

}  // namespace

PredictionsFile::PredictionsFile(std::string path, const std::vector<Predictor::Output>& outputs,
                                 const Dataset& dataset, bool has_doubles)
    : path_(std::move(path)),
      outputs_(outputs),
      dataset_(dataset),
      is_npy_(path_.ends_with(".npy")),
      has_names_(!dataset.NameOf(0).empty()),
      has_doubles_(has_doubles),
      out_(path_.empty() ? std::cout : file_) {
  if (!path_.empty() && !is_npy_ && !path_.ends_with(".csv"))
    throw Error({path_}, "predictions go into a .npy or a .csv file");
  if (is_npy_ && outputs.size() > 1) {
    std::vector<std::string> layers;
    layers.reserve(outputs.size());
    for (const Predictor::Output& output : outputs) layers.push_back(Quoted(output.layer));
    throw Error({path_}, "a .npy file holds one output, but there are " + absl::StrJoin(layers, " and "))
        .Hint("write a .csv file, or choose one with --layers and --derivatives");
  }
  if (!path_.empty()) file_.open(temporary_ = absl::StrCat(path_, ".", getpid(), ".tmp"), std::ios::binary);
  if (!out_) throw Error({path_}, "cannot write the file: " + std::generic_category().message(errno));
  if (is_npy_) {
    out_ << NpyHeader(ir::Joined({dataset.size()}, outputs[0].dims), has_doubles ? ir::DType::kF64 : ir::DType::kF32);
  } else {
    WriteCsvHeader();
  }
}

PredictionsFile::~PredictionsFile() {
  std::error_code ignored;
  if (!temporary_.empty()) std::filesystem::remove(temporary_, ignored);
}

void PredictionsFile::WriteCsvHeader() {
  std::vector<std::string> cells(has_names_ ? CellsOfName(dataset_, 0).size() : 0, "sample");
  for (size_t i = 0; cells.size() > 1 && i < cells.size(); ++i) absl::StrAppend(&cells[i], "[", i, "]");
  for (const Predictor::Output& output : outputs_) {
    const std::string prefix = outputs_.size() > 1 ? output.layer + "." : "";
    const int64_t size = *CheckedProduct(output.dims);
    if (output.is_class_scores) cells.push_back(CsvCell(prefix + "class"));
    for (int64_t i = 0; i < size; ++i) {
      const bool is_named =
          output.is_class_scores || (std::ssize(output.names) == size && output.names != std::vector{output.layer});
      cells.push_back(CsvCell(is_named ? prefix + ClassName(output, i)
                                       : output.layer + (size > 1 ? absl::StrCat("[", i, "]") : "")));
    }
  }
  out_ << absl::StrJoin(cells, ",") << "\n";
}

void PredictionsFile::Write(int64_t count, const std::vector<std::vector<double>>& values) {
  const auto write_raw = [&](const auto& numbers) {
    out_.write(reinterpret_cast<const char*>(numbers.data()), std::ssize(std::as_bytes(std::span(numbers))));
  };
  if (is_npy_) has_doubles_ ? write_raw(values[0]) : write_raw(std::vector<float>(values[0].begin(), values[0].end()));
  for (int64_t sample = 0; !is_npy_ && sample < count; ++sample) {
    std::vector<std::string> cells;
    if (has_names_) cells = CellsOfName(dataset_, written_ + sample);
    for (size_t i = 0; i < values.size(); ++i) {
      const std::span<const double> row =
          std::span(values[i]).subspan(sample * (values[i].size() / count), values[i].size() / count);
      if (outputs_[i].is_class_scores)
        cells.push_back(CsvCell(ClassName(outputs_[i], std::ranges::max_element(row) - row.begin())));
      for (const double value : row)
        cells.push_back(has_doubles_ ? ShortestText(value) : ShortestText(static_cast<float>(value)));
    }
    out_ << absl::StrJoin(cells, ",") << "\n";
  }
  written_ += count;
}

void PredictionsFile::Finish() {
  if (path_.empty()) return;
  file_.close();
  if (!file_ || std::rename(temporary_.c_str(), path_.c_str()) != 0)
    throw Error({path_}, "cannot write the file: " + std::generic_category().message(errno));
}

}  // namespace weft::runtime
