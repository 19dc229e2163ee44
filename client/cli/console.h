// What the CLI shows: results on standard output, and progress and errors on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace opserve::client::cli {

// The values are ANSI's.
enum class Style { kPlain = 0, kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33 };

// `text` with control characters and invalid UTF-8 spelt out, so that a name from a file or a
// server can neither drive the terminal nor forge a line.
std::string Printable(std::string_view text);

// Printable `text` that stays text in XML or HTML, also between double quotes.
std::string EscapeMarkup(std::string_view text);

// "1 node", "2 nodes".
std::string Counted(size_t count, std::string_view noun);

// Colours and progress bars appear only on a terminal. Thread-safe.
class Console {
 public:
  Console();
  ~Console();

  // Printable `text` for Print, in `style`.
  std::string Paint(std::string_view text, Style style = Style::kPlain) const;

  // Prints `line` as it is.
  void Print(std::string_view line = {});
  // Prints cells made printable, in aligned columns.
  void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent = {});

  void Warn(std::string_view message);
  void Fail(std::string_view message);

  // Shows nothing more, for a program that is being ended.
  void Silence();

  // Shows a bar until `done` reaches `total`, or the next line is printed.
  void ShowProgress(int64_t done, int64_t total, std::string_view label);

 private:
  void Log(std::string_view level, Style style, std::string_view message);
  void EraseProgress();  // Needs `mutex_`.

  const bool colour_output_;
  const bool colour_errors_;
  const bool show_progress_;

  std::mutex mutex_;
  bool is_silent_ = false;
  bool progress_visible_ = false;
  std::chrono::steady_clock::time_point progress_drawn_;
};

}  // namespace opserve::client::cli
