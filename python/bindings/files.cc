// Checkpoints, graphs, models and records. Messages cross as bytes.

#include <eddyflow/model.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "api/runner.h"
#include "bindings/bindings.h"
#include "codecs/schemas.h"
#include "codecs/tensors.h"
#include "models/export.h"
#include "models/freeze.h"
#include "models/import.h"
#include "models/model_files.h"
#include "ops/callbacks.h"
#include "ops/checkpoint.h"
#include "ops/summary.h"
#include "ops/tables.h"

namespace eddyflow::python {
namespace {

/// A name, a slice of it or "", and a tensor.
using Entries = std::vector<std::tuple<std::string, std::string, Tensor>>;

nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }
nb::bytes to_bytes(const google::protobuf::Message& message) { return to_bytes(codecs::serialize(message)); }
std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class Message>
Message parsed(const nb::bytes& bytes) {
  Message message;
  if (!std::in_range<int>(bytes.size()) || !message.ParseFromArray(bytes.c_str(), static_cast<int>(bytes.size())))
    fail(ErrorCode::kValue, "the {} is larger than 2 GB, or nested too deeply", Message::descriptor()->name());
  return message;
}

std::unique_ptr<google::protobuf::Message> new_message(const std::string& type) {
  const auto* descriptor = google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(type);
  if (descriptor == nullptr) fail(ErrorCode::kType, "{} is not one of Eddyflow's messages", type);
  return std::unique_ptr<google::protobuf::Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(descriptor)->New());
}

void bind_messages(nb::module_& module) {
  module.def("schemas", [] {
    nb::list files;
    for (const std::string& file : codecs::schemas()) files.append(to_bytes(file));
    return files;
  });
  module.def("read_message", [](const std::string& path, const std::string& type) {
    const auto message = new_message(type);
    codecs::read_message(path, *message);
    return to_bytes(*message);
  });
  module.def("write_message",
             [](const std::string& path, const std::string& type, const nb::bytes& bytes, bool as_text) {
               if (!as_text) return codecs::write_file(path, view_of(bytes));
               const auto message = new_message(type);
               message->ParseFromString(std::string(view_of(bytes)));
               codecs::write_message(path, *message, as_text);
             });
  module.def("read_tensor",
             [](const nb::bytes& bytes) { return to_numpy(codecs::read_tensor(parsed<proto::TensorProto>(bytes))); });
  module.def("write_tensor", [](const Tensor& tensor) {
    proto::TensorProto message;
    codecs::write(api::value_of(tensor), message);
    return to_bytes(message);
  });
}

void bind_records(nb::module_& module) {
  nb::class_<codecs::RecordWriter>(module, "RecordWriter")
      .def(nb::init<std::string, std::string, bool>())
      .def("write", [](codecs::RecordWriter& self, const nb::bytes& record) { self.write(view_of(record)); })
      .def("flush", &codecs::RecordWriter::flush)
      .def("close", &codecs::RecordWriter::close);
  nb::class_<codecs::RecordReader>(module, "RecordReader")
      .def(nb::init<std::string, std::string, bool>())
      .def("next", [](codecs::RecordReader& self) -> nb::object {
        const auto record = self.next();
        return record ? nb::object(to_bytes(*record)) : nb::none();
      });
  using Log = Ref<ops::EventLog>;
  nb::class_<Log>(module, "EventLog")
      .def("__init__", [](Log* self, const std::string& path) { new (self) Log(make<ops::EventLog>(path)); })
      .def("add", [](const Log& self, const nb::bytes& event) { self->add(view_of(event)); })
      .def("close", [](const Log& self) { self->close(); })
      .def("handle", [](const Log& self) { return ops::opaque_tensor(self); });
  module.def("make_table", [](nb::handle keys, nb::handle values, bool is_mutable) {
    return ops::make_table(to_dtype(keys), to_dtype(values), is_mutable);
  });
}

