#include "runtime/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "base/spelling.h"
#include "frontend/launcher/site.h"
#include "runtime/backends/backend.h"
#include "runtime/cli/launch_flags.h"
#include "runtime/formats/libraries.h"

namespace weft::runtime {
namespace {

using Command = Arguments::Command;

class CommandLine {
 public:
  explicit CommandLine(const std::string& program) : is_lbann_(program == "lbann") {
    app_.name(is_lbann_ ? program : "weft");
    app_.set_version_flag("--version", VersionText);
    app_.footer("`weft --prototext=FILE` is `weft train FILE`. Each command has its own --help.");
    app_.require_subcommand(1);

    CLI::App& train = Add(Command::kTrain, "train", "Train, then test",
                          "mpiexec -n 4 weft train lenet.prototext --set model.num_epochs=10");
    AddRunFlags(train);
    train
        .add_option("--stop_file", arguments_.train.stop_file,
                    "Once this file exists, write a checkpoint and exit with 0")
        ->capture_default_str();
    train.add_option("--results", arguments_.train.results,
                     "Write the objective and the metrics of every pass here, as JSON");
    CLI::Option* save = train.add_option(
        "--save_weights", arguments_.train.weights,
        "Write the final weights here, as safetensors; by default under weft-runs/, unless a callback saves them");
    train
        .add_flag_callback(
            "--no_save", [this] { arguments_.train.keeps_weights = false; }, "Write nothing under weft-runs/")
        ->excludes(save);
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
    bench.add_flag("--profile", arguments_.profiles, "Also time each kernel, and name the layers that it came from");

    AddModelCommands();
    AddImport();
    AddUpgrade();
    AddSelftest();
    AddLaunchFlags(Add(Command::kLaunch, "launch", "Train as a job of Slurm, LSF, Flux or mpiexec",
                       "weft launch lenet.prototext --batch --nodes=2 --time-limit=60 -- --watchdog=600\n"
                       "What follows -- is for the job's weft train."),
                   arguments_.launch);
  }

  // Throws what CLI11 throws.
  Arguments Parse(std::vector<std::string> words) {
    if (is_lbann_ && words.empty()) words = {"--help"};
    if (!words.empty() && words[0].starts_with('-')) {
      const bool asks_for_help = words[0] == "--help" || words[0] == "-h";
      if (words[0] != "--version" && (is_lbann_ || !asks_for_help)) words.insert(words.begin(), "train");
    } else if (!words.empty() && std::ranges::count(names_, words[0]) == 0) {
      throw CLI::ValidationError("there is no command " + Quoted(words[0]) + "; " + SuggestName(words[0], names_));
    }
    if (!words.empty() && words[0] == "launch") arguments_.launch.options.arguments = TakeExecutableArguments(words);
    if (!words.empty() && std::ranges::count(kWithoutLbannFlags, words[0]) == 0 && words[0][0] != '-')
      TakeLbannFlags(words);
    std::ranges::reverse(words);  // CLI11 expects them in reverse order.
    app_.parse(words);
    arguments_.run.device = kDevices.at(device_);
    if (!precision_.empty()) arguments_.run.precision = kPrecisions.at(precision_);
    if (precision_ == "fp64") arguments_.overrides.emplace_back("model.datatype=DOUBLE");
    arguments_.asks_for_fp32 = precision_ == "fp32";
    if (arguments_.command == Command::kSelftest) return arguments_;
    arguments_.lbann_flags.ApplyTo(arguments_.run);
    std::ranges::copy_if(files_, std::back_inserter(arguments_.files), [](const auto& file) { return !file.empty(); });
    if (!arguments_.launch.tabulate.empty()) {
      if (arguments_.files.empty()) return arguments_;
      throw CLI::ValidationError("--tabulate launches nothing, and takes no experiment");
    }
    if (arguments_.command == Command::kLaunch) HandFlagsToJob();
    if (arguments_.files.empty())
      throw CLI::ValidationError("no experiment is given: name a FILE, --prototext or --model");
    if (arguments_.command == Command::kUpgrade && arguments_.files.size() > 1 && !arguments_.upgrade.in_place) {
      throw CLI::ValidationError("several files can only be upgraded --in-place");
    }
    return arguments_;
  }

  int Explain(const CLI::ParseError& error, std::ostream& out, std::ostream& problems) const {
    return app_.exit(error, out, problems);
  }

 private:
  static inline const std::map<std::string, Device> kDevices = {
      {"auto", Device::kAuto}, {"cpu", Device::kCpu}, {"cuda", Device::kCuda}, {"reference", Device::kReference}};

