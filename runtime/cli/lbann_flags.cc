#include "runtime/cli/lbann_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <thread>
#include <utility>

#include "base/spelling.h"
#include "proto/io/override.h"
#include "proto/names.h"

namespace weft::runtime {
namespace {

enum class Effect {
  kSetsField,       // `detail` is the field's path.
  kSetsReaders,     // `detail` is the roles, then the field of the readers that have them.
  kSetsSmiles,      // `detail` is a field of the smiles readers.
  kSetsFolders,     // Sets the folders of the callbacks that store weights.
  kSetsCheckpoint,  // `detail` is a field of that callback, which is added if there is none.
  kLoadsModel,
  kSetsTrainers,  // Sets the number of ranks per trainer.
  kSetsRun,       // How the job runs, not what it computes.
  kNone,          // `detail` says why.
  kRefused,       // `detail` says why.
};

enum class Kind { kText, kInteger, kCount, kFraction };

// `names` are spellings of one flag or, for the last two effects, flags with the same fate. A name that ends in "="
// takes a value; the others are switches.
struct Flag {
  const char* names;
  Effect effect;
  const char* detail = "";
  Kind kind = Kind::kText;
};

using enum Effect;

constexpr auto kFlags = std::to_array<Flag>({
    {"num_epochs=", kSetsField, "model.num_epochs", Kind::kCount},
    {"mini_batch_size=", kSetsField, "trainer.mini_batch_size", Kind::kCount},
    {"random_seed= rand_seed=", kSetsField, "trainer.random_seed", Kind::kInteger},
    {"disable_cuda", kSetsField, "model.disable_cuda"},
    {"serialize_io", kSetsField, "trainer.serialize_io"},
    {"trainer_grid_height=", kSetsField, "trainer.mesh.grid_height", Kind::kCount},
    {"absolute_sample_count=", kSetsReaders, "train validate test tournament absolute_sample_count", Kind::kCount},
    {"data_reader_fraction= data_reader_percent=", kSetsReaders,
     "train validate test tournament fraction_of_data_to_use", Kind::kFraction},
    {"data_filedir=", kSetsReaders, "train validate test data_filedir"},
    {"data_filedir_train=", kSetsReaders, "train data_filedir"},
    {"data_filedir_validate=", kSetsReaders, "validate data_filedir"},
    {"data_filedir_test=", kSetsReaders, "test data_filedir"},
    {"data_filename_train=", kSetsReaders, "train data_filename"},
    {"data_filename_validate=", kSetsReaders, "validate data_filename"},
    {"data_filename_test=", kSetsReaders, "test data_filename"},
    {"label_filename_train=", kSetsReaders, "train label_filename"},
    {"label_filename_validate=", kSetsReaders, "validate label_filename"},
    {"label_filename_test=", kSetsReaders, "test label_filename"},
    {"sample_list_train= index_list_train=", kSetsReaders, "train sample_list"},
    {"sample_list_validate=", kSetsReaders, "validate sample_list"},
    {"sample_list_test= index_list_test=", kSetsReaders, "test sample_list"},
    {"vocab=", kSetsSmiles, "vocab_filename"},
    {"sequence_length= seq_len=", kSetsSmiles, "sequence_length", Kind::kCount},
    {"checkpoint_dir= ckpt_dir=", kSetsFolders},
    {"restart_dir=", kSetsCheckpoint, "restart_dir"},
    {"allow_changes", kSetsCheckpoint, "allow_changes"},
    {"load_model_weights_dir=", kLoadsModel},
    {"procs_per_trainer=", kSetsTrainers, "", Kind::kCount},
    {"omp_num_threads=", kSetsRun, "", Kind::kCount},
    {"num_io_threads=", kSetsRun, "", Kind::kCount},
    {"use_data_store preload_data_store", kSetsRun},
    {"exit_after_setup", kSetsRun},
    {"generate_multi_proto", kSetsRun},
    {"ltfb_allow_global_statistics ltfb_global_multitrainer_statistics", kSetsRun},

    {"num-subgrids= num-subgrids-block-order= trainer_primary_grid_size= "
     "trainer_create_two_models= trainer_enable_subgrid_async_comm= trainer_enable_topo_aware_subgrid= "
     "disable_distconv hydrogen_block_size= init_shmem init_nvshmem",
     kNone, "the experiment alone says how the ranks share each layer"},
    {"no_inplace no_backprop_disable use_gpu_default_memory_in_forward_prop use_gpu_direct_memory_in_forward_prop",
     kNone, "the compiler plans the step and its memory"},
    {"use-cublas-tensor-ops use-cudnn-tensor-ops disable-cudnn-tensor-ops", kNone,
     "--precision chooses the arithmetic"},
    {"max_io_rng_banks= num_parallel_readers= disable_background_io_activity share_testing_data_readers", kNone,
     "weft arranges its own reading of data"},
    {"super_node node_sizes_vary data_store_cache data_store_debug data_store_fail "
     "data_store_min_max_timing data_store_no_thread data_store_profile data_store_test_cache data_store_spill= "
     "data_store_test_checkpoint=",
     kNone, "weft's data store only keeps samples in memory"},
    {"ltfb ltfb_verbose multitrainer_verbose no_im_comm", kNone,
     "the experiment alone sets up tournaments, and all are logged"},
    {"verbose verbose_print quiet print_affinity rng_seeds_per_trainer_to_display= disable_signal_handler "
     "stack_trace_to_file st_on st_full_trace caliper caliper_config=",
     kNone, "weft lacks LBANN's diagnostics"},
    {"keep_sample_order load_full_sample_list_once", kNone, "every rank reads the whole sample list, in its order"},
    {"check_data", kNone, "weft checks the first listed samples at the start, and the others as it reads them"},
    {"keep_packed_fields write_sample_list write_sample_label_list z_score normalization= pilot2_read_file_sizes= "
     "pilot2_save_file_sizes= smiles_buffer_size= delimiter= no_header n_lines= pad_index= num_samples= "
     "image_sizes_filename=",
     kNone, "none of weft's readers has such a setting"},
    {"load_model_weights_dir_is_complete", kNone, "weft finds the weights in either kind of directory"},

    {"num_train_samples= num_validate_samples= num_test_samples=", kRefused, "set a reader's absolute_sample_count"},
    {"create_tarball test_tarball=", kRefused, "weft packs no data sets"},
});

// LBANN reads more of these, but only these have an effect here.
constexpr std::array kVariables = {std::pair{"LBANN_RANDOM_SEED", "random_seed"},
                                   std::pair{"LBANN_PROCS_PER_TRAINER", "procs_per_trainer"},
                                   std::pair{"LBANN_TRAINER_GRID_HEIGHT", "trainer_grid_height"}};

struct Spelling {
  size_t row;
  bool takes_value;
};

// By name, with the dashes.
const std::map<std::string, Spelling>& Spellings() {
  static const auto kSpellings = [] {
    std::map<std::string, Spelling> spellings;
    for (size_t row = 0; row < kFlags.size(); ++row) {
      for (const std::string& name : proto::SplitList(kFlags[row].names)) {
        spellings[absl::StrCat("--", absl::StripSuffix(name, "="))] = {row, name.ends_with('=')};
      }
    }
    return spellings;
  }();
  return kSpellings;
}

// The value as prototext; none for those that mean "not given" to LBANN, and that its scripts pass as defaults.
std::optional<std::string> ReadValue(const std::string& name, const std::string& value, Kind kind) {
  const auto expected = [&](const char* what) {
    return UsageError(absl::StrCat(name, " takes ", what, ", not ", Quoted(value)));
  };
  if (kind == Kind::kText) return Quoted(value);
  if (kind == Kind::kFraction) {
    double fraction = 0;
    const bool is_good = absl::SimpleAtod(value, &fraction) && ((fraction > 0 && fraction <= 1) || fraction == -1);
    if (!is_good) throw expected("a number above 0 and up to 1");
    return fraction == -1 ? std::nullopt : std::optional(absl::StrFormat("%.17g", fraction));
  }
  int64_t number = 0;
  if (!absl::SimpleAtoi(value, &number)) throw expected("a whole number");
  if (kind == Kind::kCount && (number < -1 || number > std::numeric_limits<int>::max())) throw expected("a count");
  return number == (kind == Kind::kCount ? -1 : 0) ? std::nullopt : std::optional(absl::StrCat(number));
}

std::string CheckpointField(const Flag& flag) {
  return flag.effect == kSetsCheckpoint ? flag.detail : "checkpoint_dir";
}

bool SetsReaders(const Flag& flag) { return flag.effect == kSetsReaders || flag.effect == kSetsSmiles; }

// The paths that a flag sets in this experiment.
std::vector<std::string> FieldsSetBy(const Flag& flag, const lbann_data::LbannPB& root) {
  if (flag.effect == kSetsField) return {flag.detail};
  std::vector<std::string> paths;
  if (flag.effect == kLoadsModel) return paths;
  if (SetsReaders(flag)) {
    const std::vector<std::string> words = proto::SplitList(flag.detail);
    for (int i = 0; i < root.data_reader().reader_size(); ++i) {
      const lbann_data::Reader& reader = root.data_reader().reader(i);
      if (flag.effect == kSetsSmiles ? reader.name() != "smiles" : std::ranges::count(words, reader.role()) == 0)
        continue;
      paths.push_back(absl::StrCat("data_reader.reader[", i, "].", words.back()));
    }
    return paths;
  }
  for (const auto& [owner, callbacks] :
       {std::pair{"model", &root.model().callback()}, {"trainer", &root.trainer().callback()}}) {
    for (int i = 0; i < callbacks->size(); ++i) {
      const std::string callback = absl::StrCat(owner, ".callback[", i, "].");
      if (callbacks->Get(i).has_checkpoint()) paths.push_back(callback + "checkpoint." + CheckpointField(flag));
      if (flag.effect == kSetsCheckpoint) continue;
      if (callbacks->Get(i).has_save_model()) paths.push_back(callback + "save_model.dir");
      if (callbacks->Get(i).has_dump_weights()) paths.push_back(callback + "dump_weights.directory");
    }
  }
  return paths;
}

// Returns the path of the field that the flag sets in it. It comes last, which leaves the others their places.
std::string AddCallback(const Flag& flag, const SourcePosition& at, proto::Document& document) {
  lbann_data::Trainer& trainer = *document.root.mutable_trainer();
  document.sources.Record(*trainer.add_callback(), at);
  return absl::StrCat("trainer.callback[", trainer.callback_size() - 1, "].",
                      flag.effect == kLoadsModel ? "load_model.dirs" : "checkpoint." + CheckpointField(flag));
}

std::string NoEffect(const std::vector<std::string>& flags, const std::string& why) {
  return absl::StrCat("notice: ", absl::StrJoin(flags, ", "), flags.size() == 1 ? " has" : " have",
                      " no effect: ", why);
}

}  // namespace

LbannFlags LbannFlags::Take(std::vector<std::string>& words) {
  LbannFlags flags;
  for (const auto& [variable, flag] : kVariables) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') {
      flags.Add(Spellings().at(absl::StrCat("--", flag)).row, variable, value, absl::StrCat(variable, "=", value));
    }
  }
  std::vector<std::string> others;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    const auto spelling = Spellings().find(name);
    if (spelling == Spellings().end()) {
      others.push_back(words[i]);
      continue;
    }
    const auto [row, takes_value] = spelling->second;
    std::string value = equals == std::string::npos ? "true" : words[i].substr(equals + 1);
    if (takes_value && equals == std::string::npos) {
      if (i + 1 == words.size() || words[i + 1].starts_with("--")) throw UsageError(name + " needs a value");
      value = words[++i];
    }
    bool is_on = !value.empty();
    if (!takes_value && !absl::SimpleAtob(value, &is_on)) {
      throw UsageError(absl::StrCat(name, " takes true or false, not ", Quoted(value)));
    }
    if (is_on) {
      flags.Add(row, name, value, takes_value ? absl::StrCat(name, "=", value) : name);
    } else {
      flags.given_.erase(row);
    }
  }
  if (flags.Find("--absolute_sample_count") != nullptr && flags.Find("--data_reader_fraction") != nullptr) {
    throw UsageError("give --absolute_sample_count or --data_reader_fraction, not both");
  }
  words = std::move(others);
  return flags;
}

