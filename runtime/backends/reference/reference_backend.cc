#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "compiler/ir/elements.h"
#include "runtime/backends/devices.h"
#include "runtime/backends/reference/interpreter.h"

namespace weft::runtime {
namespace {

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(const Communicator& communicator) : communicator_(communicator) {}

  std::string Description() const override { return "reference (float64)"; }
  compiler::Target target() const override { return {compiler::Backend::kReference}; }

  std::unique_ptr<Executable> Load(compiler::Plan plan) override {
    return std::make_unique<Interpretation>(*this, std::move(plan.program));
  }

  void Write(const Variable& variable, std::span<const double> values) override {
    Storage(variable).assign(values.begin(), values.end());
  }
  std::vector<double> Read(const Variable& variable) override { return Storage(variable); }

 private:
  void FeedBytes(const Variable& variable, std::span<const std::byte> bytes) override {
    ir::WithElementType(variable.type.dtype, [&]<class T>(T) {
      const std::span values(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
      Storage(variable).assign(values.begin(), values.end());
    });
  }

  class Interpretation final : public Executable {
   public:
    Interpretation(ReferenceBackend& backend, compiler::Program program)
        : backend_(backend), program_(std::move(program)) {}

    void Run() override {
      std::vector<Array> arguments;
      for (const Variable& read : program_.ConcreteReads()) arguments.push_back(backend_.Read(read));
      const std::vector<Array> results = Interpret(program_.function, arguments, backend_.communicator_);
      const std::vector<Variable> writes = program_.ConcreteWrites();
      double& alarm = backend_.Storage(compiler::Alarm())[0];
      for (size_t i = 0; i < results.size(); ++i) {
        if (alarm == 0 && writes[i].is_guarded &&
            !std::ranges::all_of(results[i], [](double value) { return std::isfinite(value); }))
          alarm = -results[program_.FindMark().value()][0];
      }
      for (size_t i = 0; i < results.size(); ++i) {
        if (alarm == 0 || !writes[i].is_guarded) backend_.Write(writes[i], results[i]);
      }
    }

   private:
    ReferenceBackend& backend_;
    compiler::Program program_;
  };

  Array& Storage(const Variable& variable) {
    Check(!variable.layout.IsSharded(), "a backend holds only a part of a sharded variable");
    const int64_t count = ir::ElementCount(variable.type.dims);
    return variables_.try_emplace({variable.name, count}, count).first->second;
  }

  const Communicator& communicator_;
  absl::flat_hash_map<std::pair<std::string, int64_t>, Array> variables_;
};

}  // namespace

std::unique_ptr<Backend> MakeReferenceBackend(const Communicator& communicator) {
  return std::make_unique<ReferenceBackend>(communicator);
}

}  // namespace weft::runtime
