#pragma once

#include <atomic>

#include "codegen/codegen.h"
#include "interp/interpreter.h"
#include "kernels/sharing.h"

namespace eddyflow::engine {

/// A program, ready to run on any number of threads at once. It starts in the interpreter, and its
/// hot parts move to native code when the compiler has finished them.
class Executable final : interp::Tiering, public std::enable_shared_from_this<Executable> {
 public:
  enum class Tiers : uint8_t { kInterpreterOnly, kBoth };
  Executable(std::unique_ptr<ir::Program> program, Tiers tiers);

  Arrays run(Arrays arguments, const RunOptions& options);

 private:
  /// A loop, or the whole plan.
  struct Unit {
    std::atomic<int64_t> work{0};
    std::atomic<bool> requested{false};
    std::atomic<plan::NativeFunction> function{nullptr};
    std::unique_ptr<codegen::NativeCode> code;
  };

  plan::NativeFunction warm(const plan::Loop& loop, int64_t work) override {
    return warm(units_[loop.id], &loop, work);
  }
  plan::NativeFunction warm(Unit& unit, const plan::Loop* loop, int64_t work);
  void run_in(Context& context);
  void compile(Unit& unit, const plan::Loop* loop);

  plan::Plan plan_;
  Tiers tiers_;
  /// One for each loop, then one for the whole plan.
  std::vector<Unit> units_;
  std::atomic<int64_t> runs_{0};
  kernels::Sharing sharing_;
};

/// How many loops and plans this process has compiled.
int64_t compiled_units();

}  // namespace eddyflow::engine