void LbannFlags::Add(size_t row, const std::string& name, const std::string& value, const std::string& written) {
  const Flag& flag = kFlags[row];
  if (flag.effect == kRefused) throw UsageError(absl::StrCat(name, " is not supported: ", flag.detail));
  if (flag.effect == kNone) {
    if (std::ranges::count(ignored_[row], name) == 0) ignored_[row].push_back(name);
    return;
  }
  const bool is_switch = !proto::SplitList(flag.names)[0].ends_with('=');
  if (const std::optional<std::string> text = is_switch ? "true" : ReadValue(name, value, flag.kind)) {
    given_[row] = {*text, written};
  } else {
    given_.erase(row);
  }
}

std::vector<std::string> LbannFlags::Names() {
  std::vector<std::string> names;
  for (const auto& [name, spelling] : Spellings()) names.push_back(name);
  return names;
}

std::string LbannFlags::Help() {
  constexpr size_t kWidth = 100;
  std::string help = "LBANN's flags:", line;
  for (const Flag& flag : kFlags) {
    if (flag.effect == kNone || flag.effect == kRefused) continue;
    const std::string name = proto::SplitList(flag.names)[0];
    const char* value = !name.ends_with('=') ? "" : flag.kind == Kind::kText ? "PATH" : "N";
    if (line.size() + name.size() > kWidth) absl::StrAppend(&help, "\n ", std::exchange(line, ""));
    absl::StrAppend(&line, " --", name, value);
  }
  return absl::StrCat(help, "\n ", line, "\nIts tuning flags are accepted with a notice.\n");
}