void bind_checkpoints(nb::module_& module) {
  using codecs::CheckpointReader;
  using codecs::Part;
  nb::class_<CheckpointReader>(module, "CheckpointReader")
      .def(nb::init<std::string>())
      .def("entries",
           [](const CheckpointReader& self) {
             nb::dict entries;
             for (const auto& [name, entry] : self.entries())
               entries[to_bytes(name)] =
                   nb::make_tuple(static_cast<int>(entry.dtype), from_shape(eddyflow::to_shape(entry.dims)));
             return entries;
           })
      .def("read", [](const CheckpointReader& self, const std::string& name,
                      const std::string& slice) { return graph::eager_tensor(self.read(name, Part::parse(slice))); })
      .def("restore", [](const CheckpointReader& self, const Entries& entries) {
        std::vector<ops::Restored> all;
        for (const auto& [name, slice, handle] : entries) all.push_back({name, Part::parse(slice), handle});
        ops::restore_variables(self, all);
      });
  module.def("write_checkpoint", [](const std::string& prefix, const Entries& entries) {
    std::vector<codecs::SavedTensor> tensors;
    for (const auto& [name, slice, value] : entries)
      tensors.push_back({name, Part::parse(slice), api::value_of(value)});
    const nb::gil_scoped_release others;
    write_checkpoint(prefix, tensors);
  });
}

struct BoundLibrary {
  explicit BoundLibrary(const nb::bytes& bytes) : graph(parsed<proto::GraphDef>(bytes)) {}
  proto::GraphDef graph;
  models::Library library{graph};
};

void bind_graphs(nb::module_& module) {
  module.def("import_graph", [](const nb::bytes& graph, const std::string& prefix,
                                const std::vector<std::pair<std::string, Tensor>>& input_map) {
    return models::import_graph(parsed<proto::GraphDef>(graph), {prefix, input_map});
  });
  nb::class_<BoundLibrary>(module, "Library")
      .def(nb::init<nb::bytes>())
      .def("call", [](BoundLibrary& self, const std::string& function, const Tensors& arguments) {
        return import_call(self.library, function, arguments);
      });
  nb::class_<models::Export>(module, "Export")
      .def(nb::init())
      .def("add_graph", &models::Export::add_graph)
      .def("add_function", &models::Export::add_function)
      .def_ro("unwritten", &models::Export::unwritten)
      .def("bytes", [](const models::Export& self) { return to_bytes(self.file); });
  module.def("extract_sub_graph", [](const nb::bytes& graph, const std::vector<std::string>& nodes) {
    return to_bytes(models::extract_sub_graph(parsed<proto::GraphDef>(graph), nodes));
  });
  module.def("freeze", [](const nb::bytes& bytes, const std::map<std::string, Tensor>& tensors) {
    auto graph = parsed<proto::GraphDef>(bytes);
    std::map<std::string, Array> values;
    for (const auto& [name, tensor] : tensors) values[name] = api::value_of(tensor);
    models::freeze(graph, values);
    return to_bytes(graph);
  });
}

void bind_models(nb::module_& module) {
  module.def("read_meta_graph", [](const std::string& path) { return to_bytes(models::read_meta_graph(path)); });
  module.def(
      "read_saved_model",
      [](const std::string& folder, const std::optional<models::Tags>& tags) {
        const proto::MetaGraphDef meta = models::read_saved_model(folder, tags);
        const auto [checkpoint, init_op, assets] = models::start_of(meta, folder);
        return nb::make_tuple(to_bytes(meta), checkpoint, init_op, assets);
      },
      nb::arg(), nb::arg().none());
  nb::class_<Model>(module, "Model")
      .def(nb::init<std::string, models::Tags>())
      .def("run", &Model::run)
      .def("fetch", &Model::fetch)
      .def("input_dtype",
           [](const Model& self, const std::string& name, const std::string& signature) {
             return static_cast<int>(self.input_dtype(name, signature));
           })
      .def("describe", [](const Model& self) { return to_bytes(self.describe()); });
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_messages(module);
  bind_records(module);
  bind_checkpoints(module);
  bind_graphs(module);
  bind_models(module);
}

}  // namespace eddyflow::python
