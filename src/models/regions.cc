// Builds an outline scope by scope. The nodes of a scope fall into units: a single op, a whole loop, or a branch, which
// is what hangs together in the two arms of one predicate. A unit is built once all that it uses has been.

#include <numeric>
#include <queue>

#include "graph/control.h"
#include "models/reading.h"

namespace eddyflow::models {
namespace {

using graph::Node;
using Role = Vertex::Role;
using Nodes = std::vector<int>;

// A variable with this shared name shares nothing.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

template <class Test>
Nodes those(const Nodes& nodes, Test test) {
  Nodes kept;
  std::ranges::copy_if(nodes, std::back_inserter(kept), test);
  return kept;
}

class Builder {
 public:
  Builder(const Outline& outline, const Tensors& given, std::vector<std::string> names, ImportState& state)
      : outline_(outline), given_(given), names_(std::move(names)), state_(state), made_(outline.size()) {}

  Tensors run() {
    build_scope(outline_.root(), outline_.order());
    for (const int node : outline_.effects) {
      for (Node* end : made_[node].ends) {
        if (!is_unimplemented(*end)) continue;
        end->has_effects = true;
        if (end->region->owner != nullptr) end->region->owner->has_effects = true;
      }
    }
    return values(outline_.results);
  }

 private:
  struct Made {
    bool is_built = false;
    Tensors outputs;
    /// What a node waits for that waits for this one.
    std::vector<Node*> ends;
    /// What its users must wait for, since it has no node of its own to do so.
    std::vector<Node*> owed;
  };
  struct Unit {
    Nodes nodes;
    /// How many of them are known to have all that they need from outside.
    size_t checked = 0;
  };

  Tensor value(Edge edge) const {
    if (edge.is_given()) return given_[edge.index];
    const Tensors& outputs = made_[edge.node].outputs;
    if (std::cmp_less(edge.index, outputs.size())) return outputs[edge.index];
    fail(state_.has_gaps ? ErrorCode::kUnimplemented : ErrorCode::kValue, "output {} of '{}', which it does not have",
         edge.index, outline_[edge.node].def->name());
  }

  Tensors values(std::span<const Edge> edges) const {
    Tensors tensors;
    for (const Edge edge : edges) tensors.push_back(value(edge));
    return tensors;
  }

  Nodes producers(int node) const {
    Nodes all = outline_[node].controls;
    for (const Edge edge : outline_[node].inputs) {
      if (!edge.is_given()) all.push_back(edge.node);
    }
    // What enters a loop inside a branch need not have passed that branch's Switch.
    for (const Scope* scope = outline_[node].scope; outline_[node].role == Role::kEnter && scope != nullptr;
         scope = scope->parent) {
      if (scope->kind == Scope::Kind::kArm && !scope->predicate.is_given()) all.push_back(scope->predicate.node);
    }
    return all;
  }

  std::vector<Node*> controls_of(int node) const {
    std::vector<Node*> controls;
    const auto add = [&](const std::vector<Node*>& more) {
      std::ranges::copy_if(more, std::back_inserter(controls),
                           [&](Node* one) { return std::ranges::count(controls, one) == 0; });
    };
    for (const int producer : outline_[node].controls) add(made_[producer].ends);
    for (const int producer : producers(node)) add(made_[producer].owed);
    return controls;
  }

  /// For a node that passes a tensor on as it is, so that a variable stays one.
  void pass_on(int node, const Tensor& tensor, size_t copies = 1) {
    Made made{true, Tensors(copies, tensor), controls_of(node), controls_of(node)};
    const Node* producer = tensor.state()->node;
    if (producer != nullptr && !param_index(*tensor.state())) made.ends.push_back(tensor.state()->node);
    made_[node] = std::move(made);
  }

  void finish(int node, Node& built) { made_[node] = {true, built.outputs, {&built}}; }

  void build_single(int node) {
    const Vertex& vertex = outline_[node];
    const std::string& op = vertex.def->op();
    const Tensors inputs = values(vertex.inputs);
    if (vertex.role == Role::kSwitch) return pass_on(node, inputs[0], 2);
    if (op == "RefIdentity" || (op == "Identity" && inputs[0].dtype() == DType::kResource))
      return pass_on(node, inputs[0]);
    const proto::AttrValue* shared = inputs.empty() ? find_attr(*vertex.def, "shared_name") : nullptr;
    const std::string key =
        shared == nullptr || shared->s().empty() || shared->s() == kAnonymous ? "" : op + ":" + shared->s();
    if (const auto found = state_.shared.find(key); found != state_.shared.end()) return pass_on(node, found->second);

    std::vector<Node*> controls = controls_of(node);
    controls.insert(controls.end(), graph_.control_inputs.begin(), graph_.control_inputs.end());
    const Scoped after(graph_.control_inputs, controls);
    const Scoped helpers(graph_.name_scope, names_[node] + "/imported/");
    finish(node, build_op(vertex, inputs, names_[node], state_));
    if (!key.empty()) state_.shared[key] = made_[node].outputs[0];
  }

