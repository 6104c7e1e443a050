#include "codegen/function.h"

#include "base/overloaded.h"
#include "codegen/interchange.h"
#include "codegen/kernel.h"
#include "codegen/memory.h"
#include "codegen/product.h"
#include "codegen/spares.h"
#include "codegen/steps.h"
#include "codegen/traffic.h"
#include "kernels/threads.h"
#include "tensor/shortcut.h"

namespace eddyflow::codegen {
namespace {

constexpr int64_t kMinShared = 1024;
constexpr double kLargeCopy = 1 << 10;
// An interchanged loop is polled after about ten milliseconds. Even one without elements does some work.
constexpr int64_t kWorkPerRound = int64_t{1} << 29;
constexpr int64_t kScalarWork = 256;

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
        fuel_(emitter_.local(ir_.getInt64(plan::kBackEdgesPerPoll))),
        spares_(emitter_) {
    if (request.loop == nullptr) {
      block(request.plan.body);
    } else {
      loop(*request.loop);
      for (const plan::Place& place : request.loop->carried) {
        if (place.is_inline()) emitter_.spill(place.slot, place.inline_bytes);
      }
    }
    spares_.release_all();
    ir_.CreateRet(ir_.getInt8(1));
    ir_.SetInsertPoint(failed_);
    spares_.release_all();
    ir_.CreateRet(ir_.getInt8(0));
  }

 private:
  /// Calling the runtime, and all but the usual cases of managing memory, are the interpreter's job in both tiers.
  bool is_delegated(const plan::Step& step) const {
    if (const auto* move = std::get_if<plan::Move>(&step.action)) {
      return move->from.is_inline() != move->to.is_inline() || !(move->from.is_inline() || move->last);
    }
    if (const auto* product = std::get_if<plan::Product>(&step.action)) return !wants_tiles(emitter_.plan, *product);
    if (const auto* kernel = std::get_if<plan::Kernel>(&step.action)) {
      // A plain copy of varying size, or a large one across the grain, is as fast there and would take long to compile.
      const auto is_fixed = [&](plan::Slot slot) { return emitter_.plan.is_constant(slot); };
      if (!kernel->is_copy()) return false;
      if (!std::ranges::all_of(kernel->dims, is_fixed)) return true;
      double size = 1;
      for (const plan::Slot dim : kernel->dims) size *= static_cast<double>(emitter_.plan.constants[dim]);
      const plan::Slots& strides = kernel->accesses[0].strides;
      return size >= kLargeCopy && !strides.empty() &&
             (!is_fixed(strides.back()) || emitter_.plan.constants[strides.back()] > 1);
    }
    if (const auto* call = std::get_if<plan::RuntimeCall>(&step.action))
      return shortcut_of(*call) == nullptr && call->routine.target<WriteThrough>() == nullptr;
    if (const auto* allocate = std::get_if<plan::Allocate>(&step.action))
      return !has_plain_size(emitter_.plan, allocate->place);
    if (const auto* reserve = std::get_if<plan::Reserve>(&step.action))
      return !has_plain_size(emitter_.plan, reserve->place);
    if (const auto* loop = std::get_if<plan::Loop>(&step.action)) return loop->range.has_value();
    return std::holds_alternative<plan::Fork>(step.action);
  }

  void block(std::span<const plan::Step> steps) {
    while (!steps.empty()) {
      const auto native = std::ranges::find_if_not(steps, [&](const plan::Step& step) { return is_delegated(step); });
      const size_t count = native - steps.begin();
      count == 0 ? emit(steps.front()) : delegate(steps.first(count));
      steps = steps.subspan(std::max<size_t>(count, 1));
    }
  }

