#include "runtime/importer/call.h"

#include <algorithm>

#include "base/dims.h"
#include "base/spelling.h"

namespace weft::importer {
namespace {

using Attribute = onnx::AttributeProto;

// Beyond any size, yet safe to add and to multiply.
int64_t Bounded(int64_t number) { return std::clamp(number, -(int64_t{1} << 31), int64_t{1} << 31); }

}  // namespace

Call::Call(const onnx::NodeProto& node, Attributes attributes, Values inputs, std::vector<bool> wanted, Context context)
    : node_(node),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      wanted_(std::move(wanted)),
      context_(std::move(context)) {}

const Value& Call::operator[](int input) const {
  if (!Has(input) || inputs_[input].items) throw Refusal("needs a tensor as input ", input);
  if (inputs_[input].modulus != 0) RefuseMixing();
  return inputs_[input];
}

Value Call::Modulo(int input, const Value& divisor) const {
  if (!Has(input) || inputs_[input].modulus == 0) return (*this)[input];
  if (divisor.node->Splat() != static_cast<double>(inputs_[input].modulus)) RefuseMixing();
  return inputs_[input].With(inputs_[input].node);
}

const Values& Call::Sequence(int input) const {
  if (!Has(input) || !inputs_[input].items) throw Refusal("needs a sequence as input ", input);
  return *inputs_[input].items;
}

Values Call::InputsFrom(int first) const { return {inputs_.begin() + std::min(first, size()), inputs_.end()}; }

Values Call::Tensors() const {
  Values all = {(*this)[0]};
  for (int input = 1; input < size(); ++input) all.push_back((*this)[input]);
  return all;
}

const Attribute* Call::Find(const std::string& name, Attribute::AttributeType type, bool is_optional) {
  read_.insert(name);
  const auto found = attributes_.find(name);
  if (found == attributes_.end() && is_optional) return nullptr;
  if (found == attributes_.end() || found->second->type() != type)
    throw Refusal("needs the attribute ", name, ", of the type ", Attribute::AttributeType_Name(type));
  return found->second;
}

int64_t Call::Int(const std::string& name, std::optional<int64_t> usual) {
  const Attribute* attribute = Find(name, Attribute::INT, usual.has_value());
  return attribute != nullptr ? Bounded(attribute->i()) : usual.value_or(0);
}

double Call::Float(const std::string& name, std::optional<double> usual) {
  const Attribute* attribute = Find(name, Attribute::FLOAT, usual.has_value());
  return attribute != nullptr ? attribute->f() : usual.value_or(0);
}

std::string Call::Text(const std::string& name, const std::string& usual) {
  const Attribute* attribute = Find(name, Attribute::STRING, true);
  return attribute != nullptr ? attribute->s() : usual;
}

std::string Call::Choice(const std::string& name, const std::vector<std::string>& words) {
  std::string word = Text(name, words[0]);
  if (std::ranges::count(words, word) == 0) throw Refusal("has the ", name, " ", Quoted(word), ", which weft lacks");
  return word;
}

Dims Call::Ints(const std::string& name, const Dims& usual) {
  const Attribute* attribute = Find(name, Attribute::INTS, true);
  if (attribute == nullptr) return usual;
  Dims list;
  for (const int64_t number : attribute->ints()) list.push_back(Bounded(number));
  return list;
}

Dims Call::IntsPerAxis(const std::string& name, int count, int64_t usual, int64_t least) {
  Dims list = Ints(name, Dims(count, usual));
  if (std::ssize(list) != count ||
      std::ranges::any_of(list, [&](int64_t number) { return number < least || number > kMostIntegerLabels; }))
    throw Refusal("cannot have the ", name, " ", DescribeDims(list));
  return list;
}

Numbers Call::Floats(const std::string& name) {
  const Attribute* attribute = Find(name, Attribute::FLOATS, true);
  return attribute != nullptr ? Numbers(attribute->floats().begin(), attribute->floats().end()) : Numbers();
}

std::vector<std::string> Call::Texts(const std::string& name) {
  const Attribute* attribute = Find(name, Attribute::STRINGS, true);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Value Call::Tensor(const std::string& name) {
  const StoredTensor tensor = context_.file.Read(Find(name, Attribute::TENSOR, false)->t());
  network().Spend(std::ssize(*tensor.numbers) / 8);
  return {network().Constant(tensor.dims, *tensor.numbers), tensor.dims, tensor.type};
}

const onnx::GraphProto& Call::Graph(const std::string& name) { return Find(name, Attribute::GRAPH, false)->g(); }

std::optional<Dims> Call::IntsOrInput(const std::string& name, int input) {
  if (HasAttribute(name)) return Ints(name);
  return Has(input) ? std::optional(IntegersOf((*this)[input])) : std::nullopt;
}

void Call::RefuseUnread() const {
  for (const auto& [name, attribute] : attributes_) {
    if (!read_.contains(name)) throw Refusal("has the attribute ", Quoted(name), ", which weft does not know there");
  }
}

Dims AxesOf(const Value& x, const Dims& axes) {
  Dims counted;
  for (const int64_t axis : axes) {
    if (std::ranges::count(counted, x.Axis(axis)) > 0) throw Refusal("names the axis ", axis, " twice");
    counted.push_back(x.Axis(axis));
  }
  return counted;
}

}  // namespace weft::importer
