// LBANN's imagenet reader: image files that a list or a sample list names, or that lie in a folder for each class.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/data/classes.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/data/sample_list.h"
#include "runtime/data/store.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

struct ListedImage {
  std::string_view path;
  std::optional<int64_t> label;
};

// The path may have blanks in it.
ListedImage ParseListedImage(std::string_view line) {
  const size_t blank = line.find_last_of(" \t");
  int64_t label = 0;
  if (blank == std::string_view::npos || !absl::SimpleAtoi(std::string(line.substr(blank)), &label))
    return {line, std::nullopt};
  return {line.substr(0, line.find_last_not_of(" \t", blank) + 1), label};
}

// 0 if labels are not wanted.
int64_t ClassesOfList(const ReaderSpec& spec) {
  constexpr int64_t kImageNetClasses = 1000;
  spec.RefuseNegative("num_labels", spec.params.num_labels());
  if (!spec.context.wants_targets) return 0;
  if (spec.params.num_labels() > 0) return spec.params.num_labels();
  const bool is_later = spec.fixed_dims() != nullptr && spec.fixed_dims()->labels;
  return is_later ? spec.fixed_dims()->labels->front() : kImageNetClasses;
}

int64_t LabelOfImage(const ListedImage& image, int64_t classes, const TextLines& lines) {
  if (image.label && *image.label >= 0 && *image.label < classes) return *image.label;
  throw lines.Fault(absl::StrCat("the line has ", Quoted(std::string(lines.line())),
                                 ", but needs a path and a label from 0 to ", classes - 1));
}

class ImageFiles final : public ImageDataset {
 public:
  explicit ImageFiles(const ReaderSpec& spec)
      : ImageDataset(spec, /*has_blue_first=*/true),
        folder_(spec.params.data_filedir()),
        named_at_(spec.At("data_filedir")),
        warning_(spec.context.warning),
        store_(spec.context.settings.keeps_in_memory) {
    if (!spec.params.sample_list().empty()) {
      ReadSampleList(spec);
    } else if (!spec.params.data_filename().empty()) {
      ReadList(spec);
    } else if (!folder_.empty()) {
      ReadFolders(spec);
    } else {
      throw spec.Needs("data_filedir, a list in data_filename, or a sample_list");
    }
  }

  std::string NameOf(int64_t index) const override { return folder_ / paths_[index]; }

 private:
  Image Load(int64_t index) const override {
    std::string doubt;
    Image image = DecodeImage(store_.Get(index, [&] { return DataFile(NameOf(index), named_at_).ReadRest(); }), doubt);
    if (!doubt.empty()) warning_->Offer(named_at_, absl::StrCat("the image ", Quoted(NameOf(index)), " ", doubt));
    return image;
  }

  void ReadList(const ReaderSpec& spec) {
    const int64_t classes = ClassesOfList(spec);
    TextLines lines(facts.files["data_filename"] = spec.DataPath(), spec.At("data_filename"));
    std::vector<int64_t> labels;
    while (lines.Next()) {
      const ListedImage image = ParseListedImage(lines.line());
      paths_.emplace_back(image.path);
      labels.push_back(classes == 0 ? 0 : LabelOfImage(image, classes, lines));
    }
    if (paths_.empty())
      throw Error(spec.At("data_filename"), "the data file " + Quoted(lines.path()) + " lists no images");
    SetSamples(spec, std::move(labels), classes);
  }

