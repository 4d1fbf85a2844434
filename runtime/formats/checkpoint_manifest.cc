#include "runtime/formats/checkpoint_manifest.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/file_names.h"
#include "base/files.h"
#include "base/spelling.h"

namespace weft::runtime {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileSum, bytes, crc32)                          // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataSignature, samples, dims, files, probes)    // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Moment, hook, epoch, step, batch, tournaments)  // NOLINT
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, serial, moment, ranks, trainers, device, restart_dir, data,
                                   files)  // NOLINT

namespace {

using nlohmann::json;

constexpr const char* kManifestSumFile = "manifest.crc32";

std::string ChecksumLine(const std::string& text) {
  FileSum sum;
  sum.Add(text);
  return absl::StrFormat("%08x\n", sum.crc32);
}

std::string ReadPart(const std::filesystem::path& directory, const char* name) {
  try {
    return ReadFile(directory / name);
  } catch (const Error& error) {
    throw Error({}, absl::StrCat(name, ": ", error.message()));
  }
}

}  // namespace

std::string PartFileOf(int rank) { return absl::StrCat("part", rank, ".safetensors"); }

std::string Moment::DirectoryName() const {
  return absl::StrCat("sgd.shared.", hook, ".epoch.", epoch, ".step.", step,
                      batch == 0 ? "" : absl::StrCat(".batch.", batch));
}

void WriteManifest(const std::filesystem::path& directory, const Manifest& manifest) {
  json content = manifest;
  content["format_version"] = manifest.IsInParts() ? kCheckpointVersion : 1;
  const std::string text = content.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
  WriteNewFile(directory / kManifestFile, text);
  WriteNewFile(directory / kManifestSumFile, ChecksumLine(text));
}

Manifest ReadManifest(const std::filesystem::path& directory) {
  const std::string text = ReadPart(directory, kManifestFile);
  if (ReadPart(directory, kManifestSumFile) != ChecksumLine(text))
    throw Error({}, absl::StrCat(kManifestFile, " does not match ", kManifestSumFile));
  try {
    const json content = json::parse(text);
    if (const int version = content.at("format_version"); version > kCheckpointVersion) {
      throw NewerFormat(Error({}, absl::StrCat("the checkpoint ", Quoted(directory), " has format version ", version,
                                               ", but this weft reads up to ", kCheckpointVersion))
                            .Hint("use the release that wrote it, or a later one"));
    }
    return content.get<Manifest>();
  } catch (const json::exception& exception) {
    throw Error({}, absl::StrCat(kManifestFile, " is malformed: ", exception.what()));
  }
}

void VerifyFiles(const std::filesystem::path& directory, const Manifest& manifest, int share, int shares) {
  int place = 0;
  for (const auto& [name, expected] : manifest.files) {
    if (place++ % shares != share) continue;
    if (name != InFileName(name))
      throw Error({}, absl::StrCat(kManifestFile, " lists ", Quoted(name), ", which is no file of a checkpoint"));
    const FileSum found = SumOfFile(directory / name);
    if (found.bytes != expected.bytes)
      throw Error({}, absl::StrCat(name, " has ", found.bytes, " bytes instead of ", expected.bytes));
    if (found != expected) throw Error({}, name + " does not match its checksum");
  }
}

}  // namespace weft::runtime
