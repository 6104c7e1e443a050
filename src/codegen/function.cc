#include "codegen/function.h"

#include <absl/container/flat_hash_set.h>
#include <llvm/IR/MDBuilder.h>

#include "base/overloaded.h"
#include "codegen/kernel.h"
#include "codegen/product.h"
#include "kernels/threads.h"
#include "tensor/shortcut.h"

namespace eddyflow::codegen {
namespace {

constexpr int64_t kLargeCopy = 1 << 14;

/// The inline values that pass through the frame when something else runs steps for compiled code.
class Traffic {
 public:
  using Values = std::vector<std::pair<plan::Slot, int>>;
  Values read;
  Values written;

  void add(const plan::Step& step) {
    std::visit(
        Overloaded{[&](const plan::Compute& s) { compute(s); }, [&](const plan::Allocate& s) { reads(s.place.dims); },
                   [&](const plan::Reserve& s) { reads(s.place.dims), reads(s.kept_dims); },
                   [&](const plan::Move& s) { reads_elements(s.from), writes(s.to); },
                   [&](const plan::Check& s) { reads(s.condition, 1), reads(s.details); },
                   [&](const plan::Kernel& s) { kernel(s); }, [&](const plan::Product& s) { product(s); },
                   [&](const plan::RuntimeCall& s) { call(s); }, [](const plan::Release& /*release*/) {},
                   [&](const plan::Load& s) { load(s); },
                   [&](const plan::If& s) { inside(s.arms[0], s.condition, s.arms[1]); },
                   [&](const plan::Loop& s) { inside(s.test, s.condition, s.body); }},
        step.action);
  }

 private:
  void reads(plan::Slot slot, int bytes = sizeof(Word)) {
    if (in_frame_.insert(slot).second) read.emplace_back(slot, bytes);
  }
  void reads(const plan::Slots& slots) {
    for (const plan::Slot slot : slots) reads(slot);
  }
  void reads_elements(const plan::Place& place) {
    if (place.is_inline()) reads(place.slot, place.inline_bytes);
  }
  void reads(const plan::Access& access) {
    reads_elements(access.base);
    if (access.layout != ir::Layout::kDense) reads(access.offset);
    reads(access.strides);
  }
  void writes(plan::Slot slot, int bytes) {
    in_frame_.insert(slot);
    written.emplace_back(slot, bytes);
  }
  void writes(const plan::Place& place) {
    if (place.is_inline()) writes(place.slot, place.inline_bytes);
  }

  /// What a branch or loop writes can reach compiled code only through a later step, which is noted too.
  void inside(const plan::Block& first, plan::Slot condition, const plan::Block& second) {
    const size_t outer = written.size();
    for (const plan::Step& step : first) add(step);
    reads(condition, 1);
    for (const plan::Step& step : second) add(step);
    written.resize(outer);
  }
  void load(const plan::Load& step) {
    reads_elements(step.base);
    reads(step.offset);
    writes(step.result, size_of(step.base.dtype));
  }
  void compute(const plan::Compute& step) {
    for (int i = 0; i < arity(step.fn.fn); ++i) reads(step.operands[i], size_of(step.fn.operand_dtype(i)));
    writes(step.result, size_of(step.fn.result));
  }
  void kernel(const plan::Kernel& kernel) {
    reads(kernel.dims);
    for (const plan::Access& access : kernel.accesses) reads(access);
    reads(kernel.accesses.back().base.dims);
    writes(kernel.accesses.back().base);
  }
  void product(const plan::Product& product) {
    reads(plan::Slots{product.batch, product.rows, product.depth, product.columns});
    reads(product.a);
    reads(product.b);
    writes(product.out);
  }
  void call(const plan::RuntimeCall& call) {
    for (const auto& operand : call.operands) {
      reads(operand.place.dims);
      reads_elements(operand.place);
    }
    for (const auto& [place, fresh] : call.results) {
      for (size_t axis = 0; axis < place.dims.size(); ++axis) {
        (fresh >> axis & 1) != 0 ? writes(place.dims[axis], sizeof(Word)) : reads(place.dims[axis]);
      }
      writes(place);
    }
  }

