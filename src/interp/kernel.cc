// Runs a fused kernel in blocks that fit the first-level cache: each term is one call of a
// precompiled vector function over a whole block.

#include "interp/steps.h"
#include "kernels/product.h"
#include "kernels/vector_kernels.h"
#include "plan/nest.h"

namespace eddyflow::interp {
namespace {

using ir::kMaxTerms;
using kernels::ceil_div;
using Axis = plan::NestAxis<int64_t>;
using Pointers = absl::InlinedVector<std::byte*, 6>;

// A block never splits a chunk of a reduction along the last axis.
constexpr int64_t kBlock = kReductionChunk;
// Rows this long are read where they are, and not gathered into larger blocks.
constexpr int64_t kLongRow = 128;
// Square blocks use up each cache line that a transpose touches.
constexpr int64_t kTransposedWidth = 32;
constexpr int64_t kCopiedBlock = 8 * kBlock;

/// Touched only as far as kernels need.
std::byte* thread_scratch() {
  struct alignas(64) Memory {
    std::array<std::byte, kMaxTerms * kBlock * sizeof(Word)> bytes;
  };
  thread_local const std::unique_ptr<Memory> memory(new Memory);
  return memory->bytes.data();
}

/// Evaluates a kernel's terms over rectangles of two of its axes.
class BlockEvaluator {
 public:
  BlockEvaluator(const plan::Kernel& kernel, const Axis& rows, const Axis& columns)
      : kernel_(kernel), rows_(rows), columns_(columns), terms_(kernel.terms.size()) {
    int widest = 1;
    for (const ir::Term& term : kernel.terms) widest = std::max(widest, size_of(term.fn.result));
    const int64_t block_bytes = ceil_div(std::min(kBlock, rows.size * columns.size) * widest, 64) * 64;
    std::byte* scratch = thread_scratch();
    for (size_t i = 0; i < terms_.size(); ++i) {
      terms_[i].scratch = scratch + kernel.scratch[i] * block_bytes;
      if (kernel.terms[i].load == ir::Term::kComputed)
        terms_[i].map = kernels::vector_kernels().map(kernel.terms[i].fn);
    }
  }

  kernels::Strided locate(const Pointers& origins, size_t access, int64_t row, int64_t column) const {
    const int64_t offset = row * rows_.strides[access] + column * columns_.strides[access];
    return {origins[access] + offset * size_of(kernel_.accesses[access].base.dtype), rows_.strides[access],
            columns_.strides[access]};
  }

  static bool is_contiguous(kernels::Strided part, int64_t height, int64_t width) {
    return (width == 1 || part.column_stride == 1) && (height == 1 || part.row_stride == width);
  }

  /// Computes every term, and stores the outputs that are not reduced.
  void evaluate(const Pointers& origins, int64_t row, int64_t column, int64_t height, int64_t width) {
    for (const ir::Output& output : kernel_.outputs) {
      const kernels::Strided out = locate(origins, kernel_.store_of(output), row, column);
      if (!output.reduction) terms_[output.term].target = is_contiguous(out, height, width) ? out.data : nullptr;
    }
    for (size_t i = 0; i < terms_.size(); ++i) {
      const ir::Term& term = kernel_.terms[i];
      State& state = terms_[i];
      const auto operand = [&](int index) { return terms_[term.operands[index]].values; };
      state.values = state.target != nullptr ? state.target : state.scratch;
      if (state.map != nullptr) {
        state.map(operand(0), operand(1), operand(2), state.values, height * width);
      } else if (term.gathers) {
        kernels::gather_elements(origins[term.load], operand(0), size_of(kernel_.terms[term.operands[0]].fn.result),
                                 state.values, height * width, size_of(term.fn.result));
      } else {
        gather(state, locate(origins, term.load, row, column), height, width, size_of(term.fn.result));
      }
    }
    for (const ir::Output& output : kernel_.outputs) {
      const kernels::Strided out = locate(origins, kernel_.store_of(output), row, column);
      if (output.reduction || values(output) == out.data) continue;
      kernels::strided_copy({values(output), width, 1}, out, height, width,
                            size_of(kernel_.terms[output.term].fn.result));
    }
  }