void LbannFlags::ApplyTo(proto::Document& document) const {
  for (const auto& [row, given] : given_) {
    const Flag& flag = kFlags[row];
    const SourcePosition at = {given.written};
    if (flag.effect == kSetsTrainers) document.trainer_size = {std::stoi(given.value), at};
    if (flag.effect == kSetsTrainers || flag.effect == kSetsRun) continue;
    std::vector<std::string> paths = FieldsSetBy(flag, document.root);
    if (paths.empty() && !SetsReaders(flag)) paths = {AddCallback(flag, at, document)};
    for (const std::string& path : paths) {
      if (flag.effect == kSetsReaders && flag.kind != Kind::kText) {  // A reader takes a count or a fraction, not both.
        for (const char* field : {"absolute_sample_count", "fraction_of_data_to_use"}) {
          proto::ApplyOverride(absl::StrCat(path.substr(0, path.rfind('.')), ".", field, "=0"), at, document.root,
                               document.sources);
        }
      }
      proto::ApplyOverride(absl::StrCat(path, "=", given.value), at, document.root, document.sources);
    }
    const char* lack = flag.effect == kSetsSmiles ? "there is no smiles reader" : "no reader has that role";
    if (paths.empty()) document.notices.push_back(NoEffect({given.written}, lack));
  }
  for (const auto& [row, names] : ignored_) document.notices.push_back(NoEffect(names, kFlags[row].detail));
}