  void hand_out(int node, const char* op, const Tensor& result) {
    Node& built = *apply_op(graph::find_op(op), {result}, {}, names_[node] + "/").node;
    take_recorded_shapes(*outline_[node].def, built);
    finish(node, built);
  }

  // Branches

  Edge chosen_by(const Scope& around, const Scope& arm, bool when, int join) const {
    std::vector<Edge> own;
    std::vector<Edge> others;
    for (const Edge edge : outline_[join].inputs) {
      const Scope* inner = around.toward(outline_.scope_of(edge));
      if (inner == nullptr || inner->predicate != arm.predicate) {
        others.push_back(edge);
      } else if (inner->when == when) {
        own.push_back(edge);
      }
    }
    const std::vector<Edge>& chosen = own.empty() ? others : own;
    if (chosen.size() != 1)
      fail(ErrorCode::kUnimplemented, "a Merge whose inputs are not the two sides of one predicate");
    return chosen[0];
  }

  void build_arms(const Scope& around, const Nodes& nodes, const Nodes& joins) {
    const Scope& first = *around.toward(outline_[nodes[0]].scope);
    const auto is_counted = [&](int join) { return outline_[join].used_as.size() > 1; };
    const auto build_arm = [&](int index) {
      const bool when = index == 0;
      const Nodes own = those(nodes, [&](int node) {
        return !is_result(around, node) && around.toward(outline_[node].scope)->when == when;
      });
      if (!own.empty()) build_scope(*around.toward(outline_[own[0]].scope), own);
      Tensors results;
      for (const int join : joins) {
        const Edge edge = chosen_by(around, first, when, join);
        const Scoped after(graph_.control_inputs, edge.is_given() ? std::vector<Node*>() : made_[edge.node].owed);
        results.push_back(graph_.control_inputs.empty() ? value(edge) : identity(value(edge)));
        const std::vector<Edge>& inputs = outline_[join].inputs;
        if (is_counted(join))
          results.push_back(make_constant(Array::scalar(int32, std::ranges::find(inputs, edge) - inputs.begin())));
      }
      return results;
    };
    const Node& branch = build_branch(graph_, value(first.predicate), build_arm);
    for (auto next = branch.outputs.begin(); const int join : joins) {
      std::vector<Node*> controls;
      for (const int producer : outline_[join].controls)
        std::ranges::copy(made_[producer].ends, std::back_inserter(controls));
      const Scoped after(graph_.control_inputs, controls);
      hand_out(join, "Merge", *next++);
      if (is_counted(join)) made_[join].outputs.push_back(*next++);
    }
  }

  // Loops

  /// The nodes of a test, other than its loop variables, that some of these need.
  Nodes needed_from_test(const Scope& test, const Nodes& users, const Nodes& of_test) const {
    absl::flat_hash_map<int, bool> is_needed;
    const auto visit = [&](int node) {
      const Vertex& vertex = outline_[node];
      const bool is_gate =
          vertex.role == Role::kSwitch && vertex.scope == &test && outline_.scope_of({node, 1}) == test.body;
      for (const int producer : producers(node)) is_needed[producer] |= !is_gate || producer != vertex.inputs[1].node;
    };
    std::ranges::for_each(users, visit);
    for (const int node : Nodes(of_test.rbegin(), of_test.rend())) {
      if (is_needed[node]) visit(node);
    }
    return those(of_test, [&](int node) { return is_needed[node]; });
  }

