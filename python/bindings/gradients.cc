#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>

#include "api/jacobian.h"
#include "autodiff/custom.h"
#include "autodiff/recompute.h"
#include "autodiff/tape.h"
#include "bindings/bindings.h"

namespace eddyflow::python {
namespace {

using autodiff::Backprop;
using autodiff::Request;
using autodiff::Tape;
using graph::GradientRule;
using OptionalTensors = std::vector<std::optional<Tensor>>;

Request request_of(const Tensors& targets, const OptionalTensors& seeds, const Tensors& sources) {
  Request request{targets, {}, sources, /*keeps_rows=*/true};
  for (const auto& seed : seeds) request.seeds.push_back(seed.value_or(Tensor()));
  return request;
}

/// Each is None, a tensor, or the pair of values and indices.
nb::list from_gradients(autodiff::Gradients gradients, const Tensors& sources) {
  nb::list all;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].is_sparse()) {
      const autodiff::Rows rows = std::move(gradients[i]).rows(sources[i]);
      all.append(nb::make_tuple(rows.values, rows.indices));
    } else {
      all.append(gradients[i].defined() ? wrap(std::move(gradients[i]).dense(sources[i])) : nb::none());
    }
  }
  return all;
}

/// `function(node, inputs, upstream)` gives a gradient for each input, in the forms of from_gradients,
/// or the name of an op whose gradient to use. The node is None in eager mode.
GradientRule rule_of(const nb::callable& function) {
  return [call = nb::cast<std::function<nb::object(nb::object, Tensors, Tensors)>>(function)](Backprop& b) {
    Tensors upstream;
    for (int i = 0; i < std::ssize(b.node.outputs); ++i)
      upstream.push_back(autodiff::is_differentiable(b.node.output(i)) ? b.upstream(i) : Tensor());
    const graph::LocationScope own_lines({}, /*forced=*/true);
    const nb::object node = b.node.region == nullptr ? nb::none() : nb::cast(&b.node, nb::rv_policy::reference);
    const nb::object found = call(node, b.node.inputs, upstream);
    if (nb::isinstance<nb::str>(found)) {
      const graph::OpDef& op = graph::find_op(nb::cast<std::string>(found));
      graph::check_inputs(op, b.node.inputs);
      return op.gradient ? op.gradient(b) : void();
    }
    for (int i = 0; i < b.input_count(); ++i) {
      const nb::object gradient = found[i];
      if (nb::isinstance<nb::tuple>(gradient)) {
        set_checked(b, i, nb::cast<Tensor>(gradient[0]), nb::cast<Tensor>(gradient[1]));
      } else if (!gradient.is_none()) {
        set_checked(b, i, nb::cast<Tensor>(gradient));
      }
    }
  };
}

nb::handle object_of(const graph::Graph& graph) { return static_cast<PyObject*>(graph.binding); }

}  // namespace

void bind_gradients(nb::module_& module) {
  graph::host.make_function = [](const graph::Graph* outer) {
    return nb::cast<std::shared_ptr<graph::Graph>>(
        package().make_function_graph(outer == nullptr ? nb::none() : object_of(*outer)));
  };
  graph::host.keep = [](const graph::Graph& holder, const graph::Graph& held) {
    object_of(holder).attr("_keep")(object_of(held));
  };
  module.def("set_function_graphs", [](nb::object make) { package().make_function_graph = make.release(); });

  nb::class_<Tape>(module, "Tape")
      .def("__init__",
           [](Tape* self, bool trainable, bool refs) {
             new (self) Tape(refs        ? Tape::Watches::kRefsToo
                             : trainable ? Tape::Watches::kTrainable
                                         : Tape::Watches::kNothing);
           })
      .def("start", &Tape::start)
      .def("stop", &Tape::stop)
      .def_prop_ro("is_recording", &Tape::is_recording)
      .def("watch", &Tape::watch)
      .def("watched", &Tape::watched)
      .def("gradient",
           [](const Tape& self, const Tensors& targets, const OptionalTensors& seeds, const Tensors& sources) {
             return from_gradients(self.gradient(request_of(targets, seeds, sources)), sources);
           });
  module.def("gradients",
             [](const Tensors& targets, const OptionalTensors& seeds, const Tensors& sources, const Tensors& stops) {
               return from_gradients(autodiff::graph_gradients(request_of(targets, seeds, sources), stops), sources);
             });
  module.def(
      "jacobians",
      [](const Tape* tape, const Tensor& target, const Tensors& sources, bool batched, bool traced) {
        const auto differentiate = [&](const Request& request) {
          return tape == nullptr ? autodiff::graph_gradients(request) : tape->gradient(request);
        };
        return api::jacobians(target, sources, differentiate, {batched, traced});
      },
      nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());

  module.def("with_gradient", [](const Tensors& outputs, const Tensors& inputs, const nb::callable& function) {
    return autodiff::with_gradient(outputs, inputs, rule_of(function));
  });
  module.def("override_gradients", [](graph::Graph& graph, const std::map<std::string, nb::callable>& functions) {
    graph.gradient_overrides.clear();
    for (const auto& [op, function] : functions)
      graph.gradient_overrides[op] = std::make_shared<GradientRule>(rule_of(function));
  });
  module.def("recomputing", [](const std::function<Tensors()>& forward) { return autodiff::recomputing(forward); });
}

}  // namespace eddyflow::python
