#include "engine/compiler.h"

#include <dlfcn.h>
#include <pthread.h>

#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

namespace eddyflow::engine {
namespace {

// Never destroyed, so that a compilation may still be running when the process exits.
struct State {
  std::mutex compiling;
  std::mutex queue_mutex;
  std::deque<std::function<void()>> queue;
  bool has_thread = false;
};

State& state() {
  static State& instance = []() -> State& {
    // A child must not inherit LLVM in the middle of a compilation.
    pthread_atfork([] { std::lock(state().compiling, state().queue_mutex); },
                   [] { state().compiling.unlock(), state().queue_mutex.unlock(); },
                   [] { state().has_thread = false, state().compiling.unlock(), state().queue_mutex.unlock(); });
    return *new State;
  }();
  return instance;
}

using Entry = decltype(&codegen::eddyflow_compile);

Entry load_module() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&load_module), &library);
  const auto path = std::filesystem::path(library.dli_fname).replace_filename(EDDYFLOW_CODEGEN_MODULE);
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (module == nullptr)
    fail(ErrorCode::kNotFound, "cannot load the compiler ({}); EDDYFLOW_JIT=off runs without it", dlerror());
  return reinterpret_cast<Entry>(dlsym(module, "eddyflow_compile"));
}

void drain_queue() {
  while (true) {
    std::unique_lock lock(state().queue_mutex);
    state().has_thread = !state().queue.empty();
    if (!state().has_thread) return;
    const std::function<void()> job = std::move(state().queue.front());
    state().queue.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace

std::unique_ptr<codegen::NativeCode> compile(const codegen::Request& request) {
  const std::lock_guard lock(state().compiling);
  static const Entry entry = load_module();
  return std::unique_ptr<codegen::NativeCode>(entry(request));
}

void run_in_background(std::function<void()> job) {
  const std::lock_guard lock(state().queue_mutex);
  state().queue.push_back(std::move(job));
  if (!std::exchange(state().has_thread, true)) std::thread(drain_queue).detach();
}

}  // namespace eddyflow::engine
