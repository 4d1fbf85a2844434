#include "base/yaml.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>

#include <sstream>
#include <vector>

#include "weft/error.h"

namespace weft {
namespace {

// At a stray comma, yaml-cpp finds one empty document after another and never moves on.
class ProgressCheck final : public YAML::EventHandler {
 public:
  static void Run(const std::string& yaml) {
    std::istringstream stream(yaml);
    YAML::Parser parser(stream);
    ProgressCheck check;
    while (parser.HandleNextDocument(check)) continue;
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "a value cannot begin with this character");
    last_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int last_start_ = -1;
};

}  // namespace

YAML::Node LoadYaml(const std::string& yaml, const std::string& file, const std::string& noun) {
  try {
    std::vector<YAML::Node> documents;
    // YAML ends a line at a lone carriage return too, but yaml-cpp does not.
    const std::string text = absl::StrReplaceAll(yaml, {{"\r\n", "\n"}, {"\r", "\n"}});
    ProgressCheck::Run(text);
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.empty()) throw Error({file}, "the " + noun + " is empty");
    if (documents.size() == 1) return documents[0];
    throw Error({file, documents[1].Mark().line + 1}, "a second " + noun + " begins here")
        .Hint("give each its own file");
  } catch (const YAML::Exception& exception) {
    throw Error({file, exception.mark.line + 1}, "this is not valid YAML: " + exception.msg)
        .Hint(absl::StrContains(yaml, "\n\t") ? "indent with spaces, not tabs" : "");
  }
}

}  // namespace weft
