// Hash tables from scalars to scalars. A table's handle is an opaque variant.

#include "ops/tables.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <cstring>
#include <shared_mutex>

#include "codecs/files.h"
#include "codecs/tensors.h"
#include "ops/callbacks.h"
#include "ops/record.h"

namespace eddyflow::ops {
namespace {

// In place of a column of a file.
constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

absl::string_view bytes_at(const Array& array, int64_t index) {
  if (array.dtype() == DType::kString) return array.strings()[index];
  return {codecs::bytes_in(array).data() + index * size_of(array.dtype()), static_cast<size_t>(size_of(array.dtype()))};
}

template <class BytesAt>
Array collect(DType dtype, const Dims& dims, BytesAt bytes_at) {
  const int64_t count = byte_size(uint8, dims);
  if (dtype == DType::kString) {
    std::vector<std::string> strings(count);
    for (int64_t i = 0; i < count; ++i) strings[i] = std::string(bytes_at(i));
    return Array::of_strings(dims, std::move(strings));
  }
  Array array = Array::uninitialized(dtype, dims);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(array.buffer().data() + i * size_of(dtype), bytes_at(i).data(), size_of(dtype));
  return array;
}

/// Keys and values are held as their bytes.
class Table final : public Object {
 public:
  using Entries = absl::flat_hash_map<std::string, std::string>;
  Table(DType keys, DType values, bool is_mutable)
      : key_dtype(keys), value_dtype(values), is_mutable_(is_mutable), is_ready_(is_mutable) {
    if (is_handle(keys) || is_handle(values)) fail(ErrorCode::kUnimplemented, "a table of handles is not implemented");
  }

  static Table& of(const Array& handle) {
    auto* table = dynamic_cast<Table*>(handle.storage().get());
    if (table == nullptr) fail(ErrorCode::kInvalidArgument, "expected a table");
    return *table;
  }

  Array find(const Array& keys, const Array& defaults) const {
    check_dtypes(keys, defaults);
    if (defaults.size() != 1 && defaults.dims() != keys.dims())
      fail(ErrorCode::kInvalidArgument, "the default must be a scalar, but has shape {}", defaults.shape().to_string());
    const std::shared_lock lock(mutex_);
    if (!is_ready_)
      fail(ErrorCode::kFailedPrecondition,
           "Table not initialized. Run its initializer, or tables_initializer(), first.");
    return collect(value_dtype, keys.dims(), [&](int64_t i) -> absl::string_view {
      const auto found = entries_.find(bytes_at(keys, i));
      return found != entries_.end() ? found->second : bytes_at(defaults, defaults.size() == 1 ? 0 : i);
    });
  }

  void store(const Array& keys, const Array& values, bool replaces) {
    check_dtypes(keys, values);
    if (keys.dims() != values.dims())
      fail(ErrorCode::kInvalidArgument, "keys of shape {} have values of shape {}", keys.shape().to_string(),
           values.shape().to_string());
    Entries added;
    for (int64_t i = 0; i < keys.size(); ++i) {
      const auto [entry, is_new] = added.try_emplace(bytes_at(keys, i), bytes_at(values, i));
      if (!is_mutable_ && entry->second != bytes_at(values, i))
        fail(ErrorCode::kFailedPrecondition, "HashTable has different value for same key, at position {}", i);
      entry->second = std::string(bytes_at(values, i));
    }
    const std::unique_lock lock(mutex_);
    if (!is_mutable_ && is_ready_ && added != entries_)
      fail(ErrorCode::kFailedPrecondition, "Table was already initialized with different data.");
    if (replaces) entries_.clear();
    for (auto& [key, value] : added) entries_.insert_or_assign(key, std::move(value));
    is_ready_ = true;
  }

  /// Keys and values, in an order that is the same in every run.
  Arrays contents() const {
    const std::shared_lock lock(mutex_);
    std::vector<std::pair<std::string, std::string>> all(entries_.begin(), entries_.end());
    std::ranges::sort(all);
    return {collect(key_dtype, {std::ssize(all)}, [&](int64_t i) { return all[i].first; }),
            collect(value_dtype, {std::ssize(all)}, [&](int64_t i) { return all[i].second; })};
  }

  int64_t size() const {
    const std::shared_lock lock(mutex_);
    return std::ssize(entries_);
  }

  const DType key_dtype;
  const DType value_dtype;

 private:
  void check_dtypes(const Array& keys, const Array& values) const {
    if (keys.dtype() == key_dtype && values.dtype() == value_dtype) return;
    fail(ErrorCode::kInvalidArgument, "the table maps {} to {}, and not {} to {}", name_of(key_dtype),
         name_of(value_dtype), name_of(keys.dtype()), name_of(values.dtype()));
  }