  /// What an output's term was in the last block, in row-major order.
  std::byte* values(const ir::Output& output) const { return terms_[output.term].values; }

 private:
  struct State {
    kernels::MapFunction map = nullptr;
    std::byte* scratch = nullptr;
    /// Where an output wants it, if it may be computed there.
    std::byte* target = nullptr;
    std::byte* values = nullptr;
    /// What the scratch block holds a copy of.
    std::tuple<std::byte*, int64_t, int64_t> gathered;
  };

  static void gather(State& state, kernels::Strided part, int64_t height, int64_t width, int element_size) {
    state.values = is_contiguous(part, height, width) ? part.data : state.scratch;
    const std::tuple wanted{part.data, height, width};
    if (state.values == part.data || state.gathered == wanted) return;
    kernels::strided_copy(part, {state.scratch, width, 1}, height, width, element_size);
    state.gathered = wanted;
  }

  const plan::Kernel& kernel_;
  const Axis& rows_;
  const Axis& columns_;
  absl::InlinedVector<State, 8> terms_;
};

/// Splits a kernel into tasks: every index of the outer axes, by strips of rows, by strips of columns.
class KernelRun {
 public:
  KernelRun(const plan::Kernel& kernel, const Frame& frame) : kernel_(kernel), nest_(kernel, Frame::Sizes{frame}) {
    for (const plan::Access& access : kernel.accesses) origins_.push_back(frame.data(access));
    columns_ = nest_.inner ? *nest_.inner : *nest_.reduced;
    if (reduces_rows()) {
      rows_ = *nest_.reduced;
    } else if (nest_.outer.empty()) {
      rows_ = {1, columns_.strides};
    } else {
      rows_ = std::move(nest_.outer.back());
      nest_.outer.pop_back();
    }
    width_ = std::clamp<int64_t>(columns_.size, 1, nest_.inner && transposes() ? kTransposedWidth : kBlock);
    height_ = width_ >= kLongRow && !rows_follow_on() ? 1 : kBlock / width_;
    // A plain copy needs no scratch block, and so may take many rows at once.
    if (kernel.is_copy() && width_ > kTransposedWidth) height_ = kCopiedBlock / width_;
    // A reduction over nothing still has one chunk, to store its identity.
    row_strips_ =
        reduces_rows() ? std::max<int64_t>(1, ceil_div(rows_.size, kReductionChunk)) : ceil_div(rows_.size, height_);
    column_strips_ = std::max<int64_t>(nest_.inner ? 0 : 1, ceil_div(columns_.size, width_));
    for (const Axis& axis : nest_.outer) outer_size_ *= axis.size;
  }

  int64_t run() const {
    const int64_t elements = outer_size_ * rows_.size * columns_.size;
    const int64_t work = elements * (elements < kernel_.uncached_elements ? kernel_.net_cost : kernel_.cost);
    kernels::parallel_for(outer_size_ * row_strips_ * column_strips_, work / kernels::kStreamingDiscount,
                          [&](int64_t begin, int64_t end) {
                            BlockEvaluator evaluator(kernel_, rows_, columns_);
                            Pointers origins;
                            int64_t outer = begin == 0 ? 0 : begin / column_strips_ / row_strips_;
                            int64_t row_strip = begin == 0 ? 0 : begin / column_strips_ % row_strips_;
                            int64_t column_strip = begin == 0 ? 0 : begin % column_strips_;
                            for (int64_t task = begin; task < end; ++task) {
                              if (task == begin || (row_strip == 0 && column_strip == 0)) origins = origins_at(outer++);
                              run_task(evaluator, origins, row_strip, column_strip);
                              if (++column_strip < column_strips_) continue;
                              column_strip = 0;
                              if (++row_strip == row_strips_) row_strip = 0;
                            }
                          });
    return elements * kernel_.cost;
  }

 private:
  bool reduces_rows() const { return nest_.reduced && nest_.inner; }
  DType dtype_of(const ir::Output& output) const { return kernel_.terms[output.term].fn.result; }

