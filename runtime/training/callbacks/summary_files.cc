#include "runtime/training/callbacks/summary_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <chrono>
#include <cmath>

#include "proto/document.h"
#include "proto/files.h"
#include "proto/foreign/tensorboard.pb.h"
#include "proto/spelling.h"
#include "proto/unicode.h"
#include "runtime/training/callbacks/output_files.h"

namespace weft::runtime {
namespace {

constexpr const char *kMetricsFile = "metrics.jsonl", *kSupersededFile = "metrics.superseded.jsonl";

std::string AsLine(const nlohmann::ordered_json& line) {
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

// What is the same if a pass is made again.
std::string Essence(nlohmann::ordered_json line) {
  line.erase("time");
  return AsLine(line);
}

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <class Number>
std::string RawBytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// CRC-32C, which neither zlib nor Debian 12's Abseil has, masked as TensorFlow's records want it.
std::string MaskedChecksum(std::string_view bytes) {
  constexpr uint32_t kPolynomial = 0x82F63B78, kMask = 0xA282EAD8;
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (kPolynomial * (crc & 1));
  }
  return RawBytes<uint32_t>(std::rotr(~crc, 15) + kMask);
}

tensorboard::Entry& AddEntry(tensorboard::Event& event, const std::string& tag) {
  tensorboard::Entry& entry = *event.mutable_summary()->add_entry();
  entry.set_tag(proto::DecodeText(tag));
  return entry;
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
  if (!events_ || !lines_) throw Error(position, "cannot write the summaries in " + proto::Quoted(directory_));
  tensorboard::Event first;
  first.set_file_version("brain.Event:2");
  Add(first, 0);
}

void SummaryFiles::GoOnFrom(std::optional<int64_t> step) {
  if (!lines_.is_open()) return;
  tensorboard::Event start;
  start.mutable_session_log()->set_status(tensorboard::SessionLog::START);
  Add(start, step.value_or(-1) + 1);

  const std::filesystem::path path = directory_ / kMetricsFile;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  std::string kept, superseded;
  for (const auto text : absl::StrSplit(proto::ReadFile(path), '\n', absl::SkipEmpty())) {
    const auto line = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
    const bool is_whole = line.contains("steps") && line["steps"].is_number();
    absl::StrAppend(step && is_whole && line["steps"] <= *step ? &kept : &superseded, text, "\n");
    if (step && is_whole && line["steps"] == *step) passes_of_first_step_.push_back(Essence(line));
  }
  if (superseded.empty()) return;
  std::ofstream aside(directory_ / kSupersededFile, std::ios::app);
  if (!(aside << superseded << std::flush)) return;
  proto::ReplaceFile(path, kept);
  lines_ = std::ofstream(path, std::ios::app);
}

void SummaryFiles::AddScalar(const std::string& tag, int64_t step, double value) {
  tensorboard::Event event;
  AddEntry(event, tag).set_scalar(static_cast<float>(value));
  Add(event, step);
}

void SummaryFiles::AddHistogram(const std::string& tag, int64_t step, std::span<const double> values) {
  constexpr int kBuckets = 32;
  std::vector<double> finite;
  std::ranges::copy_if(values, std::back_inserter(finite), [](double value) { return std::isfinite(value); });
  if (finite.empty()) return;
  tensorboard::Event event;
  tensorboard::Histogram& histogram = *AddEntry(event, tag).mutable_histogram();
  const auto [low, high] = std::ranges::minmax(finite);
  std::vector<double> buckets(high > low ? kBuckets : 1);
  const double width = (high - low) / kBuckets;
  for (const double value : finite) {
    ++buckets[value < high ? std::min<size_t>(static_cast<size_t>((value - low) / width), kBuckets - 1)
                           : buckets.size() - 1];
    histogram.set_sum(histogram.sum() + value);
    histogram.set_sum_of_squares(histogram.sum_of_squares() + value * value);
  }
  histogram.set_min(low);
  histogram.set_max(high);
  histogram.set_count(static_cast<double>(finite.size()));
  for (int i = 0; i < std::ssize(buckets); ++i) {
    histogram.add_upper_limit(low + (i + 1) * width);
    histogram.add_bucket(buckets[i]);
  }
  Add(event, step);
}

void SummaryFiles::AddImage(const std::string& tag, int64_t step, const Image& image) {
  if (!events_.is_open()) return;
  tensorboard::Event event;
  tensorboard::Picture& picture = *AddEntry(event, tag).mutable_picture();
  picture.set_height(image.height);
  picture.set_width(image.width);
  picture.set_channels(image.channels);
  picture.set_png(EncodeImage(image, "png"));
  Add(event, step);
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

void SummaryFiles::Add(tensorboard::Event& event, int64_t step) {
  event.set_wall_time(SecondsSince1970());
  event.set_step(step);
  const std::string record = event.SerializeAsString(), length = RawBytes<uint64_t>(record.size());
  Append(events_, absl::StrCat(length, MaskedChecksum(length), record, MaskedChecksum(record)));
}

void SummaryFiles::Append(std::ofstream& file, const std::string& content) {
  if (!file.is_open() || file << content << std::flush) return;
  job_.warnings() << "warning: cannot write the summaries in " << proto::Quoted(directory_)
                  << "; training goes on without them\n";
  events_.close();
  lines_.close();
}

}  // namespace weft::runtime
