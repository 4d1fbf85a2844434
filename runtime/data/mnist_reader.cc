// Grey images and their labels, in a pair of IDX files.

#include <absl/strings/str_cat.h>

#include <filesystem>
#include <utility>
#include <vector>

#include "base/spelling.h"
#include "runtime/data/reader.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

constexpr int64_t kLabelCount = 10;

class MnistDataset final : public Dataset {
 public:
  MnistDataset(int64_t rows, int64_t columns, std::vector<uint8_t> pixels, std::vector<uint8_t> labels,
               bool integer_labels)
      : Dataset(
            {.samples = {{1, rows, columns}}, .labels = std::vector{kLabelCount}, .integer_labels = integer_labels}),
        image_size_(rows * columns),
        pixels_(std::move(pixels)),
        labels_(std::move(labels)) {}

  int64_t size() const override { return std::ssize(labels_); }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override {
    WriteValues(std::span(pixels_).subspan(index * image_size_, image_size_), into.samples);
    WriteLabel(labels_[index], dims_, into.labels);
  }

 private:
  int64_t image_size_;
  std::vector<uint8_t> pixels_, labels_;
};

// Distributions ship these files compressed, while experiments usually give the plain name.
DataFile OpenIdx(const ReaderSpec& spec, const std::string& field, const std::string& name) {
  if (name.empty()) throw spec.Needs(field);
  const std::filesystem::path plain = std::filesystem::path(spec.params.data_filedir()) / name;
  const std::filesystem::path compressed = plain.string() + ".gz";
  std::error_code ignored;
  const bool only_compressed = !exists(plain, ignored) && exists(compressed, ignored);
  return DataFile(only_compressed ? compressed : plain, spec.At(field));
}

// The header is two zero bytes, the element type, the rank, and then each dim as a big-endian 32-bit number.
std::vector<int64_t> ReadIdxHeader(DataFile& file, int rank, const std::string& content) {
  constexpr char kUnsignedByte = 0x08;
  const std::string magic = file.ReadHeader(4);
  if (magic[0] != 0 || magic[1] != 0) throw file.Fault("is not an IDX file");
  if (magic[2] != kUnsignedByte) {
    throw file.Fault(absl::StrCat("holds IDX type 0x", absl::Hex(static_cast<uint8_t>(magic[2]), absl::kZeroPad2),
                                  ", not unsigned bytes"));
  }
  if (magic[3] != rank) {
    throw file
        .Fault(absl::StrCat("has ", Counted(static_cast<uint8_t>(magic[3]), "dim"), ", but a file of ", content,
                            " has ", rank))
        .Hint("data_filename names the images, and label_filename the labels");
  }
  std::vector<int64_t> dims(rank);
  for (int64_t& dim : dims) {
    for (const char byte : file.ReadHeader(4)) dim = dim << 8 | static_cast<uint8_t>(byte);
    if (dim == 0) throw file.Fault(absl::StrCat("holds no ", content));
  }
  return dims;
}

void CheckLabels(const std::vector<uint8_t>& labels, const DataFile& file) {
  const auto wrong = std::ranges::find_if(labels, [](uint8_t label) { return label >= kLabelCount; });
  if (wrong == labels.end()) return;
  throw file.Fault(absl::StrCat("has label ", int{*wrong}, " for sample ", wrong - labels.begin(),
                                ", but labels run from 0 to ", kLabelCount - 1));
}

}  // namespace

std::unique_ptr<Dataset> OpenMnist(const ReaderSpec& spec) {
  const lbann_data::Reader& params = spec.params;
  spec.RefuseNegative("first_n", params.first_n());
  if (params.num_labels() != 0 && params.num_labels() != kLabelCount) {
    throw Error(spec.At("num_labels"),
                absl::StrCat("the mnist reader has ", kLabelCount, " labels, but num_labels is ", params.num_labels()));
  }
  DataFile image_file = OpenIdx(spec, "data_filename", params.data_filename());
  DataFile label_file = OpenIdx(spec, "label_filename", params.label_filename());
  const std::vector<int64_t> dims = ReadIdxHeader(image_file, 3, "images");
  std::vector<uint8_t> pixels = image_file.ReadArray(dims);
  std::vector<uint8_t> labels = label_file.ReadArray(ReadIdxHeader(label_file, 1, "labels"));
  if (std::ssize(labels) != dims[0]) {
    throw label_file.Fault("holds " + Counted(labels.size(), "label"))
        .Note(spec.At("data_filename"),
              absl::StrCat(Quoted(params.data_filename()), " holds ", Counted(dims[0], "image")));
  }
  if (params.first_n() > 0 && params.first_n() < dims[0]) {
    labels.resize(params.first_n());
    pixels.resize(params.first_n() * dims[1] * dims[2]);
  }
  pixels.shrink_to_fit();
  CheckLabels(labels, label_file);
  std::unique_ptr<Dataset> dataset =
      std::make_unique<MnistDataset>(dims[1], dims[2], std::move(pixels), std::move(labels), params.integer_labels());
  dataset->facts.is_finite = true;
  dataset->facts.files = {{"data_filename", image_file.path()}, {"label_filename", label_file.path()}};
  return dataset;
}

}  // namespace weft::runtime
