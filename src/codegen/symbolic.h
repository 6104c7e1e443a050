#pragma once

#include "codegen/emitter.h"
#include "tensor/formulas.h"

namespace eddyflow::codegen {

/// A scalar or vector of T whose operations emit IR: the compiler's instance of formulas.h.
template <class T>
struct Symbolic {
  using Type = T;
  using Mask = Symbolic<bool>;
  using Binary = llvm::Instruction::BinaryOps;
  using Predicate = llvm::CmpInst::Predicate;
  static constexpr bool kFloat = std::is_floating_point_v<T>;
  static constexpr bool kSigned = std::is_signed_v<T>;

  Emitter* emitter;
  llvm::Value* value;

  Symbolic splat(T literal) const {
    return with(emitter->splat(emitter->constant(dtype_of<T>(), to_word(literal)), lanes()));
  }

  template <class U>
  Symbolic<U> convert() const {
    llvm::Type* type = emitter->type(dtype_of<U>(), lanes());
    return {emitter,
            ir().CreateCast(llvm::CastInst::getCastOpcode(value, kSigned, type, std::is_signed_v<U>), value, type)};
  }

  friend Symbolic operator+(Symbolic a, Symbolic b) { return a.arithmetic(Binary::FAdd, Binary::Add, b); }
  friend Symbolic operator-(Symbolic a, Symbolic b) { return a.arithmetic(Binary::FSub, Binary::Sub, b); }
  friend Symbolic operator*(Symbolic a, Symbolic b) { return a.arithmetic(Binary::FMul, Binary::Mul, b); }
  friend Symbolic operator/(Symbolic a, Symbolic b) {
    return a.arithmetic(Binary::FDiv, kSigned ? Binary::SDiv : Binary::UDiv, b);
  }
  friend Mask operator==(Symbolic a, Symbolic b) { return a.compare(Predicate::FCMP_OEQ, Predicate::ICMP_EQ, b); }
  friend Mask operator<(Symbolic a, Symbolic b) {
    return a.compare(Predicate::FCMP_OLT, kSigned ? Predicate::ICMP_SLT : Predicate::ICMP_ULT, b);
  }
  friend Mask operator<=(Symbolic a, Symbolic b) {
    return a.compare(Predicate::FCMP_OLE, kSigned ? Predicate::ICMP_SLE : Predicate::ICMP_ULE, b);
  }
  friend Symbolic operator!(Symbolic a) { return a.with(a.ir().CreateNot(a.value)); }
  friend Symbolic operator&(Symbolic a, Symbolic b) { return a.from_bits(a.ir().CreateAnd(a.bits(), b.bits())); }
  friend Symbolic operator|(Symbolic a, Symbolic b) { return a.from_bits(a.ir().CreateOr(a.bits(), b.bits())); }
  friend Symbolic operator^(Symbolic a, Symbolic b) { return a.from_bits(a.ir().CreateXor(a.bits(), b.bits())); }
  template <int kCount>
  Symbolic shift_left() const {
    return from_bits(ir().CreateShl(bits(), kCount));
  }
  template <int kCount>
  Symbolic shift_right() const {
    return from_bits(ir().CreateLShr(bits(), kCount));
  }

