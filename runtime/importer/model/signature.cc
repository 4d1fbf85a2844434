#include "runtime/importer/model/signature.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/spelling.h"

namespace weft::importer {
namespace {

bool NamesBatch(const std::string& symbol) {
  const std::string lower = absl::AsciiStrToLower(symbol);
  return absl::StrContains(lower, "batch") || lower == "n" || lower == "b";
}

struct OpenDim {
  size_t input;
  int axis;
  std::string symbol;
};

class SignatureReader {
 public:
  SignatureReader(const OnnxFile& file, const std::map<std::string, int64_t>& sizes) : file_(file), sizes_(sizes) {}

  void Add(const onnx::ValueInfoProto& input) {
    try {
      const auto& tensor = input.type().tensor_type();
      if (!input.type().has_tensor_type()) throw Refusal("is no tensor");
      if (!tensor.has_shape()) throw Refusal("has no shape");
      DeclaredInput declared = {input.name(), TypeNumbered(tensor.elem_type()), {}};
      for (const auto& dim : tensor.shape().dim()) declared.dims.push_back(SizeOf(dim, declared));
      Count(declared.dims);
      signature_.inputs.push_back(std::move(declared));
    } catch (const Refusal& refusal) {
      throw Error({file_.path()}, absl::StrCat("the input ", Quoted(input.name()), " ", refusal.what()));
    }
  }

  Signature Finish() && {
    for (const auto& [symbol, size] : sizes_) {
      if (std::ranges::count(symbols_, symbol) == 0) {
        throw Error({file_.path()}, "no input has the open dim " + Quoted(symbol))
            .Hint(symbols_.empty() ? "the file fixes all dims" : SuggestName(symbol, symbols_));
      }
      if (size < 0) throw Error({file_.path()}, absl::StrCat("the dim ", Quoted(symbol), " cannot be ", size));
    }
    if (open_.empty()) {
      TakeFixedBatch();
    } else {
      TakeOpenBatch();
    }
    if (signature_.Parts().empty()) throw Error({file_.path()}, "the model has no input with entries");
    return std::move(signature_);
  }

 private:
  int64_t SizeOf(const onnx::TensorShapeProto::Dimension& dim, const DeclaredInput& input) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
    const std::string place = absl::StrCat(input.name, ".", input.dims.size());
    const std::string symbol = dim.dim_param().empty() ? place : dim.dim_param();
    for (const std::string& name : {symbol, place}) {
      if (std::ranges::count(symbols_, name) == 0) symbols_.push_back(name);
    }
    for (const std::string& name : {place, symbol}) {
      if (sizes_.contains(name)) return std::max<int64_t>(sizes_.at(name), 0);
    }
    open_.push_back({signature_.inputs.size(), static_cast<int>(input.dims.size()), symbol});
    return 1;
  }

  void TakeOpenBatch() {
    const bool is_named = std::ranges::any_of(open_, NamesBatch, &OpenDim::symbol);
    std::vector<std::string> flags;
    for (const auto& [input, axis, symbol] : open_) {
      std::optional<int>& batch_axis = signature_.inputs[input].batch_axis;
      const std::string flag = absl::StrCat("--dim ", symbol, "=SIZE");
      if (!batch_axis && (is_named ? NamesBatch(symbol) : axis == 0)) {
        batch_axis = axis;
      } else if (std::ranges::count(flags, flag) == 0) {
        flags.push_back(flag);
      }
    }
    if (flags.empty()) return;
    throw Error({file_.path()}, "the inputs have dims of any size beside the batch, and weft compiles for one size")
        .Hint("give " + absl::StrJoin(flags, " "));
  }

  // The first axis, if all inputs agree on it. A vector is rather one sample than a batch of numbers.
  void TakeFixedBatch() {
    signature_.batch_size = 1;
    if (signature_.inputs.empty() || signature_.inputs[0].dims.size() < 2) return;
    const int64_t size = signature_.inputs[0].dims[0];
    const auto leads = [&](const DeclaredInput& input) { return !input.dims.empty() && input.dims[0] == size; };
    if (size == 0 || !std::ranges::all_of(signature_.inputs, leads)) return;
    signature_.batch_size = size;
    for (DeclaredInput& input : signature_.inputs) {
      input.batch_axis = 0;
      input.dims[0] = 1;
    }
  }

  const OnnxFile& file_;
  const std::map<std::string, int64_t>& sizes_;
  Signature signature_;
  std::vector<OpenDim> open_;
  std::vector<std::string> symbols_;
};

}  // namespace

Dims DeclaredInput::SampleDims() const {
  Dims own = dims;
  if (batch_axis) own.erase(own.begin() + *batch_axis);
  return own.empty() ? Dims{1} : own;
}

Signature Signature::AsOneSample() const {
  Signature whole = {inputs, 1};
  for (DeclaredInput& input : whole.inputs) {
    if (input.batch_axis) input.dims[*input.batch_axis] = batch_size.value_or(1);
    input.batch_axis.reset();
  }
  return whole;
}

bool Signature::HasBatchAxis() const {
  return std::ranges::any_of(inputs, [](const DeclaredInput& input) { return input.batch_axis.has_value(); });
}

NamedValues Signature::MakeInputs(Network& network) const {
  NamedValues values;
  for (const DeclaredInput& input : inputs) {
    const bool is_empty = Count(input.dims) == 0;
    const Value sample = {is_empty ? network.Constant({0}, {}) : network.Input(input.name, input.SampleDims()),
                          input.dims, input.type};
    const bool is_among_others = input.batch_axis && network.batch_size() > 1;
    values.emplace_back(input.name, is_among_others ? AmongSamples(sample, {{input.batch_axis.value_or(0)}}) : sample);
  }
  return values;
}

std::vector<NamedInput> Signature::Parts() const {
  std::vector<NamedInput> parts;
  for (const DeclaredInput& input : inputs) {
    if (Count(input.dims) > 0) parts.push_back({input.name, input.SampleDims(), !IsFloating(input.type)});
  }
  return parts;
}

Signature ReadSignature(const OnnxFile& file, const Initializers& initializers,
                        const std::map<std::string, int64_t>& sizes) {
  SignatureReader reader(file, sizes);
  for (const onnx::ValueInfoProto& input : file.model().graph().input()) {
    if (!initializers.contains(input.name())) reader.Add(input);
  }
  return std::move(reader).Finish();
}

}  // namespace weft::importer
