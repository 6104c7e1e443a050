#pragma once

// The program: primitives in SSA form, with regions and value semantics. Every rank is known, and
// every dimension is itself a scalar value, so no tier ever works out a shape.

#include <absl/functional/function_ref.h>

#include <deque>
#include <memory>
#include <optional>

#include "tensor/call.h"
#include "tensor/fn.h"

namespace eddyflow::ir {

struct Instr;
struct Value;
using Values = absl::InlinedVector<Value*, 4>;

struct Type {
  DType dtype = float32;
  /// A box holds a handle, strings, or a tensor of unknown rank. Only runtime calls open it.
  bool boxed = false;
  /// int64 scalars. In a type that describes a value yet to be made, null asks for a fresh one.
  Values dims;
  /// What a handle holds. An empty TensorArray has no `element` yet.
  DType element_dtype = float32;
  std::optional<Shape> element;

  static Type box(DType dtype) { return {.dtype = dtype, .boxed = true}; }
  static Type handle(DType kind, DType element_dtype, std::optional<Shape> element) {
    return {kind, true, {}, element_dtype, std::move(element)};
  }
  /// The stack for boxes, which like any value is the same however often it is made.
  static Type stack() { return handle(DType::kVariant, DType::kVariant, std::nullopt); }
  bool is_stack() const { return *this == stack(); }
  int rank() const { return static_cast<int>(dims.size()); }
  bool is_scalar() const { return !boxed && dims.empty(); }
  /// The number of elements, if it is fixed.
  std::optional<int64_t> static_size() const;
  Shape shape() const;
  bool operator==(const Type&) const = default;
};

/// A type that both fit, with null for each dimension on which they differ.
Type join(const Type& a, const Type& b);

/// What a loop's parameter, and so its result, is for.
enum class Role : uint8_t {
  kState,
  kCounter,    // how many iterations have run
  kStack,      // values that each iteration adds for a backward loop; it starts empty
  kCountdown,  // how many of a forward loop's iterations this one has yet to go back through
  kOutput,     // a new tensor that nothing reads before the loop ends, and of which no part is written twice
  kLimit,      // where the counter of an independent loop stops
};

struct Value {
  int id = 0;
  Type type;
  /// Null for a constant.
  Instr* def = nullptr;
  /// The position among the results, or the parameters, of a branch or loop.
  int index = 0;
  /// How many regions enclose the definition.
  int depth = 0;
  /// An int64 scalar that is never negative.
  bool is_size = false;
  Role role = Role::kState;
  /// A scalar constant is `word`, and any other is `array`.
  Word word = 0;
  Array array;

  bool is_constant() const { return def == nullptr; }
  /// The value of an integer or boolean scalar constant.
  std::optional<int64_t> known() const;
};

enum class Op : uint8_t {
  kMap,      // fn(operands), all of one shape
  kView,     // (base, offset, strides...): a strided copy of the base's elements
  kReshape,  // (x): the same elements under other dimensions
  kEmpty,    // (): elements yet to be written, or an empty box
  kResize,   // (x): x's leading elements, and any more yet to be written
  kUpdate,   // (base, x, offset, strides...): the base, with x written over a strided part
  kGather,   // (base, positions): the base's elements at row-major positions
  kReduce,   // (x): fn over each chunk of `axis`
  kLocate,   // (x): where in each chunk of `axis` the first greatest or least is, by fn. A NaN never is.
  kProduct,  // (a[batch, m, k], b[batch, k, n], perhaps the sums to go on from)
  kKernel,   // fused maps, views, updates and reductions; (the bases of its first results, which it updates)
  kCheck,    // (condition, details...): raises `text` unless the condition holds
  kCall,     // a routine of the runtime
  kIf,       // (condition); regions: then, else
  kLoop,     // (initial values...); regions: test, body
};

enum class Effect : uint8_t {
  kNone,
  kOrdered,  // runs even if unused, and in its place
  kWrites,   // the same, and may change a variable
};

enum class Layout : uint8_t {
  kDense,    // the whole base, in order
  kUniform,  // one element at `offset`
  kStrided,
};

/// How a kernel's indices address a tensor. The plan has the same with its own places and scalars.
template <class Tensor, class Scalar>
struct BasicAccess {
  Tensor base{};
  Layout layout = Layout::kDense;
  Scalar offset{};
  absl::InlinedVector<Scalar, 4> strides;
};
using Access = BasicAccess<Value*, Value*>;

/// One step of a kernel: a load, or a primitive on earlier terms.
struct Term {
  static constexpr int kComputed = -1;
  int load = kComputed;
  /// A load at the positions that its operand gives.
  bool gathers = false;
  TypedFn fn{};
  std::array<int, 3> operands{};

