#include "api/boundary.h"

#include "ops/state.h"
#include "runtime/context.h"

namespace eddyflow::api {

const lower::Boundary kBoundary{
    [](int index) -> Routine {
      return [index](Call& call) { call.set(0, std::move(call.context().arguments[index])); };
    },
    [](Call& call) { call.context().results.push_back(call.array(0)); },
    ops::read_variable,
};

}  // namespace eddyflow::api
