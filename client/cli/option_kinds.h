// The kinds of flag that the commands share.
#pragma once

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

namespace opserve::client::cli {

// CLI::Range lets NaN through, and prints its bounds at great length.
inline CLI::Validator Seconds() {
  const auto check = [](const std::string& text) {
    double seconds = 0;
    const bool valid = CLI::detail::lexical_cast(text, seconds) && seconds > 0 && seconds <= 1e8;
    return valid ? "" : "it must be a positive number of seconds, got " + text;
  };
  return {check, ""};
}

// A flag that takes one value each time, and so never swallows a positional argument.
inline CLI::Option* AddRepeated(CLI::App& app, const std::string& name,
                                std::vector<std::string>& values, const std::string& type,
                                const std::string& help) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

inline CLI::Option* AddChoice(CLI::App& app, const std::string& name, std::string& value,
                              const std::vector<std::string>& choices, const std::string& help) {
  return app.add_option(name, value, help)
      ->type_name(CLI::detail::join(choices, "|"))
      ->check(CLI::IsMember(choices).description(""));
}

// One argument of finite numbers above `floor`, with commas between them.
inline void AddPerChannel(CLI::App& app, const std::string& name, std::vector<double>& values,
                          double floor, const std::string& help) {
  const auto parse = [name, &values, floor](const std::string& text) {
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      double& value = values.emplace_back();
      if (!absl::SimpleAtod(item, &value) || !std::isfinite(value) || value <= floor) {
        throw CLI::ValidationError(
            name, fmt::format("it takes {}numbers such as 0.5 or 0.5,0.4,0.3, got {}",
                              floor == 0 ? "positive " : "", text));
      }
    }
  };
  app.add_option_function<std::string>(name, parse, help)->type_name("R,G,B");
}

inline void AddCount(CLI::App& app, const std::string& name, std::optional<int>& count, int limit,
                     const std::string& help) {
  app.add_option(name, count, help)->type_name("N")->check(CLI::Range(1, limit).description(""));
}

}  // namespace opserve::client::cli
