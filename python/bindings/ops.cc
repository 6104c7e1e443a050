// Calls an op with Python arguments: `MatMul(a, b, transpose_a=True, name="product")`.

#include "autodiff/apply.h"
#include "bindings/bindings.h"

namespace eddyflow::python {
namespace {

using graph::OpDef;
using graph::Role;
using Arguments = std::span<PyObject* const>;

graph::Attr to_attr(nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  if (PyFloat_Check(value.ptr())) return nb::cast<double>(value);
  if (const Tensor* tensor = unwrap(value); tensor != nullptr && tensor->dtype() == DType::kVariant)
    return tensor->state()->value;
  if (PyIndex_Check(value.ptr())) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::hasattr(value, "base_code")) return to_dtype(value);
  if (nb::hasattr(value, "_sizes")) return to_shape(value.attr("_sizes"));
  if (nb::len(value) == 0 || !nb::hasattr(value[0], "_sizes")) return nb::cast<std::vector<int64_t>>(value);
  std::vector<Shape> shapes;
  for (const nb::handle shape : value) shapes.push_back(to_shape(shape.attr("_sizes")));
  return shapes;
}

/// A Python number as a scalar of the preferred dtype, or of its own if that would lose something.
std::optional<Array> from_number(nb::handle value, std::optional<DType> preferred) {
  const auto prefers = [&](bool (*kind)(DType)) { return preferred && kind(*preferred); };
  if (PyFloat_CheckExact(value.ptr()))
    return Array::scalar(prefers(is_floating) ? *preferred : float32, PyFloat_AS_DOUBLE(value.ptr()));
  int32_t number = 0;
  if (!PyLong_CheckExact(value.ptr()) || preferred == uint8 || !nb::try_cast(value, number)) return std::nullopt;
  return Array::scalar(prefers(is_floating) || prefers(is_integer) ? *preferred : int32, number);
}

/// Turns arguments into tensors. Those that are not yet take the dtype of those that are.
class Inputs {
 public:
  Inputs(const OpDef& op, Arguments arguments) : op_(op), arguments_(arguments), tensors_(arguments.size()) {
    for (int i = 0; i < count(); ++i) {
      if (const Tensor* tensor = unwrap(arguments[i])) set(i, *tensor);
    }
  }

  bool is_complete() const { return converted_ == count(); }

  /// Reading a variable builds no constant, and so needs no graph to be chosen.
  void convert_variables() {
    for (int i = 0; i < count(); ++i) {
      const bool is_variable =
          PyObject_TypeCheck(arguments_[i], reinterpret_cast<PyTypeObject*>(package().variable_type.ptr())) != 0;
      if (is_variable) set(i, nb::cast<Tensor>(package().convert(nb::handle(arguments_[i]), nb::none(), nb::none())));
    }
  }

  graph::Graph* graph() const {
    if (is_complete()) return graph::graph_for(tensors_);
    Tensors known;
    std::ranges::copy_if(tensors_, std::back_inserter(known), &Tensor::defined);
    return graph::graph_for(known);
  }

  void convert_rest() {
    // Numbers go last, since an array knows its dtype better.
    for (const bool numbers : {false, true}) {
      for (int i = 0; i < count(); ++i) {
        const nb::handle value = arguments_[i];
        if (!tensors_[i].defined() && (numbers || !(PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr()))))
          convert(i);
      }
    }
  }

  Tensors take() { return std::move(tensors_); }

 private:
  int count() const { return static_cast<int>(tensors_.size()); }

  void set(int i, Tensor tensor) {
    const Role role = op_.input(i, count()).role;
    if (!shared_ && (role == Role::kSame || role == Role::kVariable || role == Role::kList))
      shared_ = tensor.state()->value_dtype();
    tensors_[i] = std::move(tensor);
    ++converted_;
  }

