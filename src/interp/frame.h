#pragma once

#include "plan/plan.h"

namespace eddyflow::interp {

/// The values of one run. Whatever references it still holds when it goes are released.
class Frame {
 public:
  explicit Frame(const plan::Plan& plan);
  ~Frame();
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  Word* words() const { return words_; }
  Word& operator[](plan::Slot slot) const { return words_[slot]; }
  int64_t integer(plan::Slot slot) const { return static_cast<int64_t>(words_[slot]); }
  bool truth(plan::Slot slot) const { return from_word<bool>(words_[slot]); }
  Dims dims(const plan::Slots& slots) const;

  Object* object(plan::Slot slot) const { return std::bit_cast<Object*>(words_[slot]); }
  Ref<Object> take(plan::Slot slot) const {
    return Ref<Object>::adopt(std::bit_cast<Object*>(std::exchange(words_[slot], 0)));
  }
  /// The slot must be empty.
  void put(plan::Slot slot, Ref<Object> object) const { words_[slot] = std::bit_cast<Word>(object.leak()); }

  /// Copies a value from a frame of the same plan, or with `leaves`, moves it.
  void receive(const Frame& from, const plan::Place& place, bool leaves) const;
  const plan::Plan& plan() const { return plan_; }

  std::byte* data(const plan::Place& place) const {
    return place.is_inline() ? reinterpret_cast<std::byte*>(words_ + place.slot)
                             : static_cast<Buffer*>(object(place.slot))->data();
  }
  /// The first element that an access reaches.
  std::byte* data(const plan::Access& access) const {
    return data(access.base) +
           (access.layout == ir::Layout::kDense ? 0 : integer(access.offset) * size_of(access.base.dtype));
  }

  /// Reads sizes for plan::Nest.
  struct Sizes {
    const Frame& frame;
    int64_t operator()(plan::Slot slot) const { return frame.integer(slot); }
    static int64_t literal(int64_t value) { return value; }
  };

 private:
  const plan::Plan& plan_;
  Ref<Buffer> memory_;
  Word* words_;
};

}  // namespace eddyflow::interp
