#include "runtime/backends/cpu/nests/machine_loop.h"

#include <hwy/targets.h>

#include <algorithm>

#include "base/check.h"

#ifdef __x86_64__
#include <xbyak/xbyak.h>

#include <bit>
#include <limits>
#include <map>
#include <mutex>
#endif

namespace weft::runtime {

bool HasMachineLoops() { return HWY_ARCH_X86_64 && (hwy::SupportedTargets() & HWY_AVX2) != 0; }

bool MachineLoopsHave(ir::ScalarOp op) {
  using enum ir::ScalarOp;
  constexpr std::array kCheap = {kCast,  kNegate,   kAdd,    kSubtract, kMultiply, kDivide, kReciprocal,
                                 kMax,   kMin,      kAbs,    kSqrt,     kRelu,     kLess,   kLessEqual,
                                 kEqual, kIsFinite, kSelect, kFloor,    kScale};
  return std::ranges::count(kCheap, op) > 0;
}

#ifdef __x86_64__
namespace {

using ir::ScalarOp;
using Xbyak::Ymm;

// The arguments arrive in rdi (streams), rsi (lines) and rdx (width). rcx is the byte within the line, and r8 the end
// of its whole vectors. ymm0 to ymm3 are temporaries, and ymm15 masks the rest of the line.
class LoopAssembler : public Xbyak::CodeGenerator {
 public:
  LoopAssembler(std::vector<LoopInstruction> instructions, bool is_wide)
      : CodeGenerator(kPage + kMostBytesOfInstruction * instructions.size(), Xbyak::DontSetProtectRWE),
        instructions_(std::move(instructions)),
        is_wide_(is_wide) {
    setDefaultJmpNEAR(true);
    AssignHomes();
    EmitFunction();
    setProtectModeRE();
  }

 private:
  static constexpr int kPage = 4096, kMostBytesOfInstruction = 512, kVectorBytes = 32;
  static constexpr int kFirstHome = 4, kTailMask = 15;  // Homes from `kTailMask` on are on the stack.
  enum Comparison : uint8_t { kEqual = 0, kLess = 1, kLessEqual = 2, kUnordered = 3, kUnequal = 4 };

  int count() const { return static_cast<int>(instructions_.size()); }
  bool Is(int index, LoopInstruction::Kind kind) const { return instructions_[index].kind == kind; }
  // Its lanes are all ones or all zeros, rather than the numbers 1 and 0.
  bool IsMask(int index) const {
    return Is(index, LoopInstruction::kApply) && ir::InfoOf(instructions_[index].op).typing == ir::Typing::kPredicate;
  }

  // A computed value has the lowest home that is free until its last use. A fold keeps its home for the whole line.
  void AssignHomes() {
    std::vector<int> last_use(count()), busy_until;
    for (int i = 0; i < count(); ++i) {
      streams_.push_back(Is(i, LoopInstruction::kApply) ? -1 : stream_count_++);
      last_use[i] = Is(i, LoopInstruction::kFold) ? count() : i;
      for (const int argument : instructions_[i].arguments) {
        if (argument >= 0) last_use[argument] = i;
      }
    }
    homes_.resize(count());
    for (const auto kind : {LoopInstruction::kFold, LoopInstruction::kApply}) {
      for (int i = 0; i < count(); ++i) {
        if (!Is(i, kind)) continue;
        auto home = std::ranges::find_if(busy_until, [&](int end) { return end <= i; });
        if (home == busy_until.end()) home = busy_until.emplace(home);
        *home = last_use[i];
        homes_[i] = kFirstHome + static_cast<int>(home - busy_until.begin());
      }
    }
    stack_bytes_ = kVectorBytes * std::max(0, kFirstHome + static_cast<int>(busy_until.size()) - kTailMask);
  }