  absl::flat_hash_set<plan::Slot> in_frame_;
};

llvm::Function* declare(llvm::Module& module, const std::string& name, llvm::Type* result,
                        llvm::ArrayRef<llvm::Type*> parameters, llvm::GlobalValue::LinkageTypes linkage) {
  return llvm::Function::Create(llvm::FunctionType::get(result, parameters, false), linkage, name, module);
}

/// The shortcut of a call, if compiled code can take it.
const Shortcut* shortcut_of(const plan::RuntimeCall& call) {
  const Shortcut* shortcut = call.routine.target<Shortcut>();
  if (shortcut == nullptr) return nullptr;
  const plan::Place& result = call.results[0].place;
  return result.is_inline() || (result.kind == plan::Place::Kind::kBox && call.operands[0].last) ? shortcut : nullptr;
}

class FunctionEmitter {
 public:
  FunctionEmitter(llvm::Function& function, const Request& request)
      : emitter_(function, request.plan, function.getArg(1), request.vector_bytes, /*promote=*/true),
        ir_(emitter_.ir),
        failed_(emitter_.new_block("failed")),
        fuel_(emitter_.local(ir_.getInt64Ty())) {
    llvm::IRBuilder<>(failed_).CreateRet(ir_.getInt8(0));
    ir_.CreateStore(ir_.getInt64(plan::kBackEdgesPerPoll), fuel_);
    if (request.loop == nullptr) {
      block(request.plan.body);
    } else {
      loop(*request.loop);
      for (const plan::Place& place : request.loop->carried) {
        if (place.is_inline()) emitter_.spill(place.slot, place.inline_bytes);
      }
    }
    ir_.CreateRet(ir_.getInt8(1));
  }

 private:
  /// Managing memory and calling the runtime are the interpreter's job in both tiers.
  bool is_delegated(const plan::Step& step) const {
    if (const auto* move = std::get_if<plan::Move>(&step.action)) {
      return move->from.is_inline() != move->to.is_inline() || !(move->from.is_inline() || move->last);
    }
    if (const auto* product = std::get_if<plan::Product>(&step.action)) return !wants_tiles(emitter_.plan, *product);
    if (const auto* kernel = std::get_if<plan::Kernel>(&step.action)) {
      // A plain copy that may be large is as fast there, and would take long to compile.
      int64_t size = 1;
      for (const plan::Slot dim : kernel->dims) {
        size = emitter_.plan.is_constant(dim) ? size * static_cast<int64_t>(emitter_.plan.constants[dim]) : kLargeCopy;
        size = std::min(size, kLargeCopy);
      }
      return kernel->terms.size() == 1 && !kernel->reduction && size == kLargeCopy;
    }
    if (const auto* call = std::get_if<plan::RuntimeCall>(&step.action)) return shortcut_of(*call) == nullptr;
    return std::holds_alternative<plan::Allocate>(step.action) || std::holds_alternative<plan::Reserve>(step.action) ||
           std::holds_alternative<plan::Release>(step.action);
  }

  void block(std::span<const plan::Step> steps) {
    while (!steps.empty()) {
      const auto native = std::ranges::find_if_not(steps, [&](const plan::Step& step) { return is_delegated(step); });
      const size_t count = native - steps.begin();
      count == 0 ? emit(steps.front()) : count == 1 ? delegate_one(steps.front()) : delegate(steps.first(count));
      steps = steps.subspan(std::max<size_t>(count, 1));
    }
  }

  /// Goes on only if `condition` holds, which it nearly always does.
  void expect(llvm::Value* condition, llvm::BasicBlock* otherwise) {
    llvm::BasicBlock* next = emitter_.new_block("next");
    ir_.CreateCondBr(condition, next, otherwise, llvm::MDBuilder(ir_.getContext()).createLikelyBranchWeights());
    ir_.SetInsertPoint(next);
  }

  void call_context(size_t member, std::vector<llvm::Value*> arguments) {
    llvm::Value* context = emitter_.function().getArg(0);
    arguments.insert(arguments.begin(), context);
    std::vector<llvm::Type*> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &llvm::Value::getType);
    llvm::Value* callee = ir_.CreateLoad(ir_.getPtrTy(), ir_.CreateConstGEP1_64(ir_.getInt8Ty(), context, member));
    expect(
        ir_.CreateIsNotNull(ir_.CreateCall(llvm::FunctionType::get(ir_.getInt8Ty(), types, false), callee, arguments)),
        failed_);
  }

