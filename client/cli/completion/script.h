// Shell completion, made from a program's own declaration of its command line.
#pragma once

#include <string>
#include <string_view>

namespace CLI {
class App;
}  // namespace CLI

namespace opserve {

// `shell` is "bash", "zsh" or "fish". A value whose type is named like "eager|graph" completes to
// those words, and any other to files.
std::string CompletionScript(const CLI::App& program, std::string_view shell);

}  // namespace opserve
