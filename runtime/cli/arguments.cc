#include "runtime/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>

#include "proto/spelling.h"

namespace weft::runtime {
namespace {

using Command = Arguments::Command;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "weft " WEFT_VERSION);
    app_.footer("`weft --prototext=FILE` is `weft train FILE`. Each command has its own --help.");
    app_.require_subcommand(1);

    AddRunFlags(Add(Command::kTrain, "train", "Train, then test",
                    "mpiexec -n 4 weft train lenet.prototext --set model.num_epochs=10"));
    AddTargetFlags(Add(Command::kCheck, "check", "Validate, and print shapes, parameters and memory",
                       "weft check lenet.prototext"));

    CLI::App& plan = Add(Command::kPlan, "plan", "Print rank 0's compiled training step",
                         "weft plan lenet.prototext --device=cuda --ranks=4");
    AddTargetFlags(plan);
    CLI::Option* json = AddFormat(plan, "--json", PlanFormat::kJson, "Print only the totals, as JSON");
    CLI::Option* passes =
        AddFormat(plan, "--passes", PlanFormat::kPasses, "Also print the IR after each pass")->excludes(json);
    AddFormat(plan, "--kernels", PlanFormat::kKernels, "Print the generated CUDA source")->excludes(json, passes);

    CLI::App& bench = Add(Command::kBench, "bench", "Time the training step on a resident batch",
                          "weft bench lenet.prototext --json");
    AddRunFlags(bench);
    AddFormat(bench, "--json", PlanFormat::kJson, "Print JSON");
  }

  // Throws what CLI11 throws.
  Arguments Parse(std::vector<std::string> words) {
    const auto names_file = [](const std::string& word) {
      return word == "--prototext" || word.starts_with("--prototext=");
    };
    if (!words.empty() && words[0].starts_with('-')) {
      if (std::ranges::any_of(words, names_file)) words.insert(words.begin(), "train");
    } else if (!words.empty() && std::ranges::count(names_, words[0]) == 0) {
      throw CLI::ValidationError("there is no command " + proto::Quoted(words[0]) + "; " +
                                 proto::SuggestName(words[0], names_));
    }
    std::ranges::reverse(words);  // As CLI11 takes them.
    app_.parse(words);
    arguments_.run.device = kDevices.at(device_);
    return arguments_;
  }

  int Explain(const CLI::ParseError& error, std::ostream& out, std::ostream& problems) const {
    return app_.exit(error, out, problems);
  }

 private:
  static inline const std::map<std::string, Device> kDevices = {
      {"auto", Device::kAuto}, {"cpu", Device::kCpu}, {"cuda", Device::kCuda}, {"reference", Device::kReference}};

  CLI::App& Add(Command command, const std::string& name, const std::string& summary, const std::string& example) {
    names_.push_back(name);
    CLI::App& sub = *app_.add_subcommand(name, summary)->footer("Example: " + example);
    sub.callback([this, command] { arguments_.command = command; });
    sub.add_option("file,--prototext", arguments_.file, "The experiment")->required();
    sub.add_option("--set", arguments_.overrides, "Override a field: path=value")->allow_extra_args(false);
    sub.add_option("--device", device_, "Where to run; cuda never falls back")
        ->check(CLI::IsMember(kDevices))
        ->capture_default_str();
    sub.add_option("--precision", precision_, "The arithmetic")->check(CLI::IsMember({"fp32"}))->capture_default_str();
    sub.add_flag("--deterministic", arguments_.run.deterministic, "On a GPU, make reruns bit-identical");
    return sub;
  }

  void AddRunFlags(CLI::App& sub) {
    sub.add_option_function<int>(
           "--threads", [this](int threads) { arguments_.run.threads = threads; },
           "Threads per rank; by default its share of the cores")
        ->check(CLI::PositiveNumber);
  }

  void AddTargetFlags(CLI::App& sub) {
    sub.add_option("--ranks", arguments_.ranks, "The number of ranks to plan for")->check(CLI::PositiveNumber);
    const auto set_architecture = [this](const std::string& name) {
      int& number = arguments_.compute_capability;
      if (name.starts_with("sm_") && absl::SimpleAtoi(name.substr(3), &number) && number > 0) return;
      throw CLI::ValidationError("--arch", "expected a name such as sm_90");
    };
    sub.add_option_function<std::string>("--arch", set_architecture, "The GPU to plan for; by default sm_90");
  }

  CLI::Option* AddFormat(CLI::App& sub, const std::string& flag, PlanFormat format, const std::string& help) {
    return sub.add_flag_callback(flag, [this, format] { arguments_.format = format; }, help);
  }

  CLI::App app_{"weft compiles an LBANN experiment and trains it on GPUs or CPUs.", "weft"};
  std::vector<std::string> names_;
  std::string device_ = "auto", precision_ = "fp32";
  Arguments arguments_;
};

}  // namespace

std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv, bool prints) {
  CommandLine command_line;
  try {
    return command_line.Parse({argv + 1, argv + argc});
  } catch (const CLI::ParseError& error) {
    std::ostream discard(nullptr);
    return command_line.Explain(error, prints ? std::cout : discard, prints ? std::cerr : discard) == 0 ? 0 : 2;
  }
}

}  // namespace weft::runtime