  void through_frame(std::span<const plan::Step> steps, size_t member, std::vector<llvm::Value*> arguments) {
    Traffic traffic;
    for (const plan::Step& step : steps) traffic.add(step);
    for (const auto& [slot, bytes] : traffic.read) emitter_.spill(slot, bytes);
    call_context(member, std::move(arguments));
    for (const auto& [slot, bytes] : traffic.written) emitter_.reload(slot, bytes);
  }

  void delegate(std::span<const plan::Step> steps) {
    through_frame(steps, offsetof(plan::NativeContext, run_steps),
                  {emitter_.address(steps.data()), ir_.getInt64(steps.size())});
  }

  /// A reference that a call has taken leaves nothing to release.
  void delegate_one(const plan::Step& step) {
    const auto* release = std::get_if<plan::Release>(&step.action);
    if (release == nullptr) return delegate({&step, 1});
    emitter_.branch(ir_.CreateIsNotNull(object_in(release->slot)), [&] { delegate({&step, 1}); });
  }

  llvm::Value* object_in(plan::Slot slot) { return ir_.CreateLoad(ir_.getPtrTy(), emitter_.word_address(slot)); }

  void take_shortcut(const plan::RuntimeCall& call, const plan::Step& step) {
    const Shortcut& shortcut = *shortcut_of(call);
    const plan::Place& object = call.operands[0].place;
    const plan::Place& result = call.results[0].place;
    const plan::Place& tensor = call.operands.size() > 2 ? call.operands[2].place : result;
    if (&tensor != &result && tensor.is_inline()) emitter_.spill(tensor.slot, tensor.inline_bytes);
    llvm::Value* elements =
        tensor.kind == plan::Place::Kind::kBuffer ? emitter_.data(tensor) : emitter_.word_address(tensor.slot);
    llvm::Value* index = call.operands.size() > 1 ? emitter_.read(call.operands[1].place.slot, int64) : ir_.getInt64(0);
    llvm::Type* pointer = ir_.getPtrTy();
    llvm::Value* done =
        ir_.CreateCall(llvm::FunctionType::get(ir_.getInt8Ty(), {pointer, ir_.getInt64Ty(), pointer, pointer}, false),
                       emitter_.address(reinterpret_cast<const void*>(shortcut.attempt)),
                       {object_in(object.slot), index, emitter_.address(&shortcut.dims), elements});
    emitter_.branch(
        ir_.CreateIsNotNull(done),
        [&] { result.is_inline() ? emitter_.reload(result.slot, result.inline_bytes) : move({object, result, true}); },
        [&] { delegate({&step, 1}); });
  }

  void emit(const plan::Step& step) {
    emitter_.begin_step();
    std::visit(Overloaded{[&](const plan::Compute& s) { compute(s); }, [&](const plan::Load& s) { load(s); },
                          [&](const plan::Move& s) { move(s); }, [&](const plan::Kernel& s) { kernel(s, step); },
                          [&](const plan::Product& s) { emit_tiles(emitter_, s); },
                          [&](const plan::Check& s) { check(s, step); },
                          [&](const plan::RuntimeCall& s) { take_shortcut(s, step); },
                          [&](const plan::If& s) {
                            emitter_.branch(
                                emitter_.read(s.condition, boolean), [&] { block(s.arms[0]); },
                                [&] { s.rare_else ? delegate(s.arms[1]) : block(s.arms[1]); });
                          },
                          [&](const plan::Loop& s) { loop(s); },
                          [](const auto& /*other*/) { fail_internal("a step that only the interpreter runs"); }},
               step.action);
  }

  void compute(const plan::Compute& step) {
    std::array<llvm::Value*, 3> operands{};
    for (int i = 0; i < arity(step.fn.fn); ++i) {
      operands[i] = emitter_.read(step.operands[i], step.fn.operand_dtype(i));
    }
    emitter_.write(step.result, step.fn.result, emitter_.apply(step.fn, operands));
  }

  void load(const plan::Load& step) {
    const DType dtype = step.base.dtype;
    llvm::Value* address = emitter_.advance(emitter_.data(step.base), dtype, emitter_.read(step.offset, int64));
    emitter_.write(step.result, dtype, emitter_.load(address, dtype, {}));
  }

