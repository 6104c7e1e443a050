// Sessions and functions.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include <chrono>

#include "api/trace.h"
#include "bindings/bindings.h"

namespace eddyflow::python {
namespace {

using api::Runner;

/// Lets other Python threads run meanwhile, and signal handlers stop a long run.
Arrays execute(engine::Executable& executable, Arrays arguments, const RunOptions& options) {
  const RunOptions interruptible{options.threads,
                                 [&] {
                                   if (options.interrupt) options.interrupt();
                                   const nb::gil_scoped_acquire python;
                                   if (PyErr_CheckSignals() != 0) throw nb::python_error();
                                 },
                                 options.journal};
  const nb::gil_scoped_release others;
  return executable.run(std::move(arguments), interruptible);
}

/// One set of feeds and fetches of a session.
struct SessionRunner {
  std::unique_ptr<Runner> runner;
  std::vector<DType> feed_dtypes;
  int threads;

  nb::list run(const nb::list& feeds, int64_t timeout_ms) const {
    Arrays arguments;
    for (const nb::handle feed : feeds) arguments.push_back(from_numpy(feed, feed_dtypes.at(arguments.size())));
    RunOptions options{threads};
    if (timeout_ms > 0) {
      options.interrupt = [deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms)] {
        if (std::chrono::steady_clock::now() > deadline)
          fail(ErrorCode::kDeadlineExceeded, "the run took longer than its timeout");
      };
    }
    nb::list values;
    for (Array& result : runner->run(std::move(arguments), options)) {
      // TensorFlow's flow of a TensorArray is a float, which programs fetch to run the writes.
      if (result.dtype() == DType::kVariant) result = Array::scalar(float32, 0);
      const bool is_scalar = result.rank() == 0;
      const nb::object value = to_numpy(std::move(result));
      values.append(is_scalar ? nb::object(value[nb::tuple()]) : value);
    }
    return values;
  }
};

struct BoundTrace {
  Ref<api::Trace> trace;
};

/// A graph may hold the user's gradient functions, and those the function's owner.
int traverse_trace(PyObject* self, visitproc visit, void* arg) {
  int status = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), arg);
  if (!nb::inst_ready(self)) return status;
  nb::inst_ptr<BoundTrace>(self)->trace->for_each_own_graph([&](const graph::Graph& graph) {
    if (status == 0) status = visit(static_cast<PyObject*>(graph.binding), arg);
  });
  return status;
}

/// Computes a tensor of a function that is still being traced, from the arguments of the call.
Tensor evaluate_early(const graph::Graph& graph, const Tensor& tensor, const Tensors& params,
                      const Tensors& arguments) {
  Arrays values;
  for (const Tensor& argument : arguments) values.push_back(api::value_of(argument));
  Runner runner({&graph, params, {tensor}}, std::make_shared<api::Resources>());
  return graph::eager_tensor(runner.run(std::move(values))[0]);
}

}  // namespace

void bind_execution(nb::module_& module) {
  Runner::host_execute = execute;

  nb::class_<api::Resources>(module, "Resources").def(nb::init()).def("variable", &api::Resources::variable);
  nb::class_<SessionRunner>(module, "Runner")
      .def("__init__",
           [](SessionRunner* self, const graph::Graph& graph, std::shared_ptr<api::Resources> resources,
              const Tensors& feeds, const Tensors& fetches, const std::vector<const graph::Node*>& targets,
              int threads) {
             std::vector<DType> dtypes(feeds.size());
             std::ranges::transform(feeds, dtypes.begin(), &Tensor::dtype);
             new (self) SessionRunner{
                 std::make_unique<Runner>(
                     lower::Signature{&graph, feeds, fetches, targets, /*all_effects=*/false, /*may_save=*/true},
                     std::move(resources)),
                 dtypes, threads};
           })
      .def("run", &SessionRunner::run);

  static std::array<PyType_Slot, 2> slots{{{Py_tp_traverse, reinterpret_cast<void*>(traverse_trace)}}};
  nb::class_<BoundTrace>(module, "Trace", nb::type_slots(slots.data()))
      .def("__init__", [](BoundTrace* self, const std::shared_ptr<graph::Graph>& graph, const Tensors& params,
                          const Tensors& results) { new (self) BoundTrace{make<api::Trace>(graph, params, results)}; })
      .def(
          "build",
          [](const BoundTrace& self, const Tensors& arguments, const std::vector<std::pair<Tensor, Tensor>>& captures) {
            return self.trace->build(arguments, captures);
          })
      .def("__call__", [](const BoundTrace& self, const Tensors& arguments) { return self.trace->call(arguments); });
  module.def("evaluate_early", evaluate_early);
}

}  // namespace eddyflow::python
