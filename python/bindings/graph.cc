#include <absl/container/flat_hash_set.h>
#include <eddyflow/control_flow.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include "api/copy.h"
#include "base/overloaded.h"
#include "bindings/bindings.h"
#include "graph/building.h"
#include "models/import.h"

namespace eddyflow::python {
namespace {

using graph::Graph;
using graph::Node;
using graph::Region;

constexpr auto kBorrowed = nb::rv_policy::reference;

nb::object attr_of(const Node& node, const std::string& name) {
  const graph::Attr* attr = node.attrs.find(name);
  if (attr == nullptr) fail(ErrorCode::kValue, "{} has no attribute named '{}'", node.label(), name);
  return std::visit(
      Overloaded{[](DType dtype) -> nb::object { return nb::make_tuple("dtype", static_cast<int>(dtype)); },
                 [](const Shape& shape) -> nb::object { return nb::make_tuple("shape", from_shape(shape)); },
                 [](const std::vector<Shape>& shapes) -> nb::object {
                   nb::list all;
                   for (const Shape& shape : shapes) all.append(from_shape(shape));
                   return all;
                 },
                 [](const Array& array) { return to_numpy(array); },
                 [](const std::string& text) -> nb::object { return nb::bytes(text.data(), text.size()); },
                 [](const auto& value) { return nb::cast(value); }},
      *attr);
}

/// The eager tensors that a graph uses and those of other graphs, each once.
Tensors foreign_tensors(const Graph& graph) {
  Tensors found;
  absl::flat_hash_set<const graph::TensorState*> seen;
  const auto consider = [&](const Tensor& tensor) {
    const bool is_foreign = tensor.is_eager() || tensor.state()->node->region->graph != &graph;
    if (is_foreign && seen.insert(tensor.state()).second) found.push_back(tensor);
  };
  for (const Node* node : graph.nodes()) {
    std::ranges::for_each(node->inputs, consider);
    for (const Region* region : node->regions) std::ranges::for_each(region->results, consider);
  }
  return found;
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Node>(module, "Node")
      .def_ro("name", &Node::name)
      .def_ro("device", &Node::device)
      .def_ro("inputs", &Node::inputs)
      .def_ro("outputs", &Node::outputs)
      .def_ro("control_inputs", &Node::control_inputs, kBorrowed)
      .def_rw("is_initializer", &Node::is_initializer)
      .def_prop_ro("type", models::shown_type)
      .def_prop_ro("location", [](const Node& self) { return from_location(self.location); })
      .def_prop_ro("is_in_root", [](const Node& self) { return self.region->owner == nullptr; })
      .def("attr", attr_of);

  const nb::class_<Region> opaque(module, "Region");
  nb::class_<Graph>(module, "Graph")
      .def(
          "__init__",
          [](nb::pointer_and_handle<Graph> self, bool is_function, Graph* outer) {
            (new (self.p) Graph(is_function, outer))->binding = self.h.ptr();
          },
          nb::arg(), nb::arg().none())
      .def_rw("_name_scope", &Graph::name_scope)
      .def_rw("_device", &Graph::device)
      .def_rw("_finalized", &Graph::finalized)
      .def_prop_rw(
          "_control_inputs", [](const Graph& self) { return self.control_inputs; },
          [](Graph& self, std::vector<Node*> inputs) { self.control_inputs = std::move(inputs); }, kBorrowed)
      .def_prop_rw(
          "_region", [](const Graph& self) { return self.region; },
          [](Graph& self, Region* region) { self.region = region; }, kBorrowed)
      .def_prop_ro(
          "_root", [](Graph& self) { return &self.root(); }, kBorrowed)
      .def_prop_rw(
          "_ordered", [](const Graph& self) { return self.region->ordered; },
          [](Graph& self, bool ordered) { self.region->ordered = ordered; })
      .def("_set_results",
           [](Graph& self, Tensors results) {
             if (graph::graph_for(results) != &self) fail(ErrorCode::kValue, "a result is from another graph");
             for (Tensor& result : results) result = self.resolve(result);
             self.region->results = std::move(results);
           })
      .def("_reaches",
           [](const Graph& self, const Tensor& tensor) {
             if (tensor.is_eager()) return true;
             const Region& home = *tensor.state()->node->region;
             return self.sees(*home.graph) && home.encloses(*home.graph->region);
           })
      .def("_foreign_tensors", foreign_tensors)
      .def("_detach", &Graph::detach)
      .def("_nodes", &Graph::nodes, kBorrowed)
      .def("_find", &Graph::find, kBorrowed)
      .def("unique_name", &Graph::unique_name, nb::arg("name"), nb::arg("mark_as_used") = true);

  module.def("set_process_graph", [](Graph* graph) { graph::process_graph = graph; }, nb::arg().none());
  module.def("set_thread_graph", [](Graph* graph) { graph::thread_graph() = graph; }, nb::arg().none());
  module.def("clear_thread_graph", [] { graph::thread_graph().reset(); });
  module.def("current_graph", []() -> nb::object {
    const Graph* graph = graph::current_graph();
    return graph == nullptr ? nb::none() : nb::borrow(static_cast<PyObject*>(graph->binding));
  });

  module.def("while_loop", [](const std::function<Tensor(const Tensors&)>& test,
                              const std::function<Tensors(const Tensors&)>& body, const Tensors& initial,
                              const nb::list& invariants, const std::vector<std::string>& labels, bool swap_memory) {
    LoopOptions options{.labels = labels, .swap_memory = swap_memory};
    for (const nb::handle dims : invariants) options.shape_invariants.push_back(to_shape(dims));
    return while_loop(test, body, initial, options);
  });
  using Branch = std::function<Tensors()>;
  using Labeller = std::function<std::string(size_t)>;
  module.def("cond", [](const Tensor& predicate, const Branch& then, const Branch& otherwise, const Labeller& label) {
    return cond_all(predicate, then, otherwise, label);
  });
  module.def("switch_case", [](const Tensor& index, const std::vector<Branch>& branches, const Labeller& label) {
    return switch_case(index, branches, label);
  });
  module.def("lift_to_root", api::lift_to_root);
}

}  // namespace eddyflow::python
