#include "interp/steps.h"

namespace eddyflow::interp {
namespace {

using Kind = plan::Place::Kind;

class FrameCall final : public Call {
 public:
  FrameCall(const plan::RuntimeCall& call, const Frame& frame, Context& context)
      : call_(call), frame_(frame), context_(context) {}

  Context& context() override { return context_; }

  ArrayView view(int operand) override {
    const plan::Place& place = call_.operands[operand].place;
    if (place.kind != Kind::kBox) return {place.dtype, frame_.dims(place.dims), frame_.data(place)};
    if (!is_plain(place.dtype))
      fail(ErrorCode::kUnimplemented, "this is not implemented for {} tensors", name_of(place.dtype));
    return as<BoxedArray>(operand).array.view();
  }

  Array array(int operand) override {
    const plan::Place& place = call_.operands[operand].place;
    if (place.is_inline()) return Array::copy_of(view(operand));
    if (place.kind == Kind::kBox && !is_handle(place.dtype)) return as<BoxedArray>(operand).array;
    return {place.dtype, frame_.dims(place.dims), Ref<Object>::share(object(operand))};
  }

  int64_t integer(int operand) override { return frame_.integer(call_.operands[operand].place.slot); }
  Object* object(int operand) override { return frame_.object(call_.operands[operand].place.slot); }

  Ref<Object> take(int operand) override {
    const auto& [place, last] = call_.operands[operand];
    return last ? frame_.take(place.slot) : Ref<Object>::share(object(operand));
  }

  Dims dims_of_result(int result) override { return frame_.dims(call_.results[result].place.dims); }

  ArrayView allocate(int result) override {
    const plan::Place& place = call_.results[result].place;
    Dims dims = frame_.dims(place.dims);
    if (!place.is_inline()) frame_.put(place.slot, Buffer::allocate(byte_size(place.dtype, dims)));
    return {place.dtype, std::move(dims), frame_.data(place)};
  }

  ArrayView inherit(int result, int operand) override {
    const plan::Place& place = call_.results[result].place;
    const ArrayView from = view(operand);
    if (place.is_inline()) {
      copy_to(result, from);
    } else {
      auto buffer = take(operand).downcast<Buffer>();
      reserve(buffer, from.byte_size(), from.byte_size());
      set_object(result, std::move(buffer));
    }
    return {place.dtype, from.dims, frame_.data(place)};
  }

  void copy_to(int result, const ArrayView& value) override {
    const plan::Place& place = call_.results[result].place;
    if (!place.is_inline()) return set(result, Array::copy_of(value));
    bind_shape(result, value.dims);
    std::memcpy(frame_.data(place), value.bytes, place.inline_bytes);
  }

  void set(int result, Array value) override {
    const plan::Place& place = call_.results[result].place;
    ensure(value.dtype() == place.dtype, "a routine's result has its declared dtype");
    if (place.is_inline()) return copy_to(result, value.view());
    if (place.kind == Kind::kBuffer) bind_shape(result, value.dims());
    const bool wrapped = place.kind == Kind::kBox && !is_handle(place.dtype);
    set_object(result, wrapped ? Ref<Object>(make<BoxedArray>(std::move(value))) : value.take_storage());
  }

  void set_object(int result, Ref<Object> object) override {
    frame_.put(call_.results[result].place.slot, std::move(object));
  }

 private:
  void bind_shape(int result, const Dims& dims) const {
    const auto& [place, fresh] = call_.results[result];
    bool fits = dims.size() == place.dims.size();
    for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
      if ((fresh >> axis & 1) != 0) frame_[place.dims[axis]] = dims[axis];
      fits = frame_.integer(place.dims[axis]) == dims[axis];
    }
    if (fits) return;
    Dims expected = frame_.dims(place.dims);
    for (size_t axis = 0; axis < expected.size(); ++axis) {
      if ((fresh >> axis & 1) != 0) expected[axis] = kUnknown;
    }
    fail(ErrorCode::kInvalidArgument, "expected a tensor of shape {}, but got {}", to_shape(expected).to_string(),
         to_shape(dims).to_string());
  }

  const plan::RuntimeCall& call_;
  const Frame& frame_;
  Context& context_;
};

}  // namespace

void run_call(const plan::RuntimeCall& call, const Frame& frame, Context& context) {
  FrameCall frame_call(call, frame, context);
  call.routine(frame_call);
}

}  // namespace eddyflow::interp