  void build_frame(const Scope& test, const Nodes& nodes, const Nodes& exits) {
    const auto with_role = [&](Role role) {
      return those(nodes, [&](int node) { return outline_[node].scope == &test && outline_[node].role == role; });
    };
    const Nodes carried = with_role(Role::kCarry);
    const Nodes conditions = with_role(Role::kCondition);
    if (conditions.size() != 1) fail(ErrorCode::kUnimplemented, "a loop that does not have one LoopCond");
    std::vector<Node*> controls = graph_.control_inputs;
    for (const int enter : with_role(Role::kEnter)) {
      pass_on(enter, value(outline_[enter].inputs[0]));
      std::ranges::copy(std::exchange(made_[enter].owed, {}), std::back_inserter(controls));
    }
    graph::LoopSpec spec{.trusted = true};
    for (const int carry : carried) spec.initial.push_back(value(outline_[carry].inputs[0]));
    spec.invariants.assign(carried.size(), Shape::unknown_rank());

    const Nodes of_body = those(nodes, [&](int node) { return test.body->encloses(outline_[node].scope); });
    const Nodes of_test = those(nodes, [&](int node) {
      const Vertex& vertex = outline_[node];
      return vertex.scope == &test
                 ? vertex.role != Role::kEnter && vertex.role != Role::kCarry && vertex.role != Role::kExit
                 : !test.body->encloses(vertex.scope);
    });
    const auto enter = [&](const Tensors& params, const Nodes& first) {
      for (size_t i = 0; i < carried.size(); ++i) {
        take_recorded_shapes(*outline_[carried[i]].def, *params[i].state()->node);
        made_[carried[i]] = {true, {params[i]}};
      }
      for (const int node : first) made_[node] = {};
      build_scope(test, first);
    };
    const auto build_test = [&](const Tensors& params) {
      enter(params, of_test);
      return made_[conditions[0]].outputs;
    };
    const auto build_body = [&](const Tensors& params) {
      const Nodes again = needed_from_test(test, of_body, of_test);
      const Scoped top(graph_.name_scope, "");
      for (const int node : again) names_[node] = graph_.unique_name(names_[node] + "/again");
      enter(params, again);
      build_scope(*test.body, of_body);
      Tensors next;
      for (const int carry : carried) next.push_back(value(outline_[carry].inputs[1]));
      return next;
    };
    const Node& loop = [&]() -> Node& {
      const Scoped after(graph_.control_inputs, controls);
      return build_loop(graph_, spec, build_test, build_body);
    }();
    for (const int exit : exits) {
      Edge source = outline_.source_of(outline_[exit].inputs[0]);
      // A gradient leaves through an identity that waits for others of the loop, all of which have run by now.
      while (!source.is_given() && outline_[source.node].def->op() == "Identity")
        source = outline_.source_of(outline_[source.node].inputs[0]);
      const auto carry = std::ranges::find(carried, source.node);
      if (carry == carried.end()) fail(ErrorCode::kUnimplemented, "an Exit of something other than a loop variable");
      hand_out(exit, "Exit", loop.outputs[carry - carried.begin()]);
    }
  }

  // Units

  bool is_result(const Scope& around, int node) const {
    const Vertex& vertex = outline_[node];
    return (vertex.role == Role::kJoin || vertex.role == Role::kExit) && vertex.scope->parent == &around;
  }

  void build_unit(const Scope& around, const Nodes& nodes) {
    const Scope* inner = around.toward(outline_[nodes[0]].scope);
    const Nodes results = inner == nullptr ? nodes : those(nodes, [&](int node) { return is_result(around, node); });
    const Scoped scope(graph_.name_scope, names_[nodes[0]] + "/imported/");
    try {
      if (inner == nullptr) return build_single(nodes[0]);
      inner->kind == Scope::Kind::kArm ? build_arms(around, nodes, results) : build_frame(*inner, nodes, results);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnimplemented && (error.code() != ErrorCode::kType || !state_.has_gaps)) throw;
      for (const int node : nodes) made_[node] = {true};
      state_.has_gaps = true;
      for (const int node : results)
        finish(node, build_gap(outline_[node], {},
                               graph_.unique_name(graph_.find(names_[node]) == nullptr ? names_[node] + "/" : "gap"),
                               error.message(), state_));
    }
  }

