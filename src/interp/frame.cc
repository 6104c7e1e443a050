#include "interp/frame.h"

namespace eddyflow::interp {

Frame::Frame(const plan::Plan& plan)
    : plan_(plan),
      memory_(Buffer::allocate(plan.frame_size * static_cast<int64_t>(sizeof(Word)))),
      words_(reinterpret_cast<Word*>(memory_->data())) {
  std::fill(std::ranges::copy(plan.constants, words_).out, words_ + plan.references_end, 0);
}

Frame::~Frame() {
  for (auto slot = static_cast<plan::Slot>(plan_.constants.size()); slot < plan_.references_end; ++slot) take(slot);
}

void Frame::receive(const Frame& from, const plan::Place& place, bool leaves) const {
  if (place.is_inline()) {
    std::memcpy(data(place), from.data(place), std::max<size_t>(place.inline_bytes, sizeof(Word)));
  } else {
    put(place.slot, leaves ? from.take(place.slot) : Ref<Object>::share(from.object(place.slot)));
  }
}

Dims Frame::dims(const plan::Slots& slots) const {
  Dims sizes(slots.size());
  std::ranges::transform(slots, sizes.begin(), Sizes{*this});
  return sizes;
}

}  // namespace eddyflow::interp
