#include "api/runner.h"
#include "autodiff/apply.h"
#include "bindings/bindings.h"
#include "ops/random.h"
#include "ops/state.h"

namespace eddyflow::python {
namespace {

nb::handle tensor_type;

const graph::TensorState& state_of(const BoundTensor& self) { return *self.tensor.state(); }

/// The dtypes and shapes as a key, or None unless all are eager tensors of plain elements.
nb::object types_of(const nb::tuple& values) {
  absl::InlinedVector<int64_t, 32> key;
  for (const nb::handle value : values) {
    const Tensor* tensor = unwrap(value);
    if (tensor == nullptr || !tensor->is_eager() || !is_plain(tensor->dtype())) return nb::none();
    const Dims& dims = tensor->state()->value.dims();
    key.push_back(-1 - static_cast<int64_t>(tensor->dtype()));
    key.insert(key.end(), dims.begin(), dims.end());
  }
  return nb::bytes(key.data(), key.size() * sizeof(int64_t));
}

}  // namespace

nb::object wrap(const Tensor& tensor) {
  if (!tensor.defined()) return nb::none();
  graph::TensorState& state = *tensor.state();
  if (state.binding != nullptr) return nb::borrow(static_cast<PyObject*>(state.binding));
  nb::object object = nb::inst_alloc(state.is_eager ? package().eager_tensor_type : package().symbolic_tensor_type);
  new (nb::inst_ptr<BoundTensor>(object)) BoundTensor{tensor};
  nb::inst_mark_ready(object);
  state.binding = object.ptr();
  // A tensor keeps its graph alive.
  if (state.node != nullptr)
    object.attr("graph") = nb::handle(static_cast<PyObject*>(state.node->region->graph->binding));
  return object;
}

const Tensor* unwrap(nb::handle object) {
  const bool is_tensor = PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type.ptr())) != 0;
  return is_tensor && nb::inst_ready(object) ? &nb::inst_ptr<BoundTensor>(object)->tensor : nullptr;
}

void bind_tensor(nb::module_& module) {
  using Self = const BoundTensor&;
  tensor_type =
      nb::class_<BoundTensor>(module, "Tensor")
          .def_prop_ro(
              "_dtype_code",
              [](Self self) { return static_cast<int>(state_of(self).dtype) + (state_of(self).is_ref ? 100 : 0); })
          .def_prop_ro("_value_dtype_code", [](Self self) { return static_cast<int>(state_of(self).value_dtype()); })
          .def_prop_ro("_dims", [](Self self) { return from_shape(self.tensor.shape()); })
          .def_prop_ro("_element_dims", [](Self self) { return from_shape(state_of(self).element_shape); })
          .def_prop_ro(
              "_node", [](Self self) { return state_of(self).node; }, nb::rv_policy::reference)
          .def_prop_ro("_index", [](Self self) { return state_of(self).index; })
          .def(
              "_merge_shape",
              [](Self self, nb::handle dims) {
                self.tensor.state()->shape = self.tensor.shape().merge_with(to_shape(dims));
              },
              nb::arg().none())
          .def("_value", [](Self self, bool writable) {
            return state_of(self).value ? to_numpy(state_of(self).value, writable) : nb::none();
          });

  module.def("types_of", types_of);
  module.def("set_tensors", [](nb::object eager, nb::object symbolic, nb::object variable, nb::object convert) {
    package().eager_tensor_type = eager.release();
    package().symbolic_tensor_type = symbolic.release();
    package().variable_type = variable.release();
    package().convert = convert.release();
  });
  module.def("constant", [](nb::handle array, nb::handle dtype, const std::string& name) {
    return make_constant(from_numpy(array, to_dtype(dtype)), name);
  });
  module.def(
      "make_variable",
      [](const std::string& name, const Tensor& value, nb::handle dims, bool trainable) {
        api::value_of(value);
        return ops::make_variable(name, value, to_shape(dims), trainable);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("declare_variable", [](const std::string& name, nb::handle dtype, nb::handle shape, bool trainable) {
    return ops::declare_variable(name, to_dtype(dtype), to_shape(shape.attr("_sizes")), trainable);
  });
  module.def(
      "narrow_variable",
      [](const Tensor& handle, nb::handle dims) {
        Shape& shape = handle.state()->element_shape;
        shape = shape.merge_with(to_shape(dims));
      },
      nb::arg(), nb::arg().none());
  module.def("make_random_stream", ops::make_random_stream);
  module.def("restart_random_stream", ops::restart_random_stream);
}

}  // namespace eddyflow::python
