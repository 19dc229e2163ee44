#include "client/cli/completion/script.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <vector>

namespace opserve {
namespace {

using Words = std::vector<std::string>;

struct Flag {
  Words names;  // With their dashes.
  std::string help;
  bool takes_value = false;
  Words choices;
};

struct Command {
  std::string path;  // "opserve models list"
  std::vector<Flag> flags;
  Words words;  // Its commands, or the choices of its argument.
};

Words ChoicesOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const bool lists_words =
      type.find('|') != std::string::npos &&
      type.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-|") == std::string::npos;
  return lists_words ? Words(absl::StrSplit(type, '|')) : Words();
}

void Collect(const CLI::App& app, const std::string& path, std::vector<Command>& commands) {
  Command command{path, {}, {}};
  // These include the shared flags that fall through to the program.
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      std::ranges::copy(ChoicesOf(*option), std::back_inserter(command.words));
      continue;
    }
    Flag flag{
        {}, option->get_description(), option->get_items_expected_max() > 0, ChoicesOf(*option)};
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    command.flags.push_back(std::move(flag));
  }
  for (const CLI::App* below : app.get_subcommands(/*filter=*/{})) {
    command.words.push_back(below->get_name());
    Collect(*below, path + " " + below->get_name(), commands);
  }
  commands.push_back(std::move(command));
}

// A pattern for `case` that matches any of them.
std::string AnyPath(const std::vector<Command>& commands) {
  Words paths;
  for (const Command& command : commands) paths.push_back("'" + command.path + "'");
  return fmt::format("{}", fmt::join(paths, "|"));
}

std::string Bash(const std::string& program, const std::vector<Command>& commands) {
  std::string cases;
  for (const Command& command : commands) {
    Words names, free_valued;
    cases += fmt::format("    '{}')\n      case $previous in\n", command.path);
    for (const Flag& flag : command.flags) {
      std::ranges::copy(flag.names, std::back_inserter(names));
      if (!flag.choices.empty()) {
        cases += fmt::format("        {}) words='{}' ;;\n", fmt::join(flag.names, "|"),
                             fmt::join(flag.choices, " "));
      } else if (flag.takes_value) {
        std::ranges::copy(flag.names, std::back_inserter(free_valued));
      }
    }
    if (!free_valued.empty()) cases += fmt::format("        {}) ;;\n", fmt::join(free_valued, "|"));
    cases += fmt::format("        *) words='{}' flags='{}' ;;\n      esac ;;\n",
                         fmt::join(command.words, " "), fmt::join(names, " "));
  }
  return fmt::format(R"(_{0}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command={0} words= flags= typed
  # Bash splits --flag=value into three words.
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  [[ $word == = ]] && word=
  for typed in "${{COMP_WORDS[@]:1:COMP_CWORD - 1}}"; do
    case "$command $typed" in {1}) command+=" $typed" ;; esac
  done
  case $command in
{2}  esac
  [[ $word == -* ]] && words=$flags
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _{0} {0})",
                     program, AnyPath(commands), cases);
}

std::string Zsh(const std::string& program, const std::vector<Command>& commands) {
  const auto action = [](const Words& words) {
    return words.empty() ? "_files" : fmt::format("({})", fmt::join(words, " "));
  };
  std::string cases;
  for (const Command& command : commands) {
    cases += fmt::format("    '{}') _arguments \\\n", command.path);
    for (const Flag& flag : command.flags) {
      const std::string help = absl::StrReplaceAll(
          flag.help, {{"'", R"('\'')"}, {"[", R"(\[)"}, {"]", R"(\])"}, {R"(\)", R"(\\)"}});
      for (const std::string& name : flag.names) {
        cases += flag.takes_value ? fmt::format("      '*{}=[{}]:value:{}' \\\n", name, help,
                                                action(flag.choices))
                                  : fmt::format("      '{}[{}]' \\\n", name, help);
      }
    }
    cases += fmt::format("      '*:argument:{}' ;;\n", action(command.words));
  }
  return fmt::format(R"(#compdef {0}
_{0}() {{
  local command={0} typed
  for typed in "${{(@)words[2,CURRENT - 1]}}"; do
    case "$command $typed" in {1}) command+=" $typed" ;; esac
  done
  case $command in
{2}  esac
}}
# It is either loaded from $fpath to complete a word, or sourced.
if [[ $funcstack[1] == _{0} ]]; then _{0} "$@"; else compdef _{0} {0}; fi)",
                     program, AnyPath(commands), cases);
}

std::string Fish(const std::string& program, const std::vector<Command>& commands) {
  std::string script = fmt::format(R"(function __{0}_is_at
    set -l command {0}
    for typed in (commandline -opc)[2..]
        contains -- "$command $typed" {1}; and set command "$command $typed"
    end
    test "$command" = "$argv"
end)",
                                   program, absl::StrReplaceAll(AnyPath(commands), {{"|", " "}}));
  for (const Command& command : commands) {
    const std::string start =
        fmt::format("\ncomplete -c {0} -n '__{0}_is_at {1}'", program, command.path);
    if (!command.words.empty()) {
      script += fmt::format("{} -f -a '{}'", start, fmt::join(command.words, " "));
    }
    for (const Flag& flag : command.flags) {
      script += start;
      for (const std::string& name : flag.names) {
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      if (!flag.choices.empty()) {
        script += fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      } else if (flag.takes_value) {
        script += " -r -F";
      }
      script += fmt::format(" -d '{}'",
                            absl::StrReplaceAll(flag.help, {{"'", R"(\')"}, {R"(\)", R"(\\)"}}));
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(const CLI::App& program, std::string_view shell) {
  std::vector<Command> commands;
  Collect(program, program.get_name(), commands);
  const auto write = shell == "bash" ? Bash : shell == "zsh" ? Zsh : Fish;
  return write(program.get_name(), commands);
}

}  // namespace opserve
