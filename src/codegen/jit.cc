#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include "base/settings.h"
#include "codegen/function.h"

// The linker sends this module's registrations of static destructors here. With LLVM's statics left
// alone, a process may exit in the middle of a compilation, and need not wait for it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*module*/) { return 0; }

namespace eddyflow::codegen {
namespace {

void check(llvm::Error error) {
  if (error) fail_internal(llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> expected) {
  check(expected.takeError());
  return std::move(*expected);
}

class LoadedCode final : public NativeCode {
 public:
  LoadedCode(llvm::orc::ResourceTrackerSP memory, plan::NativeFunction function)
      : memory_(std::move(memory)), function_(function) {}
  ~LoadedCode() override { llvm::consumeError(memory_->remove()); }
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  plan::NativeFunction function() const override { return function_; }

 private:
  llvm::orc::ResourceTrackerSP memory_;
  plan::NativeFunction function_;
};

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    auto host = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
    host.setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
    host.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
    if (!settings().allow_avx512 && host.getTargetTriple().isX86()) host.addFeatures({"-avx512f"});
    machine_ = checked(host.createTargetMachine());
    jit_ = checked(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(host).create());
  }

  NativeCode* compile(const Request& request) {
    auto context = std::make_unique<llvm::LLVMContext>();
    context->setDiscardValueNames(!settings().dump);
    const std::string name = fmt::format("eddyflow_{}", ++compiled_);
    auto module = std::make_unique<llvm::Module>(name, *context);
    module->setDataLayout(jit_->getDataLayout());
    emit_function(*module, name, request);
    ensure(!llvm::verifyModule(*module, &llvm::errs()), "the compiler emits valid IR");
    optimize(*module);
    if (settings().dump) module->print(llvm::errs(), nullptr);

    llvm::orc::ResourceTrackerSP memory = jit_->getMainJITDylib().createResourceTracker();
    check(jit_->addIRModule(memory, {std::move(module), std::move(context)}));
    return new LoadedCode(std::move(memory), checked(jit_->lookup(name)).toPtr<plan::NativeFunction>());
  }

 private:
  // The IR comes with its vectors and tiles, so only the cleaning passes are left to run.
  void optimize(llvm::Module& module) const {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager components;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get());
    builder.registerModuleAnalyses(modules);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, components, modules);

    llvm::FunctionPassManager passes;
    passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
    passes.addPass(llvm::EarlyCSEPass());
    passes.addPass(llvm::ADCEPass());
    passes.addPass(llvm::SimplifyCFGPass());
    passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()), /*UseMemorySSA=*/true));
    for (llvm::Function& function : module) {
      if (!function.isDeclaration()) passes.run(function, functions);
    }
  }

  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  int64_t compiled_ = 0;
};

}  // namespace

NativeCode* eddyflow_compile(const Request& request) {
  static Jit jit;
  return jit.compile(request);
}

}  // namespace eddyflow::codegen
