#include "frontend/launcher/script.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace weft::launcher {
namespace {

// The script's helpers. Their names begin with "weft_" to avoid clashes with the user's variables.
constexpr const char* kFunctions = R"bash(
set -e
weft_child='' weft_stopping=''

# shellcheck disable=SC2317,SC2329
weft_signal() {
  weft_stopping=1 weft_woken=1
  [[ -z $weft_child ]] || kill -s "$1" "$weft_child" 2>/dev/null || true
}
# A launcher kills its processes at SIGTERM or SIGINT, but hands them SIGUSR1, at which weft checkpoints and exits
# with 75. Only a second Ctrl-C does not wait for that.
trap 'weft_signal USR1' USR1 TERM HUP
trap 'weft_signal USR1; trap "weft_signal TERM" INT' INT

# Runs a command in a process group of its own, out of the terminal's reach, and waits for it through any signals.
weft_run() {
  [[ -z $weft_stopping ]] || exit 75
  set -m
  "$@" </dev/null &
  weft_child=$!
  set +m
  [[ -z $weft_stopping ]] || weft_signal USR1
  weft_woken=1
  while [[ -n $weft_woken ]]; do
    weft_woken='' weft_status=0
    wait "$weft_child" || weft_status=$?
  done
  weft_child=''
  return "$weft_status"
}

# shellcheck disable=SC2317,SC2329
weft_finish() {
  weft_status=$?
  echo "Finished at $(date) with status $weft_status"
{after_stop}  exit "$weft_status"
}
trap weft_finish EXIT

)bash";

Words Assignments(const Environment& environment) {
  Words assignments;
  for (const auto& [name, value] : environment.defaults) {
    if (environment.values.contains(name)) continue;
    assignments.push_back(absl::StrCat(name, "=${", name, "-", ShellWord(value), "}"));
  }
  for (const auto& [name, value] : environment.values) assignments.push_back(absl::StrCat(name, "=", ShellWord(value)));
  return assignments;
}

}  // namespace

std::string CommandCode(const std::string& command, const Environment& environment,
                        const std::filesystem::path& directory) {
  std::string code;
  for (const std::string& assignment : Assignments(environment)) absl::StrAppend(&code, assignment, " ");
  absl::StrAppend(&code, "weft_run ", command, "\n");
  if (directory.empty()) return code;
  // "./" keeps a name from being taken for a flag, or looked for on CDPATH.
  return absl::StrCat("pushd ", ShellWord(("." / directory).string()), " >/dev/null\n", code, "popd >/dev/null\n");
}

std::string LauncherCode(const Dialect& dialect, const Words& launcher, const Flags& flags, const Words& words) {
  return absl::StrCat(ShellWords(launcher), dialect.facts().launcher_allocates ? " \"${weft_allocation[@]}\" " : " ",
                      ShellWords(Flattened(flags)), " \\\n  ", ShellWords(words));
}

std::string ScriptText(const Dialect& dialect, const Request& request, const std::filesystem::path& work_dir,
                       const Environment& environment, const std::string& body) {
  const Dialect::Facts& facts = dialect.facts();
  std::string text = "#!/bin/bash\n";
  for (const std::string& line : dialect.Header(request, work_dir)) absl::StrAppend(&text, line, "\n");
  text += absl::StrReplaceAll(kFunctions, {{"{after_stop}", facts.after_stop}});
  if (facts.launcher_allocates) {
    absl::StrAppend(&text,
                    "# Outside an allocation, the launcher asks for one.\n# shellcheck disable=SC2034,SC2054,SC2191\n",
                    "[[ -n $", facts.allocation_variable, " ]] || weft_allocation=(",
                    ShellWords(Flattened(dialect.AllocationFlags(request))), ")\n\n");
  }
  absl::StrAppend(&text, "echo \"Started at $(date)\"\ncd ", ShellWord(work_dir.string()), "\n");
  for (const std::string& assignment : Assignments(environment)) absl::StrAppend(&text, "export ", assignment, "\n");
  return text + body;
}

}  // namespace weft::launcher
