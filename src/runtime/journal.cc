#include "runtime/journal.h"

namespace eddyflow {

Arrays Journal::record(absl::FunctionRef<Arrays()> call) {
  // While these are held, no update happens in place.
  std::vector<Array> before;
  for (const Ref<VariableState>& variable : variables_) before.push_back(variable->read());
  Entry entry{call(), {}};
  for (size_t i = 0; i < variables_.size(); ++i) {
    Array after = variables_[i]->read();
    if (after.storage().get() != before[i].storage().get()) entry.assigned.emplace_back(i, std::move(after));
  }
  return entries_.emplace_back(std::move(entry)).results;
}

Arrays Journal::Reader::next() {
  ensure(position_ < journal_->entries_.size(), "a second run makes the calls of the first");
  const Entry& entry = journal_->entries_[position_++];
  for (const auto& [index, value] : entry.assigned) variables_.at(index)->write(value, Shape::unknown_rank());
  return entry.results;
}

void add_variable(Journal::Variables& variables, Object* handle) {
  if (auto* variable = dynamic_cast<VariableState*>(handle)) variables.push_back(Ref<VariableState>::share(variable));
}

}  // namespace eddyflow
