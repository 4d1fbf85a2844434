#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/text_format.h>

#include "base/check.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "runtime/training/checkpoints/changes.h"

namespace weft::runtime {
namespace {

using proto::Field;
using proto::Message;

bool BearsOnResults(const Field& field) {
  static const absl::flat_hash_set<std::string> kHarmless = {"LbannPB.weft_format_version",
                                                             "Model.name",
                                                             "Model.num_epochs",
                                                             "Model.num_batches",
                                                             "Model.disable_cuda",
                                                             "Model.summarizer",
                                                             "Model.data_layout",
                                                             "Trainer.name",
                                                             "PeriodicAveraging.quiet",
                                                             "LBFGS.max_iterations",
                                                             "LBFGS.max_evaluations",
                                                             "LBFGS.gradient_tolerance",
                                                             "LBFGS.change_tolerance",
                                                             "LBFGS.iterations_per_epoch",
                                                             "Trainer.serialize_io",
                                                             "Trainer.hydrogen_block_size",
                                                             "Layer.device_allocation",
                                                             "Layer.data_layout",
                                                             "Layer.parallel_strategy",
                                                             "Layer.grid_tag",
                                                             "Weights.sharded",
                                                             "Weights.sharding_strategy",
                                                             "Trainer.mesh",
                                                             "NumpyInitializer.file",
                                                             "Reader.data_filedir",
                                                             "Reader.data_local_filedir",
                                                             "Reader.data_filename",
                                                             "Reader.label_filename",
                                                             "Reader.data_file_pattern",
                                                             "Reader.sample_list",
                                                             "Reader.sample_list_workdir",
                                                             "Reader.sample_list_keep_order",
                                                             "Reader.metadata_filename",
                                                             "Reader.vocab_filename",
                                                             "Reader.data_schema_filename",
                                                             "Reader.experiment_schema_filename",
                                                             "Reader.feature_axis",
                                                             "Reader.response_axis",
                                                             "Reader.keep_non_finite",
                                                             "Layer.needs_vector",
                                                             "PythonDataReader.module_dir",
                                                             "PythonDatasetReader.dataset_path",
                                                             "PythonDatasetReader.module_dir",
                                                             "PythonDatasetReader.prefetch_factor"};
  return !kHarmless.contains(absl::StrCat(field.containing_type()->name(), ".", field.name()));
}

bool ChangesTraining(const lbann_data::Callback& callback) {
  static const absl::flat_hash_set<std::string> kOthers = {"alternate_updates",
                                                           "clip_gradient_norm",
                                                           "compute_model_size",
                                                           "early_stopping",
                                                           "ltfb",
                                                           "minibatch_schedule",
                                                           "mixup",
                                                           "replace_weights",
                                                           "set_weights_value",
                                                           "step_minibatch"};
  const Field* type = proto::ChosenField(callback);
  const std::string name(type == nullptr ? "" : type->name());
  return name.ends_with("_learning_rate") || name.starts_with("perturb_") || kOthers.contains(name);
}

struct LinePrinter : google::protobuf::TextFormat::Printer {
  LinePrinter() {
    SetExpandAny(true);
    SetSingleLineMode(true);
  }
};

// Clears the stopping criteria, so that changing a run's length does not count as a change.
void ClearLength(lbann_data::TrainingAlgorithm& algorithm) {
  if (algorithm.parameters().Is<lbann_data::SGD>()) algorithm.Clear();
  if (lbann_data::KFAC kfac; algorithm.parameters().UnpackTo(&kfac)) {
    kfac.clear_sgd();
    kfac.clear_print_time(), kfac.clear_print_matrix(), kfac.clear_print_matrix_summary();
    *algorithm.mutable_parameters() = proto::AsAny(kfac);
  }
  if (lbann_data::LTFB ltfb; algorithm.parameters().UnpackTo(&ltfb)) {
    ltfb.clear_stopping_criteria();
    *algorithm.mutable_parameters() = proto::AsAny(ltfb);
  }
}

// A field's values as text; empty if it is unset.
std::string TextOf(const Message& message, const Field& field) {
  if (!field.is_repeated() && !message.GetReflection()->HasField(message, &field)) return "";
  std::vector<std::string> values(proto::ValueCount(message, field));
  for (int i = 0; i < std::ssize(values); ++i) {
    LinePrinter().PrintFieldValueToString(message, &field, field.is_repeated() ? i : -1, &values[i]);
  }
  return field.is_repeated() && !values.empty() ? absl::StrCat("[", absl::StrJoin(values, ", "), "]")
                                                : absl::StrJoin(values, "");
}

std::string TextOfAlgorithm(const Message& message) {
  auto algorithm = dynamic_cast<const lbann_data::TrainingAlgorithm&>(message);
  ClearLength(algorithm);
  return TextOf(algorithm, *lbann_data::TrainingAlgorithm::descriptor()->FindFieldByName("parameters"));
}

// The members of a list, each under what identifies it: a name, a role, a callback's type, or else its place.
std::map<std::string, const Message*> Members(const Message& owner, const Field& list) {
  std::map<std::string, const Message*> members;
  for (int i = 0; i < proto::ValueCount(owner, list); ++i) {
    const Message& member = proto::Child(owner, list, i);
    std::string key;
    if (const auto* callback = dynamic_cast<const lbann_data::Callback*>(&member)) {
      if (!ChangesTraining(*callback)) continue;
      key = proto::ChosenField(member)->name();
    }
    for (const char* name : {"role", "name"}) {
      const Field* field = member.GetDescriptor()->FindFieldByName(name);
      if (key.empty() && field != nullptr) key = TextOf(member, *field);
    }
    if (key.empty()) key = absl::StrCat(i);
    while (!members.emplace(key, &member).second) key += "'";
  }
  return members;
}

class Comparison {
 public:
  explicit Comparison(const proto::SourceMap& sources) : sources_(sources) {}

