// The loops keep the order of the nodes, so a register or a place in memory is overwritten no earlier than without
// them.

#include "runtime/backends/cpu/nests/fused_actions.h"

namespace weft::runtime {
namespace {

using compiler::Node;
using Action = NestProgram::Action;
using Port = NestProgram::Port;

class ActionFuser {
 public:
  ActionFuser(const std::vector<Action>& actions, bool is_pass, NestProgram& program)
      : actions_(actions),
        is_pass_(is_pass),
        program_(program),
        nodes_(program.nest.nodes),
        loop_of_(nodes_.size(), kNoLoop),
        is_needed_(2 * nodes_.size()),
        instruction_of_(nodes_.size()) {}

  std::vector<Action> Run() {
    ChooseLoops();
    FindNeededValues();
    std::vector<Action> work, writes;
    for (const Action& action : actions_) {
      const int loop = loop_of_[action.node];
      if (IsFetch(action) || IsStoredByProducer(action)) continue;
      if (loop == kNoLoop) {
        (action.kind == Action::kWrite ? writes : work).push_back(action);
        continue;
      }
      if (loop != open_) {
        CloseLoop();
        open_ = loop;
        work.push_back({Action::kLoop, static_cast<int>(program_.loops.size())});
        program_.loops.push_back({.is_wide = IsWideAction(action), .is_flat = !is_pass_ || program_.is_flat});
      }
      AddToLoop(action);
    }
    CloseLoop();

    std::vector<Action> fused;
    std::ranges::copy_if(actions_, std::back_inserter(fused), [&](const Action& action) {
      if (action.kind == Action::kRecall) return true;
      if (action.kind == Action::kRead) return !is_pass_ || is_needed_[action.node];
      return action.kind == Action::kSpread && is_needed_[program_.SpreadOf(action.node)];
    });
    fused.insert(fused.end(), work.begin(), work.end());
    fused.insert(fused.end(), writes.begin(), writes.end());
    return fused;
  }

 private:
  static constexpr int kNoLoop = -1;

  const NestProgram::BoundNode& bound(int node) const { return program_.nodes[node]; }
  static bool IsFetch(const Action& action) {
    return action.kind == Action::kRead || action.kind == Action::kSpread || action.kind == Action::kRecall;
  }
  bool IsWideAction(const Action& action) const { return IsWide(nodes_[action.node].dtype); }
  const Action* ProducerOf(const Action& write) const {
    const auto producer = std::ranges::find(actions_, write.node, &Action::direct_write);
    return producer == actions_.end() ? nullptr : &*producer;
  }
  bool IsStoredByProducer(const Action& action) const {
    return action.kind == Action::kWrite && bound(action.node).is_in_lines && ProducerOf(action) != nullptr &&
           IsCheap(program_, ProducerOf(action)->node);
  }

  bool FitsLoop(const Action& action) const {
    if (action.kind != Action::kWrite) return IsCheap(program_, action.node);
    const auto is_constant = [&](int node) { return bound(node).is_constant; };
    const auto& arguments = nodes_[action.node].arguments;
    return bound(action.node).is_in_lines && ProducerOf(action) == nullptr &&
           IsWide(nodes_[arguments[0]].dtype) == IsWideAction(action) &&
           std::all_of(arguments.begin() + 1, arguments.end(), is_constant);
  }

  void ChooseLoops() {
    int loops = 0;
    const Action* previous = nullptr;
    for (const Action& action : actions_) {
      if (IsFetch(action)) continue;
      if (FitsLoop(action)) {
        if (previous == nullptr || IsWideAction(*previous) != IsWideAction(action)) ++loops;
        loop_of_[action.node] = loops;
        previous = &action;
      } else if (action.kind != Action::kWrite) {
        previous = nullptr;
      }
    }
  }

  // Those that must lie in a register of the interpreter, but for the ones that the loops load.
  void FindNeededValues() {
    for (const Action& action : actions_) {
      if (IsFetch(action) || IsStoredByProducer(action)) continue;
      const int loop = loop_of_[action.node];
      for (const int argument : nodes_[action.node].arguments) {
        const bool is_computed = nodes_[argument].kind == Node::Kind::kApply;
        if (loop == kNoLoop || (is_computed && loop_of_[argument] != loop)) is_needed_[argument] = true;
        if (loop == kNoLoop && is_pass_ && program_.IsPerRow(argument)) is_needed_[program_.SpreadOf(argument)] = true;
      }
    }
    if (is_pass_) return;
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (std::ranges::count(actions_, i, &Action::node) > 0) continue;
      for (const int argument : nodes_[i].arguments) is_needed_[argument] = true;
    }
  }

