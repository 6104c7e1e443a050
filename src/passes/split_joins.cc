#include <absl/container/flat_hash_map.h>

#include <numeric>
#include <set>

#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Access;
using ir::Instr;
using ir::Layout;
using ir::Op;
using ir::Value;
using Numbers = absl::InlinedVector<int64_t, 4>;

// A smaller copy costs less than more kernels do, and each box is compiled by itself.
constexpr int64_t kMinElements = 4096;
constexpr size_t kMaxBoxes = 9;

/// An access whose numbers are all known.
struct Strides {
  Value* base;
  int64_t offset = 0;
  Numbers steps;

  int64_t at(const Numbers& position) const {
    return std::inner_product(steps.begin(), steps.end(), position.begin(), offset);
  }
};

std::optional<Numbers> known(const ir::Values& values) {
  Numbers numbers;
  for (const Value* value : values) {
    if (!value->known()) return std::nullopt;
    numbers.push_back(value->known().value_or(0));
  }
  return numbers;
}

Numbers row_major(const Numbers& dims) {
  Numbers steps(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), steps.rbegin(), int64_t{1}, std::multiplies());
  return steps;
}

std::optional<Strides> strides_of(const Access& access, const Numbers& dims) {
  if (access.layout == Layout::kDense) return Strides{access.base, 0, row_major(dims)};
  const auto steps = access.layout == Layout::kUniform ? Numbers(dims.size()) : known(access.strides);
  const auto offset = access.offset->known();
  return steps && offset ? std::optional(Strides{access.base, *offset, *steps}) : std::nullopt;
}

/// Where an access of these sizes starts in a tensor of shape `whole`, if it is a box of that.
std::optional<Numbers> corner_of(const Access& access, const Numbers& sizes, const Numbers& whole) {
  const auto strides = strides_of(access, sizes);
  if (!strides || sizes.size() != whole.size() || strides->offset < 0) return std::nullopt;
  const Numbers steps = row_major(whole);
  Numbers corner;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    corner.push_back(strides->offset / steps[axis] % whole[axis]);
    if ((sizes[axis] > 1 && strides->steps[axis] != steps[axis]) || corner[axis] + sizes[axis] > whole[axis])
      return std::nullopt;
  }
  return corner;
}

/// A box of a joined tensor, and where it was copied from.
struct Piece {
  Numbers corner;
  Numbers sizes;
  Strides source;

  bool holds(const Numbers& position) const {
    for (size_t axis = 0; axis < corner.size(); ++axis) {
      if (position[axis] < corner[axis] || position[axis] >= corner[axis] + sizes[axis]) return false;
    }
    return true;
  }
};

/// The pieces, the latest first, of a large tensor that plain copies have filled. Else none.
std::vector<Piece> pieces_of(const Value* joined) {
  const auto whole = known(joined->type.dims);
  if (!whole || joined->type.static_size() < kMinElements) return {};
  std::vector<Piece> pieces;
  const Instr* def = joined->def;
  for (; def != nullptr && def->op == Op::kKernel && def->operands.size() == 1; def = def->operands[0]->def) {
    const auto sizes = known(def->kernel->dims);
    if (!sizes || def->kernel->terms.size() > 1) return {};
    const auto corner = corner_of(def->kernel->stores[0], *sizes, *whole);
    const auto source = strides_of(def->kernel->loads[0], *sizes);
    if (!corner || !source) return {};
    pieces.push_back({*corner, *sizes, *source});
  }
  return def != nullptr && def->op == Op::kEmpty ? pieces : std::vector<Piece>();
}

class Splitter {
 public:
  explicit Splitter(ir::Program& program) : program_(program) {
    for_each_instr(program.body, [&](Instr& instr) {
      for_each_use(instr, [&](const Value* value) { note_reader(value, &instr); });
      for (const ir::Region& region : instr.regions) {
        for (const Value* value : region.yields) note_reader(value, nullptr);
      }
    });
  }

  void run(ir::Region& region) {
    std::vector<Instr*> instrs;
    // Whatever may be changed in place would be copied, if it were read later than it is now.
    size_t last_change = 0;
    absl::flat_hash_map<const Value*, size_t> begun;
    for (size_t i = 0; Instr * instr : region.instrs) {
      for (ir::Region& inner : instr->regions) run(inner);
      const bool continues =
          instr->op == Op::kKernel && instr->operands.size() == 1 && begun.contains(instr->operands[0]);
      if (instr->op == Op::kEmpty || continues) {
        const size_t start = continues ? begun[instr->operands[0]] : i;
        begun[instr->result()] = start;
      } else if (instr->op == Op::kKernel && instr->operands.empty()) {
        split(*instr, instrs, [&](const Value* value) { return begun.contains(value) && begun[value] >= last_change; });
      } else if (instr->op != Op::kMap && instr->op != Op::kView && instr->op != Op::kCheck) {
        last_change = i;
      }
      instrs.push_back(instr);
      ++i;
    }
    region.instrs = std::move(instrs);
  }