  friend Symbolic select(Mask mask, Symbolic a, Symbolic b) {
    return a.with(a.ir().CreateSelect(mask.value, a.value, b.value));
  }
  // With no fence, LLVM makes each one instruction.
  friend Symbolic at_least(Symbolic limit, Symbolic x) {
    return select(Mask{x.emitter, x.ir().CreateFCmpOLT(x.value, limit.value)}, limit, x);
  }
  friend Symbolic at_most(Symbolic limit, Symbolic x) {
    return select(Mask{x.emitter, x.ir().CreateFCmpOLT(limit.value, x.value)}, limit, x);
  }
  friend Symbolic fma(Symbolic a, Symbolic b, Symbolic c) {
    return a.intrinsic(llvm::Intrinsic::fma, {a.value, b.value, c.value});
  }
  friend Symbolic sqrt(Symbolic a) { return a.intrinsic(llvm::Intrinsic::sqrt, {a.value}); }
  friend Symbolic floor(Symbolic a) { return a.intrinsic(llvm::Intrinsic::floor, {a.value}); }
  friend Symbolic ceil(Symbolic a) { return a.intrinsic(llvm::Intrinsic::ceil, {a.value}); }
  friend Symbolic round_even(Symbolic a) { return a.intrinsic(llvm::Intrinsic::roundeven, {a.value}); }
  friend Symbolic call_where(Mask mask, T (*function)(T), Symbolic a, Symbolic otherwise) {
    llvm::IRBuilder<>& ir = a.ir();
    llvm::Value* result = a.emitter->local(a.value->getType());
    ir.CreateStore(otherwise.value, result);
    a.emitter->branch(a.lanes() == 1 ? mask.value : ir.CreateOrReduce(mask.value),
                      [&] { ir.CreateStore(select(mask, call(function, a), otherwise).value, result); });
    return a.with(ir.CreateLoad(a.value->getType(), result));
  }
  friend Symbolic call(T (*function)(T), Symbolic a) {
    return a.for_each_lane(reinterpret_cast<void*>(function), {a.value});
  }
  friend Symbolic call(T (*function)(T, T), Symbolic a, Symbolic b) {
    return a.for_each_lane(reinterpret_cast<void*>(function), {a.value, b.value});
  }

 private:
  llvm::IRBuilder<>& ir() const { return emitter->ir; }
  Symbolic with(llvm::Value* other) const { return {emitter, other}; }
  int lanes() const {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
    return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
  }
  llvm::Value* bits() const {
    return kFloat ? ir().CreateBitCast(value, emitter->type(sizeof(T) == 4 ? int32 : int64, lanes())) : value;
  }
  Symbolic from_bits(llvm::Value* bits) const { return with(ir().CreateBitCast(bits, value->getType())); }
  Symbolic arithmetic(Binary on_floats, Binary on_integers, Symbolic other) const {
    return with(ir().CreateBinOp(kFloat ? on_floats : on_integers, value, other.value));
  }
  Mask compare(Predicate on_floats, Predicate on_integers, Symbolic other) const {
    // The fence keeps a comparison and a select from becoming a minimum, which would flush a denormal.
    llvm::Value* left =
        kFloat && on_floats != Predicate::FCMP_OEQ ? ir().CreateArithmeticFence(value, value->getType()) : value;
    return {emitter, ir().CreateCmp(kFloat ? on_floats : on_integers, left, other.value)};
  }
  Symbolic intrinsic(llvm::Intrinsic::ID id, llvm::ArrayRef<llvm::Value*> operands) const {
    return with(ir().CreateIntrinsic(id, {value->getType()}, operands));
  }

  Symbolic for_each_lane(const void* function, llvm::ArrayRef<llvm::Value*> operands) const {
    llvm::Type* scalar = value->getType()->getScalarType();
    auto* signature = llvm::FunctionType::get(scalar, llvm::SmallVector<llvm::Type*>(operands.size(), scalar), false);
    llvm::Value* result = value;
    for (int lane = 0; lane < lanes(); ++lane) {
      llvm::SmallVector<llvm::Value*> elements;
      for (llvm::Value* operand : operands)
        elements.push_back(lanes() == 1 ? operand : ir().CreateExtractElement(operand, lane));
      llvm::CallInst* made = ir().CreateCall(signature, emitter->address(function), elements);
      made->setDoesNotAccessMemory();
      made->addFnAttr(llvm::Attribute::WillReturn);
      made->addFnAttr(llvm::Attribute::Cold);
      for (unsigned i = 0; sizeof(T) == 1 && i < elements.size(); ++i) made->addParamAttr(i, llvm::Attribute::ZExt);
      result = lanes() == 1 ? made : ir().CreateInsertElement(result, made, lane);
    }
    return with(result);
  }
};

}  // namespace eddyflow::codegen
