#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Access;
using ir::Instr;
using ir::Kernel;
using ir::Layout;
using ir::Op;
using ir::Value;

// Smaller tensors meet in registers anyway.
constexpr int64_t kMinElements = 65;
// More would run out of registers for their addresses, and of ways in the first-level cache.
constexpr int64_t kMaxStreams = 16;
constexpr int64_t kMaxReductions = 4;
// How many instructions back a partner may be, and how many are tried.
constexpr int64_t kReach = 48;
constexpr int kTries = 4;
constexpr int64_t kLanes = 8;

bool same_number(const Value* a, const Value* b) { return a == b || (a->known() && a->known() == b->known()); }

bool same_numbers(const ir::Values& a, const ir::Values& b) { return std::ranges::equal(a, b, same_number); }

bool same_access(const Access& a, const Access& b) {
  return a.base == b.base && a.layout == b.layout && (a.layout == Layout::kDense || same_number(a.offset, b.offset)) &&
         same_numbers(a.strides, b.strides);
}

template <class Test>
int64_t count_accesses(const Kernel& kernel, Test test) {
  return std::ranges::count_if(kernel.loads, test) + std::ranges::count_if(kernel.stores, test);
}

/// Whether it does the same under any shape of its size.
bool is_flat(const Kernel& kernel) {
  return !kernel.axis && count_accesses(kernel, [](const Access& a) { return a.layout == Layout::kStrided; }) == 0;
}

std::optional<int64_t> size_of(const Kernel& kernel) { return ir::Type{.dims = kernel.dims}.static_size(); }

/// Whether its rows are contiguous, and fill their vectors about as well as a flat loop does.
bool fills_vectors(const Kernel& kernel) {
  const int64_t length = kernel.dims.empty() ? 1 : kernel.dims.back()->known().value_or(kLanes);
  const auto jumps = [](const Access& access) {
    const int64_t stride = access.strides.empty() ? 1 : access.strides.back()->known().value_or(2);
    return stride != 0 && stride != 1;
  };
  return is_flat(kernel) || ((length % kLanes == 0 || length > 4 * kLanes) && count_accesses(kernel, jumps) == 0);
}

/// Whether two stores over `dims` surely touch no element in common, as the parts of a concat do not.
bool are_apart(const Access& a, const Access& b, const ir::Values& dims) {
  if (a.layout != Layout::kStrided || !same_numbers(a.strides, b.strides) || !a.offset->known() || !b.offset->known())
    return false;
  const int64_t distance = std::abs(*a.offset->known() - *b.offset->known());
  // Both are the same pattern. The second must fit in the gap after some inner part of the first.
  int64_t span = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    const auto size = dims[axis]->known();
    const int64_t stride = a.strides[axis]->known().value_or(0);
    if (size == 1) continue;
    if (stride < span) return false;
    if (distance < span) return false;
    if (distance + span <= stride) {
      const auto nests = [&](const Value* outer) { return outer->known() && *outer->known() % stride == 0; };
      return std::ranges::all_of(std::span(a.strides).first(axis), nests);
    }
    if (!size) return false;
    span += (*size - 1) * stride;
  }
  return distance >= span;
}

/// The output of `first` that has just the elements that this load reads, or null.
const ir::Output* source_of(const Access& load, const Kernel& first) {
  for (size_t i = 0; load.layout != Layout::kUniform && i < first.stores.size(); ++i) {
    if (!first.outputs[i].reduction && same_access(first.stores[i], load)) return &first.outputs[i];
  }
  return nullptr;
}

/// Whether one loop nest serves both, and is no worse for either.
bool loops_agree(const Kernel& first, const Kernel& second) {
  if (size_of(second).value_or(kMinElements) < kMinElements) return false;
  // A plain copy is the library's job.
  if (first.terms.size() + second.terms.size() == 2 && !first.axis && !second.axis) return false;
  if (first.axis && second.axis && first.axis != second.axis) return false;
  const bool alike = first.axis && second.axis;
  if (!alike && !(fills_vectors(first) && fills_vectors(second))) return false;
  if (same_numbers(first.dims, second.dims)) return true;
  const auto reads_all = [&](const Access& load) { return load.layout == Layout::kDense && source_of(load, first); };
  return (is_flat(first) || is_flat(second)) &&
         ((size_of(first) && size_of(first) == size_of(second)) || std::ranges::any_of(second.loads, reads_all));
}

bool within_limits(const Kernel& first, const Kernel& second) {
  const auto both = [&](auto count) { return count(first) + count(second); };
  const auto is_new = [&](const Access& load) {
    return load.layout != Layout::kUniform && source_of(load, first) == nullptr &&
           std::ranges::none_of(first.loads, [&](const Access& other) { return same_access(load, other); });
  };
  const int64_t streams = count_accesses(first, [](const Access& a) { return a.layout != Layout::kUniform; }) +
                          std::ranges::count_if(second.loads, is_new) + std::ssize(second.stores);
  const auto reduces = [](const ir::Output& output) { return output.reduction.has_value(); };
  return streams <= kMaxStreams && both([](const Kernel& k) { return std::ssize(k.terms); }) <= ir::kMaxTerms &&
         both([&](const Kernel& k) { return std::ranges::count_if(k.outputs, reduces); }) <= kMaxReductions &&
         both([](const Kernel& k) { return std::ranges::count_if(k.outputs, &ir::Output::locates); }) <= 1;
}

