#pragma once

#include <eddyflow/tensor.h>

#include <map>

namespace eddyflow {

/// A model that TensorFlow or Eddyflow has saved. Many threads may run one.
///
///     const Model model("exported");
///     const Tensor y = model.run({{"x", constant({1.F, 2.F})}}).at("y");
class Model {
 public:
  using Named = std::map<std::string, Tensor>;

  /// `path` is a SavedModel's folder, a `.meta` file beside its checkpoint, or a GraphDef. `tags` choose among the
  /// graphs of a SavedModel that has several.
  explicit Model(const std::string& path, const std::vector<std::string>& tags = {});

  /// Runs a signature: by default the only one, or `serving_default`. A graph without any has one from its
  /// placeholders to the tensors that nothing uses.
  Named run(const Named& inputs, const std::string& signature = "") const;
  /// Computes these tensors of the graph. `inputs` may name a signature's inputs, or any tensors.
  Named fetch(const std::vector<std::string>& outputs, const Named& inputs, const std::string& signature = "") const;
  /// The dtype of an input, named as for `fetch`.
  DType input_dtype(const std::string& name, const std::string& signature = "") const;

  /// Its signatures, its variables, and what it needs that Eddyflow lacks, as text.
  std::string describe() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace eddyflow
