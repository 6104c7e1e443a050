#pragma once

#include <eddyflow/tensor.h>

#include <functional>

#include "graph/attrs.h"

namespace eddyflow::autodiff {
class Backprop;
}
namespace eddyflow::lower {
class Lowering;
}

namespace eddyflow::graph {

struct Node;

/// What an input must be, which is also what a number or a list given for it turns into.
enum class Role : uint8_t {
  kSame,   // all such inputs have one dtype, which is also that of a variable or TensorArray input
  kIndex,  // int32 or int64
  kBool,
  kAny,
  kVariable,  // a variable itself, and not its value
  kList,      // a TensorArray
};

struct InputDef {
  enum class Count : uint8_t { kOne, kOptional, kMany };
  std::string name;
  Role role;
  Count count;
};

enum class Effects : uint8_t {
  kNone,
  kOrdered,    // draws random numbers, or may fail on purpose
  kPrints,     // writes to a stream or a log
  kSaves,      // writes files that its inputs name
  kWrites,     // changes a variable
  kCallsHost,  // runs the user's own code, which may change any variable
};

/// A set of dtypes, one bit for each.
using DTypeSet = uint32_t;
constexpr DTypeSet bit(DType dtype) { return 1U << static_cast<int>(dtype); }
inline constexpr DTypeSet kFloating = bit(float32) | bit(float64);
inline constexpr DTypeSet kNumeric = kFloating | bit(int32) | bit(int64) | bit(uint8);
inline constexpr DTypeSet kPlain = kNumeric | bit(boolean);
inline constexpr DTypeSet kAnyDType = ~0U;

using GradientRule = std::function<void(autodiff::Backprop&)>;

using DTypes = absl::InlinedVector<DType, 2>;

/// All that Eddyflow knows about one op.
struct OpDef {
  std::string name;
  /// At most one of them has a count other than one.
  std::vector<InputDef> inputs;
  Attrs defaults;
  /// The dtypes that the kSame inputs may have.
  DTypeSet types = kPlain;
  Effects effects = Effects::kNone;
  /// Whether output 0 is the ref variable of input 0, and not its value.
  bool forwards_ref = false;
  /// Whether it belongs to the whole graph, wherever it is declared: a placeholder or a variable.
  bool is_source = false;
  /// Whether it adds something to input 0, so a gradient can be added straight to a running sum.
  bool additive = false;
  /// If not empty, Python gets a function of this name that takes the inputs.
  std::string function_name;

  std::function<DTypes(const Node&)> output_dtypes;
  /// Fills in the static shapes of the node's outputs.
  std::function<void(Node&)> infer;
  std::function<void(lower::Lowering&)> lower;
  /// Null if no gradient flows through the op.
  GradientRule gradient;

  /// The position in `inputs` that describes operand `index` of `count`.
  int input_position(int index, int count) const;
  const InputDef& input(int index, int count) const { return inputs[input_position(index, count)]; }
};

/// The records live as long as the process. Adding happens only while the library loads.
OpDef& add_op(const std::string& name);
const OpDef& find_op(std::string_view name);
std::vector<const OpDef*> all_ops();

/// Raises a type error unless the inputs are what the op asks for.
void check_inputs(const OpDef& op, const Tensors& inputs);

/// Runs one op on eager tensors. It may take the value out of an input that nobody else holds.
/// The engine sets this when the library loads, since it stands above every caller.
using Evaluator = Tensors (*)(const OpDef& op, Tensors& inputs, const Attrs& attrs);
extern Evaluator evaluate;

}  // namespace eddyflow::graph
