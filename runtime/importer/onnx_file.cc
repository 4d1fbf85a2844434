#include "runtime/importer/onnx_file.h"

#include <absl/strings/numbers.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

#include "base/dims.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/formats/entries.h"
#include "runtime/formats/open_file.h"

namespace weft::importer {
namespace {

namespace fs = std::filesystem;

const runtime::EntryType& EntryTypeOf(Type type) {
  static const std::map<Type, const char*> kNames = {
      {Type::kFloat, "F32"},    {Type::kUint8, "U8"},   {Type::kInt8, "I8"},    {Type::kUint16, "U16"},
      {Type::kInt16, "I16"},    {Type::kInt32, "I32"},  {Type::kInt64, "I64"},  {Type::kBool, "U8"},
      {Type::kFloat16, "F16"},  {Type::kDouble, "F64"}, {Type::kUint32, "U32"}, {Type::kUint64, "U64"},
      {Type::kBfloat16, "BF16"}};
  return *runtime::EntryType::OfSafetensors(kNames.at(type));
}

Numbers Decoded(const std::string& bytes, Type type) {
  const runtime::EntryType& entries = EntryTypeOf(type);
  Numbers numbers(bytes.size() / entries.size);
  entries.Decode(bytes, /*swaps=*/false, numbers);
  return numbers;
}

Numbers Listed(const onnx::TensorProto& tensor, Type type) {
  const auto all = [](const auto& list) { return Numbers(list.begin(), list.end()); };
  if (type == Type::kFloat) return all(tensor.float_data());
  if (type == Type::kDouble) return all(tensor.double_data());
  if (type == Type::kInt64) return all(tensor.int64_data());
  if (type == Type::kUint32 || type == Type::kUint64) return all(tensor.uint64_data());
  if (!IsFloating(type)) return all(tensor.int32_data());
  std::string halves;
  for (const int32_t bits : tensor.int32_data()) runtime::AppendBytes(static_cast<uint16_t>(bits), halves);
  return Decoded(halves, type);
}

bool IsInside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model hub's cache links both the model and its data into another folder, which is then the model's too.
fs::path DataFileOf(const fs::path& model, const std::string& location) {
  const fs::path folder = fs::absolute(model).parent_path();
  const auto outside = [&] { return Refusal("has its data in ", Quoted(location), ", outside the model's folder"); };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || (!relative.empty() && *relative.begin() == "..")) throw outside();
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error))
    throw Refusal("has its data in ", Quoted(location), ", which is no file beside the model");
  if (!IsInside(file, fs::canonical(folder)) &&
      !IsInside(file, fs::weakly_canonical(fs::absolute(model)).parent_path()))
    throw outside();
  return file;
}

std::string Lookup(const std::vector<std::string>& entries, const std::string& key) {
  onnx::StringStringEntryProto entry;
  for (const std::string& bytes : entries) {
    if (entry.ParseFromString(bytes) && entry.key() == key) return entry.value();
  }
  return "";
}

}  // namespace

OnnxFile::OnnxFile(const std::string& bytes, fs::path path) : path_(std::move(path)) {
  if (bytes.starts_with("version https://git-lfs"))
    throw Error({path_}, "this is a pointer of Git LFS, and not the model").Hint("run git lfs pull");
  if (!model_.ParseFromString(bytes) || !model_.has_graph() || model_.opset_import().empty())
    throw Error({path_}, "this is no ONNX model, or only a part of one");
}

std::string OnnxFile::ExternalBytes(const onnx::TensorProto& tensor, int64_t size) const {
  std::string location;
  int64_t offset = 0, length = size;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    int64_t* number = entry.key() == "offset" ? &offset : (entry.key() == "length" ? &length : nullptr);
    if (number != nullptr && (!absl::SimpleAtoi(entry.value(), number) || *number < 0))
      throw Refusal("has the ", entry.key(), " ", Quoted(entry.value()));
  }
  if (length != size) throw Refusal("has ", length, " bytes, but its dims need ", size);
  const runtime::OpenFile file(DataFileOf(path_, location), {path_});
  if (offset > file.size() || size > file.size() - offset)
    throw Refusal("lies beyond the end of ", Quoted(location), ", which has ", file.size(), " bytes");
  std::string bytes(size, '\0');
  file.Read(offset, bytes);
  return bytes;
}

StoredTensor OnnxFile::Read(const onnx::TensorProto& tensor) const {
  const Dims dims(tensor.dims().begin(), tensor.dims().end());
  const Type type = TypeNumbered(tensor.data_type());
  const int64_t count = Count(dims), size = count * static_cast<int64_t>(EntryTypeOf(type).size);
  const bool is_external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
  if (is_external) {
    if (const std::optional<std::string> shortfall = MemoryShortfall(count, 2 * sizeof(double)))
      throw Refusal(*shortfall);
  } else if (tensor.has_raw_data() && std::ssize(tensor.raw_data()) != size) {
    throw Refusal("has ", tensor.raw_data().size(), " bytes, but its dims ", DescribeDims(dims), " need ", size);
  }
  Numbers numbers = is_external             ? Decoded(ExternalBytes(tensor, size), type)
                    : tensor.has_raw_data() ? Decoded(tensor.raw_data(), type)
                                            : Listed(tensor, type);
  if (std::ssize(numbers) != count)
    throw Refusal("has ", Counted(numbers.size(), "value"), " for ", DescribeDims(dims));
  if (type == Type::kBool) std::ranges::replace_if(numbers, [](double number) { return number != 0; }, 1);
  return {"", dims, type, std::make_shared<const Numbers>(std::move(numbers))};
}

Initializers OnnxFile::TakeInitializers() {
  if (!graph().sparse_initializer().empty()) throw Error({path_}, "the model has sparse tensors, which weft lacks");
  // A number takes 8 bytes here, and as many again in the result and in its file.
  constexpr int64_t kBytesPerEntry = 24;
  Initializers tensors;
  const onnx::TensorProto* current = nullptr;
  try {
    int64_t entries = 0;
    for (const onnx::TensorProto& tensor : graph().initializer()) {
      current = &tensor;
      entries += Count({tensor.dims().begin(), tensor.dims().end()});
    }
    if (const std::optional<std::string> shortfall = MemoryShortfall(entries, kBytesPerEntry))
      throw Error({path_}, absl::StrCat("importing the model's ", entries, " stored numbers ", *shortfall));
    for (onnx::TensorProto& tensor : *graph().mutable_initializer()) {
      current = &tensor;
      if (!tensors.try_emplace(tensor.name(), Read(tensor)).second) throw Refusal("is stored twice");
      std::string().swap(*tensor.mutable_raw_data());
    }
  } catch (const Refusal& refusal) {
    throw Error({path_}, absl::StrCat("the tensor ", Quoted(current->name()), " ", refusal.what()));
  }
  graph().clear_initializer();
  return tensors;
}

std::vector<std::string> NewerField(const proto::Message& message, int number) {
  std::vector<std::string> values;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  // A newer library knows it after all.
  if (const proto::Field* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    for (int i = 0; i < proto::ValueCount(message, *known); ++i)
      values.push_back(proto::Child(message, *known, i).SerializeAsString());
  }
  const google::protobuf::UnknownFieldSet& fields = reflection.GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string Metadata(const onnx::NodeProto& node, const std::string& key) { return Lookup(NewerField(node, 9), key); }
std::string Metadata(const onnx::GraphProto& graph, const std::string& key) {
  return Lookup(NewerField(graph, 16), key);
}

}  // namespace weft::importer