  void call_context(size_t member, std::vector<llvm::Value*> arguments) {
    llvm::Value* context = emitter_.function().getArg(0);
    arguments.insert(arguments.begin(), context);
    std::vector<llvm::Type*> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &llvm::Value::getType);
    llvm::Value* callee = ir_.CreateLoad(ir_.getPtrTy(), ir_.CreateConstGEP1_64(ir_.getInt8Ty(), context, member));
    emitter_.expect(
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

  void manage(const plan::Allocate& allocate, const plan::Step& step) {
    spares_.allocate(allocate.place, [&] {
      call_context(offsetof(plan::NativeContext, allocate),
                   {emitter_.address(&step), emit_byte_size(emitter_, allocate.place)});
    });
  }

  void manage(const plan::Reserve& reserve, const plan::Step& step) {
    llvm::Value* thread = ir_.CreateLoad(
        ir_.getPtrTy(),
        ir_.CreateConstGEP1_64(ir_.getInt8Ty(), emitter_.function().getArg(0), offsetof(plan::NativeContext, thread)));
    unless(emit_has_room(emitter_, reserve.place, thread), [&] { delegate({&step, 1}); });
  }

  void unless(llvm::Value* usual, absl::FunctionRef<void()> emit_rare) {
    llvm::BasicBlock* rare = emitter_.new_block("rare");
    emitter_.expect(usual, rare);
    llvm::BasicBlock* next = ir_.GetInsertBlock();
    ir_.SetInsertPoint(rare);
    emit_rare();
    ir_.CreateBr(next);
    ir_.SetInsertPoint(next);
  }

  void call(const plan::RuntimeCall& call, const plan::Step& step) {
    if (const auto* write = call.routine.target<WriteThrough>()) {
      llvm::Value* done = emit_write_through(emitter_, emitter_.object(call.operands[0].place.slot), write->offset,
                                             call.operands[1].place);
      return unless(done, [&] { delegate({&step, 1}); });
    }
    const Shortcut& shortcut = *shortcut_of(call);
    if (!shortcut.stores_row || RowStore::key_of(shortcut.dims) == 0 || !call.operands[2].place.is_inline())
      return take_shortcut(call, step);
    const plan::Place& store = call.operands[0].place;
    emit_store_row(
        emitter_, emitter_.object(store.slot), emitter_.read(call.operands[1].place.slot, int64),
        call.operands[2].place, shortcut.dims,
        [&] { emit_step(emitter_, plan::Move{store, call.results[0].place, true}); },
        [&] { take_shortcut(call, step); });
  }

  void take_shortcut(const plan::RuntimeCall& call, const plan::Step& step) {
    const Shortcut& shortcut = *shortcut_of(call);
    const plan::Place& object = call.operands[0].place;
    const bool takes_tensor = call.operands.size() > 2;
    const plan::Place& tensor = takes_tensor ? call.operands[2].place : call.results[0].place;
    if (takes_tensor && tensor.is_inline()) emitter_.spill(tensor.slot, tensor.inline_bytes);
    llvm::Value* elements =
        tensor.kind == plan::Place::Kind::kBuffer ? emitter_.data(tensor) : emitter_.word_address(tensor.slot);
    llvm::Value* index = call.operands.size() > 1 ? emitter_.read(call.operands[1].place.slot, int64) : ir_.getInt64(0);
    llvm::Type* pointer = ir_.getPtrTy();
    llvm::Value* done =
        ir_.CreateCall(llvm::FunctionType::get(ir_.getInt8Ty(), {pointer, ir_.getInt64Ty(), pointer, pointer}, false),
                       emitter_.address(reinterpret_cast<const void*>(shortcut.attempt)),
                       {emitter_.object(object.slot), index, emitter_.address(&shortcut.dims), elements});
    emitter_.branch(
        ir_.CreateIsNotNull(done),
        [&] {
          for (const auto& [result, fresh] : call.results)
            result.is_inline() ? emitter_.reload(result.slot, result.inline_bytes)
                               : emit_step(emitter_, plan::Move{object, result, true});
        },
        [&] { delegate({&step, 1}); });
  }

  void emit(const plan::Step& step) {
    emitter_.begin_step();
    std::visit(
        Overloaded{[&](const plan::Compute& s) { emit_step(emitter_, s); },
                   [&](const plan::Load& s) { emit_step(emitter_, s); },
                   [&](const plan::Move& s) { spares_.note(s.to), emit_step(emitter_, s); },
                   [&](const plan::Kernel& s) { kernel(s, step); },
                   [&](const plan::Product& s) { emit_tiles(emitter_, s); },
                   [&](const plan::Check& s) { check(s, step); }, [&](const plan::RuntimeCall& s) { call(s, step); },
                   [&](const plan::If& s) {
                     emitter_.branch(
                         emitter_.read(s.condition, boolean), [&] { block(s.arms[0]); },
                         [&] { s.rare_else ? delegate(s.arms[1]) : block(s.arms[1]); });
                   },
                   [&](const plan::Loop& s) { loop(s); }, [](const plan::Fork& /*delegated*/) {},
                   [&](const plan::Release& s) { spares_.release(s.slot); },
                   [&](const plan::Allocate& s) { manage(s, step); }, [&](const plan::Reserve& s) { manage(s, step); }},
        step.action);
  }

  void check(const plan::Check& check, const plan::Step& step) {
    llvm::BasicBlock* violated = emitter_.new_block("violated");
    emitter_.expect(emitter_.read(check.condition, boolean), violated);
    const llvm::IRBuilderBase::InsertPointGuard resume(ir_);
    ir_.SetInsertPoint(violated);
    delegate({&step, 1});
    ir_.CreateBr(failed_);
  }

  /// Makes a function of its own, for threads to share. With `promote` it may write inline values.
  llvm::Function* outline(bool promote, absl::FunctionRef<void(Emitter&, llvm::Value* begin, llvm::Value* end)> emit) {
    llvm::Function* function =
        declare(*emitter_.function().getParent(), "kernel", ir_.getVoidTy(),
                {ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getInt64Ty()}, llvm::Function::InternalLinkage);
    function->addParamAttr(0, llvm::Attribute::NoAlias);
    function->addDereferenceableParamAttr(0, emitter_.plan.frame_size * sizeof(Word));
    function->addParamAttr(0, llvm::Attribute::getWithAlignment(ir_.getContext(), llvm::Align(Buffer::kDataOffset)));
    Emitter inner(*function, emitter_.plan, function->getArg(0), emitter_.vector_bytes, promote);
    emit(inner, function->getArg(1), function->getArg(2));
    inner.ir.CreateRetVoid();
    return function;
  }

  void kernel(const plan::Kernel& kernel, const plan::Step& step) {
    KernelEmitter loops(emitter_, kernel);
    const Size work = loops.shared_work();
    const Size extent = loops.extent();
    const auto run = [&] {
      constexpr int64_t kLarge = kernels::kLightWork * kernels::kStreamingDiscount;
      if (work.known().value_or(kLarge) < kLarge || extent.known() == 1 ||
          loops.elements().known().value_or(kMinShared) < kMinShared)
        return loops.emit(ir_.getInt64(0), extent.value);
      llvm::Function* shared = outline(/*promote=*/false, [&](Emitter& inner, llvm::Value* begin, llvm::Value* end) {
        KernelEmitter(inner, kernel).emit(begin, end);
      });
      through_frame({&step, 1}, offsetof(plan::NativeContext, run_kernel), {shared, extent.value, work.value});
    };
    emitter_.branch(loops.applies(), run, [&] { delegate({&step, 1}); });
  }

  /// Runs the scalars alone for some iterations, which counts and checks those, and then the elements.
  void interchanged_loop(const plan::Loop& loop, const plan::Loop::Interchange& interchange) {
    const InterchangedLoop inner(loop, emitter_.vector_bytes);
    llvm::Value* work = ir_.CreateMul(inner.elements(emitter_), ir_.getInt64(inner.cost()));
    llvm::Value* limit = ir_.CreateAdd(
        ir_.CreateUDiv(ir_.getInt64(kWorkPerRound), ir_.CreateAdd(work, ir_.getInt64(kScalarWork))), ir_.getInt64(1));
    llvm::BasicBlock* round = emitter_.new_block("round");
    llvm::BasicBlock* test = emitter_.new_block("test");
    llvm::BasicBlock* counted = emitter_.new_block("counted");
    llvm::BasicBlock* done = emitter_.new_block("done");
    ir_.CreateBr(round);
    ir_.SetInsertPoint(round);
    Traffic traffic;
    for (const plan::Step& step : loop.body) traffic.add(step);
    for (const auto& [slot, bytes] : traffic.read) emitter_.spill(slot, bytes);
    for (const plan::Slot dim : std::get<plan::Reserve>(interchange.prepare[0].action).place.dims)
      emitter_.spill(dim, sizeof(Word));
    emitter_.write(interchange.count, int64, ir_.getInt64(0));
    ir_.CreateBr(test);

    ir_.SetInsertPoint(test);
    llvm::Value* count = emitter_.read(interchange.count, int64);
    emitter_.expect(ir_.CreateICmpSLT(count, limit), counted);
    block(loop.test);
    emitter_.expect(emitter_.read(loop.condition, boolean), counted);
    for (const plan::Step& step : loop.body) {
      if (is_scalar_step(step) || std::holds_alternative<plan::Check>(step.action)) emit(step);
    }
    emitter_.write(interchange.count, int64, ir_.CreateAdd(count, ir_.getInt64(1)));
    ir_.CreateBr(test);

    ir_.SetInsertPoint(counted);
    emitter_.expect(ir_.CreateIsNotNull(count), done);
    emitter_.spill(interchange.count, sizeof(Word));
    delegate(interchange.prepare);
    llvm::Function* shared = outline(/*promote=*/true, std::bind_front(&InterchangedLoop::emit, &inner));
    call_context(
        offsetof(plan::NativeContext, run_kernel),
        {shared, inner.pieces(emitter_), ir_.CreateMul(ir_.CreateAdd(work, ir_.getInt64(kScalarWork)), count)});
    ir_.CreateBr(round);
    ir_.SetInsertPoint(done);
  }

  void loop(const plan::Loop& loop) {
    if (loop.interchange) return interchanged_loop(loop, *loop.interchange);
    for (const plan::Place& place : loop.carried) spares_.note(place);
    llvm::BasicBlock* test = emitter_.new_block("test");
    llvm::BasicBlock* done = emitter_.new_block("done");
    llvm::BasicBlock* poll = emitter_.new_block("poll");
    ir_.CreateBr(test);
    ir_.SetInsertPoint(test);
    block(loop.test);
    emitter_.expect(emitter_.read(loop.condition, boolean), done);
    block(loop.body);

    llvm::Value* fuel = ir_.CreateSub(ir_.CreateLoad(ir_.getInt64Ty(), fuel_), ir_.getInt64(1));
    ir_.CreateStore(fuel, fuel_);
    emitter_.expect(ir_.CreateIsNotNull(fuel), poll);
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
  Spares spares_;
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