  void Compare(const Message& then, const Message& now, const std::string& path) {
    const auto& type = *now.GetDescriptor();
    for (int i = 0; i < type.field_count(); ++i) {
      const Field& field = *type.field(i);
      if (field.is_repeated() || Has(then, field) || Has(now, field)) {
        if (BearsOnResults(field))
          CompareField(then, now, field, absl::StrCat(path, path.empty() ? "" : ".", field.name()));
      }
    }
  }

  std::vector<Change> changes;

 private:
  static bool Has(const Message& message, const Field& field) {
    return message.GetReflection()->HasField(message, &field);
  }

  void CompareField(const Message& then, const Message& now, const Field& field, const std::string& path) {
    const auto* type = field.message_type();
    const auto position = [&] { return sources_.Of(now, std::string(field.name())); };
    const auto compare_texts = [&](const std::string& old_text, const std::string& text) {
      if (old_text != text)
        changes.push_back({position(), absl::StrCat(path, " was ", Shown(old_text), ", and is now ", Shown(text))});
    };
    if (type == nullptr || type == google::protobuf::Any::descriptor())
      return compare_texts(TextOf(then, field), TextOf(now, field));
    if (type == lbann_data::TrainingAlgorithm::descriptor())
      return compare_texts(TextOfAlgorithm(proto::Child(then, field)), TextOfAlgorithm(proto::Child(now, field)));
    if (field.is_repeated()) return CompareLists(then, now, field, path);
    if (field.containing_oneof() != nullptr && Has(then, field) != Has(now, field))
      return changes.push_back({position(), path + (Has(now, field) ? " is new" : " is gone")});
    Compare(proto::Child(then, field), proto::Child(now, field), path);
  }

  void CompareLists(const Message& then, const Message& now, const Field& field, const std::string& path) {
    auto old_members = Members(then, field);
    for (const auto& [key, member] : Members(now, field)) {
      const std::string name = absl::StrCat(path, "[", key, "]");
      if (const auto old_member = old_members.extract(key)) {
        Compare(*old_member.mapped(), *member, name);
      } else {
        changes.push_back({sources_.Of(*member), name + " is new"});
      }
    }
    for (const auto& [key, member] : old_members)
      changes.push_back({sources_.Of(now), absl::StrCat(path, "[", key, "] is gone")});
  }

  static std::string Shown(const std::string& text) {
    constexpr size_t kLongest = 200;
    return text.empty() ? "unset" : text.size() > kLongest ? absl::StrCat(text.substr(0, kLongest), "...") : text;
  }

  const proto::SourceMap& sources_;
};

}  // namespace

std::vector<Change> ChangedSettings(const proto::Document& then, const proto::Document& now) {
  Comparison comparison(now.sources);
  comparison.Compare(then.root, now.root, "");
  return std::move(comparison.changes);
}

std::string Fingerprint(const proto::Document& document) {
  lbann_data::LbannPB root = document.root;
  root.mutable_model()->clear_num_epochs();
  root.mutable_model()->clear_disable_cuda();
  if (root.trainer().has_lbfgs()) {
    root.mutable_trainer()->mutable_lbfgs()->clear_max_iterations();
    root.mutable_trainer()->mutable_lbfgs()->clear_max_evaluations();
  }
  ClearLength(*root.mutable_training_algorithm());
  ClearLength(*root.mutable_trainer()->mutable_training_algorithm());
  for (auto* list : {root.mutable_model()->mutable_callback(), root.mutable_trainer()->mutable_callback()}) {
    for (int i = list->size() - 1; i >= 0; --i) {
      if (!ChangesTraining(list->Get(i)) && !list->Get(i).has_load_model()) list->DeleteSubrange(i, 1);
    }
  }
  std::string text;
  Check(LinePrinter().PrintToString(root, &text), "an experiment cannot be printed");
  FileSum sum;
  sum.Add(text);
  return absl::StrFormat("%08x", sum.crc32);
}

}  // namespace weft::runtime
