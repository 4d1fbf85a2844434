#include "weft/experiment.h"

#include <google/protobuf/text_format.h>

#include "base/check.h"
#include "base/files.h"
#include "proto/experiment_parts.h"
#include "proto/io/load.h"
#include "proto/io/override.h"
#include "proto/reflection.h"

namespace weft {

Experiment Experiment::Load(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  const auto document = proto::ReadFiles({path});
  for (const std::string& assignment : overrides) proto::ApplyOverride(assignment, document->root, document->sources);
  return MakeExperiment(document);
}

Experiment Experiment::FromText(std::string_view text, const std::string& name) {
  return MakeExperiment(proto::ReadText(text, name));
}

Experiment Experiment::FromBinary(std::string_view bytes, const std::string& name) {
  return MakeExperiment(proto::ReadBinary(bytes, name));
}

std::string Experiment::ToText() const {
  google::protobuf::TextFormat::Printer printer;
  printer.SetExpandAny(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  Check(printer.PrintToString(parts_->document->root, &text), "an experiment cannot be printed");
  return text;
}

std::string Experiment::ToBinary() const { return proto::SerializeInOrder(parts_->document->root); }

void Experiment::Save(const std::filesystem::path& path) const {
  ReplaceFile(path, proto::NamesBinaryFile(path) ? ToBinary() : ToText());
}

}  // namespace weft