  static inline const std::map<std::string, DerivativeKind> kDerivatives = {{"value", DerivativeKind::kValue},
                                                                            {"jacobian", DerivativeKind::kJacobian},
                                                                            {"divergence", DerivativeKind::kDivergence},
                                                                            {"laplacian", DerivativeKind::kLaplacian}};
  // fp64 is short for an override of the model's datatype.
  static inline const std::map<std::string, Precision> kPrecisions = {
      {"fp64", Precision::kFp32}, {"fp32", Precision::kFp32}, {"tf32", Precision::kTf32}, {"bf16", Precision::kBf16}};

  // A lone letter is a power of two, as for Slurm.
  static inline const std::map<std::string, double> kUnitsOfSize = {
      {"b", 1},      {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},   {"m", 0x1p20},   {"mib", 0x1p20}, {"mb", 1e6},
      {"g", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9},     {"t", 0x1p40}, {"tib", 0x1p40}, {"tb", 1e12}};

  static constexpr std::array<std::string_view, 3> kWithoutLbannFlags = {"import", "upgrade", "selftest"};

  // In the order of merging, which is LBANN's.
  static constexpr std::array kFileFlags = {std::pair{"file,--prototext", "The experiment"},
                                            std::pair{"--model", "A part of it, merged in this order: the model"},
                                            std::pair{"--reader", "The data readers"},
                                            std::pair{"--metadata", "The data set's metadata"},
                                            std::pair{"--optimizer", "The optimizer"},
                                            std::pair{"--trainer", "The trainer"}};

  void TakeLbannFlags(std::vector<std::string>& words) {
    try {
      arguments_.lbann_flags = LbannFlags::Take(words);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(error.what());
    }
    std::vector<std::string> known = LbannFlags::Names();
    for (const CLI::Option* option : app_.get_subcommand(words[0])->get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    for (const std::string& word : words) {
      const std::string name = word.substr(0, word.find('='));
      if (name == "--") break;
      if (!name.starts_with("--") || std::ranges::count(known, name) > 0) continue;
      const std::string hint = SuggestName(name, known);
      throw CLI::ValidationError(words[0] + " has no flag " + name + (hint.empty() ? "" : "; " + hint));
    }
    // Scripts pass "--metadata=" for no file, and CLI11 would take the next word for its value.
    std::erase_if(words,
                  [](const std::string& word) { return word.starts_with("--") && word.find('=') == word.size() - 1; });
  }

  // Forwards the flags that are not saved in the experiment, and parses them now so that a typo fails before queueing.
  void HandFlagsToJob() {
    LaunchOptions& options = arguments_.launch.options;
    std::vector<std::string> flags = arguments_.lbann_flags.RunFlags();
    for (const std::string name : {"--device", "--precision"}) {
      const CLI::Option* option = app_.get_subcommand("launch")->get_option(name);
      if (option->count() > 0) flags.push_back(name + "=" + option->results().back());
    }
    if (arguments_.run.deterministic) flags.emplace_back("--deterministic");
    if (arguments_.run.memory_limit) flags.push_back("--memory_limit=" + std::to_string(*arguments_.run.memory_limit));
    if (arguments_.run.plain_kernels) flags.emplace_back("--plain_kernels");
    options.arguments.insert(options.arguments.begin(), flags.begin(), flags.end());
    if (!options.executable.empty()) return;
    for (const std::string& word : options.arguments) {
      if (!arguments_.launch.sweep.empty() && (word.starts_with("--checkpoint_dir") || word.starts_with("--ckpt_dir")))
        throw CLI::ValidationError("in a sweep, give " + word +
                                   " before --, so that each run can have its own directory");
    }
    std::vector<std::string> words = {"train", "--prototext=" + options.prototext_file_name};
    if (!arguments_.launch.sweep.empty()) words.push_back(std::string("--results=") + kResultsFile);
    words.insert(words.end(), options.arguments.begin(), options.arguments.end());
    CommandLine("weft").Parse(words);
  }

  CLI::App& AddCommand(Command command, const std::string& name, const std::string& summary,
                       const std::string& footer) {
    names_.push_back(name);
    return *app_.add_subcommand(name, summary)->footer(footer)->callback([this, command] {
      arguments_.command = command;
    });
  }

  void AddModelCommands() {
    ModelOptions& model = arguments_.model;
    CLI::App& predict =
        Add(Command::kPredict, "predict", "Run trained weights on samples that need no labels",
            "weft predict model.prototext --weights=model.safetensors --input=new.csv -o predictions.csv");
    predict.add_option("--input", model.input, "The file or folder to read in place of the test reader's");
    predict.add_option("-o,--output", model.output, "A .npy or .csv file; by default CSV on standard output");
    AddRunFlags(predict);
    CLI::App& exporting =
        Add(Command::kExport, "export", "Write a trained model as ONNX, or its weights as safetensors",
            "weft export model.prototext --weights=checkpoints -o model.onnx");
    exporting.add_option("-o,--output", model.output, "A .onnx or .safetensors file")->required();
    exporting
        .add_option("--dims", model.dims, "Of one sample in the ONNX file, as in 1,64,64; by default those of training")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::PositiveNumber);
    for (CLI::App* sub : {&predict, &exporting}) AddWeightsFlags(*sub);
    CLI::App& draw = Add(Command::kDraw, "draw", "Draw the layers and their shapes, for Graphviz",
                         "weft draw model.prototext | dot -Tsvg > model.svg");
    draw.add_option("-o,--output", model.output, "Write here, not to standard output");
    draw.add_flag("--unfold", model.unfolds, "Give every layer a box of its own");
  }

