// A plugin that confines clang-tidy's walk of a file to the declarations outside system headers.
//
// clang-tidy reports nothing in system headers, yet it loads and visits all of the precompiled
// header for each file, which takes several times as long as parsing and checking the file itself.
// A check still sees every library declaration that the project's code refers to.

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include <memory>
#include <string>
#include <vector>

namespace {

class ScopeSetter : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> scope;
    // noload_decls leaves out what is still in the precompiled header.
    for (clang::Decl* decl : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation where = decl->getLocation();
      if (where.isValid() && !context.getSourceManager().isInSystemHeader(where)) {
        scope.push_back(decl);
      }
    }
    context.setTraversalScope(scope);
  }
};

class ScopeAction : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<ScopeAction> kRegistration(
    "tidy-scope", "Keeps clang-tidy out of system headers");

}  // namespace
