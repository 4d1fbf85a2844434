// An old input layer had two outputs: the samples for its first child, and the target for its second. The target
// becomes an input layer of its own.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/spelling.h"
#include "proto/dialects/rewrite.h"

namespace weft::proto {
namespace {

// The names in one field, whether they are written as a string or in brackets.
std::vector<std::string> NamesIn(const TextField& field) {
  std::vector<std::string> names = SplitList(field.Unquoted());
  for (const TextField& element : field.fields) names.push_back(element.Unquoted());
  return names;
}

bool IsOldInput(const TextField& input) {
  const auto is_old = [](const TextField& field) { return field.name == "target_mode" || field.name == "io_buffer"; };
  return input.is_closed && (input.Find("target_mode") != nullptr || std::ranges::all_of(input.fields, is_old));
}

// False only if the file has a reader that is known to give no labels.
bool MayHaveLabels(const TextField& root, const Rewrite& rewrite) {
  for (const TextField* readers : root.Messages("data_reader")) {
    for (const TextField* reader : readers->Messages("reader")) {
      const TextField *name = reader->Find("name"), *disabled = reader->Find("disable_labels");
      const std::string type = name == nullptr ? "" : name->Unquoted();
      if (type == "python" || (type == "synthetic" && reader->Find("num_labels") == nullptr)) return false;
      if (type == "numpy" && disabled != nullptr && rewrite.Boolean(*disabled)) return false;
    }
  }
  return true;
}

class InputSplitter {
 public:
  InputSplitter(const TextField& model, bool may_have_labels, Rewrite& rewrite)
      : model_(model), may_have_labels_(may_have_labels), rewrite_(rewrite), layers_(model.Messages("layer")) {
    for (const TextField* layer : layers_) {
      const TextField* name = layer->Find("name");
      names_.push_back(name == nullptr ? "" : name->Unquoted());
      if (!names_.back().empty()) by_name_.try_emplace(names_.back(), layer);
    }
    NameTheUnnamed(names_, "layer",
                   [&](const std::string& name, int i) { return by_name_.try_emplace(name, layers_[i]).second; });
  }

  void Run() {
    for (size_t i = 0; i < layers_.size(); ++i) {
      for (const TextField* input : layers_[i]->Messages("input")) {
        if (IsOldInput(*input)) Split(*layers_[i], names_[i], *input);
      }
    }
  }

 private:
  void Split(const TextField& layer, const std::string& name, const TextField& input) {
    const TextField* mode = input.Find("target_mode");
    if (mode == nullptr) {
      rewrite_.SawOld(input, kLastWithStringLists, "an input layer without a data_field",
                      R"(give it a data_field, such as "samples" or "labels")");
      rewrite_.editor.Append(input, "data_field: \"samples\"", input);
    } else {
      rewrite_.Rename(input, *mode, "data_field");
      rewrite_.editor.Replace(mode->value, Quoted("samples"));
    }

    const std::vector<std::string> children = ChildrenOf(layer, name);
    const TextField& origin = mode == nullptr ? input : *mode;
    const std::string target = TargetOf(mode, children.size());
    if (target.empty() || children.size() < 2) return;
    if (children.size() > 2) {
      throw Error(rewrite_.At(origin),
                  absl::StrCat("Input ", Quoted(name), " has the samples and a target for 2 children, but it has ",
                               children.size()))
          .Hint("pass each output on through an identity layer, which may have any number of children");
    }
    // A dummy child means that the target is unused, and the reader may not provide it.
    const TextField* child = by_name_.contains(children[1]) ? by_name_.at(children[1]) : nullptr;
    if (target == "samples" || child == nullptr || child->Find("dummy") != nullptr) return;

    const std::string new_name = FreeName(absl::StrCat(name, "_", target));
    std::string body = "name: " + Quoted(new_name);
    if (Substitute(layer, "children", children[1], "")) absl::StrAppend(&body, " children: ", Quoted(children[1]));
    if (const TextField* datatype = layer.Find("datatype"))
      absl::StrAppend(&body, " datatype: ", std::string(datatype->value));
    Substitute(*child, "parents", name, new_name);
    rewrite_.editor.InsertAfter(layer, "layer", absl::StrCat(body, " input { data_field: ", Quoted(target), " }"),
                                origin);
    AddToCallbacks(name, new_name);
  }