  void AddWeightsFlags(CLI::App& sub) {
    sub.add_option(
        "--weights", arguments_.model.weights,
        "A safetensors file, or the directory of save_model or checkpoint; by default what load_model names");
    sub.add_option("--layers", arguments_.model.layers,
                   "The outputs; by default those that the model compares with its targets")
        ->delimiter(',')
        ->allow_extra_args(false);
    sub.add_option("--derivatives")
        ->description("What to give of each layer: its value (the default), or derivatives by the samples")
        ->delimiter(',')
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->check(CLI::IsMember(kDerivatives))
        ->each([this](const std::string& name) { arguments_.model.derivatives.push_back(kDerivatives.at(name)); });
    const auto rename = [this](const std::string& rule) {
      const size_t equals = rule.find('=');
      if (equals == 0 || equals == std::string::npos) throw UsageError("expected FROM=TO");
      arguments_.model.rules.push_back({rule.substr(0, equals), rule.substr(equals + 1)});
    };
    AddRepeated(sub, "--rename", rename, "Replace a text in the stored tensors' names: FROM=TO");
    const auto skip = [this](const std::string& text) {
      arguments_.model.rules.push_back({.from = text, .skip = true});
    };
    AddRepeated(sub, "--skip", skip, "Leave out the stored tensors with this text in their names");
  }

  void AddImport() {
    CLI::App& sub = AddCommand(Command::kImport, "import", "Turn an ONNX model into an experiment and its weights",
                               "Example: weft import bert.onnx -o bert --dim sequence=128");
    sub.add_option("file", files_[0], "The ONNX model")->required();
    sub.add_option("-o,--output", arguments_.model.output,
                   "The directory for experiment.prototext and weights.safetensors")
        ->required();
    const auto fix = [this](const std::string& rule) {
      const size_t equals = rule.rfind('=');
      if (equals == std::string::npos ||
          !absl::SimpleAtoi(rule.substr(equals + 1), &arguments_.import.dims[rule.substr(0, equals)]))
        throw UsageError("expected NAME=SIZE");
    };
    AddRepeated(sub, "--dim", fix, "The size of a dim that the model leaves open: NAME=SIZE");
    sub.add_option("--prefix", arguments_.import.prefix, "Goes before the name of each weights object");
    sub.add_option("--outputs", arguments_.import.outputs, "Any values of the graph; by default its outputs")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void AddUpgrade() {
    CLI::App& sub =
        AddCommand(Command::kUpgrade, "upgrade", "Rewrite a file of LBANN v0.100 to v0.103 in the current dialect",
                   "Example: weft upgrade old.prototext -o new.prototext");
    sub.add_option("file,--prototext", files_, "The experiment, or parts of one");
    CLI::Option* output =
        sub.add_option("-o,--output", arguments_.upgrade.output, "Write here, not to standard output");
    sub.add_flag("--in-place", arguments_.upgrade.in_place, "Replace each FILE, and keep the original as FILE.orig")
        ->excludes(output);
  }

  void AddSelftest() {
    CLI::App& sub =
        AddCommand(Command::kSelftest, "selftest", "Compare every kind of kernel and collective with the reference",
                   "Example: mpiexec -n 4 weft selftest --device=cuda");
    AddDeviceFlag(sub);
    AddRunFlags(sub);
    sub.add_option("--only", arguments_.only, "Run only the checks with this text in their group, name or precision");
    AddFormat(sub, "--json", PlanFormat::kJson, "Print JSON");
  }

  // A command that loads an experiment.
  CLI::App& Add(Command command, const std::string& name, const std::string& summary, const std::string& example) {
    CLI::App& sub = AddCommand(command, name, summary, LbannFlags::Help() + "\nExample: " + example);
    for (size_t i = 0; i < kFileFlags.size(); ++i) sub.add_option(kFileFlags[i].first, files_[i], kFileFlags[i].second);
    sub.add_option("--set", arguments_.overrides, "Override a field: path=value")->allow_extra_args(false);
    AddDeviceFlag(sub);
    sub.add_option("--precision", precision_,
                   "The arithmetic of products; by default fp32, or bf16 for a model with amp. fp64 makes the whole "
                   "model float64")
        ->check(CLI::IsMember(kPrecisions));
    sub.add_flag("--deterministic", arguments_.run.deterministic, "On a GPU, make reruns bit-identical");
    sub.add_flag("--plain_kernels", arguments_.run.plain_kernels, "On a GPU, use only the simplest kernels; slower");
    sub.add_option_function<std::string>(
           "--memory_limit", [this](const std::string& size) { arguments_.run.memory_limit = BytesOf(size); },
           "For each rank, as in 768MiB; a run's default is nearly all of the device")
        ->type_name("SIZE");
    return sub;
  }

  // CLI11's own reading of units keeps only six digits.
  static int64_t BytesOf(const std::string& size) {
    const size_t end = size.find_last_of("0123456789.") + 1;
    const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(size.substr(end)));
    double bytes = 0;
    const bool is_read = absl::SimpleAtod(size.substr(0, end), &bytes) && (unit.empty() || kUnitsOfSize.contains(unit));
    if (is_read && !unit.empty()) bytes *= kUnitsOfSize.at(unit);
    if (is_read && bytes >= 1 && bytes <= 0x1p62) return static_cast<int64_t>(bytes);
    throw CLI::ValidationError("--memory_limit", "expected a size such as 768MiB");
  }

