#pragma once

// Loops and branches.
//
// A While has the initial values as inputs, and as outputs the final values and then the number of
// iterations. Its regions are the test and the body. A backward loop has an empty test, and takes
// its number of iterations as one more input. An If has the predicate as input.

#include <absl/functional/function_ref.h>

#include "graph/graph.h"

namespace eddyflow::graph {

struct LoopSpec {
  Tensors initial;
  /// By default, the shapes of the initial values.
  std::vector<Shape> invariants;
  /// What errors call the loop variables.
  std::vector<std::string> labels;
  /// Skips the check of the body's static shapes, for a loop that is right by construction.
  bool trusted = false;
  bool swap_memory = false;

  /// For a backward loop: a body that it runs beside, how often, and in which direction.
  const Region* mirrored = nullptr;
  Tensor iterations;
  bool reversed = false;
};

using RegionBuilder = absl::FunctionRef<Tensors(const Tensors& params)>;

/// What errors call a branch's result.
using Labeller = std::function<std::string(size_t)>;

Node& build_loop(Graph& graph, const LoopSpec& spec, RegionBuilder test, RegionBuilder body);

/// `arm` is called with 0, for the arm that a true predicate takes, and then with 1. A backward
/// branch names the forward one in `mirrored`.
Node& build_branch(Graph& graph, const Tensor& predicate, absl::FunctionRef<Tensors(int)> arm,
                   const Node* mirrored = nullptr, const Labeller& label = nullptr);

inline bool is_loop(const Node& node) { return !node.regions.empty() && node.regions[0]->kind == Region::Kind::kTest; }
inline bool is_branch(const Node& node) { return !node.regions.empty() && node.regions[0]->kind == Region::Kind::kArm; }
inline bool is_backward_loop(const Node& node) { return is_loop(node) && node.regions[0]->results.empty(); }
inline bool swaps_memory(const Node& loop) { return loop.attrs.find("swap_memory") != nullptr; }
inline bool is_saved(const Node& node) { return node.op->name == "Saved"; }
/// Whether it stands for an op of a file that cannot be run. Its attributes are `op` and `reason`.
inline bool is_unimplemented(const Node& node) { return node.op->name == "Unimplemented"; }
/// Which loop variable a tensor is the parameter for, if it is one.
std::optional<int> param_index(const TensorState& tensor);

}  // namespace eddyflow::graph