  void EmitFunction() {
    Xbyak::Label line, vector, rest, line_end, masks;
    sub(rsp, stack_bytes_);
    shl(rdx, is_wide_ ? 3 : 2);
    mov(r8, rdx);
    and_(r8, -kVectorBytes);
    lea(rax, ptr[rip + masks]);
    add(rax, r8);
    sub(rax, rdx);
    vmovups(Ymm(kTailMask), ptr[rax + kVectorBytes]);

    L(line);
    ForEachFold([&](int fold) { Define(fold, [&](const Ymm& to) { vmovups(to, IdentityOf(fold)); }); });
    xor_(ecx, ecx);
    test(r8, r8);
    jz(rest);
    L(vector);
    EmitBody(/*is_tail=*/false);
    add(rcx, kVectorBytes);
    cmp(rcx, r8);
    jb(vector);
    L(rest);
    cmp(r8, rdx);
    je(line_end);
    EmitBody(/*is_tail=*/true);
    L(line_end);
    ForEachFold([&](int fold) { FinishFold(fold); });
    Xbyak::Label end;
    dec(rsi);
    jz(end);
    for (int stream = 0; stream < stream_count_; ++stream) {
      mov(rax, FieldOf(stream, offsetof(Stream, line_bytes)));
      add(FieldOf(stream, offsetof(Stream, data)), rax);
    }
    jmp(line);
    L(end);
    add(rsp, stack_bytes_);
    vzeroupper();
    ret();

    align(kVectorBytes);
    L(masks);
    for (int i = 0; i < 2 * kVectorBytes; ++i) db(i < kVectorBytes ? 0xff : 0);
    for (auto& [bits, label] : constants_) {
      L(label);
      for (int i = 0; i < kVectorBytes; i += sizeof bits) dq(bits);
    }
  }

  template <class Visit>
  void ForEachFold(Visit visit) {
    for (int i = 0; i < count(); ++i) {
      if (Is(i, LoopInstruction::kFold)) visit(i);
    }
  }

  void EmitBody(bool is_tail) {
    is_tail_ = is_tail;
    for (int i = 0; i < count(); ++i) {
      const int value = instructions_[i].arguments[0];
      if (Is(i, LoopInstruction::kApply)) EmitApply(i);
      if (Is(i, LoopInstruction::kStore)) Store(i, Number(value, ymm0));
      if (Is(i, LoopInstruction::kStoreFinite)) StoreFinite(i, Number(value, ymm0));
      if (Is(i, LoopInstruction::kFold)) Fold(i, Number(value, ymm1));
    }
  }

  void EmitApply(int index) {
    const auto& [kind, op, arguments] = instructions_[index];
    const Ymm a = op == ScalarOp::kSelect ? Condition(arguments[0], ymm0) : Number(arguments[0], ymm0);
    const Ymm b = arguments[1] < 0 ? a : Number(arguments[1], ymm1);
    const Ymm c = arguments[2] < 0 ? a : Number(arguments[2], ymm2);
    Define(index, [&, op = op](const Ymm& to) { Compute(op, to, a, b, c); });
  }

