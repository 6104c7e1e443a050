#pragma once

#include "runtime/context.h"

namespace eddyflow {

/// What the host's functions did in one run, in order, so that a second run need not call them.
class Journal final : public Object {
 public:
  using Variables = std::vector<Ref<VariableState>>;

  /// `variables` are those of the run, which the host may assign to.
  explicit Journal(Variables variables) : variables_(std::move(variables)) {}

  Arrays record(absl::FunctionRef<Arrays()> call);

  /// Goes through a journal once, with other variables in the places of the run's.
  class Reader final : public Object {
   public:
    Reader(Ref<Journal> journal, Variables variables)
        : journal_(std::move(journal)), variables_(std::move(variables)) {}
    Arrays next();

   private:
    Ref<Journal> journal_;
    Variables variables_;
    size_t position_ = 0;
  };

 private:
  struct Entry {
    Arrays results;
    std::vector<std::pair<size_t, Array>> assigned;
  };

  Variables variables_;
  std::vector<Entry> entries_;
};

/// Adds the variable that a handle leads to, if it leads to one.
void add_variable(Journal::Variables& variables, Object* handle);

}  // namespace eddyflow