  std::span<const int> inputs() const {
    return std::span(operands).first(load == kComputed ? arity(fn.fn) : gathers ? 1 : 0);
  }
};

/// About how many simple operations they take for one element.
int cost_of(std::span<const Term> terms);

/// These bound the time to compile a kernel, and the interpreter's scratch memory.
inline constexpr int kMaxFusedMaps = 32;
inline constexpr int kMaxTerms = 3 * kMaxFusedMaps + 1;

/// A term that a kernel stores, or reduces and then stores.
struct Output {
  int term = 0;
  std::optional<Fn> reduction;
  /// Whether the reduction is that of a kLocate. A kernel has at most one such.
  bool locates = false;
};

/// A loop nest over `dims`.
struct Kernel {
  Values dims;
  std::vector<Access> loads;
  std::vector<Term> terms;
  std::vector<Output> outputs;
  /// One for each output. Their bases are the instruction's results, and no two overlap.
  std::vector<Access> stores;
  /// The axis of every reduction.
  std::optional<int> axis;
};

struct Region {
  std::vector<Instr*> instrs;
  Values yields;
};

struct Instr {
  Op op = Op::kMap;
  Fn fn = Fn::kAdd;
  Effect effect = Effect::kNone;
  /// A view that may leave out elements of its base.
  bool narrows = false;
  /// A cast of a size that is known to fit.
  bool lossless = false;
  /// A product of one matrix whose `b` is [panels, k, width]: its columns, cut into panels.
  bool packed = false;
  /// An update that is one part of a concat along `axis`.
  bool joins = false;
  /// A branch whose second arm is not worth compiling.
  bool rare_else = false;
  /// A loop whose gradient should recompute, even if its stacks would fit.
  bool spares_memory = false;
  /// A loop that carries only a counter, a limit and outputs.
  bool independent = false;
  /// A loop that may run at the same time as the next instruction, another loop.
  bool beside_next = false;
  int axis = 0;
  Values operands;
  Values results;
  /// The carried values, seen by both regions of a loop.
  Values params;
  std::vector<Region> regions;
  /// After fusion, a product keeps its two operands here as loads.
  std::unique_ptr<Kernel> kernel;
  /// A check's message, with `{}` for each detail, or a call's name.
  std::string text;
  ErrorCode code = ErrorCode::kInvalidArgument;
  Routine routine;
  std::shared_ptr<const Site> site;

  Value* result() const { return results.front(); }
};

struct Program {
  Region body;
  std::deque<Value> values;
  std::deque<Instr> instrs;

  Value* new_value(Type type, Instr* def) {
    return &values.emplace_back(Value{.id = static_cast<int>(values.size()), .type = std::move(type), .def = def});
  }
};

/// Visits the values that `instr` itself reads. Dimensions, and its regions, are left out.
void for_each_use(const Instr& instr, absl::FunctionRef<void(Value*)> visit);
/// Visits every instruction in order, each before those of its regions.
void for_each_instr(const Region& region, absl::FunctionRef<void(Instr&)> visit);
/// The same, but for the instructions of rare arms.
void for_each_common_instr(const Region& region, absl::FunctionRef<void(const Instr&)> visit);

std::string to_string(const Program& program);
/// Raises an internal error unless the program is well formed.
void verify(const Program& program);

}  // namespace eddyflow::ir
