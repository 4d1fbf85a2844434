#include "tests/support/backends.h"

#include "compiler/model/compile.h"

namespace weft {

std::ostream& operator<<(std::ostream& out, Device device) {
  return out << std::array{"auto", "cpu", "cuda", "reference"}[static_cast<int>(device)];
}

namespace testing {

FunctionRunner::FunctionRunner(ir::Function function, Device device, int64_t batch_size)
    : backend_(runtime::MakeBackend({.device = device}, communicator_)) {
  compiler::Plan plan = compiler::CompileProgram(ProgramOf(std::move(function)), {}, batch_size, backend_->target(),
                                                 [](const char*, const ir::Function&) {});
  parameters_ = plan.program.ConcreteReads();
  results_ = plan.program.ConcreteWrites();
  executable_ = backend_->Load(std::move(plan));
  EXPECT_EQ(runtime::WarningsFor(backend_->ShareRejections()), "");
}

Arrays FunctionRunner::operator()(const Arrays& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) backend_->Write(parameters_[i], arguments[i]);
  executable_->Run();
  Arrays results;
  for (const compiler::Variable& result : results_) results.push_back(backend_->Read(result));
  return results;
}

}  // namespace testing
}  // namespace weft
