#include "engine/executable.h"

#include <cstdio>

#include "base/settings.h"
#include "engine/compiler.h"
#include "kernels/vector_kernels.h"
#include "passes/passes.h"

namespace eddyflow::engine {
namespace {

// About a millisecond of interpreting.
constexpr int64_t kHotWork = int64_t{1} << 22;
// What lies outside loops gains only if it is run again and again.
constexpr int64_t kHotRuns = 16;
// Fewer runs will do if each is long.
constexpr int64_t kHotLongRuns = 2;
// LLVM's time grows faster than the code. A larger unit is interpreted, and its inner loops compiled.
constexpr int64_t kMaxCompiledSteps = 4000;

std::atomic<int64_t> compiled{0};

plan::Plan prepare(std::unique_ptr<ir::Program> program) {
  passes::optimize(program);
  return plan::make_plan(*program);
}

}  // namespace

Executable::Executable(std::unique_ptr<ir::Program> program, Tiers tiers)
    : plan_(prepare(std::move(program))), tiers_(tiers), units_(plan_.loops + 1) {
  // Raises here, and not in a worker, if the CPU is too old.
  kernels::vector_kernels();
}

Arrays Executable::run(Arrays arguments, const RunOptions& options) {
  Context context(std::move(arguments), options);
  // An eager op's sizes change from one run to the next.
  tiers_ == Tiers::kBoth ? sharing_.run([&] { run_in(context); }) : run_in(context);
  return std::move(context.results);
}

void Executable::run_in(Context& context) {
  const bool compiles = tiers_ == Tiers::kBoth && settings().jit != JitMode::kOff;
  const plan::NativeFunction code = compiles ? warm(units_.back(), nullptr, 0) : nullptr;
  if (code != nullptr) {
    interp::run_native(plan_, context, *this, code);
  } else {
    const int64_t work = interp::run(plan_, context, compiles ? static_cast<Tiering*>(this) : nullptr);
    if (compiles && runs_.fetch_add(1, std::memory_order_relaxed) >= (work >= kHotWork ? kHotLongRuns : kHotRuns)) {
      warm(units_.back(), nullptr, work);
    }
  }
}

plan::NativeFunction Executable::warm(Unit& unit, const plan::Loop* loop, int64_t work) {
  if (unit.requested.load(std::memory_order_relaxed)) return unit.function.load(std::memory_order_acquire);
  const bool now = settings().jit == JitMode::kAlways;
  const bool hot = now || (work > 0 && unit.work.fetch_add(work, std::memory_order_relaxed) + work >= kHotWork);
  if (!hot || unit.requested.exchange(true)) return nullptr;
  const int64_t steps = loop == nullptr ? count_steps(plan_.body) : count_steps(loop->test) + count_steps(loop->body);
  if (steps > kMaxCompiledSteps) return nullptr;
  if (now) {
    compile(unit, loop);
    return unit.function.load();
  }
  run_in_background([weak = weak_from_this(), &unit, loop] {
    try {
      if (const auto self = weak.lock()) self->compile(unit, loop);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "eddyflow: a hot loop stays in the interpreter: %s\n", error.what());
    }
  });
  return nullptr;
}

void Executable::compile(Unit& unit, const plan::Loop* loop) {
  unit.code = engine::compile({plan_, loop, kernels::vector_kernels().vector_bytes});
  unit.function.store(unit.code->function(), std::memory_order_release);
  sharing_.restart();
  ++compiled;
}

int64_t compiled_units() { return compiled.load(); }

}  // namespace eddyflow::engine
