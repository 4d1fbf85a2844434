#include "runtime/training/callbacks/summary_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "base/files.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/formats/tensorboard.h"
#include "runtime/training/output_files.h"

namespace weft::runtime {
namespace {

constexpr const char *kMetricsFile = "metrics.jsonl", *kSupersededFile = "metrics.superseded.jsonl";

std::string AsLine(const nlohmann::ordered_json& line) {
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

// The line without its timestamp, to recognize a pass that is repeated after a restart.
std::string Essence(nlohmann::ordered_json line) {
  line.erase("time");
  return AsLine(line);
}

}  // namespace

SummaryFiles& SummaryFiles::Of(Job& job) {
  if (!job.summary_files) job.summary_files = std::make_shared<SummaryFiles>(job);
  return *job.summary_files;
}

SummaryFiles::SummaryFiles(Job& job) : job_(job) {
  const lbann_data::Model& model = job.document().root.model();
  const SourcePosition position = job.document().sources.Of(model, "summarizer");
  directory_ =
      AsDirectory(model.summarizer().dir()) + (job.trainers().count() > 1 ? InFileName(job.TrainerName()) + "/" : "");
  OutputFiles(directory_, position).Prepare(job);
  if (job.engine().communicator().rank() != 0) return;
  // TensorBoard reads a directory's files in the order of their names.
  events_.open(
      directory_ / absl::StrCat("events.out.tfevents.", static_cast<int64_t>(SecondsSince1970()), ".weft.", getpid()),
      std::ios::binary | std::ios::app);
  lines_.open(directory_ / kMetricsFile, std::ios::app);
  if (!events_ || !lines_) throw Error(position, "cannot write the summaries in " + Quoted(directory_));
  Append(events_, FirstEvent());
}

void SummaryFiles::GoOnFrom(std::optional<int64_t> step) {
  if (!lines_.is_open()) return;
  Append(events_, RestartEvent(step.value_or(-1) + 1));

  const std::filesystem::path path = directory_ / kMetricsFile;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  std::string kept, superseded;
  for (const auto text : absl::StrSplit(ReadFile(path), '\n', absl::SkipEmpty())) {
    const auto line = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
    const bool is_whole = line.contains("steps") && line["steps"].is_number();
    absl::StrAppend(step && is_whole && line["steps"] <= *step ? &kept : &superseded, text, "\n");
    if (step && is_whole && line["steps"] == *step) passes_of_first_step_.push_back(Essence(line));
  }
  if (superseded.empty()) return;
  std::ofstream aside(directory_ / kSupersededFile, std::ios::app);
  if (!(aside << superseded << std::flush)) return;
  ReplaceFile(path, kept);
  lines_ = std::ofstream(path, std::ios::app);
}

void SummaryFiles::AddScalar(const std::string& tag, int64_t step, double value) {
  Append(events_, ScalarEvent(tag, step, value));
}

void SummaryFiles::AddHistogram(const std::string& tag, int64_t step, std::span<const double> values) {
  Append(events_, HistogramEvent(tag, step, values));
}

void SummaryFiles::AddImage(const std::string& tag, int64_t step, const Image& image) {
  if (events_.is_open()) Append(events_, ImageEvent(tag, step, image));
}

void SummaryFiles::AddPass(Mode mode, int64_t epochs, int64_t step, const PassResult& result) {
  nlohmann::ordered_json line = {{"format_version", 1},
                                 {"mode", NameOf(mode)},
                                 {"epochs", epochs},
                                 {"steps", step},
                                 {"time", SecondsSince1970()},
                                 {"objective", result.objective},
                                 {"metrics", nlohmann::ordered_json::object()}};
  for (const MetricValue& metric : result.metrics) line["metrics"][metric.name] = metric.value;
  if (std::ranges::count(passes_of_first_step_, Essence(line)) > 0) return;
  AddScalar(absl::StrCat(NameOf(mode), "/objective"), step, result.objective);
  for (const MetricValue& metric : result.metrics)
    AddScalar(absl::StrCat(NameOf(mode), "/", metric.name), step, metric.value);
  Append(lines_, AsLine(line));
}

void SummaryFiles::Append(std::ofstream& file, const std::string& content) {
  if (!file.is_open() || file << content << std::flush) return;
  job_.warnings() << "warning: cannot write the summaries in " << Quoted(directory_)
                  << "; training goes on without them\n";
  events_.close();
  lines_.close();
}

}  // namespace weft::runtime
