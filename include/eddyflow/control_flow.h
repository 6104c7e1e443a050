#pragma once

#include <eddyflow/tensor.h>

#include <array>
#include <functional>
#include <tuple>

namespace eddyflow {

struct LoopOptions {
  /// One for each loop variable, with kUnknown where it may change. By default none may.
  std::vector<Shape> shape_invariants;
  /// What errors call the loop variables.
  std::vector<std::string> labels;
  /// Whether the gradient of a long run keeps checkpoints and recomputes, to save memory. It does
  /// so by itself when the values to save would not fit.
  bool swap_memory = false;
};

/// Runs `body` on the loop variables while `test` holds. In a graph, each is called once.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& test,
                   const std::function<Tensors(const Tensors&)>& body, Tensors initial, const LoopOptions& options = {},
                   SourceLocation where = SourceLocation::current());

/// In a graph, both branches are built and one is run. `label` says what errors call a result.
Tensors cond_all(const Operand& predicate, const std::function<Tensors()>& then,
                 const std::function<Tensors()>& otherwise, const std::function<std::string(size_t)>& label = nullptr);

/// Runs the branch at `index`, or the last one if there is none there.
Tensors switch_case(const Operand& index, const std::vector<std::function<Tensors()>>& branches,
                    const std::function<std::string(size_t)>& label = nullptr);

/// How a value passes through a loop or a branch: as one tensor.
template <class T>
struct Carried {
  using Type = Tensor;
  static Tensor to_tensor(const T& value, SourceLocation where) { return Operand(value, where).to_tensor(); }
  static Tensor from_tensor(const T& /*like*/, Tensor tensor) { return tensor; }
};

namespace detail {

template <class T>
auto as_tuple(T value) {
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return value;
  } else {
    return std::tuple(std::move(value));
  }
}

template <class Tuple>
Tensors flatten(const Tuple& values, SourceLocation where) {
  return std::apply([&]<class... Ts>(const Ts&... value) { return Tensors{Carried<Ts>::to_tensor(value, where)...}; },
                    values);
}

template <class... Ts>
auto pack_like(const std::tuple<Ts...>& like, const Tensors& tensors) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::tuple<typename Carried<Ts>::Type...>(
        Carried<Ts>::from_tensor(std::get<kIndex>(like), tensors.at(kIndex))...);
  }(std::index_sequence_for<Ts...>());
}

}  // namespace detail

/// The same over a tuple of tensors, TensorArrays and numbers, which the lambdas take one by one:
///
///     auto [i, x] = while_loop([](Tensor i, Tensor) { return i < 10; },
///                              [](Tensor i, Tensor x) { return std::tuple(i + 1, x * x); }, std::tuple(0, x0));
template <class Test, class Body, class... Ts>
auto while_loop(Test test, Body body, const std::tuple<Ts...>& initial, const LoopOptions& options = {},
                SourceLocation where = SourceLocation::current()) {
  const auto unpack = [&](const Tensors& state) { return detail::pack_like(initial, state); };
  return unpack(while_loop(
      [&](const Tensors& state) { return std::apply(test, unpack(state)); },
      [&](const Tensors& state) { return detail::flatten(detail::as_tuple(std::apply(body, unpack(state))), where); },
      detail::flatten(initial, where), options, where));
}

/// The branches return a tensor, a TensorArray, or a tuple of those.
template <class Then, class Otherwise>
auto cond(const Operand& predicate, Then then, Otherwise otherwise) {
  using Result = std::invoke_result_t<Then>;
  std::optional<decltype(detail::as_tuple(std::declval<Result>()))> like;
  const auto flat = [&](auto& branch) {
    return [&] { return detail::flatten(like.emplace(detail::as_tuple(branch())), predicate.where()); };
  };
  const Tensors results = cond_all(predicate, flat(then), flat(otherwise));
  if constexpr (requires { std::tuple_size<Result>::value; }) {
    return detail::pack_like(like.value(), results);
  } else {
    return std::get<0>(detail::pack_like(like.value(), results));
  }
}

}  // namespace eddyflow