  std::vector<Unit> find_units(const Scope& around, const Nodes& nodes, absl::flat_hash_map<int, int>& unit_of) const {
    std::vector<int> leaders(nodes.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader = [&](int i) {
      while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
      return i;
    };
    const auto unite = [&](int a, int b) {
      const std::pair<int, int> both = std::minmax(leader(a), leader(b));
      leaders[both.second] = both.first;
    };
    absl::flat_hash_map<const Scope*, int> loops;
    for (int i = 0; const int node : nodes) {
      unit_of[node] = i;
      const Scope* inner = around.toward(outline_[node].scope);
      for (const Scope* loop = outline_[node].scope; loop != &around; loop = loop->parent) {
        if (loop->kind == Scope::Kind::kTest) unite(i, loops.emplace(loop, i).first->second);
      }
      for (const int producer : inner != nullptr && inner->kind == Scope::Kind::kArm ? producers(node) : Nodes()) {
        const Scope* other = around.toward(outline_[producer].scope);
        if (!unit_of.contains(producer) || is_result(around, producer) || other == nullptr ||
            other->kind != inner->kind || other->predicate != inner->predicate)
          continue;
        unite(i, unit_of[producer]);
      }
      ++i;
    }
    std::vector<Unit> units(nodes.size());
    for (int i = 0; const int node : nodes) units[unit_of[node] = leader(i++)].nodes.push_back(node);
    return units;
  }

  /// Takes from a branch what can be built now. A gradient's ops share the arms of those that they differentiate, and
  /// yet come after the branch's results.
  Nodes split_off(const Scope& around, std::vector<Unit>& units) const {
    for (const bool needs_result : {true, false}) {
      for (Unit& unit : units) {
        const Scope* inner = unit.nodes.empty() ? nullptr : around.toward(outline_[unit.nodes[0]].scope);
        if (inner == nullptr || inner->kind != Scope::Kind::kArm) continue;
        absl::flat_hash_map<int, bool> is_taken;
        for (const int node : unit.nodes) {
          is_taken[node] = std::ranges::all_of(producers(node), [&](int producer) {
            return made_[producer].is_built || outline_[producer].role == Role::kNext ||
                   (is_taken[producer] && !is_result(around, producer));
          });
        }
        leave_out_partial_loops(*inner, unit.nodes, is_taken);
        Nodes taken = those(unit.nodes, [&](int node) { return is_taken[node]; });
        if (std::ranges::none_of(taken, [&](int node) { return !needs_result || is_result(around, node); })) continue;
        unit = {those(unit.nodes, [&](int node) { return !is_taken[node]; })};
        return taken;
      }
    }
    fail(ErrorCode::kValue, "a loop of the graph depends on its own results");
  }

  /// A loop is built whole, and what uses it after it.
  void leave_out_partial_loops(const Scope& arm, const Nodes& nodes, absl::flat_hash_map<int, bool>& is_taken) const {
    const auto outermost_loop = [&](int node) {
      const Scope* loop = nullptr;
      for (const Scope* scope = outline_[node].scope; scope != arm.parent; scope = scope->parent)
        loop = scope->kind == Scope::Kind::kTest ? scope : loop;
      return loop;
    };
    absl::flat_hash_map<const Scope*, bool> is_partial;
    for (bool changed = true; std::exchange(changed, false);) {
      for (const int node : nodes) {
        const Scope* loop = outermost_loop(node);
        const bool stays = is_taken[node] && (loop == nullptr || !is_partial[loop]) &&
                           std::ranges::all_of(producers(node), [&](int producer) {
                             return made_[producer].is_built || is_taken[producer];
                           });
        changed |= std::exchange(is_taken[node], stays) != stays;
        if (!stays && loop != nullptr) changed |= !std::exchange(is_partial[loop], true);
      }
    }
  }

  void build_scope(const Scope& around, const Nodes& nodes) {
    absl::flat_hash_map<int, int> unit_of;
    std::vector<Unit> units = find_units(around, nodes, unit_of);
    absl::flat_hash_map<int, std::vector<int>> waiting_for;
    std::priority_queue<int, std::vector<int>, std::greater<>> to_check;
    for (int i = 0; i < std::ssize(units); ++i) to_check.push(i);
    const auto is_ready = [&](int index) {
      for (Unit& unit = units[index]; unit.checked < unit.nodes.size(); ++unit.checked) {
        for (const int producer : producers(unit.nodes[unit.checked])) {
          const auto own = unit_of.find(producer);
          if (made_[producer].is_built ||
              (own != unit_of.end() && own->second == index && !is_result(around, producer)))
            continue;
          waiting_for[producer].push_back(index);
          return false;
        }
      }
      return !units[index].nodes.empty();
    };
    for (size_t left = nodes.size(); left > 0;) {
      Nodes next;
      if (to_check.empty()) {
        next = split_off(around, units);
        to_check.push(unit_of[next[0]]);
      } else {
        const int index = to_check.top();
        to_check.pop();
        if (!is_ready(index)) continue;
        next = std::exchange(units[index], {}).nodes;
      }
      build_unit(around, next);
      left -= next.size();
      for (const int node : next) {
        for (const int index : std::exchange(waiting_for[node], {})) to_check.push(index);
      }
    }
  }

  const Outline& outline_;
  const Tensors& given_;
  std::vector<std::string> names_;
  ImportState& state_;
  graph::Graph& graph_ = *graph::current_graph();
  std::vector<Made> made_;
};

}  // namespace

Tensors build_outline(const Outline& outline, const Tensors& given, const std::vector<std::string>& names,
                      ImportState& state) {
  return Builder(outline, given, names, state).run();
}

}  // namespace eddyflow::models
