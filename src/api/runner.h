#pragma once

#include <mutex>

#include "engine/executable.h"
#include "lower/lower.h"

namespace eddyflow::api {

/// The state of a graph's variables and stateful ops, in one session or function.
class Resources {
 public:
  Array get(const graph::Node& node, absl::FunctionRef<Ref<Object>()> make);
  /// The eager handle of what a graph's variable is here.
  Tensor variable(const Tensor& declared);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<const graph::Node*, Array> objects_;
};

/// Runs one set of feeds and fetches. The first program is made for the sizes that it is given;
/// a size that is then seen to vary becomes symbolic, so new sizes soon stop costing anything.
class Runner {
 public:
  Runner(lower::Signature signature, std::shared_ptr<Resources> resources);

  Arrays run(Arrays arguments, const RunOptions& options = {});

  /// A language binding sets this, to release its lock while a program runs. Lowering reads the
  /// graph, and so happens before.
  static Arrays (*host_execute)(engine::Executable&, Arrays, const RunOptions&);

 private:
  struct Variant {
    std::vector<Shape> shapes;
    std::shared_ptr<engine::Executable> executable;
  };
  /// Checks the arguments, and finds or makes their program.
  std::shared_ptr<engine::Executable> prepare(const Arrays& arguments);
  std::vector<Shape> shapes_for(const Arrays& arguments) const;

  lower::Signature signature_;
  lower::Schedule schedule_;
  std::shared_ptr<Resources> resources_;
  std::mutex mutex_;
  std::vector<Variant> variants_;
};

/// The value of an eager tensor, for a feed or an argument.
const Array& value_of(const Tensor& tensor);

}  // namespace eddyflow::api
