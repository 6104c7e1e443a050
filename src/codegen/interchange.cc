#include "codegen/interchange.h"

#include <absl/container/flat_hash_set.h>

#include "base/overloaded.h"
#include "codegen/steps.h"

namespace eddyflow::codegen {
namespace {

// Independent vectors hide the latency of a short body. A long one has work enough, and compiles slowly.
constexpr int kShortBody = 64;
constexpr int kLongBody = 400;

/// One vector of each tensor, as the body's steps go by.
class Vectors {
 public:
  Vectors(Emitter& emitter, llvm::Value* position, Lanes lanes)
      : emitter_(&emitter), position_(position), lanes_(lanes) {}

  /// Before the iterations: reads what they start from, and what they share.
  void begin(const std::vector<plan::Place>& carried, const plan::Block& body) {
    for (const plan::Place& place : carried) {
      homes_[place.slot] = emitter_->local(emitter_->type(place.dtype, lanes_.count));
      emitter_->ir.CreateStore(read(emitter_->data(place), place.dtype), homes_[place.slot]);
    }
    absl::flat_hash_set<plan::Slot> made;
    const auto share = [&](const plan::Place& place) {
      if (!homes_.contains(place.slot) && !made.contains(place.slot) && !values_.contains(place.slot))
        values_[place.slot] = read(emitter_->data(place), place.dtype);
    };
    for (const plan::Step& step : body) {
      if (const auto* kernel = std::get_if<plan::Kernel>(&step.action)) {
        for (const plan::Access& store : kernel->stores()) made.insert(store.base.slot);
        for (const plan::Access& access : kernel->accesses) {
          if (access.layout == ir::Layout::kDense) share(access.base);
        }
      } else if (const auto* move = std::get_if<plan::Move>(&step.action); move != nullptr && !is_scalar_step(step)) {
        share(move->from);
        made.insert(move->to.slot);
      }
    }
  }

  void end(const std::vector<plan::Place>& carried) {
    for (const plan::Place& place : carried)
      emitter_->store(get(place), emitter_->advance(emitter_->data(place), place.dtype, position_), place.dtype,
                      lanes_);
  }

  /// The bits of the carried tensors.
  std::vector<llvm::Value*> state(const std::vector<plan::Place>& carried) const {
    std::vector<llvm::Value*> bits;
    for (const plan::Place& place : carried) {
      llvm::Value* value = get(place);
      bits.push_back(emitter_->ir.CreateBitCast(
          value, llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(value->getType()))));
    }
    return bits;
  }

  /// Which lanes differ from an earlier state.
  llvm::Value* changes(const std::vector<plan::Place>& carried, const std::vector<llvm::Value*>& before) const {
    llvm::IRBuilder<>& ir = emitter_->ir;
    llvm::Value* any = nullptr;
    for (size_t i = 0; llvm::Value * now : state(carried)) {
      llvm::Value* differs = ir.CreateICmpNE(now, before[i++]);
      any = any == nullptr ? differs : ir.CreateOr(any, differs);
    }
    return lanes_.mask == nullptr ? any : ir.CreateAnd(any, lanes_.mask);
  }

  void run(const plan::Move& move) { set(move.to, get(move.from)); }

  void run(const plan::Kernel& kernel) {
    const auto terms = emit_terms(*emitter_, kernel, [&](int index, llvm::Value* /*positions*/) {
      const plan::Access& load = kernel.accesses[index];
      const DType dtype = load.base.dtype;
      if (load.layout == ir::Layout::kDense) return get(load.base);
      if (load.layout == ir::Layout::kStrided) return read(emitter_->data(load), dtype);
      return emitter_->splat(load.base.dims.empty() ? emitter_->read(load.base.slot, dtype)
                                                    : emitter_->load(emitter_->data(load), dtype, {}),
                             lanes_.count);
    });
    for (const ir::Output& output : kernel.outputs)
      set(kernel.accesses[kernel.store_of(output)].base, terms[output.term]);
  }

 private:
  llvm::Value* read(llvm::Value* data, DType dtype) const {
    return emitter_->load(emitter_->advance(data, dtype, position_), dtype, lanes_);
  }
  llvm::Value* get(const plan::Place& place) const {
    const auto home = homes_.find(place.slot);
    if (home == homes_.end()) return values_.at(place.slot);
    return emitter_->ir.CreateLoad(emitter_->type(place.dtype, lanes_.count), home->second);
  }
  void set(const plan::Place& place, llvm::Value* value) {
    const auto home = homes_.find(place.slot);
    home == homes_.end() ? void(values_[place.slot] = value) : void(emitter_->ir.CreateStore(value, home->second));
  }

