#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "graph/graph.h"

namespace eddyflow::python {

namespace nb = nanobind;

/// What the package hands to the extension when it is imported. These live until the process ends.
struct Package {
  nb::handle eager_tensor_type;
  nb::handle symbolic_tensor_type;
  nb::handle variable_type;
  /// (value, preferred dtype or None, name) -> Tensor
  nb::handle convert;
  /// (code, text, location) -> exception
  nb::handle make_error;
  /// (outer graph or None) -> the graph of a function
  nb::handle make_function_graph;
  /// Frames of files in this folder are not the user's.
  std::string folder;
};
Package& package();

/// The C++ part of a Python tensor. A tensor has one Python object at a time.
struct BoundTensor {
  Tensor tensor;
  ~BoundTensor() { tensor.state()->binding = nullptr; }
};
nb::object wrap(const Tensor& tensor);
/// Null if the object is not a tensor.
const Tensor* unwrap(nb::handle object);

/// Raises for a dtype that is not implemented.
DType to_dtype(nb::handle dtype);
/// None is an unknown rank or size.
Shape to_shape(nb::handle dims);
nb::object from_shape(const Shape& shape);
/// (file or None, line)
nb::tuple from_location(SourceLocation location);

/// A copy of a C-contiguous NumPy array of this dtype.
Array from_numpy(nb::handle array, DType dtype);
/// A writable array takes over the buffer if nobody else holds it. Any other always shares it.
nb::object to_numpy(Array array, bool writable = true);

void bind_tensor(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_execution(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_callbacks(nb::module_& module);
void bind_files(nb::module_& module);

}  // namespace eddyflow::python

// NOLINTBEGIN(readability-identifier-naming): nanobind's names
namespace nanobind::detail {

template <>
struct type_caster<eddyflow::Tensor> {
  NB_TYPE_CASTER(eddyflow::Tensor, const_name("Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const eddyflow::Tensor* tensor = eddyflow::python::unwrap(source);
    if (tensor != nullptr) value = *tensor;
    return tensor != nullptr;
  }
  static handle from_cpp(const eddyflow::Tensor& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return eddyflow::python::wrap(tensor).release();
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
