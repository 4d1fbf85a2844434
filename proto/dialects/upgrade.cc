#include "proto/dialects/upgrade.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/spelling.h"
#include "proto/dialects/rewrite.h"
#include "proto/limits.h"

namespace weft::proto {
namespace {

using google::protobuf::Descriptor;
using Fate = OldField::Fate;
using Form = TextField::Form;

void RewriteOperator(const TextField& field, const std::string& type, Rewrite& rewrite) {
  if (field.form != Form::kMessage)
    throw Error(rewrite.At(field), absl::StrCat("expected { after ", std::string(field.name)));
  rewrite.editor.Replace(
      field.name, absl::StrCat("operator_layer { ops { parameters { [type.googleapis.com/lbann_data.", type, "]"));
  if (!field.is_closed) return;
  const bool is_blank = field.fields.empty() && field.value.find('#') == std::string_view::npos;
  rewrite.editor.Replace(is_blank ? field.value : field.value.substr(field.value.size() - 1),
                         absl::StrCat(is_blank ? "{}" : std::string(1, field.value.back()), " } } }"));
}

void RewriteOldField(const TextField& message, const TextField& field, const OldField& old, Rewrite& rewrite) {
  if (old.fate == Fate::kDropped) {
    rewrite.Notice(field,
                   absl::StrCat(old.name, ", which LBANN had up to v0.", old.last, ", is dropped: ", old.detail));
    return rewrite.editor.Remove(field);
  }
  rewrite.SawOld(field, old.last, old.name, old.Advice());
  if (old.fate == Fate::kRenamed) rewrite.Rename(message, field, old.detail);
  if (old.fate == Fate::kOperator) RewriteOperator(field, old.detail, rewrite);
}

void RewriteList(const TextField& field, const Field& known, bool is_first, Rewrite& rewrite) {
  const std::string name(field.name);
  if (field.form != Form::kString || !is_first)
    rewrite.SawNew(field, kLastWithStringLists + 1, name + " as a repeated field");
  if (field.form != Form::kString) return;
  std::vector<std::string> values;
  if (known.cpp_type() == Field::CPPTYPE_STRING) {
    const std::string list = field.Unquoted();
    values = SplitList(list);
    if (values.size() == 1 && values[0] == list) return;  // A single name needs no rewriting.
    std::ranges::transform(values, values.begin(), Quoted);
  } else {
    values = rewrite.Numbers(field, /*whole=*/known.cpp_type() == Field::CPPTYPE_INT64);
  }
  rewrite.SawOld(field, kLastWithStringLists, name + " as one string",
                 absl::StrCat("a list is now written as ", name, ": [a, b]"));
  rewrite.SetList(field, values);
}

// The type of what `[type.googleapis.com/NAME] { ... }` holds; null for any other field.
const Descriptor* PackedType(const TextField& field, const Descriptor& holder) {
  const size_t slash = field.name.rfind('/');
  if (slash == std::string_view::npos) return nullptr;
  const std::vector<std::string> words =
      SplitList(std::string(field.name.substr(slash + 1, field.name.size() - slash - 2)));
  return words.empty() ? nullptr : holder.file()->pool()->FindMessageTypeByName(words[0]);
}

// Rewrites the fields that need no context, and records which releases had each.
void RewriteFields(const TextField& message, const Descriptor& type, Rewrite& rewrite) {
  absl::flat_hash_set<const Field*> lists_seen;
  for (const TextField& field : message.fields) {
    const Descriptor* content = PackedType(field, type);
    if (const Field* known = type.FindFieldByName(std::string(field.name))) {
      content = known->message_type();
      if (WasStringList(*known)) RewriteList(field, *known, lists_seen.insert(known).second, rewrite);
      if (const std::optional<Release> first = FirstRelease(*known))
        rewrite.SawNew(field, *first, std::string(field.name));
    } else if (const OldField* old = FindOldField(type, field.name)) {
      RewriteOldField(message, field, *old, rewrite);
    }
    if (content == nullptr) continue;
    if (field.form == Form::kMessage) RewriteFields(field, *content, rewrite);
    if (field.form != Form::kList) continue;
    for (const TextField& element : field.fields) RewriteFields(element, *content, rewrite);
  }
}

// Removes a message that has no meaning once its `field` is dropped.
void RemoveHusks(const TextField& parent, std::string_view name, std::string_view field, Rewrite& rewrite) {
  const auto is_lost = [&](const TextField& part) { return part.name == field || part.name == "name"; };
  for (const TextField* message : parent.Messages(name)) {
    if (message->Find(field) != nullptr && std::ranges::all_of(message->fields, is_lost))
      rewrite.editor.Remove(*message);
  }
}

void MoveSerializeIo(const TextField& root, const TextField& model, const TextField& field, Rewrite& rewrite) {
  rewrite.editor.Remove(field);
  if (!rewrite.Boolean(field)) return;
  const std::vector<const TextField*> trainers = root.Messages("trainer");
  if (trainers.empty()) return rewrite.editor.InsertAfter(model, "trainer", "serialize_io: true", field);
  if (trainers[0]->Find("serialize_io") == nullptr) rewrite.editor.Append(*trainers[0], "serialize_io: true", field);
}

void RewriteModel(const TextField& root, const TextField& model, Rewrite& rewrite) {
  if (const TextField* type = model.Find("type")) {
    const std::string name = rewrite.String(*type);
    if (!name.empty() && name != "directed_acyclic_graph_model") {
      throw Error(rewrite.At(*type), Quoted(name) + " is not a type of model since LBANN v0.100")
          .Hint("remove the field, and give each layer its parents");
    }
  }
  if (const TextField* field = model.Find("serialize_io")) MoveSerializeIo(root, model, *field, rewrite);
  RemoveHusks(model, "callback", "imcomm", rewrite);
  for (const TextField* layer : model.Messages("layer")) RewriteLayer(*layer, rewrite);
  RewriteInputs(root, model, rewrite);
}

// Up to v0.103 `values` kept every digit; now `values_d` does.
void KeepDoubleValues(const TextField& weights, Rewrite& rewrite) {
  const TextField* datatype = weights.Find("datatype");
  if (datatype == nullptr || datatype->value != "DOUBLE") return;
  for (const TextField* initializer : weights.Messages("initializer")) {
    for (const TextField* list : initializer->Messages("value_initializer")) {
      for (const TextField& field : list->fields) {
        if (field.name == "values") rewrite.editor.Replace(field.name, "values_d");
      }
    }
  }
}

// Applies the rewrites that depend on which release the whole file was written for.
void ApplyAge(const TextField& model, Rewrite& rewrite) {
  if (!rewrite.IsNoNewerThan(kLastWithStringLists + 1)) return;
  for (const TextField* weights : model.Messages("weights")) KeepDoubleValues(*weights, rewrite);
  if (!rewrite.IsNoNewerThan(kLastWithStringLists)) return;
  for (const TextField* layer : model.Messages("layer")) {
    for (const std::string type : {"layer_norm", "instance_norm"}) {
      if (const TextField* field = layer->Find(type)) {
        rewrite.Notice(*field,
                       type + " takes the variance over n, as LBANN does since v0.103; v0.102 took it over n - 1");
      }
    }
  }
}

}  // namespace

Upgrade UpgradeText(std::string_view text, const std::string& file) {
  const TextField root = ReadTree(text);
  Rewrite rewrite(text, file);
  for (const TextField* model : root.Messages("model"))
    CheckLayerCount(model->Messages("layer").size(), rewrite.At(*model));
  Upgrade upgrade;
  RewriteFields(root, *lbann_data::LbannPB::descriptor(), rewrite);
  RemoveHusks(root, "training_algorithm", "type", rewrite);
  for (const TextField* model : root.Messages("model")) {
    RewriteModel(root, *model, rewrite);
    ApplyAge(*model, rewrite);
  }
  for (const TextField* trainer : root.Messages("trainer")) {
    if (const TextField* size = trainer->Find("procs_per_trainer")) {
      upgrade.trainer_size = {rewrite.Integer(*size), rewrite.At(*size)};
    }
  }
  if (rewrite.editor.HasChanges()) upgrade.edited = rewrite.editor.Apply();
  upgrade.notices = rewrite.Notices();
  if (root.is_closed) upgrade.mixture = rewrite.Mixture();
  return upgrade;
}

}  // namespace weft::proto
