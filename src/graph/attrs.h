#pragma once

#include <variant>

#include "tensor/array.h"

namespace eddyflow::graph {

using Attr =
    std::variant<bool, int64_t, double, std::string, DType, Shape, std::vector<int64_t>, std::vector<Shape>, Array>;

/// The named constants of an op.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;
  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries) : entries_(entries) {}

  const Attr* find(std::string_view name) const {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    return found == entries_.end() ? nullptr : &found->second;
  }
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = std::get_if<T>(find(name));
    if (value == nullptr) fail(ErrorCode::kType, "the attribute '{}' is missing, or has the wrong type", name);
    return *value;
  }
  /// Does nothing if the name is taken.
  void add(const std::string& name, Attr value) {
    if (find(name) == nullptr) entries_.emplace_back(name, std::move(value));
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace eddyflow::graph
