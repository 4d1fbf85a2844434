#include "runtime/formats/tensorboard.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>

#include "base/unicode.h"
#include "runtime/formats/entries.h"
#include "runtime/formats/tensorboard.pb.h"

namespace weft::runtime {
namespace {

// CRC-32C, which neither zlib nor Debian 12's Abseil has, masked as TensorFlow's records want it.
std::string MaskedChecksum(std::string_view bytes) {
  constexpr uint32_t kPolynomial = 0x82F63B78, kMask = 0xA282EAD8;
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (kPolynomial * (crc & 1));
  }
  std::string masked;
  AppendBytes<uint32_t>(std::rotr(~crc, 15) + kMask, masked);
  return masked;
}

tensorboard::Entry& AddEntry(tensorboard::Event& event, const std::string& tag) {
  tensorboard::Entry& entry = *event.mutable_summary()->add_entry();
  entry.set_tag(DecodeText(tag));
  return entry;
}

std::string AsRecord(tensorboard::Event& event, int64_t step) {
  event.set_wall_time(SecondsSince1970());
  event.set_step(step);
  const std::string record = event.SerializeAsString();
  std::string length;
  AppendBytes<uint64_t>(record.size(), length);
  return absl::StrCat(length, MaskedChecksum(length), record, MaskedChecksum(record));
}

}  // namespace

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string FirstEvent() {
  tensorboard::Event event;
  event.set_file_version("brain.Event:2");
  return AsRecord(event, 0);
}

std::string RestartEvent(int64_t step) {
  tensorboard::Event event;
  event.mutable_session_log()->set_status(tensorboard::SessionLog::START);
  return AsRecord(event, step);
}

std::string ScalarEvent(const std::string& tag, int64_t step, double value) {
  tensorboard::Event event;
  AddEntry(event, tag).set_scalar(static_cast<float>(value));
  return AsRecord(event, step);
}

std::string HistogramEvent(const std::string& tag, int64_t step, std::span<const double> values) {
  constexpr int kBuckets = 32;
  std::vector<double> finite;
  std::ranges::copy_if(values, std::back_inserter(finite), [](double value) { return std::isfinite(value); });
  if (finite.empty()) return "";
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
  return AsRecord(event, step);
}

std::string ImageEvent(const std::string& tag, int64_t step, const Image& image) {
  tensorboard::Event event;
  tensorboard::Picture& picture = *AddEntry(event, tag).mutable_picture();
  picture.set_height(image.height);
  picture.set_width(image.width);
  picture.set_channels(image.channels);
  picture.set_png(EncodeImage(image, "png"));
  return AsRecord(event, step);
}

}  // namespace weft::runtime
