#include "plan/frame_layout.h"

#include "plan/scratch.h"

namespace eddyflow::plan {
namespace {

int64_t inline_bytes(const ir::Type& type) { return type.static_size().value_or(0) * size_of(type.dtype); }

Place::Kind kind_of(const ir::Type& type) {
  if (type.boxed) return Place::Kind::kBox;
  const auto size = type.static_size();
  return size && *size >= 0 && *size <= kMaxInlineBytes / size_of(type.dtype) ? Place::Kind::kInline
                                                                              : Place::Kind::kBuffer;
}

Slot words_of(const ir::Type& type) {
  if (kind_of(type) != Place::Kind::kInline) return 1;
  return static_cast<Slot>(std::max<int64_t>(1, (inline_bytes(type) + 7) / 8));
}

}  // namespace

Place::Kind FrameLayout::kind(const ir::Value* value) const {
  return plan_.is_scratch(slot(value)) ? Place::Kind::kInline : kind_of(value->type);
}

FrameLayout::FrameLayout(const ir::Program& program, Plan& plan) : plan_(plan), slots_(program.values.size(), kNoSlot) {
  const auto note_constants = [&](const ir::Value* value) {
    add_constant(*value, plan);
    for (const ir::Value* dim : value->type.dims) add_constant(*dim, plan);
  };
  for_each_instr(program.body, [&](const ir::Instr& instr) {
    for_each_use(instr, note_constants);
    std::ranges::for_each(instr.results, note_constants);
    for (const ir::Region& region : instr.regions) std::ranges::for_each(region.yields, note_constants);
  });

  const Scratch scratch = find_scratch(program);
  // Other threads read the constants, so nothing that changes shares their cache lines.
  plan.constants.resize((plan.constants.size() + kWordsPerLine - 1) / kWordsPerLine * kWordsPerLine);
  auto next = static_cast<Slot>(plan.constants.size());
  for (const bool inline_values : {false, true}) {
    const auto assign = [&](const ir::Value* value, int copies) {
      if (slots_[value->id] != kNoSlot || (kind_of(value->type) == Place::Kind::kInline) != inline_values) return;
      if (scratch.offsets.contains(value)) return;
      slots_[value->id] = next;
      next += copies * words_of(value->type);
    };
    for_each_instr(program.body, [&](const ir::Instr& instr) {
      // A loop's results are its parameters, left where they are.
      for (const ir::Value* param : instr.params) {
        assign(param, 2);
        slots_[instr.results[param->index]->id] = slot(param);
      }
      for (const ir::Value* result : instr.results) {
        assign(result, 1);
        for (const ir::Value* dim : result->type.dims) assign(dim, 1);
      }
    });
    if (!inline_values) plan.references_end = next;
  }
  plan.scratch_begin = (next + kWordsPerLine - 1) / kWordsPerLine * kWordsPerLine;
  plan.frame_size = plan.scratch_end = plan.scratch_begin + scratch.size;
  for (const auto& [value, offset] : scratch.offsets) slots_[value->id] = plan.scratch_begin + offset;
}

void FrameLayout::add_constant(const ir::Value& value, Plan& plan) {
  if (!value.is_constant() || slots_[value.id] != kNoSlot) return;
  const size_t slot = plan.constants.size();
  slots_[value.id] = static_cast<Slot>(slot);
  plan.constants.resize(slot + words_of(value.type), value.word);
  if (value.type.is_scalar()) return;
  if (kind_of(value.type) == Place::Kind::kInline) {
    std::memcpy(&plan.constants[slot], value.array.buffer().data(), inline_bytes(value.type));
    return;
  }
  const bool wrapped = value.type.boxed && !is_handle(value.type.dtype);
  plan.constant_objects.push_back(wrapped ? Ref<Object>(make<BoxedArray>(value.array)) : value.array.storage());
  plan.constants[slot] = reinterpret_cast<Word>(plan.constant_objects.back().get());
}

Slots FrameLayout::slots(const ir::Values& values) const {
  Slots result;
  for (const ir::Value* value : values) result.push_back(slot(value));
  return result;
}

Place FrameLayout::place(const ir::Value* value) const {
  const ir::Type& type = value->type;
  const auto bytes = static_cast<int32_t>(kind(value) == Place::Kind::kInline ? inline_bytes(type) : 0);
  return {slot(value), kind(value), type.dtype, bytes, slots(type.dims)};
}

Place FrameLayout::spare(const ir::Value* param) const {
  Place result = place(param);
  result.slot += words_of(param->type);
  return result;
}

}  // namespace eddyflow::plan