  Emitter* emitter_;
  llvm::Value* position_;
  Lanes lanes_;
  absl::flat_hash_map<plan::Slot, llvm::Value*> homes_;
  absl::flat_hash_map<plan::Slot, llvm::Value*> values_;
};

/// Runs `count` iterations in rounds, each of which says whether it changed anything. One that did not would do so
/// again, so whole repeats of it are left out. Rounds grow, so that asking costs next to nothing.
void until_settled(Emitter& emitter, llvm::Value* count, absl::FunctionRef<llvm::Value*(llvm::Value* length)> round) {
  llvm::IRBuilder<>& ir = emitter.ir;
  llvm::BasicBlock* before = ir.GetInsertBlock();
  llvm::BasicBlock* again = emitter.new_block("round");
  llvm::BasicBlock* after = emitter.new_block("settled");
  ir.CreateBr(again);
  ir.SetInsertPoint(again);
  llvm::PHINode* left = ir.CreatePHI(ir.getInt64Ty(), 2);
  // A multiple of 4, which finds a value that swings between two as well.
  llvm::Value* wanted =
      ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(ir.CreateSub(count, left), 2), ~uint64_t{3}), ir.getInt64(4));
  llvm::Value* length = ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, wanted, left);
  llvm::Value* changed = round(length);
  llvm::Value* rest = ir.CreateSub(left, length);
  rest = ir.CreateSelect(changed, rest, ir.CreateURem(rest, length));
  left->addIncoming(count, before);
  left->addIncoming(rest, ir.GetInsertBlock());
  ir.CreateCondBr(ir.CreateIsNotNull(rest), again, after);
  ir.SetInsertPoint(after);
}

}  // namespace

bool is_scalar_step(const plan::Step& step) {
  const auto* move = std::get_if<plan::Move>(&step.action);
  return move != nullptr
             ? move->to.dims.empty()
             : std::holds_alternative<plan::Compute>(step.action) || std::holds_alternative<plan::Load>(step.action);
}

InterchangedLoop::InterchangedLoop(const plan::Loop& loop, int vector_bytes) : loop_(loop) {
  std::ranges::copy_if(loop.carried, std::back_inserter(tensors_),
                       [](const plan::Place& place) { return !place.dims.empty(); });
  int widest = 4;
  for (const plan::Step& step : loop.body) {
    const auto* kernel = std::get_if<plan::Kernel>(&step.action);
    if (kernel == nullptr) continue;
    cost_ += kernel->cost;
    for (const ir::Term& term : kernel->terms) widest = std::max(widest, size_of(term.fn.result));
  }
  width_ = vector_bytes / widest;
  vectors_ = cost_ <= kShortBody ? 4 : cost_ <= kLongBody ? 2 : 1;
}

llvm::Value* InterchangedLoop::elements(Emitter& emitter) const {
  llvm::Value* count = emitter.ir.getInt64(1);
  for (const plan::Slot dim : tensors_[0].dims) count = emitter.ir.CreateMul(count, emitter.read(dim, int64));
  return count;
}

llvm::Value* InterchangedLoop::pieces(Emitter& emitter) const {
  const int64_t size = int64_t{width_} * vectors_;
  return emitter.ir.CreateUDiv(emitter.ir.CreateAdd(elements(emitter), emitter.ir.getInt64(size - 1)),
                               emitter.ir.getInt64(size));
}

void InterchangedLoop::emit(Emitter& emitter, llvm::Value* begin, llvm::Value* end) const {
  emitter.loop(begin, end, 1, false, [&](llvm::Value* piece) { emit_piece(emitter, piece); });
}

void InterchangedLoop::emit_piece(Emitter& emitter, llvm::Value* piece) const {
  llvm::IRBuilder<>& ir = emitter.ir;
  for (const plan::Place& place : loop_.carried) {
    if (place.dims.empty()) emitter.reload(place.slot, place.inline_bytes);
  }
  llvm::Value* first = ir.CreateMul(piece, ir.getInt64(int64_t{width_} * vectors_));
  const auto size = Size{&emitter, elements(emitter)}.known();
  const bool whole = size && *size % (int64_t{width_} * vectors_) == 0;
  std::vector<Vectors> vectors;
  for (int i = 0; i < vectors_; ++i) {
    llvm::Value* position = ir.CreateAdd(first, ir.getInt64(int64_t{i} * width_));
    const Lanes lanes = whole ? Lanes{width_} : emitter.first_lanes(ir.CreateSub(elements(emitter), position), width_);
    vectors.emplace_back(emitter, position, lanes).begin(tensors_, loop_.body);
  }
  const auto iteration = [&](llvm::Value* /*index*/) {
    for (const plan::Step& step : loop_.body) {
      const auto on_each = [&](const auto& action) {
        for (Vectors& each : vectors) each.run(action);
      };
      std::visit(Overloaded{[&](const plan::Compute& s) { emit_step(emitter, s); },
                            [&](const plan::Load& s) { emit_step(emitter, s); },
                            [&](const plan::Move& s) { is_scalar_step(step) ? emit_step(emitter, s) : on_each(s); },
                            [&](const plan::Kernel& s) { on_each(s); }, [](const auto& /*other*/) {}},
                 step.action);
    }
  };
  llvm::Value* count = emitter.read(loop_.interchange->count, int64);
  if (loop_.interchange->repeats) {
    until_settled(emitter, count, [&](llvm::Value* length) {
      std::vector<std::vector<llvm::Value*>> before(vectors.size());
      std::ranges::transform(vectors, before.begin(), [&](const Vectors& each) { return each.state(tensors_); });
      emitter.loop(ir.getInt64(0), length, 1, false, iteration);
      std::vector<llvm::Value*> changes(vectors.size());
      for (size_t i = 0; i < vectors.size(); ++i) changes[i] = vectors[i].changes(tensors_, before[i]);
      return ir.CreateOrReduce(ir.CreateOr(changes));
    });
  } else {
    emitter.loop(ir.getInt64(0), count, 1, false, iteration);
  }
  for (Vectors& each : vectors) each.end(tensors_);
}

}  // namespace eddyflow::codegen