  // `to` may be an operand, so only the last instruction writes it. ymm2 and ymm3 are free, but in a selection.
  void Compute(ScalarOp op, const Ymm& to, const Ymm& a, const Ymm& b, const Ymm& c) {
    switch (op) {
      case ScalarOp::kCast:
        return vmovaps(to, a);
      case ScalarOp::kNegate:
        return vxorps(to, a, Constant(-0.0));
      case ScalarOp::kAbs:
        vandps(ymm3, a, Constant(-0.0));
        return vxorps(to, a, ymm3);
      case ScalarOp::kAdd:
        return is_wide_ ? vaddpd(to, a, b) : vaddps(to, a, b);
      case ScalarOp::kSubtract:
        return is_wide_ ? vsubpd(to, a, b) : vsubps(to, a, b);
      case ScalarOp::kMultiply:
        return is_wide_ ? vmulpd(to, a, b) : vmulps(to, a, b);
      case ScalarOp::kScale:
        Compute(ScalarOp::kMultiply, ymm2, a, b, b);
        Compare(ymm3, a, Constant(0), kEqual);
        return vandnps(to, ymm3, ymm2);
      case ScalarOp::kDivide:
        return is_wide_ ? vdivpd(to, a, b) : vdivps(to, a, b);
      case ScalarOp::kReciprocal:
        vmovups(ymm3, Constant(1));
        return Compute(ScalarOp::kDivide, to, ymm3, a, a);
      case ScalarOp::kSqrt:
        return is_wide_ ? vsqrtpd(to, a) : vsqrtps(to, a);
      case ScalarOp::kFloor: {
        constexpr uint8_t kDownQuietly = 9;
        return is_wide_ ? vroundpd(to, a, kDownQuietly) : vroundps(to, a, kDownQuietly);
      }
      case ScalarOp::kMax:
        is_wide_ ? vmaxpd(ymm2, a, b) : vmaxps(ymm2, a, b);
        return KeepNan(to, a, ymm2);
      case ScalarOp::kMin:
        is_wide_ ? vminpd(ymm2, a, b) : vminps(ymm2, a, b);
        return KeepNan(to, a, ymm2);
      case ScalarOp::kRelu:
        Compare(ymm3, a, Constant(0), kLessEqual);
        return vandnps(to, ymm3, a);
      case ScalarOp::kLess:
        return Compare(to, a, b, kLess);
      case ScalarOp::kLessEqual:
        return Compare(to, a, b, kLessEqual);
      case ScalarOp::kEqual:
        return Compare(to, a, b, kEqual);
      case ScalarOp::kIsFinite:
        Compute(ScalarOp::kSubtract, ymm3, a, a, a);
        return Compare(to, ymm3, ymm3, kEqual);
      default:
        Check(op == ScalarOp::kSelect, "a machine loop has only cheap operations");
        return vblendvps(to, c, b, a);
    }
  }

  void Compare(const Ymm& to, const Ymm& a, const Xbyak::Operand& b, Comparison comparison) {
    is_wide_ ? vcmppd(to, a, b, comparison) : vcmpps(to, a, b, comparison);
  }
  void KeepNan(const Ymm& to, const Ymm& operand, const Ymm& result) {
    Compare(ymm3, operand, operand, kUnordered);
    vblendvps(to, result, operand, ymm3);
  }

  void Fold(int index, Ymm value) {
    if (is_tail_) {
      vmovups(ymm0, IdentityOf(index));
      vblendvps(ymm1, ymm0, value, Ymm(kTailMask));
      value = ymm1;
    }
    const Ymm total = Fetch(index, ymm0);
    Define(index, [&](const Ymm& to) { Compute(instructions_[index].op, to, total, value, value); });
  }

  void FinishFold(int index) {
    constexpr uint8_t kSwapHalves = 1, kSwapPairs = 0x4e, kSwapNeighbours = 0xb1;
    const auto combine = [&] { Compute(instructions_[index].op, ymm0, ymm0, ymm1, ymm1); };
    vmovaps(ymm0, Fetch(index, ymm0));
    vperm2f128(ymm1, ymm0, ymm0, kSwapHalves), combine();
    vpermilps(ymm1, ymm0, kSwapPairs), combine();
    if (!is_wide_) vpermilps(ymm1, ymm0, kSwapNeighbours), combine();
    is_wide_ ? vmovsd(StartOfLine(index), xmm0) : vmovss(StartOfLine(index), xmm0);
  }

  void StoreFinite(int index, const Ymm& value) {
    Xbyak::Label all_finite, end;
    Compute(ScalarOp::kSubtract, ymm1, value, value, value);
    Compare(ymm1, ymm1, ymm1, kUnordered);
    vtestps(ymm1, is_tail_ ? Ymm(kTailMask) : ymm1);
    jz(all_finite);
    mov(byte[rdi + streams_[index] * sizeof(Stream) + offsetof(Stream, met_non_finite)], 1);
    vblendvps(ymm1, value, Load(index, ymm2), ymm1);
    Store(index, ymm1);
    jmp(end);
    L(all_finite);
    Store(index, value);
    L(end);
  }