  void AddDeviceFlag(CLI::App& sub) {
    sub.add_option("--device", device_, "Where to run; auto takes the CPU only where there is no GPU")
        ->check(CLI::IsMember(kDevices))
        ->capture_default_str();
  }

  void AddRunFlags(CLI::App& sub) {
    sub.add_option_function<int>(
           "--threads", [this](int threads) { arguments_.run.threads = threads; },
           "Threads per rank; by default its share of the cores")
        ->check(CLI::PositiveNumber);
    sub.add_option_function<double>(
           "--watchdog",
           [this](double seconds) { arguments_.watchdog_seconds = arguments_.run.kernel_time_limit = seconds; },
           "End the job if a rank waits for this many seconds; 0 is never. By default 1800, or 60 for a new GPU kernel")
        ->check(CLI::NonNegativeNumber);
  }

  void AddTargetFlags(CLI::App& sub) {
    sub.add_option("--ranks", arguments_.ranks, "The number of ranks to plan for")->check(CLI::PositiveNumber);
    const auto set_architecture = [this](const std::string& name) {
      arguments_.compute_capability = launcher::ComputeCapabilityOf(name);
      if (!arguments_.compute_capability) throw CLI::ValidationError("--arch", "expected a name such as sm_90");
    };
    sub.add_option_function<std::string>("--arch", set_architecture,
                                         "The GPU to plan for; by default this machine's, or else sm_90");
  }

  CLI::Option* AddFormat(CLI::App& sub, const std::string& flag, PlanFormat format, const std::string& help) {
    return sub.add_flag_callback(flag, [this, format] { arguments_.format = format; }, help);
  }

  CLI::App app_{"weft compiles an LBANN experiment and trains it on GPUs or CPUs.", "weft"};
  bool is_lbann_;
  std::vector<std::string> names_;
  std::vector<std::string> files_{kFileFlags.size()};
  std::string device_ = "auto", precision_;
  Arguments arguments_;
};

}  // namespace

std::string VersionText() {
  return "weft " WEFT_VERSION "\n" + DescribeBackends() + "files: " + DescribeFileLibraries();
}

std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv, bool prints) {
  const std::filesystem::path program = argv[0];
  CommandLine command_line(program.filename().string());
  try {
    return command_line.Parse(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const CLI::ParseError& error) {
    std::ostream discard(nullptr);
    return command_line.Explain(error, prints ? std::cout : discard, prints ? std::cerr : discard) == 0 ? 0 : 2;
  }
}

}  // namespace weft::runtime
