#pragma once

// The plan: a program with a place for every value, and every allocation, move and release spelled
// out. Both tiers execute it over the same frame of machine words, so a loop can change tier
// between two iterations.

#include <variant>

#include "ir/program.h"

namespace eddyflow::plan {

/// The index of a word in the frame.
using Slot = int32_t;
using Slots = absl::InlinedVector<Slot, 4>;
inline constexpr Slot kNoSlot = -1;

/// Tensors of a fixed size up to this live in the frame itself, and in registers once compiled.
inline constexpr int64_t kMaxInlineBytes = 256;

struct Place {
  enum class Kind : uint8_t {
    kInline,  // the elements start at `slot`
    kBuffer,  // `slot` holds a Buffer*, or null while the value is dead
    kBox,     // `slot` holds an Object*, or null
  };
  Slot slot = kNoSlot;
  Kind kind = Kind::kInline;
  DType dtype = float32;
  int32_t inline_bytes = 0;
  Slots dims;

  bool is_inline() const { return kind == Kind::kInline; }
};

using Access = ir::BasicAccess<Place, Slot>;

struct Step;
using Block = std::vector<Step>;

struct Compute {
  ScalarFunction function;
  TypedFn fn;
  Slot result;
  std::array<Slot, 3> operands;
};

struct Load {
  Place base;
  Slot offset;
  Slot result;
};

/// Gives `place` a buffer: that of `donor`, which is about to die, if nobody else holds it.
struct Allocate {
  Place place;
  Slot donor = kNoSlot;
};

/// Makes a buffer safe to write and large enough, keeping as many elements as `kept_dims` span.
struct Reserve {
  Place place;
  Slots kept_dims;
  /// The most bytes that it has grown a buffer to, in any run. The next gets there in fewer steps.
  std::shared_ptr<std::atomic<int64_t>> reached = std::make_shared<std::atomic<int64_t>>(0);
};

/// Gives a value a second place. With `last`, it leaves the first.
struct Move {
  Place from;
  Place to;
  bool last;
};

struct Release {
  Slot slot;
};

struct Kernel {
  Slots dims;
  /// The loads, then a store for each output.
  std::vector<Access> accesses;
  std::vector<ir::Term> terms;
  std::vector<ir::Output> outputs;
  std::optional<int> axis;
  /// For each term, the interpreter's scratch block. Terms that are never live together share one.
  std::vector<int> scratch;
  /// About how many simple operations one element costs.
  int cost;
  /// The same, less what it costs to bring its operands from another core's cache.
  int net_cost;
  /// From this many elements on, the tensors fit no core's own cache, so sharing them costs nothing.
  int64_t uncached_elements;

  size_t loads() const { return accesses.size() - outputs.size(); }
  std::span<const Access> stores() const { return std::span(accesses).last(outputs.size()); }
  /// The access that stores one of the outputs.
  size_t store_of(const ir::Output& output) const { return loads() + (&output - outputs.data()); }
  bool is_copy() const { return terms.size() == 1 && outputs.size() == 1 && !axis; }
};

struct Product {
  Slot batch, rows, depth, columns;
  Access a, b;
  Place out;
  /// Whether each sum goes on from what `out` holds.
  bool resume;
  /// Unless 0, `b` is packed in panels of this many columns.
  int64_t panel_width;
};

struct Check {
  Slot condition;
  Slots details;
  ErrorCode code;
  std::string message;
};

struct RuntimeCall {
  struct Operand {
    Place place;
    bool last;
  };
  struct Result {
    Place place;
    /// One bit for each dimension that the call sets. It must match the others.
    uint32_t fresh_dims;
  };
  Routine routine;
  std::vector<Operand> operands;
  std::vector<Result> results;
};

struct If {
  Slot condition;
  std::array<Block, 2> arms;
  /// The second arm is not worth compiling, though a loop in it may be.
  bool rare_else;
};

struct Loop {
  /// Counts the plan's loops from 0.
  int id;
  Block test;
  Slot condition;
  Block body;
  std::vector<Place> carried;

  /// What compiled code needs to take each element through many iterations at once.
  struct Interchange {
    /// Makes the carried tensors safe to write.
    Block prepare;
    /// A word for the number of iterations.
    Slot count;
    /// Whether every iteration does the same to an element, so that one that has settled may stop.
    bool repeats;
  };
  /// Only if the elements are independent.
  std::optional<Interchange> interchange;

  /// What else a frame must hold to run the loop on another thread. Only in a Fork, or with `range`.
  std::vector<Place> captures;
  /// The carried values that bound the iterations, if those are independent.
  struct Range {
    Slot counter, limit;
    /// How long an iteration took of late, in nanoseconds.
    std::shared_ptr<std::atomic<int64_t>> time = std::make_shared<std::atomic<int64_t>>(1'000'000);
  };
  std::optional<Range> range;
};

/// Loops that may run at the same time.
struct Fork {
  Block loops;
  /// How long the shortest took of late, in nanoseconds.
  std::shared_ptr<std::atomic<int64_t>> time = std::make_shared<std::atomic<int64_t>>(1'000'000);
};

struct Step {
  std::variant<Compute, Load, Allocate, Reserve, Move, Release, Kernel, Product, Check, RuntimeCall, If, Loop, Fork>
      action;
  std::shared_ptr<const Site> site;
};

/// A frame starts with the constants, then the references that it owns, then the inline values,
/// then the scratch tensors, which are inline too but never go into registers.
struct Plan {
  Block body;
  std::vector<Word> constants;
  std::vector<Ref<Object>> constant_objects;
  Slot references_end = 0;
  Slot scratch_begin = 0;
  Slot scratch_end = 0;
  Slot frame_size = 0;
  int loops = 0;

  bool is_scratch(Slot slot) const { return slot >= scratch_begin && slot < scratch_end; }
  bool is_constant(Slot slot) const { return slot < std::ssize(constants); }
};

/// Plans a program that has been through the passes.
Plan make_plan(const ir::Program& program);

/// The steps of a block, with those of its branches and loops but for rare arms.
int64_t count_steps(const Block& block);

}  // namespace eddyflow::plan
