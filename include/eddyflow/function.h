#pragma once

#include <eddyflow/control_flow.h>

namespace eddyflow {

/// A function of tensors that is traced into a graph, and compiled, as `tf.function` does. It is
/// traced once for each combination of its arguments' dtypes and shapes. Many threads may call it.
class Function {
 public:
  explicit Function(std::function<Tensors(const Tensors&)> body);
  Tensors operator()(const Tensors& arguments) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Wraps a lambda of tensors that returns a tensor or a tuple of them:
///
///     auto step = function([&](Tensor x) { return w.assign_add(x); });
template <class Body>
auto function(Body body) {
  return [&]<class Result, class... Parameters>(std::function<Result(Parameters...)> typed) {
    const Function flat([typed](const Tensors& arguments) {
      const auto unpacked = detail::pack_like(std::tuple<std::decay_t<Parameters>...>(), arguments);
      return detail::flatten(detail::as_tuple(std::apply(typed, unpacked)), {});
    });
    return [flat](const std::conditional_t<true, Operand, Parameters>&... arguments) -> Result {
      const Tensors results = flat({arguments.to_tensor()...});
      if constexpr (std::is_same_v<Result, Tensor>) {
        return results[0];
      } else {
        return detail::pack_like(Result(), results);
      }
    };
  }(std::function(std::move(body)));
}

}  // namespace eddyflow
