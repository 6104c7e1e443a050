#include "codegen/kernel.h"

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/steps.h"

namespace eddyflow::codegen {
namespace {

// A kernel is unrolled, so that its tensors can stay in registers, up to about this many operations.
constexpr int64_t kMaxUnrolledWork = 512;
// Independent sums that hide the latency of a short reduction across rows.
constexpr unsigned kInterleavedSums = 4;
constexpr int kShortKernel = 6;
// So few elements stay scalars, unless they cost much: then none waits for another, or for a shuffle.
constexpr int64_t kMaxScalarElements = 3;
constexpr int kMaxScalarCost = 24;
// A formula such as exp is one long chain, so several vectors go through it together. A dearer kernel has enough to
// overlap as it is.
constexpr int kMinLongChain = 16;
constexpr int kMaxLongChain = 128;
constexpr uint64_t kInterleavedChains = 4;

}  // namespace

KernelEmitter::KernelEmitter(Emitter& emitter, const plan::Kernel& kernel)
    : emitter_(emitter), ir_(emitter.ir), kernel_(kernel), nest_(kernel, emitter) {
  for (const ir::Output& output : kernel.outputs) {
    if (output.reduction) reductions_.push_back(&output);
  }
  int widest = 4;
  for (const ir::Term& term : kernel.terms) widest = std::max(widest, size_of(term.fn.result));
  width_ = emitter.vector_bytes / widest;
  const auto count = elements().known();
  if (!kernel.axis && count && *count <= kMaxScalarElements && kernel.cost < kMaxScalarCost) width_ = 1;
  const int64_t lanes = std::clamp<int64_t>(vector_axis().size.known().value_or(1), 1, width_);
  const bool inline_access = std::ranges::any_of(kernel.accesses, [&](const plan::Access& access) {
    return access.base.is_inline() && !emitter.plan.is_scratch(access.base.slot) &&
           access.layout != ir::Layout::kUniform;
  });
  unroll_ = inline_access && count && *count * kernel.cost * width_ / lanes <= kMaxUnrolledWork;
  if (!unroll_ && kernel.cost >= kMinLongChain && kernel.cost <= kMaxLongChain) {
    const int64_t vectors = vector_axis().size.known().value_or(0) / width_;
    width_ *= static_cast<int>(std::bit_floor(std::clamp<uint64_t>(vectors, 1, kInterleavedChains)));
  }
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

Size KernelEmitter::chunks() {
  return emitter_(kernel_.accesses[kernel_.store_of(*reductions_[0])].base.dims[*kernel_.axis]);
}

bool KernelEmitter::shares_columns() {
  return nest_.outer.empty() && nest_.reduced && nest_.inner && chunks().known() == 1 &&
         nest_.inner->size.known() > 4 * columns_at_once();
}

int KernelEmitter::columns_at_once() const {
  const auto running =
      static_cast<unsigned>(reductions_.size() + std::ranges::count_if(kernel_.outputs, &ir::Output::locates));
  return kernel_.cost <= kShortKernel
             ? width_ * static_cast<int>(std::bit_floor(std::min(kInterleavedSums, 2 * kInterleavedSums / running)))
             : width_;
}

Size KernelEmitter::extent() {
  if (!nest_.outer.empty()) return nest_.outer[0].size;
  if (shares_columns()) return emitter_.literal(*nest_.inner->size.known() / columns_at_once());
  return nest_.reduced ? chunks() : nest_.inner->size;
}

Size KernelEmitter::elements() {
  Size count = emitter_.literal(1);
  for (const plan::Slot dim : kernel_.dims) count = count * emitter_(dim);
  return count;
}

Size KernelEmitter::shared_work() {
  llvm::Value* is_cached = ir_.CreateICmpSLT(elements().value, ir_.getInt64(kernel_.uncached_elements));
  llvm::Value* cost = ir_.CreateSelect(is_cached, ir_.getInt64(kernel_.net_cost), ir_.getInt64(kernel_.cost));
  return {&emitter_, ir_.CreateMul(elements().value, cost)};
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
  } else if (shares_columns()) {
    // Whoever has the last whole group of columns takes the rest too.
    llvm::Value* group = ir_.getInt64(columns_at_once());
    llvm::Value* whole = ir_.CreateMul(extent().value, group);
    reduce_chunk(pointers, ir_.getInt64(0), ir_.CreateMul(begin, group), ir_.CreateMul(end, group));
    emitter_.branch(ir_.CreateICmpEQ(end, extent().value),
                    [&] { reduce_chunk(pointers, ir_.getInt64(0), whole, nest_.inner->size.value); });
  } else if (nest_.reduced) {
    llvm::Value* columns = nest_.inner ? nest_.inner->size.value : nullptr;
    emitter_.loop(begin, end, 1, false,
                  [&](llvm::Value* chunk) { reduce_chunk(pointers, chunk, ir_.getInt64(0), columns); });
  } else {
    for_each_vector(begin, end, width_,
                    [&](llvm::Value* index, Lanes lanes) { evaluate(advance(pointers, *nest_.inner, index), lanes); });
  }
}

void KernelEmitter::for_each_vector(llvm::Value* begin, llvm::Value* end, int width,
                                    absl::FunctionRef<void(llvm::Value*, Lanes)> body) {
  if (shares_columns() && !Size{&emitter_, end}.known())
    return emitter_.loop(begin, end, width, false, [&](llvm::Value* index) { body(index, {width}); });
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

std::vector<llvm::Value*> KernelEmitter::evaluate(const Pointers& pointers, Lanes lanes) {
  const auto terms = emit_terms(emitter_, kernel_, [&](int load, llvm::Value* positions) {
    const plan::Place& base = kernel_.accesses[load].base;
    if (positions != nullptr) return emitter_.gather(emitter_.data(base), base.dtype, positions, lanes);
    return base.dims.empty() ? emitter_.splat(emitter_.read(base.slot, base.dtype), lanes.count)
                             : emitter_.load(pointers[load], base.dtype, lanes, vector_stride(load));
  });
  std::vector<llvm::Value*> reduced;
  for (const ir::Output& output : kernel_.outputs) {
    const size_t store = kernel_.store_of(output);
    output.reduction ? reduced.push_back(terms[output.term])
                     : emitter_.store(terms[output.term], pointers[store], kernel_.accesses[store].base.dtype, lanes,
                                      vector_stride(store));
  }
  return reduced;
}

std::vector<Accumulator> KernelEmitter::accumulators(int lanes) {
  std::vector<Accumulator> all;
  all.reserve(reductions_.size());
  for (const ir::Output* output : reductions_)
    all.emplace_back(emitter_, *output, kernel_.terms[output->term].fn.result, lanes);
  return all;
}

void KernelEmitter::reduce_chunk(const Pointers& pointers, llvm::Value* chunk, llvm::Value* begin, llvm::Value* end) {
  const Axis& axis = *nest_.reduced;
  llvm::Value* limit = ir_.getInt64(kReductionChunk);
  llvm::Value* start = ir_.CreateMul(chunk, limit);
  llvm::Value* length = ir_.CreateSub(axis.size.value, start);
  length = axis.size.known().value_or(1) % kReductionChunk == 0 && axis.size.known() > 0
               ? limit
               : ir_.CreateSelect(ir_.CreateICmpSLT(length, limit), length, limit);
  Pointers first = advance(pointers, axis, start);
  for (const ir::Output* output : reductions_) {
    const size_t store = kernel_.store_of(*output);
    first[store] = emitter_.advance(pointers[store], kernel_.accesses[store].base.dtype,
                                    ir_.CreateMul(chunk, axis.strides[store].value));
  }
  nest_.inner ? reduce_across(first, length, begin, end) : reduce_along(first, length);
}

void KernelEmitter::reduce_across(const Pointers& pointers, llvm::Value* length, llvm::Value* begin, llvm::Value* end) {
  for_each_vector(begin, end, columns_at_once(), [&](llvm::Value* column, Lanes lanes) {
    std::vector<Accumulator> sums = accumulators(lanes.count);
    const Pointers top = advance(pointers, *nest_.inner, column);
    emitter_.loop(ir_.getInt64(0), length, 1, unroll_, [&](llvm::Value* row) {
      for (size_t i = 0; llvm::Value * terms : evaluate(advance(top, *nest_.reduced, row), lanes))
        sums[i++].add(terms, nullptr, row);
    });
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t store = kernel_.store_of(*reductions_[i]);
      emitter_.store(sums[i].lanes(), top[store], kernel_.accesses[store].base.dtype, lanes);
    }
  });
}

void KernelEmitter::reduce_along(const Pointers& pointers, llvm::Value* length) {
  // Accumulators that get no element would only add the identity, which changes nothing.
  const int64_t count = Size{&emitter_, length}.known().value_or(kReductionChunk);
  const auto width =
      static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(static_cast<uint64_t>(count)), 2, kReductionLanes));
  std::vector<Accumulator> sums = accumulators(width);
  std::vector<llvm::Value*> results(sums.size());
  for_each_vector(ir_.getInt64(0), length, width, [&](llvm::Value* index, Lanes lanes) {
    auto sources = llvm::createSequentialMask(0, lanes.count, 0);
    sources.resize(width, 0);
    llvm::Value* mask = lanes.count < width ? emitter_.first_lanes(ir_.getInt64(lanes.count), width).mask : lanes.mask;
    for (size_t i = 0; llvm::Value * terms : evaluate(advance(pointers, *nest_.reduced, index), lanes)) {
      if (lanes.count < width)
        terms = lanes.count == 1 ? emitter_.splat(terms, width) : ir_.CreateShuffleVector(terms, sources);
      count <= width ? void(results[i] = sums[i].fold_only(terms, lanes.count)) : sums[i].add(terms, mask, index);
      ++i;
    }
  });
  for (size_t i = 0; i < sums.size(); ++i) {
    const size_t store = kernel_.store_of(*reductions_[i]);
    emitter_.store(results[i] != nullptr ? results[i] : sums[i].fold(), pointers[store],
                   kernel_.accesses[store].base.dtype, {});
  }
}

}  // namespace eddyflow::codegen
