// LBANN's imagenet reader: image files that a list names, or that lie in a folder for each class.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "base/unicode.h"
#include "runtime/data/classes.h"
#include "runtime/data/csv/rows.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/data/store.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

class ImageFiles final : public ImageDataset {
 public:
  explicit ImageFiles(const ReaderSpec& spec)
      : ImageDataset(spec, /*has_blue_first=*/true),
        folder_(spec.params.data_filedir()),
        named_at_(spec.At("data_filedir")),
        warning_(spec.context.warning),
        store_(spec.context.settings.keeps_in_memory) {
    if (spec.params.data_filename().empty() && folder_.empty())
      throw spec.Needs("data_filedir, or a list in data_filename");
    spec.params.data_filename().empty() ? ReadFolders(spec) : ReadList(spec);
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
    constexpr int64_t kImageNetClasses = 1000;
    spec.RefuseNegative("num_labels", spec.params.num_labels());
    const bool is_later = spec.fixed_dims() != nullptr && spec.fixed_dims()->labels;
    int64_t classes = is_later ? spec.fixed_dims()->labels->front() : kImageNetClasses;
    if (spec.params.num_labels() > 0) classes = spec.params.num_labels();
    DataFile list(facts.files["data_filename"] = spec.DataPath(), spec.At("data_filename"));
    const std::string content = DecodeText(list.ReadRest());
    std::vector<int64_t> labels;
    int64_t number = 1;
    for (std::string_view rest = content; !rest.empty(); rest = AfterLine(rest), ++number) {
      std::string path(rest.substr(0, rest.find_first_of("\r\n")));
      absl::StripAsciiWhitespace(&path);
      if (path.empty()) continue;
      const size_t blank = path.find_last_of(" \t");
      const bool has_label = blank != std::string::npos && absl::SimpleAtoi(path.substr(blank), &labels.emplace_back());
      if (spec.context.wants_targets && (!has_label || labels.back() < 0 || labels.back() >= classes))
        throw list.Fault(absl::StrCat("has ", Quoted(path), " in line ", number,
                                      ", but needs a path and a label from 0 to ", classes - 1));
      if (has_label) path.erase(path.find_last_not_of(" \t", blank) + 1);
      paths_.push_back(std::move(path));
    }
    if (paths_.empty()) throw list.Fault("lists no images");
    labels.resize(paths_.size());
    SetSamples(spec, std::move(labels), spec.context.wants_targets ? classes : 0);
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