  Xbyak::Address FieldOf(int stream, size_t offset) const { return qword[rdi + stream * sizeof(Stream) + offset]; }
  // Streams outnumber the general registers, and a load from the L1 cache is nearly free.
  Xbyak::Address StartOfLine(int index) {
    mov(rax, FieldOf(streams_[index], offsetof(Stream, data)));
    return ptr[rax];
  }
  Xbyak::Address PlaceInLine(int index) {
    StartOfLine(index);
    return ptr[rax + rcx];
  }
  Ymm Load(int index, const Ymm& to) {
    is_tail_ ? vmaskmovps(to, Ymm(kTailMask), PlaceInLine(index)) : vmovups(to, PlaceInLine(index));
    return to;
  }
  void Store(int index, const Ymm& value) {
    is_tail_ ? vmaskmovps(PlaceInLine(index), Ymm(kTailMask), value) : vmovups(PlaceInLine(index), value);
  }

  Xbyak::Address OnStack(int index) const { return ptr[rsp + (homes_[index] - kTailMask) * size_t{kVectorBytes}]; }
  template <class Emit>
  void Define(int index, Emit emit) {
    if (homes_[index] < kTailMask) return emit(Ymm(homes_[index]));
    emit(ymm0);
    vmovups(OnStack(index), ymm0);
  }

  // Each returns the register that holds the value: its home, or `spare`.
  Ymm Fetch(int index, const Ymm& spare) {
    if (Is(index, LoopInstruction::kLoad)) return Load(index, spare);
    if (Is(index, LoopInstruction::kLoadOfLine)) {
      is_wide_ ? vbroadcastsd(spare, StartOfLine(index)) : vbroadcastss(spare, StartOfLine(index));
      return spare;
    }
    if (homes_[index] < kTailMask) return Ymm(homes_[index]);
    vmovups(spare, OnStack(index));
    return spare;
  }
  Ymm Number(int index, const Ymm& spare) {
    if (!IsMask(index)) return Fetch(index, spare);
    vandps(spare, Fetch(index, spare), Constant(1));
    return spare;
  }
  Ymm Condition(int index, const Ymm& spare) {
    if (IsMask(index)) return Fetch(index, spare);
    Compare(spare, Fetch(index, spare), Constant(0), kUnequal);
    return spare;
  }

  Xbyak::Address Constant(double value) {
    const auto narrow = static_cast<float>(value);
    return ptr[rip + constants_[is_wide_ ? std::bit_cast<uint64_t>(value)
                                         : std::bit_cast<uint64_t>(std::array{narrow, narrow})]];
  }
  Xbyak::Address IdentityOf(int fold) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const ScalarOp op = instructions_[fold].op;
    if (op == ScalarOp::kMax || op == ScalarOp::kMin) return Constant(op == ScalarOp::kMax ? -kInfinity : kInfinity);
    return Constant(op == ScalarOp::kMultiply ? 1 : 0);
  }

  std::vector<LoopInstruction> instructions_;
  bool is_wide_, is_tail_ = false;
  std::vector<int> streams_, homes_;  // By instruction.
  int stream_count_ = 0, stack_bytes_ = 0;
  std::map<uint64_t, Xbyak::Label> constants_;
};

}  // namespace

MachineLoop CompileLoop(const std::vector<LoopInstruction>& instructions, bool is_wide) {
  static std::mutex mutex;
  // Never destroyed, since a user's static `Session` may outlive it.
  static auto& loops = *new std::map<std::pair<bool, std::vector<LoopInstruction>>, LoopAssembler>;
  const std::scoped_lock lock(mutex);
  return loops.try_emplace({is_wide, instructions}, instructions, is_wide).first->second.getCode<MachineLoop>();
}
#else
MachineLoop CompileLoop(const std::vector<LoopInstruction>&, bool) {
  Check(false, "machine loops need x86-64");
  return nullptr;
}
#endif

}  // namespace weft::runtime
