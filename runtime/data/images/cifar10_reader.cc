// The binary version of CIFAR-10, in which a record is a label and then planes of red, green and blue.

#include <absl/strings/str_cat.h>

#include "runtime/data/images/image_dataset.h"
#include "runtime/formats/bytes.h"

namespace weft::runtime {
namespace {

class Cifar10Dataset final : public ImageDataset {
 public:
  explicit Cifar10Dataset(const ReaderSpec& spec) : ImageDataset(spec, /*has_blue_first=*/false) {
    const std::string& role = spec.params.role();
    if (role != "train" && role != "test")
      throw Error(spec.At("role"), "CIFAR-10 has no files for the role " + role)
          .Hint("give the train reader a validation_fraction");
    if (spec.params.num_labels() != 0 && spec.params.num_labels() != kClasses)
      throw Error(spec.At("num_labels"),
                  absl::StrCat("the cifar10 reader has 10 labels, but num_labels is ", spec.params.num_labels()));
    std::vector<int64_t> labels;
    for (int batch = 1; batch <= (role == "train" ? 5 : 1); ++batch) {
      const std::string name = role == "train" ? absl::StrCat("data_batch_", batch, ".bin") : "test_batch.bin";
      Add(OpenBytes(std::filesystem::path(spec.params.data_filedir()) / name, spec.At("data_filedir"),
                    /*most_held=*/INT64_MAX),
          labels);
    }
    facts.classes = {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"};
    SetSamples(spec, std::move(labels), kClasses);
  }

 private:
  static constexpr int kSide = 32, kClasses = 10;
  static constexpr size_t kPlane = size_t{kSide} * kSide, kRecord = 1 + 3 * kPlane;

  void Add(const std::shared_ptr<const Bytes>& file, std::vector<int64_t>& labels) {
    if (file->size() == 0 || file->size() % kRecord != 0)
      throw file->Fault(
          absl::StrCat("is cut short, or is not of CIFAR-10's binary version, whose records have ", kRecord, " bytes"));
    files_.push_back(file);
    std::string unused;
    for (size_t start = 0; start < file->size(); start += kRecord) {
      const std::string_view record = records_.emplace_back(file->Read(start, kRecord, unused));
      labels.push_back(static_cast<uint8_t>(record[0]));
      if (labels.back() >= kClasses)
        throw file->Fault(
            absl::StrCat("has label ", labels.back(), " for sample ", start / kRecord, ", but labels run from 0 to 9"));
    }
  }

  Image Load(int64_t index) const override {
    Image image = Image::Blank(3, kSide, kSide);
    for (size_t i = 0; i < image.pixels.size(); ++i)
      image.pixels[i] = records_[index][1 + (2 - i % 3) * kPlane + i / 3];
    return image;
  }

  std::vector<std::shared_ptr<const Bytes>> files_;
  std::vector<std::string_view> records_;
};

}  // namespace

std::unique_ptr<Dataset> OpenCifar10(const ReaderSpec& spec) { return std::make_unique<Cifar10Dataset>(spec); }

}  // namespace weft::runtime
