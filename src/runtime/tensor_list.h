#pragma once

#include <map>

#include "runtime/elements.h"
#include "runtime/pieces.h"

namespace eddyflow {

/// The contents of a TensorArray. A `hint` is what the graph knows of the elements' shape.
class TensorList final : public RowStore {
 public:
  /// Which of TensorFlow's three TensorArrays this is.
  enum class Api : uint8_t {
    kV1,     // changes in place, and each element is written once
    kV2,     // is a value: a write gives another
    kEager,  // changes in place
  };
  struct Rules {
    Api api = Api::kV2;
    bool dynamic_size = false;
    bool clear_after_read = false;
    /// Whether the first write fixes the shape of every element.
    bool infer_shape = false;
    /// Whether a second write adds to the first.
    bool accumulates = false;
  };

  TensorList(DType dtype, int64_t size, Shape element_shape, Rules rules);

  /// The routine that makes one from its size. A pass knows the call by it.
  struct Maker {
    DType dtype;
    Shape element_shape;
    Rules rules;
    void operator()(Call& call) const {
      call.set_object(0, make<TensorList>(dtype, call.integer(0), element_shape, rules));
    }
  };
  /// The name of the call that stacks or gathers the elements.
  static constexpr const char* kStackCall = "stack_list";
  /// With `{}` for the index and for the size.
  static std::string index_message(Api api, bool writing, bool is_negative);

  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }
  /// Writes each piece of `value`. Except under kV1, all the rows or runs replace the whole list.
  void write(const Cut& cut, const Array& value);
  /// An element that was never written is zeros, if its shape is known.
  Array read(int64_t index, const Shape& hint);
  /// Makes an element unreadable until it is written again. It stacks as zeros.
  void discard(int64_t index);
  Array gather(std::span<const int64_t> indices, const Shape& hint);
  Array stack(const Shape& hint);
  /// The elements joined along their first axis, and their lengths.
  std::pair<Array, Array> concat(const Shape& hint);
  void truncate(int64_t size);
  /// Adds another list to this one, element by element. What was never written counts as zeros.
  void add(const TensorList& other);
  /// A copy under kV2, which later writes to this one do not reach.
  Ref<TensorList> as_value() const;
  /// The list that sums the gradients from `source`. It is made on first use.
  Ref<TensorList> gradient_list(const std::string& source);

  /// The usual cases of writing and reading one element, as a Shortcut needs them.
  bool try_write(int64_t index, const Dims& dims, const std::byte* elements);
  bool try_read(int64_t index, const Dims& dims, std::byte* elements);

 private:
  bool is_cleared(int64_t index) const { return index < std::ssize(cleared_) && cleared_[index] != 0; }
  bool clears() const { return rules_.api == Api::kV1 && rules_.clear_after_read; }
  void set_cleared(int64_t index);
  [[noreturn]] void fail_index(int64_t index, bool writing) const;
  void resize(int64_t size);
  void check_shape(const Dims& dims);
  void write_one(int64_t index, Array value, bool grows);
  void replace(const Cut& cut, const Array& value);
  /// What stacking sees. Under kV1 that counts as a read.
  Array element(int64_t index, const Shape& hint);
  Array zeros_for(int64_t index, const Shape& hint) const;
  /// All the elements as one tensor if that takes no copy, or else null.
  Array shared_rows();
  Shape known_shape(const Shape& hint) const;
  Array no_elements(const Shape& hint, int dropped_axes) const;

  DType dtype_;
  Rules rules_;
  Shape element_shape_;
  int64_t size_ = 0;
  Elements elements_;
  /// Reaches as far as the last element that a read has cleared.
  std::vector<uint8_t> cleared_;
  std::map<std::string, Ref<TensorList>> gradient_lists_;
};

}  // namespace eddyflow
