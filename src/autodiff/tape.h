#pragma once

#include "autodiff/backprop.h"

namespace eddyflow::autodiff {

/// Remembers how watched tensors were used. Eager ops are recorded one by one. In a graph they are
/// there already, and the tape only notes which were built while it was on.
class Tape {
 public:
  /// Which variables a tape watches by itself: none, the trainable resource variables, or the ref variables too.
  enum class Watches : uint8_t { kNothing, kTrainable, kRefsToo };
  explicit Tape(Watches watches = Watches::kTrainable) : watches_(watches) {}
  ~Tape() { stop(); }
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// Both on the thread that runs the ops.
  void start();
  void stop();
  bool is_recording() const { return !spans_.empty() && spans_.back().second == kOpen; }

  void watch(const Tensor& tensor);
  /// In the order they were first watched.
  const Tensors& watched() const { return watched_; }
  Gradients gradient(Request request) const;

  /// Shows an op to this thread's tapes before it runs. True if one of them wants it recorded.
  static bool notice(const graph::OpDef& op, const Tensors& inputs);
  static void record(const graph::OpDef& op, Tensors inputs, graph::Attrs attrs, const Tensors& outputs,
                     std::shared_ptr<const graph::GradientRule> rule = nullptr);

  /// While it lives, it collects the ops that this thread records, and puts each on all the tapes
  /// that were recording at its start. It leaves out the ops that any other set of tapes sees.
  class Stretch {
   public:
    Stretch();
    mutable std::vector<std::shared_ptr<graph::Node>> nodes;

   private:
    friend Tape;
    std::vector<Tape*> tapes_;
    Scoped<const Stretch*> innermost_;
  };

 private:
  static constexpr int64_t kOpen = std::numeric_limits<int64_t>::max();
  bool tracks_any(const Tensors& tensors) const;
  const graph::Node* producer(const graph::TensorState& tensor) const;

  Watches watches_;
  Tensors watched_;
  /// What the tape follows: watched tensors, with no op, and the results of recorded ops.
  absl::flat_hash_map<const graph::TensorState*, std::shared_ptr<const graph::Node>> tracked_;
  /// The ids of the nodes built while recording.
  std::vector<std::pair<int64_t, int64_t>> spans_;
};

}  // namespace eddyflow::autodiff