  bool transposes() const {
    for (size_t i = 0; i < kernel_.loads(); ++i) {
      if (rows_.strides[i] == 1 && std::abs(columns_.strides[i]) > 1 && rows_.size >= kTransposedWidth) return true;
    }
    return false;
  }

  bool rows_follow_on() const {
    return std::ranges::all_of(std::span(rows_.strides).first(kernel_.loads()),
                               [&](int64_t stride) { return stride == width_; });
  }

  Pointers origins_at(int64_t outer) const {
    Pointers origins = origins_;
    for (auto axis = nest_.outer.rbegin(); axis != nest_.outer.rend(); outer /= axis->size, ++axis) {
      for (size_t i = 0; i < origins.size(); ++i) {
        origins[i] += outer % axis->size * axis->strides[i] * size_of(kernel_.accesses[i].base.dtype);
      }
    }
    return origins;
  }

  void run_task(BlockEvaluator& evaluator, const Pointers& origins, int64_t row_strip, int64_t column_strip) const {
    const int64_t column = column_strip * width_;
    const int64_t width = std::min(width_, columns_.size - column);
    if (reduces_rows()) return reduce_rows(evaluator, origins, row_strip, column, width);

    const int64_t row = row_strip * height_;
    const int64_t height = std::min(height_, rows_.size - row);
    if (kernel_.is_copy()) {
      return kernels::strided_copy(evaluator.locate(origins, 0, row, column), evaluator.locate(origins, 1, row, column),
                                   height, width, size_of(dtype_of(kernel_.outputs[0])));
    }
    evaluator.evaluate(origins, row, column, height, width);
    for (const ir::Output& output : kernel_.outputs) {
      if (!output.reduction) continue;
      const Word identity = identity_of(*output.reduction, dtype_of(output));
      std::byte* out = evaluator.locate(origins, kernel_.store_of(output), row, column_strip).data;
      if (output.locates) {
        kernels::vector_kernels()
            .locate(*output.reduction, dtype_of(output))
            .along(evaluator.values(output), height, width, identity, reinterpret_cast<int32_t*>(out));
      } else {
        kernels::vector_kernels().reduce(*output.reduction, dtype_of(output))(evaluator.values(output), height, width,
                                                                              identity, out);
      }
    }
  }

  void reduce_rows(BlockEvaluator& evaluator, const Pointers& origins, int64_t chunk, int64_t column,
                   int64_t width) const {
    struct Running {
      const ir::Output& output;
      std::byte* out;
      kernels::MapFunction combine;
    };
    absl::InlinedVector<Running, 2> reductions;
    std::array<Word, kBlock> best;
    for (const ir::Output& output : kernel_.outputs) {
      if (!output.reduction) continue;
      const DType dtype = dtype_of(output);
      std::byte* out = evaluator.locate(origins, kernel_.store_of(output), chunk, column).data;
      reductions.push_back({output, out, kernels::vector_kernels().map({*output.reduction, dtype, dtype})});
      if (output.locates)
        std::memset(std::exchange(out, reinterpret_cast<std::byte*>(best.data())), 0, width * sizeof(int32_t));
      Word identity = identity_of(*output.reduction, dtype);
      kernels::strided_copy({reinterpret_cast<std::byte*>(&identity), 0, 0}, {out, 0, 1}, 1, width, size_of(dtype));
    }
    const int64_t end = std::min(rows_.size, (chunk + 1) * kReductionChunk);
    for (int64_t row = chunk * kReductionChunk; row < end; row += height_) {
      const int64_t height = std::min(height_, end - row);
      evaluator.evaluate(origins, row, column, height, width);
      for (const auto& [output, out, combine] : reductions) {
        const std::byte* values = evaluator.values(output);
        if (output.locates) {
          kernels::vector_kernels()
              .locate(*output.reduction, dtype_of(output))
              .across(values, static_cast<int32_t>(row % kReductionChunk), height, width, best.data(),
                      reinterpret_cast<int32_t*>(out));
          continue;
        }
        for (int64_t i = 0; i < height; ++i)
          combine(out, values + i * width * size_of(dtype_of(output)), nullptr, out, width);
      }
    }
  }