 private:
  /// One load of a kernel. If it reads a joined tensor, `corner` is where it starts in that.
  struct Read {
    Strides plain;
    std::vector<Piece> pieces;
    Numbers corner;
  };

  void note_reader(const Value* value, const Instr* reader) {
    const auto [entry, is_new] = readers_.try_emplace(value, reader);
    if (entry->second != reader) entry->second = nullptr;
  }

  ir::Values constants(const Numbers& numbers) {
    ir::Values values;
    for (const int64_t number : numbers) {
      Value*& value = constants_[number];
      if (value == nullptr) (value = program_.new_value({.dtype = int64}, nullptr))->word = to_word(number);
      values.push_back(value);
    }
    return values;
  }

  Access access(const Strides& strides, const Numbers& position) {
    const bool moves = std::ranges::any_of(strides.steps, [](int64_t step) { return step != 0; });
    return {strides.base, moves ? Layout::kStrided : Layout::kUniform, constants({strides.at(position)})[0],
            moves ? constants(strides.steps) : ir::Values()};
  }

  Access access(const Read& read, Numbers position) {
    if (read.pieces.empty()) return access(read.plain, position);
    std::ranges::transform(position, read.corner, position.begin(), std::plus());
    const auto piece = std::ranges::find_if(read.pieces, [&](const Piece& each) { return each.holds(position); });
    ensure(piece != read.pieces.end(), "every element of a tensor is written");
    std::ranges::transform(position, piece->corner, position.begin(), std::minus());
    return access(piece->source, position);
  }

  /// Appends to `before` a kernel for each box but the last, which `instr` itself becomes.
  void split(Instr& instr, std::vector<Instr*>& before, absl::FunctionRef<bool(const Value*)> is_fresh) {
    const auto dims = known(instr.kernel->dims);
    if (!dims || instr.kernel->axis || instr.result()->type.static_size() < kMinElements) return;
    if (std::ranges::any_of(instr.kernel->terms, &ir::Term::gathers)) return;
    std::vector<Read> reads;
    std::vector<std::set<int64_t>> cuts;
    for (const int64_t size : *dims) cuts.push_back({0, size});
    for (const Access& load : instr.kernel->loads) {
      const auto strides = strides_of(load, *dims);
      if (!strides) return;
      Read& read = reads.emplace_back(Read{*strides});
      const auto whole =
          readers_[load.base] == &instr && is_fresh(load.base) ? known(load.base->type.dims) : std::nullopt;
      const auto corner =
          whole && load.base->type.static_size() >= kMinElements ? corner_of(load, *dims, *whole) : std::nullopt;
      if (corner) read = {*strides, pieces_of(load.base), *corner};
      for (const Piece& piece : read.pieces) {
        for (size_t axis = 0; axis < dims->size(); ++axis) {
          for (const int64_t edge : {piece.corner[axis], piece.corner[axis] + piece.sizes[axis]})
            cuts[axis].insert(std::clamp<int64_t>(edge - read.corner[axis], 0, (*dims)[axis]));
        }
      }
    }
    const std::vector<Piece> boxes = boxes_between(cuts);
    if (boxes.size() < 2) return;

    const ir::Kernel whole = std::move(*instr.kernel);
    Instr* last = &program_.instrs.emplace_back(Instr{.op = Op::kEmpty, .site = instr.site});
    for (const Piece& box : boxes) {
      last->results = {program_.new_value(instr.result()->type, last)};
      before.push_back(last);
      last =
          &box == &boxes.back() ? &instr : &program_.instrs.emplace_back(Instr{.op = Op::kKernel, .site = instr.site});
      last->operands = before.back()->results;
      last->kernel = std::make_unique<ir::Kernel>(ir::Kernel{constants(box.sizes), {}, whole.terms, whole.outputs});
      for (const Read& read : reads) last->kernel->loads.push_back(access(read, box.corner));
      last->kernel->stores = {access(Strides{nullptr, 0, row_major(*dims)}, box.corner)};
    }
    for (Instr* made = &instr; made->op == Op::kKernel; made = made->operands[0]->def)
      made->kernel->stores[0].base = made->result();
  }

  /// None if they are too many.
  static std::vector<Piece> boxes_between(const std::vector<std::set<int64_t>>& cuts) {
    std::vector<Piece> boxes(1);
    for (const std::set<int64_t>& edges : cuts) {
      std::vector<Piece> longer;
      for (const Piece& box : boxes) {
        for (auto edge = edges.begin(); std::next(edge) != edges.end(); ++edge) {
          longer.emplace_back(box).corner.push_back(*edge);
          longer.back().sizes.push_back(*std::next(edge) - *edge);
        }
      }
      if (longer.size() > kMaxBoxes) return {};
      boxes = std::move(longer);
    }
    return boxes;
  }

  ir::Program& program_;
  /// The one instruction that reads a value, or null if there are more.
  absl::flat_hash_map<const Value*, const Instr*> readers_;
  absl::flat_hash_map<int64_t, Value*> constants_;
};

}  // namespace

void split_joins(ir::Program& program) { Splitter(program).run(program.body); }

}  // namespace eddyflow::passes
