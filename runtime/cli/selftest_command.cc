#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <array>

#include "base/spelling.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/selftest/selftest.h"

namespace weft::runtime {
namespace {

constexpr std::array kResultNames = {"passed", "failed", "skipped"};

std::string CheckLine(const std::string& group, const std::string& name, const std::string& arithmetic,
                      const std::string& result) {
  return absl::StrFormat("%-13s  %-36s  %-9s  %s\n", group, name, arithmetic, result);
}

}  // namespace

void SelftestCommand(const RunOptions& options, const std::string& only, bool as_json) {
  const auto start = std::chrono::steady_clock::now();
  const Communicator ranks(options.comm);
  selftest::Examiner examiner(options, ranks);
  const std::string device = examiner.backend().Description();
  std::vector<selftest::Check> checks = selftest::AllChecks(ranks.mesh(), examiner.backend().target().IsCuda());
  std::erase_if(checks, [&](const selftest::Check& check) {
    return !absl::StrContains(absl::StrCat(check.group, " ", check.name, " ", check.arithmetic), only);
  });
  if (checks.empty()) throw SharedError(Error({}, "no check has " + Quoted(only) + " in its group, name or precision"));
  std::ostream discard(nullptr);
  // Print each line at once, so that a killed job still shows how far it got.
  std::ostream& table = ranks.rank() == 0 && !as_json ? std::cout : discard;
  table << VersionText() << "\nrunning on " << device << ", " << Counted(ranks.size(), "rank") << "\n\n"
        << CheckLine("Group", "Check", "Precision", "Result");

  std::array<int, kResultNames.size()> counts{};
  nlohmann::ordered_json lines;
  for (const selftest::Check& check : checks) {
    const auto [kind, detail] = examiner.Run(check);
    const std::string result = kResultNames[static_cast<int>(kind)];
    ++counts[static_cast<int>(kind)];
    table << CheckLine(check.group, check.name, check.arithmetic,
                       detail.empty() ? result : absl::StrCat(result, ": ", detail))
          << std::flush;
    lines.push_back({{"group", check.group},
                     {"name", check.name},
                     {"precision", check.arithmetic},
                     {"result", result},
                     {"detail", detail}});
  }

  const auto [passed, failed, skipped] = counts;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  table << absl::StrFormat("\n%d passed, %d failed, %d skipped, in %.0f s\n", passed, failed, skipped, seconds);
  if (as_json && ranks.rank() == 0) {
    const nlohmann::ordered_json report = {{"version", std::vector<std::string>(absl::StrSplit(VersionText(), '\n'))},
                                           {"device", device},
                                           {"ranks", ranks.size()},
                                           {"passed", passed},
                                           {"failed", failed},
                                           {"skipped", skipped},
                                           {"seconds", seconds},
                                           {"checks", lines}};
    std::cout << report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << "\n";
  }
  if (failed > 0)
    throw SharedError(
        Error({}, Counted(failed, "check") + " failed").Hint("please report this, with the whole output"));
}

}  // namespace weft::runtime