  // Its file of labels is a list like that of `ReadList`, which may have more images.
  void ReadSampleList(const ReaderSpec& spec) {
    const int64_t classes = ClassesOfList(spec);
    const SampleList list(spec);
    named_at_ = spec.At("sample_list");
    if (list.form() != SampleList::Form::kFilePerSample)
      throw Error(named_at_, "the imagenet reader needs a sample list of the kind SINGLE-SAMPLE");
    if (!spec.params.data_filename().empty())
      spec.Notice(spec.At("data_filename"), "the imagenet reader has no use for data_filename beside a sample_list");
    folder_.clear();
    absl::flat_hash_map<std::string, std::optional<int64_t>> label_of;
    for (SampleList::File file : list.files()) {
      file.name = ParseListedImage(file.name).path;
      paths_.push_back(list.PathOf(file));
      label_of.try_emplace(std::string(file.name));
    }
    facts.sums["sample_list"] = list.sum();
    if (classes == 0) return SetSamples(spec, std::vector<int64_t>(paths_.size()), 0);

    for (TextLines lines(list.label_path(), list.label_position()); lines.Next();) {
      const ListedImage image = ParseListedImage(lines.line());
      const auto listed = label_of.find(std::string(image.path));
      if (listed == label_of.end()) continue;
      if (listed->second && listed->second != image.label)
        throw lines.Fault(
            absl::StrCat("an earlier line gives ", Quoted(listed->first), " the label ", *listed->second));
      listed->second = LabelOfImage(image, classes, lines);
      facts.sums["sample_list"].Add(lines.line());
    }
    std::vector<int64_t> labels;
    for (const SampleList::File& file : list.files()) {
      const std::string name(ParseListedImage(file.name).path);
      if (!label_of[name])
        throw Error(list.PositionOf(file), absl::StrCat(Quoted(name), " has no label in ", Quoted(list.label_path())));
      labels.push_back(*label_of[name]);
    }
    SetSamples(spec, std::move(labels), classes);
  }

  void FindImages(const ReaderSpec& spec) try {
    std::vector<std::string> others;
    for (auto entry = fs::recursive_directory_iterator(folder_, fs::directory_options::follow_directory_symlink);
         entry != end(entry); ++entry) {
      const std::string name = entry->path().filename();
      if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini") {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        (HasImageName(name) ? paths_ : others).push_back(entry->path().lexically_relative(folder_));
      }
    }
    if (paths_.empty()) throw Error(named_at_, "the folder " + Quoted(folder_) + " holds no JPEG or PNG files");
    std::ranges::sort(paths_);
    if (others.empty()) return;
    spec.context.notices.push_back(
        absl::StrCat(named_at_.ToString(), ": warning: left out ", Counted(others.size(), "file"),
                     " without the name of a JPEG or PNG, such as ", Quoted(folder_ / std::ranges::min(others))));
  } catch (const fs::filesystem_error& failure) {
    throw Error(named_at_, absl::StrCat("the folder ", Quoted(failure.path1().empty() ? folder_ : failure.path1()),
                                        " cannot be read: ", failure.code().message()));
  }

  void ReadFolders(const ReaderSpec& spec) {
    if (std::error_code ignored; fs::is_regular_file(folder_, ignored)) {
      paths_ = {folder_.filename()};
      folder_ = folder_.parent_path();
    } else {
      FindImages(spec);
    }
    if (!spec.context.wants_targets) return SetSamples(spec, std::vector<int64_t>(paths_.size()), 0);
    std::vector<std::string> folders;
    std::vector<int64_t> labels;
    for (const std::string& path : paths_) {
      const size_t slash = path.find('/');
      if (slash == std::string::npos)
        throw Error(named_at_, "the image " + Quoted(folder_ / path) + " has no class")
            .Hint("put it in a folder with the name of its class");
      if (folders.empty() || folders.back() != path.substr(0, slash)) folders.push_back(path.substr(0, slash));
      labels.push_back(std::ssize(folders) - 1);
    }
    Classes classes = NumberClasses(
        spec, folders, [&](size_t name) { return "the class " + Quoted(folders[name]); },
        [&](const std::string& predicate) {
          return Error(named_at_, absl::StrCat("the folder ", Quoted(folder_), " ", predicate));
        });
    for (int64_t& label : labels) label = classes.numbers[label];
    facts.classes = std::move(classes.names);
    SetSamples(spec, std::move(labels), classes.count);
  }

  fs::path folder_;
  SourcePosition named_at_;
  std::shared_ptr<FirstWarning> warning_;
  std::vector<std::string> paths_;
  SampleStore<std::string> store_;
};

}  // namespace

std::unique_ptr<Dataset> OpenImageFiles(const ReaderSpec& spec) { return std::make_unique<ImageFiles>(spec); }

}  // namespace weft::runtime
