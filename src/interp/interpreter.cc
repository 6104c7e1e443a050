#include "interp/interpreter.h"

#include "interp/steps.h"
#include "runtime/tasks.h"

namespace eddyflow::interp {
namespace {

// What a step costs before it computes anything, in the simple operations of a vector kernel.
constexpr int64_t kStepWork = 32;
constexpr int64_t kKernelWork = 256;
// On the low side, since a task must set up a frame of its own.
constexpr int64_t kWorkPerNanosecond = 8;
constexpr int64_t kMaxGrowth = 16;
constexpr int64_t kMaxRememberedBytes = int64_t{64} << 20;
constexpr int64_t kWorkBetweenReports = int64_t{1} << 16;

class Interpreter : plan::NativeContext {
 public:
  Interpreter(const plan::Plan& plan, Context& context, Tiering* tiering)
      : NativeContext{on_steps, on_kernel, on_allocate, on_poll, Buffer::this_thread()},
        frame_(plan),
        context_(context),
        tiering_(tiering) {}

  void run(std::span<const plan::Step> steps) {
    const plan::Step* current = nullptr;
    try {
      for (const plan::Step& step : steps) {
        if (const auto* compute = std::get_if<plan::Compute>(&step.action)) {
          execute(*compute);
          continue;
        }
        current = &step;
        std::visit([&](const auto& action) { execute(action); }, step.action);
      }
    } catch (Error& error) {
      if (current != nullptr && current->site) error.at(current->site->op, current->site->location);
      throw;
    }
  }

  int64_t work_outside_loops() const { return context_.work() - work_in_loops_; }

