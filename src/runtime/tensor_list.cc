#include "runtime/tensor_list.h"

#include <cstring>
#include <numeric>

#include "runtime/list_gradient.h"

namespace eddyflow {
namespace {

constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();
// An eager tensor has a buffer of its own already, so copying a large one saves nothing.
constexpr int64_t kMaxEagerCopy = 4096;

bool same_from(int axis, const Dims& a, const Dims& b) {
  return std::ranges::equal(std::span(a).subspan(axis), std::span(b).subspan(axis));
}

[[noreturn]] void fail_unlike(std::string_view verb, int64_t index, const Array& element, const Array& first) {
  fail(ErrorCode::kInvalidArgument, "cannot {} a TensorArray whose element {} has shape {}, while the first has {}",
       verb, index, element.shape().to_string(), first.shape().to_string());
}

}  // namespace

TensorList::TensorList(DType dtype, int64_t size, Shape element_shape, Rules rules)
    : dtype_(dtype),
      rules_(rules),
      element_shape_(std::move(element_shape)),
      elements_(size, rules.api == Api::kEager ? kMaxEagerCopy : Buffer::kMaxBytes) {
  if (size < 0) fail(ErrorCode::kInvalidArgument, "the size of a TensorArray must not be negative, but is {}", size);
  resize(size);
}

// People search for TensorFlow's words for these mistakes.
std::string TensorList::index_message(Api api, bool writing, bool is_negative) {
  std::string text;
  if (api == Api::kV2) {
    text = fmt::format("Trying to {} element {{}} in a list with {{}} elements.", writing ? "modify" : "access");
  } else if (writing && !is_negative) {
    text = "Tried to write to index {} but array is not resizeable and size is: {}.";
  } else {
    text = fmt::format("Tried to {} index {{}} but array size is: {{}}.", writing ? "write to" : "read from");
  }
  return writing && !is_negative ? text + " Pass dynamic_size=True to let the TensorArray grow." : text;
}

void TensorList::fail_index(int64_t index, bool writing) const {
  throw Error(rules_.api == Api::kEager ? ErrorCode::kOutOfRange : ErrorCode::kInvalidArgument,
              fmt::format(fmt::runtime(index_message(rules_.api, writing, index < 0)), index, size_));
}

void TensorList::resize(int64_t size) {
  if (size > kMaxSize)
    fail(ErrorCode::kResourceExhausted, "a TensorArray holds at most {} elements, not {}", kMaxSize, size);
  size_ = size;
}

void TensorList::check_shape(const Dims& dims) {
  if (elements_.usual_dims() == dims && element_shape_.is_fully_defined()) return;
  if (!element_shape_.covers(to_shape(dims))) {
    fail(rules_.api == Api::kEager ? ErrorCode::kValue : ErrorCode::kInvalidArgument,
         "the TensorArray's elements have shape {}, but this one has {}; pass infer_shape=False, and no element_shape, "
         "to let them differ",
         element_shape_.to_string(), to_shape(dims).to_string());
  }
  if (rules_.infer_shape) element_shape_ = to_shape(dims);
}

void TensorList::write_one(int64_t index, Array value, bool grows) {
  if (index < 0 || (index >= size_ && !grows)) fail_index(index, /*writing=*/true);
  if (rules_.api == Api::kV1 && !rules_.accumulates && elements_.contains(index)) {
    fail(ErrorCode::kInvalidArgument, "Could not write to TensorArray index {} because it has already been written to.",
         index);
  }
  check_shape(value.dims());
  resize(std::max(size_, std::min(index, kMaxSize) + 1));
  rules_.accumulates ? accumulate(elements_, index, std::move(value)) : elements_.set(index, std::move(value));
  if (is_cleared(index)) cleared_[index] = 0;
}

bool TensorList::try_write(int64_t index, const Dims& dims, const std::byte* elements) {
  // Whatever has the usual shape passed check_shape when the first such was written.
  if (index >= (rules_.dynamic_size ? kMaxSize : size_) || index < 0 || is_cleared(index)) return false;
  if (rules_.api == Api::kV1 && elements_.contains(index)) return false;
  std::byte* row = elements_.row_to_write(index, dims);
  if (row == nullptr) return false;
  std::memcpy(row, elements, elements_.row_bytes());
  size_ = std::max(size_, index + 1);
  if (opening_.rows == 0 && cleared_.empty()) opening_ = elements_.open(size_);
  return true;
}

void TensorList::write(const Cut& cut, const Array& value) {
  opening_ = {};
  if (cut.kind == Cut::kWhole) return write_one(cut.numbers[0], value, rules_.dynamic_size);
  check_cut(cut, value.dims());
  if (cut.kind == Cut::kRuns && rules_.api != Api::kV2 && !rules_.dynamic_size && std::ssize(cut.numbers) != size_) {
    fail(ErrorCode::kInvalidArgument, "there are {} lengths for a TensorArray of size {}; pass dynamic_size=True",
         cut.numbers.size(), size_);
  }
  if (cut.kind != Cut::kChosenRows && rules_.api != Api::kV1) return replace(cut, value);

  const bool grows = rules_.dynamic_size || rules_.api == Api::kV2;
  const int64_t rows = value.dims()[0];
  const bool in_order = cut.kind == Cut::kRows || (cut.kind == Cut::kChosenRows && rows == 0);
  if (in_order && elements_.count() == 0 && (grows || rows <= size_)) {
    check_shape({value.dims().begin() + 1, value.dims().end()});
    resize(std::max(size_, rows));
    return elements_.assign_rows(value);
  }
  for_each_piece(cut, value.dims(), [&](const Piece& piece) { write_one(piece.index, piece_of(value, piece), grows); });
}

void TensorList::replace(const Cut& cut, const Array& value) {
  const int64_t size = cut.kind == Cut::kRows ? value.dims()[0] : std::ssize(cut.numbers);
  if (rules_.api == Api::kEager && !rules_.dynamic_size && size > size_)
    fail(ErrorCode::kValue, "cannot unstack {} rows into a TensorArray of size {}; pass dynamic_size=True", size,
         size_);
  resize(size);
  cleared_.clear();
  if (cut.kind == Cut::kRows) return elements_.assign_rows(value);
  elements_.clear(size);
  for_each_piece(cut, value.dims(), [&](const Piece& run) { elements_.set(run.index, piece_of(value, run)); });
}

Shape TensorList::known_shape(const Shape& hint) const {
  const Shape known = element_shape_.is_compatible_with(hint) ? element_shape_.merge_with(hint) : element_shape_;
  const std::optional<Dims>& usual = elements_.usual_dims();
  return usual && known.covers(to_shape(*usual)) ? to_shape(*usual) : known;
}

Array TensorList::element(int64_t index, const Shape& hint) {
  if (index < 0 || index >= size_) fail_index(index, /*writing=*/false);
  if (clears()) return read(index, hint);
  if (Array value = elements_.get(index)) return value;
  return zeros_for(index, hint);
}

Array TensorList::zeros_for(int64_t index, const Shape& hint) const {
  const Shape shape = known_shape(hint);
  if (!shape.is_fully_defined()) {
    fail(rules_.api == Api::kEager ? ErrorCode::kValue : ErrorCode::kInvalidArgument,
         "Could not read from TensorArray index {}: it was never written, and no element_shape is known", index);
  }
  const Dims dims = to_dims(shape);
  if (has_bytes(dtype_)) return Array::zeros(dtype_, dims);
  return Array::of_strings(dims, std::vector<std::string>(byte_size(uint8, dims)));
}

void TensorList::set_cleared(int64_t index) {
  opening_ = {};
  if (index >= std::ssize(cleared_)) cleared_.resize(std::min(size_, 2 * index + 1));
  cleared_[index] = 1;
}

Array TensorList::read(int64_t index, const Shape& hint) {
  if (index < 0 || index >= size_) fail_index(index, /*writing=*/false);
  if (is_cleared(index)) {
    fail(ErrorCode::kInvalidArgument,
         "Could not read index {} twice because it was cleared after a previous read (perhaps try setting "
         "clear_after_read = false?)",
         index);
  }
  Array value = elements_.get(index);
  if (!value) return zeros_for(index, hint);
  if (clears()) set_cleared(index);
  return value;
}

bool TensorList::try_read(int64_t index, const Dims& dims, std::byte* elements) {
  const std::byte* row = elements_.row(index, dims);
  if (row == nullptr) return false;
  if (clears() && (index >= std::ssize(cleared_) || std::exchange(cleared_[index], 1) != 0)) return false;
  std::memcpy(elements, row, elements_.row_bytes());
  return true;
}

void TensorList::discard(int64_t index) {
  elements_.erase(index);
  set_cleared(index);
}

Array TensorList::no_elements(const Shape& hint, int dropped_axes) const {
  const Shape shape = known_shape(hint);
  if (!shape.has_rank() && rules_.api != Api::kEager) {
    fail(rules_.api == Api::kV1 ? ErrorCode::kUnimplemented : ErrorCode::kInvalidArgument,
         "the TensorArray has size zero, and the rank of its elements is unknown; give it an element_shape");
  }
  Dims dims = to_dims(shape);
  std::ranges::replace(dims, kUnknown, 0);
  dims.erase(dims.begin(), dims.begin() + std::min<int64_t>(dropped_axes, std::ssize(dims)));
  return join_pieces(dtype_, with_rows(0, dims), {});
}

Array TensorList::gather(std::span<const int64_t> indices, const Shape& hint) {
  if (indices.empty()) return no_elements(hint, 0);
  std::vector<Array> parts;
  parts.reserve(indices.size());
  for (const int64_t index : indices) {
    const Array& part = parts.emplace_back(element(index, hint));
    if (part.dims() != parts[0].dims()) fail_unlike("stack", index, part, parts[0]);
  }
  return join_pieces(dtype_, with_rows(std::ssize(parts), parts[0].dims()), parts);
}

Array TensorList::shared_rows() {
  Array rows = cleared_.empty() ? elements_.shared_rows(size_) : Array();
  if (rows && clears()) cleared_.assign(size_, 1);
  return rows;
}

Array TensorList::stack(const Shape& hint) {
  if (Array rows = shared_rows()) return rows;
  std::vector<int64_t> all(size_);
  std::iota(all.begin(), all.end(), 0);
  return gather(all, hint);
}

std::pair<Array, Array> TensorList::concat(const Shape& hint) {
  const Array lengths = Array::uninitialized(int64, {size_});
  if (size_ == 0) return {no_elements(hint, 1), lengths};
  const std::span length_of = lengths.elements<int64_t>();
  const bool has_rows = !elements_.usual_dims().value_or(Dims()).empty();
  if (const Array rows = has_rows ? shared_rows() : Array()) {
    std::ranges::fill(length_of, rows.dims()[1]);
    return {{dtype_, with_rows(size_ * length_of[0], {rows.dims().begin() + 2, rows.dims().end()}), rows.storage()},
            lengths};
  }
  std::vector<Array> parts;
  for (int64_t i = 0; i < size_; ++i) {
    const Array& part = parts.emplace_back(element(i, hint));
    if (part.rank() == 0)
      fail(ErrorCode::kInvalidArgument, "cannot concat a TensorArray whose element {} is a scalar; stack it", i);
    if (!same_from(1, part.dims(), parts[0].dims())) fail_unlike("concat", i, part, parts[0]);
    length_of[i] = part.dims()[0];
  }
  Dims dims = parts[0].dims();
  dims[0] = std::reduce(length_of.begin(), length_of.end());
  return {join_pieces(dtype_, std::move(dims), parts), lengths};
}

void TensorList::truncate(int64_t size) {
  if (size < 0) fail(ErrorCode::kInvalidArgument, "Trying to pop from an empty list.");
  opening_ = {};
  for (int64_t index = size; index < size_; ++index) elements_.erase(index);
  resize(size);
}

void TensorList::add(const TensorList& other) {
  opening_ = {};
  resize(std::max(size_, other.size_));
  for (int64_t index = 0; index < other.size_; ++index) {
    if (Array term = other.elements_.get(index)) accumulate(elements_, index, std::move(term));
  }
}

Ref<TensorList> TensorList::as_value() const {
  Ref<TensorList> copy = make<TensorList>(*this);
  copy->rules_.api = Api::kV2;
  return copy;
}

Ref<TensorList> TensorList::gradient_list(const std::string& source) {
  Ref<TensorList>& list = gradient_lists_[source];
  if (!list) {
    // Its size is fixed, so this one's must be too from now on.
    rules_.dynamic_size = false;
    list = make<TensorList>(dtype_, size_, element_shape_, Rules{.api = Api::kV1, .accumulates = true});
  }
  return list;
}

}  // namespace eddyflow
