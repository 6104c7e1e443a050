#pragma once

#include <absl/container/flat_hash_map.h>

#include "ir/program.h"

namespace eddyflow::ir {

class Builder;
class Expr;
using Exprs = absl::InlinedVector<Expr, 4>;

/// A value, with the builder that operations on it go to.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Builder& builder() const { return *builder_; }
  Value* value() const { return value_; }
  const Type& type() const { return value_->type; }
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  Expr dim(int axis) const { return {*builder_, type().dims[axis]}; }
  Exprs dims() const;
  std::optional<int64_t> known() const { return value_->known(); }
  /// Whether the two are one value, which proves them equal.
  bool is(Expr other) const { return value_ == other.value_; }

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

Values values_of(std::span<const Expr> exprs);

/// A region under construction.
struct Scope {
  using Key = absl::InlinedVector<uintptr_t, 8>;
  Region region;
  bool repeats = false;
  absl::flat_hash_map<Key, Instr*> shared;
};

/// Appends instructions to a program. It shares equal ones, which is what makes equal dimensions
/// one value, and places each outside as many loops as is safe.
class Builder {
 public:
  Builder();

  /// Makes `scope` the innermost region while it lives.
  class Inside {
   public:
    Inside(Builder& builder, Scope& scope) : builder_(builder) { builder.scopes_.push_back(&scope); }
    ~Inside() { builder_.scopes_.pop_back(); }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;

   private:
    Builder& builder_;
  };

  Expr constant(const Array& array);
  Expr scalar(DType dtype, Word word);
  Expr literal(DType dtype, double value);
  Expr index(int64_t value) { return scalar(int64, to_word(value)); }
  Expr truth(bool value) { return scalar(boolean, to_word(value)); }
  /// The type of a tensor of this shape. Its unknown dimensions are null.
  Type type_of(DType dtype, const Shape& shape);

  /// Appends an instruction without effects, or finds its equal. `draft` needs no results.
  Expr pure(Instr draft, Type type);
  /// Raises `message` at run time unless `condition` holds. The details are int64 scalars.
  void check(Expr condition, ErrorCode code, std::string message, std::span<const Expr> details = {});
  Exprs call(std::string name, Effect effect, const Exprs& operands, const std::vector<Type>& results, Routine routine);

  /// Parts for the builders of branches and loops.
  Instr& new_instr(Op op);
  Value* new_value(Type type, Instr* def, int depth);
  void append(Instr& instr, int depth) { scopes_[depth]->region.instrs.push_back(&instr); }
  Instr& last() const { return *scopes_.back()->region.instrs.back(); }
  int depth() const { return static_cast<int>(scopes_.size()) - 1; }

  std::unique_ptr<Program> finish();

  /// The op that new instructions come from.
  std::shared_ptr<const Site> site;

 private:
  int placement(const Instr& instr, const Type& type) const;
  Instr* find(const Scope::Key& key) const;

  std::unique_ptr<Program> program_;
  Scope root_;
  std::vector<Scope*> scopes_;
  absl::flat_hash_map<std::pair<DType, Word>, Value*> scalars_;
  absl::flat_hash_map<const Object*, Value*> handles_;
};

}  // namespace eddyflow::ir