  void move(const plan::Move& step) {
    const auto& [from, to, last] = step;
    if (!from.is_inline()) {
      ir_.CreateStore(object_in(from.slot), emitter_.word_address(to.slot));
      ir_.CreateStore(ir_.getInt64(0), emitter_.word_address(from.slot));
    } else if (from.dims.empty()) {
      emitter_.write(to.slot, to.dtype, emitter_.read(from.slot, from.dtype));
    } else {
      ir_.CreateMemCpy(emitter_.data(to), llvm::Align(8), emitter_.data(from), llvm::Align(8), to.inline_bytes);
    }
  }

  void check(const plan::Check& check, const plan::Step& step) {
    llvm::BasicBlock* violated = emitter_.new_block("violated");
    expect(emitter_.read(check.condition, boolean), violated);
    const llvm::IRBuilderBase::InsertPointGuard resume(ir_);
    ir_.SetInsertPoint(violated);
    delegate({&step, 1});
    ir_.CreateBr(failed_);
  }

  /// A large kernel becomes a function of its own, for threads to share.
  llvm::Function* outline(const plan::Kernel& kernel) {
    llvm::Function* function =
        declare(*emitter_.function().getParent(), "kernel", ir_.getVoidTy(),
                {ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getInt64Ty()}, llvm::Function::InternalLinkage);
    function->addParamAttr(0, llvm::Attribute::NoAlias);
    Emitter inner(*function, emitter_.plan, function->getArg(0), emitter_.vector_bytes, /*promote=*/false);
    KernelEmitter(inner, kernel).emit(function->getArg(1), function->getArg(2));
    inner.ir.CreateRetVoid();
    return function;
  }

  void kernel(const plan::Kernel& kernel, const plan::Step& step) {
    KernelEmitter loops(emitter_, kernel);
    const Size work = loops.work();
    const Size extent = loops.extent();
    const auto run = [&] {
      constexpr int64_t kLarge = kernels::kParallelWork * kernels::kStreamingDiscount;
      if (work.known().value_or(kLarge) < kLarge) return loops.emit(ir_.getInt64(0), extent.value);
      through_frame({&step, 1}, offsetof(plan::NativeContext, run_kernel), {outline(kernel), extent.value, work.value});
    };
    emitter_.branch(loops.applies(), run, [&] { delegate({&step, 1}); });
  }

  void loop(const plan::Loop& loop) {
    llvm::BasicBlock* test = emitter_.new_block("test");
    llvm::BasicBlock* done = emitter_.new_block("done");
    llvm::BasicBlock* poll = emitter_.new_block("poll");
    ir_.CreateBr(test);
    ir_.SetInsertPoint(test);
    block(loop.test);
    expect(emitter_.read(loop.condition, boolean), done);
    block(loop.body);

    llvm::Value* fuel = ir_.CreateSub(ir_.CreateLoad(ir_.getInt64Ty(), fuel_), ir_.getInt64(1));
    ir_.CreateStore(fuel, fuel_);
    expect(ir_.CreateIsNotNull(fuel), poll);
    ir_.CreateBr(test);
    ir_.SetInsertPoint(poll);
    ir_.CreateStore(ir_.getInt64(plan::kBackEdgesPerPoll), fuel_);
    call_context(offsetof(plan::NativeContext, poll), {});
    ir_.CreateBr(test);
    ir_.SetInsertPoint(done);
  }

  Emitter emitter_;
  llvm::IRBuilder<>& ir_;
  llvm::BasicBlock* failed_;
  llvm::Value* fuel_;
};

}  // namespace

void emit_function(llvm::Module& module, const std::string& name, const Request& request) {
  llvm::Type* pointer = llvm::PointerType::get(module.getContext(), 0);
  llvm::Function* function = declare(module, name, llvm::Type::getInt8Ty(module.getContext()), {pointer, pointer},
                                     llvm::Function::ExternalLinkage);
  function->addDereferenceableParamAttr(1, request.plan.frame_size * sizeof(Word));
  function->addParamAttr(1, llvm::Attribute::getWithAlignment(module.getContext(), llvm::Align(Buffer::kDataOffset)));
  const FunctionEmitter emitter(*function, request);
}

}  // namespace eddyflow::codegen