  // The data field of the second output; empty if there is none.
  std::string TargetOf(const TextField* field, size_t children) const {
    std::string mode = field == nullptr ? "" : rewrite_.String(*field);
    // Unset meant classification up to v0.101, and no target in v0.102.
    if (mode.empty()) return children == 2 && may_have_labels_ ? "labels" : "";
    if (mode == "na" || mode == "NA" || mode == "N/A") return "";
    if (mode == "classification") return "labels";
    if (mode == "regression") return "responses";
    if (mode == "reconstruction") return "samples";
    if (mode == "label_reconstruction") return mode;
    throw Error(rewrite_.At(*field), Quoted(mode) + " is not a target_mode")
        .Hint(SuggestName(mode, {"classification", "regression", "reconstruction", "label_reconstruction", "N/A"}));
  }

  // Its own list comes first, then the layers that name it as a parent.
  std::vector<std::string> ChildrenOf(const TextField& layer, const std::string& name) {
    if (named_as_parent_by_.empty()) {
      for (size_t i = 0; i < layers_.size(); ++i) {
        for (const std::string& parent : ListOf(*layers_[i], "parents"))
          named_as_parent_by_[parent].push_back(names_[i]);
      }
    }
    std::vector<std::string> children;
    for (const auto& list : {ListOf(layer, "children"), named_as_parent_by_[name]}) {
      for (const std::string& child : list) {
        if (child != name && std::ranges::count(children, child) == 0) children.push_back(child);
      }
    }
    return children;
  }

  static std::vector<std::string> ListOf(const TextField& layer, std::string_view list) {
    std::vector<std::string> names;
    for (const TextField& field : layer.fields) {
      if (field.name == list) std::ranges::copy(NamesIn(field), std::back_inserter(names));
    }
    return names;
  }

  // The names in `field`, with what earlier input layers have changed.
  std::vector<std::string>& EditedNames(const TextField& field) {
    return edited_.try_emplace(&field, NamesIn(field)).first->second;
  }

  // Replaces a name in a layer's list, or removes it if `to` is empty. Returns whether it was there.
  bool Substitute(const TextField& layer, std::string_view list, const std::string& from, const std::string& to) {
    bool found = false;
    for (const TextField& field : layer.fields) {
      if (field.name != list || std::ranges::count(EditedNames(field), from) == 0) continue;
      found = true;
      std::ranges::replace(EditedNames(field), from, to);
      std::vector<std::string> quoted;
      for (const std::string& name : EditedNames(field)) {
        if (!name.empty()) quoted.push_back(Quoted(name));
      }
      rewrite_.SetList(field, quoted);
    }
    return found;
  }

  // These callbacks acted on both outputs of a layer that they list.
  void AddToCallbacks(const std::string& name, const std::string& new_name) {
    for (const TextField* callback : model_.Messages("callback")) {
      for (const TextField& type : callback->fields) {
        const TextField* list = type.name == "mixup" || type.name == "dump_outputs" ? type.Find("layers") : nullptr;
        if (list == nullptr || std::ranges::count(EditedNames(*list), name) == 0) continue;
        EditedNames(*list).push_back(new_name);
        rewrite_.editor.Replace(list->value, Quoted(absl::StrJoin(EditedNames(*list), " ")));
      }
    }
  }

  std::string FreeName(const std::string& wanted) {
    return TakeFreeName(wanted, [&](const std::string& name) { return by_name_.try_emplace(name, &model_).second; });
  }

  const TextField& model_;
  bool may_have_labels_;
  Rewrite& rewrite_;
  std::vector<const TextField*> layers_;
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, const TextField*> by_name_;
  absl::flat_hash_map<std::string, std::vector<std::string>> named_as_parent_by_;
  absl::flat_hash_map<const TextField*, std::vector<std::string>> edited_;
};

}  // namespace

void RewriteInputs(const TextField& root, const TextField& model, Rewrite& rewrite) {
  InputSplitter(model, MayHaveLabels(root, rewrite), rewrite).Run();
}

}  // namespace weft::proto
