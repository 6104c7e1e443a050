#include <absl/container/flat_hash_map.h>

#include "base/settings.h"
#include "bindings/bindings.h"
#include "engine/executable.h"
#include "graph/building.h"

namespace eddyflow::python {
namespace {

/// The interned path of a code object's file, or null if it is one of the package's.
const char* user_file(nb::handle filename) {
  static auto& known = *new absl::flat_hash_map<PyObject*, const char*>;
  const auto [entry, is_new] = known.try_emplace(filename.ptr());
  if (is_new) {
    filename.inc_ref();
    const auto path = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(filename.ptr()));
    const std::string_view text(path.c_str(), path.size());
    entry->second = text.starts_with(package().folder) ? nullptr : intern_path(text);
  }
  return entry->second;
}

SourceLocation locate_user() {
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame.is_valid();) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
    if (const char* file = user_file(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename))
      return {file, PyFrame_GetLineNumber(raw)};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

nb::object decode(const char* text) { return nb::steal(PyUnicode_DecodeFSDefault(text)); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (Error& error) {
    error.at("", graph::current_location());
    const std::string text = error.op().empty() ? error.message() : error.op() + ": " + error.message();
    const nb::object exception =
        package().make_error(static_cast<int>(error.code()), decode(text.c_str()), from_location(error.location()));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

nb::tuple from_location(SourceLocation location) {
  return nb::make_tuple(location.file == nullptr ? nb::none() : decode(location.file), location.line);
}

Package& package() {
  static Package instance;
  return instance;
}

NB_MODULE(_core, module) {
  // Graphs and tensors in module globals outlive the extension's own teardown.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  graph::host.locate_user = locate_user;
  module.def("set_errors", [](nb::object make_error, std::string folder) {
    package().make_error = make_error.release();
    package().folder = std::move(folder);
  });
  module.def("compiled_units", engine::compiled_units);
  module.def("exchange_jit_mode", [](const std::string& mode) {
    return std::string(name_of(std::exchange(settings().jit, parse_jit_mode(mode))));
  });
  module.def("exchange_loop_memory", [](int64_t bytes) { return std::exchange(settings().loop_memory, bytes); });
  bind_tensor(module);
  bind_graph(module);
  bind_ops(module);
  bind_execution(module);
  bind_gradients(module);
  bind_callbacks(module);
  bind_files(module);
}

}  // namespace eddyflow::python
