#include "runtime/training/destinations.h"

#include <absl/strings/str_cat.h>
#include <fnmatch.h>
#include <unistd.h>

#include <fstream>

#include "base/spelling.h"
#include "proto/document.h"
#include "proto/input_paths.h"
#include "runtime/formats/checkpoint_manifest.h"

namespace weft::runtime {
namespace {

using std::filesystem::path;

path Resolved(const path& given) {
  std::error_code unknown;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(given, unknown), unknown);
}

std::vector<path> InputsOf(const proto::Document& document) {
  std::vector<path> inputs = document.files;
  for (const proto::InputPath& input : proto::InputPaths(document.root))
    std::ranges::copy(input.files, std::back_inserter(inputs));
  return inputs;
}

// Whether `file` is `input`, or a weights or checkpoint file inside the folder `input`.
bool IsPartOf(const path& file, const path& input) {
  std::error_code absent;
  if (std::filesystem::equivalent(file, input, absent)) return true;
  return (file.filename() == kWeightsFile || file.extension() == ".bin" ||
          std::filesystem::exists(file.parent_path() / kManifestFile, absent)) &&
         std::filesystem::is_directory(input, absent) &&
         Resolved(file).string().starts_with((Resolved(input) / "").string());
}

bool MatchesPatternOf(const path& file, const lbann_data::Reader& reader) {
  if (reader.data_file_pattern().empty()) return false;
  const path pattern = reader.data_file_pattern();
  const path name = pattern.is_absolute()
                        ? Resolved(file)
                        : Resolved(file).lexically_relative(Resolved(path(reader.data_filedir()) / "."));
  return fnmatch(pattern.lexically_normal().c_str(), name.c_str(), FNM_PATHNAME) == 0;
}

// An HDF5 dataset may link to any other HDF5 file, so treat all of them as possible inputs.
bool MayBeSourceOf(const path& file, const lbann_data::Reader& reader) {
  std::string start(4, '\0');
  return !reader.hdf5_key_data().empty() && std::ifstream(file).read(start.data(), std::ssize(start)) &&
         start == "\x89HDF";
}

bool IsInput(const path& file, const std::vector<path>& inputs, const proto::Document& document) {
  const auto matches = [&](const lbann_data::Reader& reader) {
    return MatchesPatternOf(file, reader) || MayBeSourceOf(file, reader);
  };
  std::error_code absent;
  return std::filesystem::is_regular_file(file, absent) &&
         (std::ranges::any_of(inputs, [&](const path& input) { return IsPartOf(file, input); }) ||
          std::ranges::any_of(document.root.data_reader().reader(), matches));
}

Error ReplacesAnInput(const Destination& file) {
  return Error(file.position, Quoted(file.path) + " is an input of this command, which would replace it")
      .Hint("give the output another name");
}

}  // namespace

void CheckFolder(const Destination& folder) {
  std::error_code failure;
  path existing = Resolved(folder.path / ".");
  while (!std::filesystem::exists(existing, failure) && existing.has_relative_path()) existing = existing.parent_path();
  const int code = !std::filesystem::is_directory(existing, failure) ? ENOTDIR
                   : access(existing.c_str(), W_OK | X_OK) != 0      ? errno
                                                                     : 0;
  if (code == 0) return;
  throw Error(folder.position, absl::StrCat("cannot write into ", Quoted(folder.path.empty() ? "." : folder.path), ": ",
                                            std::generic_category().message(code)));
}

path InputInside(const path& folder, const proto::Document& document) {
  const std::vector<path> inputs = InputsOf(document);
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           folder, std::filesystem::directory_options::skip_permission_denied, absent)) {
    if (IsInput(entry.path(), inputs, document)) return entry.path();
  }
  return {};
}

void RefuseInputInside(const Destination& folder, const proto::Document& document) {
  if (const path input = InputInside(folder.path, document); !input.empty())
    throw ReplacesAnInput({input, folder.position});
}

void CheckFiles(const std::vector<Destination>& files, const proto::Document& document, std::vector<path> inputs) {
  std::ranges::move(InputsOf(document), std::back_inserter(inputs));
  for (auto file = files.begin(); file != files.end(); ++file) {
    std::error_code absent;
    // A device or a pipe is written, not replaced.
    if (file->path.empty() || std::filesystem::is_other(file->path, absent)) continue;
    if (!file->path.has_filename() || std::filesystem::is_directory(file->path, absent))
      throw Error(file->position, Quoted(file->path) + " is a folder").Hint("name a file in it");
    CheckFolder({file->path.parent_path(), file->position});
    if (IsInput(file->path, inputs, document)) throw ReplacesAnInput(*file);
    const auto same = std::find_if(files.begin(), file, [&](const Destination& other) {
      return !other.path.empty() && Resolved(other.path) == Resolved(file->path);
    });
    if (same == file) continue;
    throw Error(file->position, Quoted(file->path) + " is named for two outputs")
        .Note(same->position, "this is the other");
  }
}

}  // namespace weft::runtime
