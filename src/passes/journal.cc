#include "passes/journal.h"

namespace eddyflow::passes::journal {
namespace {

using ir::Effect;
using ir::Expr;

struct Lane {
  /// Small values lie end to end, and any other is held. A lane uses one of the two.
  std::vector<std::byte> packed;
  std::deque<Array> held;
  /// Where each segment starts, and where the next value to recall is.
  std::vector<size_t> starts;
  size_t cursor = 0;
};

struct Journal final : Object {
  std::vector<int64_t> first_iterations;
  absl::flat_hash_map<int, Lane> lanes;

  Lane& lane_to_record(int index) {
    Lane& lane = lanes[index];
    lane.starts.resize(first_iterations.size(), lane.packed.size() + lane.held.size());
    return lane;
  }
};

bool is_packed(const ir::Type& type) {
  constexpr int64_t kMaxElements = 64;
  const auto is_fixed = [](const ir::Value* dim) { return dim != nullptr; };
  return std::ranges::all_of(type.dims, is_fixed) && type.static_size().value_or(kMaxElements + 1) <= kMaxElements;
}

}  // namespace

Expr open(ir::Builder& builder) {
  return builder.call("open_journal", Effect::kNone, {}, {ir::Type::box(DType::kVariant)},
                      [](Call& call) { call.set_object(0, make<Journal>()); })[0];
}

void mark(Expr journal, Expr iteration) {
  journal.builder().call("mark", Effect::kOrdered, {journal, iteration}, {},
                         [](Call& call) { call.as<Journal>(0).first_iterations.push_back(call.integer(1)); });
}

ir::Instr& record(Expr journal, int lane, Expr value) {
  journal.builder().call("record", Effect::kOrdered, {journal, value}, {},
                         [lane, packs = is_packed(value.type())](Call& call) {
                           Lane& own = call.as<Journal>(0).lane_to_record(lane);
                           if (!packs) return own.held.push_back(call.array(1));
                           const ArrayView given = call.view(1);
                           own.packed.insert(own.packed.end(), given.bytes, given.bytes + given.byte_size());
                         });
  return journal.builder().last();
}

Expr rewind(Expr journal, Expr segment) {
  return journal.builder().call("rewind", Effect::kNone, {journal, segment}, {{.dtype = int64}}, [](Call& call) {
    auto& own = call.as<Journal>(0);
    const auto at = static_cast<size_t>(call.integer(1));
    for (auto& [index, lane] : own.lanes) lane.cursor = at < lane.starts.size() ? lane.starts[at] : 0;
    call.allocate(0).elements<int64_t>()[0] = own.first_iterations[at + 1] - own.first_iterations[at];
  })[0];
}

Expr recall(Expr journal, int lane, const ir::Type& type) {
  return journal.builder().call("recall", Effect::kNone, {journal}, {type},
                                [lane, packs = is_packed(type)](Call& call) {
                                  Lane& own = call.as<Journal>(0).lanes[lane];
                                  if (!packs) return call.set(0, own.held[own.cursor++]);
                                  const ArrayView out = call.allocate(0);
                                  std::copy_n(own.packed.data() + own.cursor, out.byte_size(), out.bytes);
                                  own.cursor += out.byte_size();
                                })[0];
}

}  // namespace eddyflow::passes::journal
