#include "codegen/kernel.h"

#include <numeric>

#include "codegen/steps.h"

namespace eddyflow::codegen {
namespace {

// A kernel is unrolled, so that its tensors can stay in registers, up to about this many operations.
constexpr int64_t kMaxUnrolledWork = 512;
// Independent sums that hide the latency of a short reduction across rows.
constexpr int kInterleavedSums = 4;
constexpr int kShortKernel = 6;
// So few elements stay scalars, unless they cost much: then none waits for another, or for a shuffle.
constexpr int64_t kMaxScalarElements = 3;
constexpr int kMaxScalarCost = 24;

llvm::SmallVector<int> lane_range(int first, int count) {
  llvm::SmallVector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return lanes;
}

}  // namespace

KernelEmitter::KernelEmitter(Emitter& emitter, const plan::Kernel& kernel)
    : emitter_(emitter), ir_(emitter.ir), kernel_(kernel), nest_(kernel, emitter) {
  int widest = 4;
  for (const ir::Term& term : kernel.terms) widest = std::max(widest, size_of(term.fn.result));
  width_ = emitter.vector_bytes / widest;
  const auto count = elements().known();
  if (!kernel.reduction && count && *count <= kMaxScalarElements && kernel.cost < kMaxScalarCost) width_ = 1;
  const int64_t lanes = std::clamp<int64_t>(vector_axis().size.known().value_or(1), 1, width_);
  const bool inline_access = std::ranges::any_of(kernel.accesses, [&](const plan::Access& access) {
    return access.base.is_inline() && !emitter.plan.is_scratch(access.base.slot) &&
           access.layout != ir::Layout::kUniform;
  });
  unroll_ = inline_access && count && *count * kernel.cost * width_ / lanes <= kMaxUnrolledWork;
}

llvm::Value* KernelEmitter::applies() {
  llvm::Value* all = ir_.getTrue();
  for (const Size& stride : vector_axis().strides) {
    if (!stride.known()) all = ir_.CreateAnd(ir_.CreateICmpEQ(stride.value, ir_.getInt64(1)), all);
  }
  return all;
}

bool KernelEmitter::reduces_rows_of_words() const {
  // AVX2 has no masked loads of bytes.
  return nest_.reduced && nest_.inner && std::ranges::all_of(kernel_.accesses, [](const plan::Access& access) {
           return size_of(access.base.dtype) > 1;
         });
}

Size KernelEmitter::chunks() { return emitter_(kernel_.accesses.back().base.dims[kernel_.reduction->axis]); }

Size KernelEmitter::extent() {
  if (!nest_.outer.empty()) return nest_.outer[0].size;
  return nest_.reduced ? chunks() : nest_.inner->size;
}

Size KernelEmitter::elements() {
  Size count = emitter_.literal(1);
  for (const plan::Slot dim : kernel_.dims) count = count * emitter_(dim);
  return count;
}

Size KernelEmitter::shared_work() {
  llvm::Value* is_cached = ir_.CreateICmpSLT(elements().value, ir_.getInt64(kernel_.uncached_elements));
  return {&emitter_,
          ir_.CreateMul(elements().value, ir_.CreateSelect(is_cached, ir_.getInt64(std::max(kernel_.net_cost, 1)),
                                                           ir_.getInt64(kernel_.cost)))};
}

KernelEmitter::Pointers KernelEmitter::advance(Pointers pointers, const Axis& axis, llvm::Value* index) {
  for (size_t i = 0; i < pointers.size(); ++i) {
    const Size stride = &axis == &vector_axis() ? emitter_.literal(vector_stride(i)) : axis.strides[i];
    if (stride.known() == 0) continue;
    pointers[i] = emitter_.advance(pointers[i], kernel_.accesses[i].base.dtype,
                                   stride.known() == 1 ? index : ir_.CreateMul(index, stride.value));
  }
  return pointers;
}

void KernelEmitter::emit(llvm::Value* begin, llvm::Value* end) {
  Pointers pointers;
  for (const plan::Access& access : kernel_.accesses) pointers.push_back(emitter_.data(access));
  emit_level(0, pointers, begin, end);
}

void KernelEmitter::emit_level(size_t level, const Pointers& pointers, llvm::Value* begin, llvm::Value* end) {
  if (level < nest_.outer.size()) {
    Size next = nest_.reduced ? chunks() : nest_.inner->size;
    if (level + 1 < nest_.outer.size()) next = nest_.outer[level + 1].size;
    emitter_.loop(begin, end, 1, unroll_, [&](llvm::Value* index) {
      emit_level(level + 1, advance(pointers, nest_.outer[level], index), ir_.getInt64(0), next.value);
    });
  } else if (nest_.reduced) {
    emitter_.loop(begin, end, 1, false, [&](llvm::Value* chunk) { reduce_chunk(pointers, chunk); });
  } else {
    for_each_vector(begin, end, width_, [&](llvm::Value* index, Lanes lanes) {
      const Pointers here = advance(pointers, *nest_.inner, index);
      emitter_.store(evaluate(here, lanes), here.back(), dtype(), lanes, vector_stride(here.size() - 1));
    });
  }
}

void KernelEmitter::for_each_vector(llvm::Value* begin, llvm::Value* end, int width,
                                    absl::FunctionRef<void(llvm::Value*, Lanes)> body) {
  if (reduces_rows_of_words() && !Size{&emitter_, end}.known()) {
    // Each mask serves a whole column, so one masked copy of the body is as fast as two, and compiles sooner.
    return emitter_.loop(begin, end, width, false, [&](llvm::Value* index) {
      body(index, emitter_.first_lanes(ir_.CreateSub(end, index), width));
    });
  }
  llvm::Value* rest = ir_.CreateAnd(ir_.CreateSub(end, begin), width - 1);
  llvm::Value* tail = ir_.CreateSub(end, rest);
  emitter_.loop(begin, tail, width, unroll_, [&](llvm::Value* index) { body(index, {width}); });
  emitter_.branch(ir_.CreateIsNotNull(rest), [&] {
    if (const auto count = Size{&emitter_, rest}.known()) return body(tail, {static_cast<int>(*count)});
    body(tail, emitter_.first_lanes(rest, width));
  });
}

llvm::Value* KernelEmitter::evaluate(const Pointers& pointers, Lanes lanes) {
  return emit_terms(emitter_, kernel_, [&](int load) {
    const plan::Place& base = kernel_.accesses[load].base;
    return base.dims.empty() ? emitter_.splat(emitter_.read(base.slot, base.dtype), lanes.count)
                             : emitter_.load(pointers[load], base.dtype, lanes, vector_stride(load));
  });
}

llvm::Value* KernelEmitter::combine(llvm::Value* sums, llvm::Value* terms) {
  return emitter_.apply({kernel_.reduction->fn, dtype(), dtype()}, {sums, terms, nullptr});
}

llvm::Value* KernelEmitter::identity(int lanes) {
  llvm::Value* value = emitter_.constant(dtype(), identity_of(kernel_.reduction->fn, dtype()));
  if (is_floating(dtype()) && kernel_.reduction->fn == Fn::kMul) {
    // Hidden like every float constant: 1 * x must still flush a denormal.
    value = ir_.CreateArithmeticFence(value, value->getType());
  }
  return emitter_.splat(value, lanes);
}

void KernelEmitter::reduce_chunk(const Pointers& pointers, llvm::Value* chunk) {
  const Axis& axis = *nest_.reduced;
  llvm::Value* start = ir_.CreateMul(chunk, ir_.getInt64(kReductionChunk));
  llvm::Value* length = ir_.CreateSub(axis.size.value, start);
  llvm::Value* limit = ir_.getInt64(kReductionChunk);
  length = ir_.CreateSelect(ir_.CreateICmpSLT(length, limit), length, limit);
  llvm::Value* out = emitter_.advance(pointers.back(), dtype(), ir_.CreateMul(chunk, axis.strides.back().value));
  const Pointers first = advance(pointers, axis, start);
  nest_.inner ? reduce_across(first, length, out) : reduce_along(first, length, out);
}

void KernelEmitter::reduce_across(const Pointers& pointers, llvm::Value* length, llvm::Value* out) {
  const int width = kernel_.cost <= kShortKernel ? kInterleavedSums * width_ : width_;
  for_each_vector(ir_.getInt64(0), nest_.inner->size.value, width, [&](llvm::Value* column, Lanes lanes) {
    llvm::Type* type = emitter_.type(dtype(), lanes.count);
    llvm::Value* sums = emitter_.local(type);
    ir_.CreateStore(identity(lanes.count), sums);
    const Pointers top = advance(pointers, *nest_.inner, column);
    emitter_.loop(ir_.getInt64(0), length, 1, unroll_, [&](llvm::Value* row) {
      llvm::Value* terms = evaluate(advance(top, *nest_.reduced, row), lanes);
      ir_.CreateStore(combine(ir_.CreateLoad(type, sums), terms), sums);
    });
    emitter_.store(ir_.CreateLoad(type, sums), emitter_.advance(out, dtype(), column), dtype(), lanes);
  });
}

void KernelEmitter::reduce_along(const Pointers& pointers, llvm::Value* length, llvm::Value* out) {
  // Accumulators that get no element would only add the identity, which changes nothing.
  const auto count = static_cast<uint64_t>(Size{&emitter_, length}.known().value_or(kReductionLanes));
  const auto width = static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(count), 2, kReductionLanes));
  llvm::Type* type = emitter_.type(dtype(), width);
  llvm::Value* sums = emitter_.local(type);
  ir_.CreateStore(identity(width), sums);
  const Fn fn = kernel_.reduction->fn;
  const bool only_selects =
      count == static_cast<uint64_t>(width) && Size{&emitter_, length}.known() && (fn == Fn::kMax || fn == Fn::kMin);
  for_each_vector(ir_.getInt64(0), length, width, [&](llvm::Value* index, Lanes lanes) {
    llvm::Value* terms = evaluate(advance(pointers, *nest_.reduced, index), lanes);
    if (lanes.count < width) {
      auto sources = lane_range(0, lanes.count);
      sources.resize(width, 0);
      terms = lanes.count == 1 ? emitter_.splat(terms, width) : ir_.CreateShuffleVector(terms, sources);
      lanes.mask = emitter_.first_lanes(ir_.getInt64(lanes.count), width).mask;
    }
    llvm::Value* before = ir_.CreateLoad(type, sums);
    llvm::Value* after = only_selects ? terms : combine(before, terms);
    ir_.CreateStore(lanes.mask == nullptr ? after : ir_.CreateSelect(lanes.mask, after, before), sums);
  });
  llvm::Value* folded = ir_.CreateLoad(type, sums);
  for (int half = width / 2; half > 1; half /= 2) {
    folded = combine(ir_.CreateShuffleVector(folded, lane_range(0, half)),
                     ir_.CreateShuffleVector(folded, lane_range(half, half)));
  }
  emitter_.store(combine(ir_.CreateExtractElement(folded, uint64_t{0}), ir_.CreateExtractElement(folded, 1)), out,
                 dtype(), {});
}

}  // namespace eddyflow::codegen
