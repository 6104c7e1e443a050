// Sessions, functions and gradients.

#include <nanobind/stl/shared_ptr.h>

#include <chrono>

#include "api/trace.h"
#include "autodiff/backprop.h"
#include "autodiff/tape.h"
#include "bindings/bindings.h"

namespace eddyflow::python {
namespace {

using api::Runner;
using autodiff::Tape;
using OptionalTensors = std::vector<std::optional<Tensor>>;

/// Lets other Python threads run meanwhile, and signal handlers stop a long run.
Arrays execute(engine::Executable& executable, Arrays arguments, const RunOptions& options) {
  const RunOptions interruptible{options.threads, [&] {
                                   if (options.interrupt) options.interrupt();
                                   const nb::gil_scoped_acquire python;
                                   if (PyErr_CheckSignals() != 0) throw nb::python_error();
                                 }};
  const nb::gil_scoped_release others;
  return executable.run(std::move(arguments), interruptible);
}

/// One set of feeds and fetches of a session.
struct SessionRunner {
  std::unique_ptr<Runner> runner;
  std::vector<DType> feed_dtypes;
  int threads;
  std::chrono::milliseconds timeout;

  nb::list run(const nb::list& feeds) const {
    Arrays arguments;
    for (const nb::handle feed : feeds) arguments.push_back(from_numpy(feed, feed_dtypes.at(arguments.size())));
    RunOptions options{threads};
    if (timeout.count() > 0) {
      options.interrupt = [deadline = std::chrono::steady_clock::now() + timeout] {
        if (std::chrono::steady_clock::now() > deadline)
          fail(ErrorCode::kDeadlineExceeded, "the run took longer than operation_timeout_in_ms");
      };
    }
    nb::list values;
    for (Array& result : runner->run(std::move(arguments), options)) {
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

Tensors or_undefined(const OptionalTensors& tensors) {
  Tensors result;
  for (const auto& tensor : tensors) result.push_back(tensor.value_or(Tensor()));
  return result;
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

  nb::class_<api::Resources>(module, "Resources").def(nb::init());
  nb::class_<SessionRunner>(module, "Runner")
      .def("__init__",
           [](SessionRunner* self, const graph::Graph& graph, std::shared_ptr<api::Resources> resources,
              const Tensors& feeds, const Tensors& fetches, const std::vector<const graph::Node*>& targets, int threads,
              int64_t timeout_ms) {
             std::vector<DType> dtypes(feeds.size());
             std::ranges::transform(feeds, dtypes.begin(), &Tensor::dtype);
             new (self) SessionRunner{
                 std::make_unique<Runner>(lower::Signature{&graph, feeds, fetches, targets}, std::move(resources)),
                 dtypes, threads, std::chrono::milliseconds(timeout_ms)};
           })
      .def("run", &SessionRunner::run);

  nb::class_<BoundTrace>(module, "Trace")
      .def("__init__", [](BoundTrace* self, const std::shared_ptr<graph::Graph>& graph, const Tensors& params,
                          const Tensors& results) { new (self) BoundTrace{make<api::Trace>(graph, params, results)}; })
      .def("__call__", [](const BoundTrace& self, const Tensors& arguments) { return self.trace->call(arguments); });
  module.def("evaluate_early", evaluate_early);

  nb::class_<Tape>(module, "Tape")
      .def(nb::init<bool>())
      .def("start", &Tape::start)
      .def("stop", &Tape::stop)
      .def_prop_ro("is_recording", &Tape::is_recording)
      .def("watch", &Tape::watch)
      .def("watched", &Tape::watched)
      .def("gradient", [](const Tape& self, const Tensors& targets, const OptionalTensors& seeds,
                          const Tensors& sources) { return self.gradient(targets, or_undefined(seeds), sources); });
  module.def("gradients",
             [](const Tensors& targets, const OptionalTensors& seeds, const Tensors& sources, const Tensors& stops) {
               return autodiff::graph_gradients(targets, or_undefined(seeds), sources, stops);
             });
}

}  // namespace eddyflow::python