  void run(plan::NativeFunction code) {
    if (!code(this, frame_.words())) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  // No exception may unwind through compiled code.
  template <class Action>
  static bool guarded(NativeContext* context, Action action) {
    auto& self = *static_cast<Interpreter*>(context);
    try {
      action(self);
      return true;
    } catch (...) {
      self.error_ = std::current_exception();
      return false;
    }
  }
  static bool on_steps(NativeContext* context, const plan::Step* steps, int64_t count) {
    return guarded(context, [&](Interpreter& self) { self.run({steps, static_cast<size_t>(count)}); });
  }
  static bool on_kernel(NativeContext* context, plan::NativeKernel kernel, int64_t count, int64_t work) {
    return guarded(context, [&](Interpreter& self) {
      kernels::parallel_for(
          count, work / kernels::kStreamingDiscount,
          [kernel, frame = self.frame_.words()](int64_t begin, int64_t end) { kernel(frame, begin, end); });
      self.context_.spend(work);
    });
  }
  static bool on_allocate(NativeContext* context, const plan::Step* step, int64_t bytes) {
    return guarded(context, [&](Interpreter& self) {
      try {
        self.allocate(*std::get_if<plan::Allocate>(&step->action), bytes);
      } catch (Error& error) {
        if (step->site) error.at(step->site->op, step->site->location);
        throw;
      }
    });
  }
  static bool on_poll(NativeContext* context) {
    return guarded(context, [](Interpreter& self) { self.context_.spend(plan::kBackEdgesPerPoll * kKernelWork); });
  }

  void execute(const plan::Compute& step) {
    frame_[step.result] = step.function(frame_[step.operands[0]], frame_[step.operands[1]], frame_[step.operands[2]]);
  }

  void execute(const plan::Load& step) {
    const std::byte* data = frame_.data(step.base);
    const int64_t offset = frame_.integer(step.offset);
    frame_[step.result] = visit_dtype(step.base.dtype, [&]<class T>(T value) {
      std::memcpy(&value, data + offset * static_cast<int64_t>(sizeof(T)), sizeof(T));
      return to_word(value);
    });
  }

  int64_t bytes_of(DType dtype, const plan::Slots& dims) const {
    int64_t bytes = size_of(dtype);
    bool overflows = false;
    for (const plan::Slot dim : dims) overflows |= __builtin_mul_overflow(bytes, frame_.integer(dim), &bytes);
    return overflows || bytes <= 0 || bytes > Buffer::kMaxBytes ? byte_size(dtype, frame_.dims(dims)) : bytes;
  }

  void execute(const plan::Allocate& step) { allocate(step, bytes_of(step.place.dtype, step.place.dims)); }
  void allocate(const plan::Allocate& step, int64_t bytes) {
    auto* donor = step.donor == plan::kNoSlot ? nullptr : static_cast<Buffer*>(frame_.object(step.donor));
    frame_.put(step.place.slot,
               donor != nullptr && donor->is_exclusive() ? Ref<Buffer>::share(donor) : Buffer::allocate(bytes));
  }

  void execute(const plan::Reserve& step) {
    const int64_t bytes = bytes_of(step.place.dtype, step.place.dims);
    if (static_cast<Buffer*>(frame_.object(step.place.slot))->has_room_for(bytes)) return;
    auto buffer = frame_.take(step.place.slot).downcast<Buffer>();
    const bool grows = bytes > buffer->capacity();
    int64_t room = grows ? step.reached->load(std::memory_order_relaxed) : 0;
    while (room / kMaxGrowth >= std::max<int64_t>(bytes, 1)) room /= kMaxGrowth;
    reserve(buffer, std::min(bytes, bytes_of(step.place.dtype, step.kept_dims)), std::max(bytes, room));
    if (grows && buffer->capacity() > step.reached->load(std::memory_order_relaxed))
      step.reached->store(std::min(buffer->capacity(), kMaxRememberedBytes), std::memory_order_relaxed);
    frame_.put(step.place.slot, std::move(buffer));
  }

  void execute(const plan::Move& step) {
    const auto& [from, to, last] = step;
    if (from.is_inline() && to.is_inline()) {
      frame_[to.slot] = frame_[from.slot];
      if (to.inline_bytes > 8) std::memcpy(frame_.data(to), frame_.data(from), to.inline_bytes);
    } else if (from.is_inline()) {
      frame_.put(to.slot, Buffer::allocate(from.inline_bytes));
      std::memcpy(frame_.data(to), frame_.data(from), from.inline_bytes);
    } else if (to.is_inline()) {
      std::memcpy(frame_.data(to), frame_.data(from), to.inline_bytes);
      if (last) frame_.take(from.slot);
    } else {
      frame_.put(to.slot, last ? frame_.take(from.slot) : Ref<Object>::share(frame_.object(from.slot)));
    }
  }

  void execute(const plan::Release& step) { frame_.take(step.slot); }
  void execute(const plan::Kernel& step) { context_.spend(kKernelWork + interp::run_kernel(step, frame_)); }
  void execute(const plan::Product& step) {
    context_.spend_in_library(run_product(step, frame_));
    context_.spend(kKernelWork);
  }

  void execute(const plan::RuntimeCall& step) {
    run_call(step, frame_, context_);
    context_.spend(kKernelWork);
  }

  void execute(const plan::Check& step) {
    if (frame_.truth(step.condition)) return;
    std::string message = step.message;
    for (const plan::Slot detail : step.details)
      message.replace(message.find("{}"), 2, std::to_string(frame_.integer(detail)));
    throw Error(step.code, std::move(message));
  }

  void execute(const plan::If& step) { run(step.arms[frame_.truth(step.condition) ? 0 : 1]); }

  void execute(const plan::Loop& loop) {
    const int64_t before = work_in_loops_ - context_.work();
    loop.range ? share_iterations(loop, *loop.range) : iterate(loop);
    work_in_loops_ = before + context_.work();
  }

  /// Takes from another interpreter all that a loop starts with.
  void enter(const Frame& parent, const plan::Loop& loop, bool takes_state) {
    for (const plan::Place& place : loop.captures) frame_.receive(parent, place, /*leaves=*/false);
    for (const plan::Place& place : loop.carried) frame_.receive(parent, place, takes_state);
  }

  void share_iterations(const plan::Loop& loop, const plan::Loop::Range& range) {
    const int64_t count = frame_.integer(range.limit);
    // Too few iterations leave the threads to their kernels.
    const int64_t work = 2 * count < kernels::available_threads()
                             ? 0
                             : count * range.time->load(std::memory_order_relaxed) * kWorkPerNanosecond;
    run_tasks(context_, count, work, [&](Context& context, int64_t begin, int64_t end) {
      Interpreter task(frame_.plan(), context, tiering_);
      task.enter(frame_, loop, /*takes_state=*/false);
      task.frame_[range.counter] = begin;
      task.frame_[range.limit] = end;
      const int64_t time = task.timed(loop);
      if (begin == 0) range.time->store(time / end, std::memory_order_relaxed);
    });
  }

  void execute(const plan::Fork& fork) {
    absl::InlinedVector<int64_t, 2> times(fork.loops.size());
    const int64_t work = std::ssize(times) * fork.time->load(std::memory_order_relaxed) * kWorkPerNanosecond;
    run_tasks(context_, std::ssize(times), work, [&](Context& context, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto& loop = std::get<plan::Loop>(fork.loops[i].action);
        Interpreter task(frame_.plan(), context, tiering_);
        task.enter(frame_, loop, /*takes_state=*/true);
        times[i] = task.timed(loop);
        for (const plan::Place& place : loop.carried) frame_.receive(task.frame_, place, /*leaves=*/true);
      }
    });
    fork.time->store(std::ranges::min(times), std::memory_order_relaxed);
  }

  /// Gives the nanoseconds that the loop took.
  int64_t timed(const plan::Loop& loop) {
    const auto start = std::chrono::steady_clock::now();
    iterate(loop);
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  void iterate(const plan::Loop& loop) {
    int64_t reported = context_.work();
    const auto report = [&] {
      const int64_t work = context_.work() - std::exchange(reported, context_.work());
      return tiering_ == nullptr ? nullptr : tiering_->warm(loop, work);
    };
    const int64_t iteration_work = kStepWork * (1 + std::ssize(loop.test) + std::ssize(loop.body));
    plan::NativeFunction code = report();
    while (code == nullptr) {
      run(loop.test);
      if (!frame_.truth(loop.condition)) {
        report();
        return;
      }
      run(loop.body);
      context_.spend(iteration_work);
      if (context_.work() - reported >= kWorkBetweenReports) code = report();
    }
    run(code);
  }

  Frame frame_;
  Context& context_;
  Tiering* tiering_;
  int64_t work_in_loops_ = 0;
  std::exception_ptr error_;
};

}  // namespace

int64_t run(const plan::Plan& plan, Context& context, Tiering* tiering) {
  Interpreter interpreter(plan, context, tiering);
  interpreter.run(plan.body);
  return interpreter.work_outside_loops() + kStepWork * std::ssize(plan.body);
}

void run_native(const plan::Plan& plan, Context& context, Tiering& tiering, plan::NativeFunction code) {
  Interpreter(plan, context, &tiering).run(code);
}

}  // namespace eddyflow::interp