  const plan::Kernel& kernel_;
  plan::Nest<int64_t> nest_;
  Pointers origins_;
  Axis rows_;
  Axis columns_;
  int64_t height_ = 0;
  int64_t width_ = 0;
  int64_t row_strips_ = 0;
  int64_t column_strips_ = 0;
  int64_t outer_size_ = 1;
};

/// Whether an access runs through `dims` in row-major order.
bool is_flat(const plan::Access& access, const plan::Slots& dims, const Frame& frame) {
  if (access.layout == ir::Layout::kDense) return true;
  int64_t expected = 1;
  for (size_t axis = dims.size(); axis-- > 0; expected *= frame.integer(dims[axis])) {
    const int64_t stride = access.strides.empty() ? 0 : frame.integer(access.strides[axis]);
    if (stride != expected && frame.integer(dims[axis]) != 1) return false;
  }
  return true;
}

/// Runs a kernel that is one contiguous block, for which working out the loops would take longer
/// than running them. False if it is not one.
bool run_single_block(const plan::Kernel& kernel, const Frame& frame, int64_t count) {
  if (kernel.axis || kernel.outputs.size() > 1 || count > kBlock ||
      !is_flat(kernel.accesses.back(), kernel.dims, frame))
    return false;
  if (kernel.outputs[0].term + 1 != std::ssize(kernel.terms)) return false;
  std::array<std::byte*, kMaxTerms> values;
  std::byte* const out = frame.data(kernel.accesses.back());
  std::byte* const scratch = kernel.terms.size() > 1 ? thread_scratch() : nullptr;
  const int64_t block_bytes = ceil_div(count, 8) * 64;
  for (size_t i = 0; i < kernel.terms.size(); ++i) {
    const ir::Term& term = kernel.terms[i];
    values[i] = i + 1 == kernel.terms.size() ? out : scratch + kernel.scratch[i] * block_bytes;
    if (term.load == ir::Term::kComputed) {
      kernels::vector_kernels().map(term.fn)(values[term.operands[0]], values[term.operands[1]],
                                             values[term.operands[2]], values[i], count);
      continue;
    }
    const plan::Access& load = kernel.accesses[term.load];
    const bool uniform = load.layout == ir::Layout::kUniform;
    if (term.gathers) {
      kernels::gather_elements(frame.data(load), values[term.operands[0]],
                               size_of(kernel.terms[term.operands[0]].fn.result), values[i], count,
                               size_of(term.fn.result));
      continue;
    }
    if (!uniform && !is_flat(load, kernel.dims, frame)) return false;
    if (uniform || values[i] == out) {
      kernels::strided_copy({frame.data(load), 0, uniform ? 0 : 1}, {values[i], 0, 1}, 1, count,
                            size_of(term.fn.result));
    } else {
      values[i] = frame.data(load);
    }
  }
  return true;
}

}  // namespace

int64_t run_kernel(const plan::Kernel& kernel, const Frame& frame) {
  int64_t count = 1;
  for (const plan::Slot dim : kernel.dims) count *= frame.integer(dim);
  return run_single_block(kernel, frame, count) ? count * kernel.cost : KernelRun(kernel, frame).run();
}

int64_t run_product(const plan::Product& product, const Frame& frame) {
  const Frame::Sizes sizes{frame};
  const auto a = plan::strides_of<int64_t>(product.a, {product.batch, product.rows, product.depth}, sizes);
  const auto b = plan::strides_of<int64_t>(product.b, {product.batch, product.depth, product.columns}, sizes);
  const kernels::Product job{product.out.dtype,
                             sizes(product.batch),
                             sizes(product.rows),
                             sizes(product.depth),
                             sizes(product.columns),
                             {frame.data(product.a), a[1], a[2]},
                             {frame.data(product.b), b[1], b[2]},
                             a[0],
                             b[0],
                             frame.data(product.out),
                             product.resume,
                             product.panel_width};
  kernels::multiply(job);
  return kernels::product_work(job.batch, job.rows, job.depth, job.columns);
}

}  // namespace eddyflow::interp