  const bool is_mutable_;
  mutable std::shared_mutex mutex_;
  bool is_ready_;
  Entries entries_;
};

Array read_column(const std::vector<absl::string_view>& lines, int64_t column, DType dtype, const Attrs& attrs,
                  const std::string& path) {
  return collect(dtype, {std::ssize(lines)}, [&](int64_t i) {
    std::string text(lines[i]);
    if (column == kLineNumber) {
      text = std::to_string(i + attrs.get<int64_t>("offset"));
    } else if (column != kWholeLine) {
      const std::vector<absl::string_view> fields = absl::StrSplit(lines[i], attrs.get<std::string>("delimiter"));
      if (column < 0 || column >= std::ssize(fields))
        fail(ErrorCode::kInvalidArgument, "line {} of {} has no column {}", i + 1, path, column);
      text = std::string(fields[column]);
    }
    if (dtype == DType::kString) return text;
    return visit_dtype(dtype, [&]<class T>(T) {
      std::conditional_t<std::is_floating_point_v<T>, double, int64_t> number = 0;
      bool is_number = false;
      if constexpr (std::is_floating_point_v<T>) {
        is_number = absl::SimpleAtod(text, &number);
      } else {
        is_number = absl::SimpleAtoi(text, &number) && number == static_cast<T>(number);
      }
      if (!is_number)
        fail(ErrorCode::kInvalidArgument, "line {} of {} has '{}', which is no {}", i + 1, path, text, name_of(dtype));
      return std::string(codecs::bytes_of(static_cast<T>(number)));
    });
  });
}

Arrays fill_from_file(const Arrays& inputs, const Attrs& attrs) {
  Table& table = Table::of(inputs[0]);
  const std::string& path = only_string(inputs[1], "filename");
  const std::string file = codecs::InputFile(path).read_all();
  if (file.starts_with("\xFF\xFE") || file.starts_with("\xFE\xFF"))
    fail(ErrorCode::kInvalidArgument, "{} is in UTF-16; save it as UTF-8", path);
  std::vector<absl::string_view> lines = absl::StrSplit(absl::StripPrefix(file, "\xEF\xBB\xBF"), '\n');
  for (absl::string_view& line : lines) absl::ConsumeSuffix(&line, "\r");
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  const int64_t wanted = attrs.get<int64_t>("vocab_size");
  if (wanted > std::ssize(lines))
    fail(ErrorCode::kInvalidArgument, "{} has {} lines, but vocab_size is {}", path, lines.size(), wanted);
  if (wanted >= 0) lines.resize(wanted);
  if (const auto empty = std::ranges::find(lines, ""); empty != lines.end())
    fail(ErrorCode::kInvalidArgument, "line {} of {} is empty", empty - lines.begin() + 1, path);
  table.store(read_column(lines, attrs.get<int64_t>("key_index"), table.key_dtype, attrs, path),
              read_column(lines, attrs.get<int64_t>("value_index"), table.value_dtype, attrs, path), /*replaces=*/true);
  return {};
}

Record on_table(const char* name) { return op(name).input("table_handle", Role::kAny).effects(Effects::kOrdered); }

void add_table(const char* name, bool is_mutable) {
  op(name).flag(&graph::OpDef::is_source).outputs({{DType::kVariant, {}}}).lower([is_mutable](Lowering& l) {
    if (l.node.outputs.empty()) fail(ErrorCode::kRuntime, "this op exists only in graphs");
    const Expr table =
        l.resource([&] { return make<Table>(l.attr<DType>("key_dtype"), l.attr<DType>("value_dtype"), is_mutable); });
    table.value()->array = {DType::kVariant, {}, table.value()->array.storage()};
    table.value()->type = opaque_type();
    l.out(table);
  });
}

void add_store(const char* name, bool replaces) {
  on_table(name)
      .input("keys", Role::kAny)
      .input("values", Role::kAny)
      .no_output()
      .computes([replaces](const Arrays& in, const Attrs& /*attrs*/) {
        Table::of(in[0]).store(in[1], in[2], replaces);
        return Arrays();
      });
}

const Family kFamily([] {
  add_table("HashTableV2", /*is_mutable=*/false);
  add_table("MutableHashTableV2", /*is_mutable=*/true);
  add_store("LookupTableImportV2", /*replaces=*/true);
  add_store("LookupTableInsertV2", /*replaces=*/false);
  on_table("InitializeTableFromTextFileV2")
      .input("filename", Role::kAny)
      .attr("vocab_size", int64_t{-1})
      .attr("delimiter", std::string("\t"))
      .attr("offset", int64_t{0})
      .no_output()
      .computes(fill_from_file);
  on_table("LookupTableFindV2")
      .input("keys", Role::kAny)
      .input("default_value", Role::kAny)
      .outputs([](const Node& node) { return graph::DTypes{node.input(2).dtype}; })
      .infer([](Node& node) { node.output().shape = node.inputs[1].shape(); })
      .computes([](const Arrays& in, const Attrs& /*attrs*/) { return Arrays{Table::of(in[0]).find(in[1], in[2])}; });
  on_table("LookupTableSizeV2").outputs({{int64, {}}}).computes([](const Arrays& in, const Attrs& /*attrs*/) {
    return Arrays{Array::scalar(int64, Table::of(in[0]).size())};
  });
  on_table("LookupTableExportV2")
      .outputs([](const Node& node) {
        return graph::DTypes{node.attrs.get<DType>("Tkeys"), node.attrs.get<DType>("Tvalues")};
      })
      .infer([](Node& node) { node.output(0).shape = node.output(1).shape = {kUnknown}; })
      .computes([](const Arrays& in, const Attrs& /*attrs*/) { return Table::of(in[0]).contents(); });
});

}  // namespace

Tensor make_table(DType keys, DType values, bool is_mutable) {
  return opaque_tensor(make<Table>(keys, values, is_mutable));
}

}  // namespace eddyflow::ops