  int Add(LoopInstruction instruction) {
    instructions_.push_back(instruction);
    return static_cast<int>(instructions_.size()) - 1;
  }
  int Add(LoopInstruction::Kind kind, Port port, int argument = -1, ir::ScalarOp op = {}) {
    program_.loops.back().ports.push_back(port);
    return Add({kind, op, {argument, -1, -1}});
  }

  int Load(int node) {
    const bool is_along_rows = program_.order == NestProgram::Order::kAlongRows;
    if (bound(node).is_constant) return Add(LoopInstruction::kLoadOfLine, {Port::kSameForLines, node});
    if (is_pass_ && program_.IsPerRow(node) && !program_.is_flat) {
      return is_along_rows ? Add(LoopInstruction::kLoadOfLine, {Port::kOneForEachLine, node})
                           : Add(LoopInstruction::kLoad, {Port::kSameForLines, node});
    }
    if (bound(node).is_in_lines) {
      return Add(bound(node).inner.stride() == 0 ? LoopInstruction::kLoadOfLine : LoopInstruction::kLoad,
                 {Port::kMemory, node});
    }
    const int value = is_pass_ && program_.IsPerRow(node) ? program_.SpreadOf(node) : node;
    is_needed_[value] = true;
    return Add(LoopInstruction::kLoad, {Port::kValue, value});
  }

  int InstructionOf(int node) {
    if (!instruction_of_[node]) instruction_of_[node] = Load(node);
    return *instruction_of_[node];
  }

  void AddToLoop(const Action& action) {
    const Node& node = nodes_[action.node];
    const int first = InstructionOf(node.arguments[0]);
    if (action.kind == Action::kWrite) {
      Add(node.IsGuarded() ? LoopInstruction::kStoreFinite : LoopInstruction::kStore,
          {node.IsGuarded() ? Port::kGuardedMemory : Port::kMemory, action.node}, first);
    } else if (action.kind == Action::kReduce && program_.order == NestProgram::Order::kAlongRows) {
      Add(LoopInstruction::kFold, {Port::kFoldsOfLines, action.node}, first, ir::CombinerOf(node.reduction));
    } else if (action.kind == Action::kReduce) {
      const Port totals = {Port::kResult, action.node};
      const int earlier = Add(LoopInstruction::kLoad, totals);
      Add(LoopInstruction::kStore, totals,
          Add({LoopInstruction::kApply, ir::CombinerOf(node.reduction), {earlier, first, -1}}));
    } else {
      LoopInstruction apply = {LoopInstruction::kApply, node.op};
      for (size_t i = 0; i < node.arguments.size(); ++i) apply.arguments[i] = InstructionOf(node.arguments[i]);
      const int result = Add(apply);
      instruction_of_[action.node] = result;
      if (is_needed_[action.node]) Add(LoopInstruction::kStore, {Port::kResult, action.node}, result);
      if (action.direct_write >= 0 && bound(action.direct_write).is_in_lines)
        Add(LoopInstruction::kStore, {Port::kMemory, action.direct_write}, result);
    }
  }

  void CloseLoop() {
    if (instructions_.empty()) return;
    program_.loops.back().run = CompileLoop(std::exchange(instructions_, {}), program_.loops.back().is_wide);
    std::ranges::fill(instruction_of_, std::nullopt);
  }

  const std::vector<Action>& actions_;
  bool is_pass_;
  NestProgram& program_;
  const std::vector<Node>& nodes_;
  std::vector<int> loop_of_;     // By node.
  std::vector<bool> is_needed_;  // By node, and by `SpreadOf` one.
  // Of the loop that is being built.
  int open_ = kNoLoop;
  std::vector<LoopInstruction> instructions_;
  std::vector<std::optional<int>> instruction_of_;  // By node.
};

}  // namespace

bool IsCheap(const NestProgram& program, int node) {
  const Node& own = program.nest.nodes[node];
  const auto is_as_wide = [&](int argument) { return IsWide(program.nest.nodes[argument].dtype) == IsWide(own.dtype); };
  if (own.dtype == ir::DType::kBF16 || !std::ranges::all_of(own.arguments, is_as_wide)) return false;
  if (own.kind == Node::Kind::kReduce) return true;
  return MachineLoopsHave(own.op) && (own.op != ir::ScalarOp::kCast || own.dtype >= ir::DType::kF32);
}

std::vector<Action> FuseActions(const std::vector<Action>& actions, bool is_pass, NestProgram& program) {
  return ActionFuser(actions, is_pass, program).Run();
}

}  // namespace weft::runtime
