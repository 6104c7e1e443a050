#include "ops/callbacks.h"

#include "api/runner.h"
#include "bindings/bindings.h"

namespace eddyflow::python {
namespace {

/// Calls a Python function from a list of eager tensors to another.
class PythonFunction final : public ops::HostFunction {
 public:
  explicit PythonFunction(nb::object function) : function_(function.release()) {}
  PythonFunction(const PythonFunction&) = delete;
  PythonFunction& operator=(const PythonFunction&) = delete;
  ~PythonFunction() override {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire python;
    function_.dec_ref();
  }

  Arrays call(Arrays arguments) override {
    const nb::gil_scoped_acquire python;
    nb::list tensors;
    for (Array& argument : arguments) {
      const Tensor tensor = graph::eager_tensor(std::move(argument));
      tensors.append(wrap(tensor));
    }
    Arrays results;
    for (const Tensor& result : nb::cast<Tensors>(function_(tensors))) results.push_back(api::value_of(result));
    return results;
  }

 private:
  nb::handle function_;
};

void flush_output() {
  const nb::gil_scoped_acquire python;
  for (const char* name : {"stdout", "stderr"}) {
    const nb::handle stream = PySys_GetObject(name);
    if (stream.is_valid() && nb::hasattr(stream, "flush")) stream.attr("flush")();
  }
}

}  // namespace

void bind_callbacks(nb::module_& module) {
  ops::flush_host_output = flush_output;
  // A callback's results are values, even while the thread is building a graph.
  module.def("eager_constant", [](nb::handle array, nb::handle dtype) {
    return graph::eager_tensor(from_numpy(array, to_dtype(dtype)));
  });
  module.def("host_function",
             [](nb::object function) { return ops::opaque_tensor(make<PythonFunction>(std::move(function))); });
}

}  // namespace eddyflow::python