  void convert(int i) {
    const graph::InputDef& def = op_.input(i, count());
    std::optional<DType> preferred = def.role == Role::kSame ? shared_ : std::nullopt;
    if (def.role == Role::kIndex) preferred = int32;
    const std::string name = def.count == graph::InputDef::Count::kMany ? fmt::format("{}_{}", def.name, i) : def.name;
    if (auto number = from_number(arguments_[i], preferred)) return set(i, make_constant(std::move(*number), name));
    set(i, nb::cast<Tensor>(package().convert(nb::handle(arguments_[i]),
                                              preferred ? nb::cast(static_cast<int>(*preferred)) : nb::none(), name)));
  }

  const OpDef& op_;
  Arguments arguments_;
  Tensors tensors_;
  std::optional<DType> shared_;
  int converted_ = 0;
};

void check_name(const std::string& name) {
  const auto allowed = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_.-/>").find(c) != std::string_view::npos;
  };
  if (!std::ranges::all_of(name, allowed))
    fail(ErrorCode::kValue, "'{}' is not a valid name: use letters, digits, and any of _.-/", name);
}

Applied call(const OpDef& op, Arguments arguments, graph::Attrs attrs, nb::handle given_name) {
  if (op.inputs.empty() && !arguments.empty()) fail(ErrorCode::kType, "{} takes no inputs", op.name);
  Inputs inputs(op, arguments);
  if (!inputs.is_complete()) inputs.convert_variables();
  graph::Graph* graph = inputs.graph();
  if (graph == nullptr) {
    inputs.convert_rest();
    return apply_op(op, inputs.take(), std::move(attrs));
  }

  // Constants are named inside the op's own scope, as in `add/y`.
  const std::string name = given_name.is_none() ? op.name : nb::cast<std::string>(given_name);
  check_name(name);
  const Scoped current(graph::thread_graph(), graph);
  const Scoped scope(graph->name_scope, graph->unique_name(name.empty() ? op.name : name) + "/");
  inputs.convert_rest();
  return apply_op(op, inputs.take(), std::move(attrs), graph->name_scope);
}

Applied call(const OpDef& op, const nb::args& arguments, const nb::kwargs& keywords) {
  graph::Attrs attrs;
  nb::handle given_name = nb::none();
  for (const auto [key, value] : keywords) {
    const std::string_view text = nb::borrow<nb::str>(key).c_str();
    text == "name" ? void(given_name = value) : attrs.add(std::string(text), to_attr(value));
  }
  return call(op, {PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()}, std::move(attrs), given_name);
}

/// A binary op as a method, which costs no Python frame.
nb::object as_operator(const OpDef& op, const nb::str& name, bool swapped) {
  const auto method = [&op, name, swapped](nb::handle self, nb::handle other) {
    const std::array arguments{(swapped ? other : self).ptr(), (swapped ? self : other).ptr()};
    return call(op, arguments, {}, name).outputs.at(0);
  };
  return nb::cpp_function(method, nb::is_method(), nb::arg("other").none());
}

}  // namespace

void bind_ops(nb::module_& module) {
  nb::class_<OpDef>(module, "Op")
      .def_ro("name", &OpDef::name)
      .def_ro("function_name", &OpDef::function_name)
      .def_prop_ro("has_gradient", [](const OpDef& self) { return static_cast<bool>(self.gradient); })
      .def_prop_ro("input_names",
                   [](const OpDef& self) {
                     std::vector<std::string> names(self.inputs.size());
                     std::ranges::transform(self.inputs, names.begin(), &graph::InputDef::name);
                     return names;
                   })
      .def("__call__", [](const OpDef& self, const nb::args& arguments,
                          const nb::kwargs& keywords) { return call(self, arguments, keywords).outputs.at(0); })
      .def("as_operator", as_operator)
      .def("outputs", [](const OpDef& self, const nb::args& arguments,
                         const nb::kwargs& keywords) { return call(self, arguments, keywords).outputs; })
      .def("effect", [](const OpDef& self, const nb::args& arguments, const nb::kwargs& keywords) -> nb::object {
        graph::Node* node = call(self, arguments, keywords).node;
        if (node == nullptr) return nb::none();
        return nb::handle(static_cast<PyObject*>(node->region->graph->binding))
            .attr("_operation")(nb::cast(node, nb::rv_policy::reference));
      });
  module.def("all_ops", graph::all_ops, nb::rv_policy::reference);
}

}  // namespace eddyflow::python
