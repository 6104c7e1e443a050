#include "plan/scratch.h"

#include <map>

namespace eddyflow::plan {
namespace {

using ir::Instr;
using ir::Op;
using ir::Value;

constexpr int64_t kMaxScratchBytes = int64_t{64} << 10;

/// Zero unless the size suits.
Slot scratch_words(const ir::Type& type) {
  const int64_t bytes = std::min(type.static_size().value_or(0), kMaxScratchBytes + 1) * size_of(type.dtype);
  constexpr int64_t kLineBytes = kWordsPerLine * sizeof(Word);
  if (bytes <= kMaxInlineBytes || bytes > kMaxScratchBytes) return 0;
  return static_cast<Slot>((bytes + kLineBytes - 1) / kLineBytes * kWordsPerLine);
}

/// From the step that makes a value to the last that may read it.
struct Life {
  const Value* value;
  Slot words;
  int begin;
  int end;
};

class Lives {
 public:
  explicit Lives(const ir::Program& program) { visit(program.body); }

  /// In the order that they begin. One that is no scratch after all has no words.
  std::vector<Life> all;

 private:
  struct OpenLoop {
    int begin;
    std::vector<size_t> read_inside;
  };

  void use(const Value* value, bool only_reads) {
    const auto found = indices_.find(value);
    if (found == indices_.end()) return;
    Life& life = all[found->second];
    if (!only_reads) life.words = 0;
    life.end = now_;
    const auto later = std::ranges::find_if(loops_, [&](const OpenLoop& loop) { return loop.begin > life.begin; });
    if (later != loops_.end()) later->read_inside.push_back(found->second);
  }

  void visit(const ir::Region& region) {
    for (const Instr* instr : region.instrs) {
      ++now_;
      for (const Value* operand : instr->operands) use(operand, instr->op == Op::kView);
      if (instr->kernel) {
        for (const ir::Access& load : instr->kernel->loads) use(load.base, /*only_reads=*/true);
      }
      for (size_t i = instr->operands.size(); instr->kernel && i < instr->results.size(); ++i) {
        indices_[instr->results[i]] = all.size();
        all.push_back({instr->results[i], scratch_words(instr->results[i]->type), now_, now_});
      }
      if (instr->op == Op::kLoop) loops_.push_back({now_, {}});
      for (const ir::Region& inner : instr->regions) visit(inner);
      if (instr->op != Op::kLoop) continue;
      for (const size_t index : loops_.back().read_inside) all[index].end = now_;
      loops_.pop_back();
    }
    for (const Value* value : region.yields) use(value, /*only_reads=*/false);
  }

  int now_ = 0;
  absl::flat_hash_map<const Value*, size_t> indices_;
  std::vector<OpenLoop> loops_;
};

}  // namespace

Scratch find_scratch(const ir::Program& program) {
  Scratch scratch;
  const Lives lives(program);
  std::multimap<int, const Life*> by_end;
  absl::flat_hash_map<Slot, std::vector<Slot>> free_by_size;
  for (const Life& life : lives.all) {
    if (life.words == 0) continue;
    for (; !by_end.empty() && by_end.begin()->first < life.begin; by_end.erase(by_end.begin())) {
      const Life& over = *by_end.begin()->second;
      free_by_size[over.words].push_back(scratch.offsets[over.value]);
    }
    std::vector<Slot>& free = free_by_size[life.words];
    if (free.empty()) free.push_back(std::exchange(scratch.size, scratch.size + life.words));
    scratch.offsets[life.value] = free.back();
    free.pop_back();
    by_end.emplace(life.end, &life);
  }
  return scratch;
}

}  // namespace eddyflow::plan