/// Appends the terms and outputs of `second` to `first`.
void absorb(Kernel& first, const Kernel& second) {
  if (is_flat(first)) first.dims = second.dims;
  std::vector<int> renamed;
  for (ir::Term term : second.terms) {
    for (size_t i = 0; i < term.inputs().size(); ++i) term.operands[i] = renamed[term.operands[i]];
    if (term.load != ir::Term::kComputed) {
      const Access& load = second.loads[term.load];
      const auto equal = std::ranges::find_if(first.terms, [&](const ir::Term& other) {
        return !term.gathers && other.inputs().empty() && same_access(first.loads[other.load], load);
      });
      if (const ir::Output* source = source_of(load, first); source != nullptr || equal != first.terms.end()) {
        renamed.push_back(source != nullptr ? source->term : static_cast<int>(equal - first.terms.begin()));
        continue;
      }
      term.load = static_cast<int>(first.loads.size());
      first.loads.push_back(load);
    }
    renamed.push_back(static_cast<int>(first.terms.size()));
    first.terms.push_back(term);
  }
  for (const ir::Output& output : second.outputs) first.outputs.emplace_back(output).term = renamed[output.term];
  first.stores.insert(first.stores.end(), second.stores.begin(), second.stores.end());
  if (second.axis) first.axis = second.axis;
}

class Merger {
 public:
  explicit Merger(const ir::Program& program) : uses_(count_uses(program)) {}

  void run(ir::Region& region) {
    std::vector<Instr*> done;
    for (Instr* instr : region.instrs) {
      for (ir::Region& inner : instr->regions) run(inner);
      auto position = std::ssize(done);
      done.push_back(instr);
      const int64_t farthest = std::max<int64_t>(0, position - kReach);
      for (int64_t i = position - 1, tries = 0; instr->op == Op::kKernel && i >= farthest && tries < kTries; --i) {
        if (!done[i]->regions.empty() || done[i]->effect == ir::Effect::kWrites) break;
        if (done[i]->op != Op::kKernel || !loops_agree(*done[i]->kernel, *instr->kernel)) continue;
        const std::span between(done.begin() + i, done.begin() + position + 1);
        if (!within_limits(*done[i]->kernel, *instr->kernel) || !go_in_step(*done[i], *instr) ||
            !bring_together(between)) {
          ++tries;
          continue;
        }
        position = std::ranges::find(between, instr) - between.begin() + i - 1;
        merge(*done[position], *instr);
        done.erase(done.begin() + position);
      }
    }
    region.instrs = std::move(done);
  }

 private:
  /// Whether `second` needs of `first` only the element that it has just computed.
  bool go_in_step(const Instr& first, const Instr& second) const {
    for (const Access& load : second.kernel->loads) {
      if (load.base->def == &first && source_of(load, *first.kernel) == nullptr) return false;
      if (std::ranges::count(first.operands, load.base) > 0) return false;
    }
    for (size_t i = 0; i < second.operands.size(); ++i) {
      const Value* base = second.operands[i];
      if (base->def != &first) continue;
      if (uses_[base->id] > 1 ||
          std::ranges::find(first.results, base) - first.results.begin() >= std::ssize(first.operands))
        return false;
      for (const Access& earlier : first.kernel->stores) {
        for (const Access& later : second.kernel->stores) {
          if (earlier.base == base && later.base == second.results[i] &&
              !are_apart(earlier, later, second.kernel->dims))
            return false;
        }
      }
    }
    return true;
  }

  /// Moves the first down to just before the last, and whatever else depends on it to after that.
  static bool bring_together(std::span<Instr*> instrs) {
    const Instr* first = instrs.front();
    const Instr* last = instrs.back();
    const auto moved = ir::dependents(instrs.first(instrs.size() - 1));
    bool possible = true;
    absl::flat_hash_set<const Value*> read_later;
    for (const Instr* instr : instrs) {
      if (moved.contains(instr)) {
        possible &= instr->effect == ir::Effect::kNone;
        for_each_use(*instr, [&](const Value* value) { read_later.insert(value); });
      } else {
        for_each_overwritten(*instr, [&](const Value* value) { possible &= !read_later.contains(value); });
      }
    }
    for_each_needed(*last, [&](const Value* value) { possible &= value->def == first || !moved.contains(value->def); });
    const auto rank = [&](const Instr* instr) {
      return instr == first ? 1 : instr == last ? 2 : moved.contains(instr) ? 3 : 0;
    };
    if (possible) std::ranges::stable_sort(instrs, {}, rank);
    return possible;
  }

  static void merge(Instr& first, Instr& second) {
    absorb(*first.kernel, *second.kernel);
    second.kernel = std::move(first.kernel);
    for (size_t i = 0; i < first.results.size(); ++i) {
      Value* result = first.results[i];
      result->def = &second;
      if (auto* const updated = std::ranges::find(second.operands, result); updated != second.operands.end()) {
        *updated = first.operands[i];
        for (Access& store : second.kernel->stores) {
          if (store.base == result) store.base = second.results[updated - second.operands.begin()];
        }
        continue;
      }
      second.results.insert(second.results.begin() + second.operands.size(), result);
      if (i < first.operands.size()) second.operands.push_back(first.operands[i]);
    }
  }

  std::vector<int> uses_;
};

}  // namespace

void merge_kernels(ir::Program& program) { Merger(program).run(program.body); }

}  // namespace eddyflow::passes
