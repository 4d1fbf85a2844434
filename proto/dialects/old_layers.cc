// Layers whose fields changed their meaning as well as their names.

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/dialects/rewrite.h"

namespace weft::proto {
namespace {

using Form = TextField::Form;

// Rejects a duplicate old field here, since the parser accepts duplicates once the field has become a list.
const TextField* FindSingle(const TextField& message, const std::string& name, const Rewrite& rewrite) {
  const TextField* first = message.Find(name);
  for (const TextField& field : message.fields) {
    if (field.name != name || &field == first) continue;
    throw Error(rewrite.At(field), name + " is set twice").Note(rewrite.At(*first), "it is first set here");
  }
  return first;
}

bool HasVectors(const TextField& params, const Rewrite& rewrite) {
  const TextField* field = FindSingle(params, "has_vectors", rewrite);
  return field != nullptr && rewrite.Boolean(*field);
}

// With has_vectors, old releases took the number of axes from the window's list and ignored num_dims.
void CountAxes(const TextField& params, const std::string& window_name, Rewrite& rewrite) {
  const TextField* window = params.Find(window_name);
  if (window == nullptr || window->form != Form::kString || !HasVectors(params, rewrite)) return;
  const std::string count = absl::StrCat(SplitList(window->Unquoted()).size());
  if (const TextField* num_dims = params.Find("num_dims")) return rewrite.editor.Replace(num_dims->value, count);
  rewrite.editor.Append(params, "num_dims: " + count, *window);
}

// Turns `name: 2` into `name: { value: 2 }`.
void Wrap(const TextField& field, Rewrite& rewrite) {
  rewrite.editor.Replace(field.value, absl::StrCat("{ value: ", std::string(field.value), " }"));
}

void RewriteWindow(const TextField& params, Rewrite& rewrite) {
  const bool has_vectors = HasVectors(params, rewrite);
  if (const TextField* field = params.Find("has_vectors")) rewrite.editor.Remove(*field);
  for (const auto& [old_name, name] : {std::pair<std::string, std::string>{"conv_dims", "kernel_size"},
                                       {"conv_pads", "padding"},
                                       {"conv_strides", "stride"},
                                       {"conv_dilations", "dilation"}}) {
    const TextField* list = FindSingle(params, old_name, rewrite);
    const TextField* scalar = FindSingle(params, old_name + "_i", rewrite);
    const TextField* used = has_vectors ? list : scalar;
    if (const TextField* unused = has_vectors ? scalar : list) {
      rewrite.editor.Remove(*unused);
      rewrite.Notice(*unused, absl::StrCat(std::string(unused->name), " is dropped: LBANN did not read it ",
                                           has_vectors ? "with" : "without", " has_vectors"));
    }
    if (used == nullptr) continue;
    rewrite.Rename(params, *used, name);
    if (has_vectors) {
      rewrite.SetList(*used, rewrite.Numbers(*used, /*whole=*/true));
    } else if (rewrite.Integer(*used) == 0 && name == "dilation") {
      rewrite.editor.Remove(*used);
    }
  }
  CountAxes(params, "conv_dims", rewrite);
}

void RewriteConvolution(const TextField& params, Rewrite& rewrite) {
  RewriteWindow(params, rewrite);
  if (const TextField* groups = FindSingle(params, "num_groups", rewrite)) {
    rewrite.Rename(params, *groups, "groups");
    Wrap(*groups, rewrite);
    if (rewrite.Integer(*groups) == 0) rewrite.editor.Remove(*groups);
  }
  const TextField* bias = params.Find("has_bias");
  if (bias == nullptr) {  // Unset used to mean no bias; now it means a bias.
    if (params.Find("num_output_channels") != nullptr)
      rewrite.editor.Append(params, "has_bias { value: false }", params);
  } else if (bias->form == Form::kMessage) {
    rewrite.SawNew(*bias, kLastWithStringLists + 1, "has_bias with braces");
  } else {
    rewrite.Boolean(*bias);
    rewrite.SawOld(*bias, kLastWithStringLists, "has_bias without braces", "it is now has_bias { value: ... }");
    Wrap(*bias, rewrite);
  }
}

void RewriteUnpooling(const TextField& layer, const TextField& params, Rewrite& rewrite) {
  const TextField* pooling = FindSingle(params, "pooling_layer", rewrite);
  if (pooling == nullptr) return;
  rewrite.editor.Remove(*pooling);
  if (const TextField* hint = layer.Find("hint_layer")) rewrite.editor.Remove(*hint);
  rewrite.editor.Append(layer, "hint_layer: " + Quoted(rewrite.String(*pooling)), *pooling);
}

// The flag stood for the number of entries in a sample. Only reshape and deconvolution read it.
void RewriteSizeFromReader(const TextField& layer, const TextField& flag, Rewrite& rewrite) {
  rewrite.editor.Remove(flag);
  if (!rewrite.Boolean(flag)) return;
  for (const TextField* reshape : layer.Messages("reshape")) {  // It keeps every entry, so the size follows.
    for (const TextField& field : reshape->fields) {
      if (field.name == "dims") rewrite.editor.Remove(field);
    }
    return rewrite.editor.Append(*reshape, "dims: -1", flag);
  }
  const auto removed = [&](const char* hint) {
    return Error(rewrite.At(flag), "num_neurons_from_data_reader was removed after LBANN v0.103").Hint(hint);
  };
  if (layer.Find("deconvolution") != nullptr) {
    throw removed("remove it, and give the number of entries in a sample as the layer's output channels");
  }
  const TextField* dense = layer.Find("fully_connected");
  if (dense != nullptr && dense->Find("num_neurons") == nullptr && layer.Find("hint_layer") == nullptr) {
    throw removed("remove it, and set num_neurons, or name the layer that holds the samples as hint_layer");
  }
  rewrite.Notice(flag, "num_neurons_from_data_reader is dropped: LBANN did not read it on this type of layer");
}

}  // namespace

void RewriteLayer(const TextField& layer, Rewrite& rewrite) {
  for (const TextField& field : layer.fields) {
    if (field.name == "num_neurons_from_data_reader") RewriteSizeFromReader(layer, field, rewrite);
    if (field.form != Form::kMessage) continue;
    if (field.name == "convolution" || field.name == "deconvolution") RewriteConvolution(field, rewrite);
    if (field.name == "pooling") CountAxes(field, "pool_dims", rewrite);
    if (field.name == "unpooling") RewriteUnpooling(layer, field, rewrite);
  }
}

}  // namespace weft::proto