void LbannFlags::ApplyTo(RunOptions& options) const {
  const auto count = [&](const char* name) { return Find(name) == nullptr ? 0 : std::stoi(Find(name)->value); };
  if (const int threads = count("--omp_num_threads"); threads > 0 && !options.threads) options.threads = threads;
  options.use_data_store = Find("--use_data_store") != nullptr;
  options.global_statistics = Find("--ltfb_allow_global_statistics") != nullptr;
  if (const int workers = count("--num_io_threads"); workers > 0) {  // As in LBANN, the cores limit it.
    options.reader_workers = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, workers);
  }
}

std::optional<int> LbannFlags::OwnFileIndex(int rank) const {
  if (Find("--generate_multi_proto") == nullptr) return std::nullopt;
  const Given* size = Find("--procs_per_trainer");
  return size == nullptr || size->value == "0" ? 0 : rank / std::stoi(size->value);
}

bool LbannFlags::exits_after_setup() const { return Find("--exit_after_setup") != nullptr; }

std::vector<std::string> LbannFlags::RunFlags() const {
  std::vector<std::string> flags;
  for (const auto& [row, given] : given_) {
    if (kFlags[row].effect == kSetsRun) flags.push_back(given.written);
  }
  return flags;
}

const LbannFlags::Given* LbannFlags::Find(const std::string& name) const {
  const auto found = given_.find(Spellings().at(name).row);
  return found == given_.end() ? nullptr : &found->second;
}

}  // namespace weft::runtime
