#include "client/cli/console.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

namespace opserve::client::cli {
namespace {

constexpr int kBarWidth = 24;
constexpr auto kRedrawInterval = std::chrono::milliseconds(50);

std::string_view Environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsTerminal(int descriptor) { return isatty(descriptor) == 1 && Environment("TERM") != "dumb"; }

bool TakesColour(int descriptor) {
  return IsTerminal(descriptor) && Environment("NO_COLOR").empty();
}

int TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Styled(std::string_view text, Style style, bool colour) {
  if (!colour || style == Style::kPlain) return Printable(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), Printable(text));
}

}  // namespace

std::string Printable(std::string_view text) {
  const std::string literal = fmt::format("{:?}", text);
  return absl::StrReplaceAll(literal.substr(1, literal.size() - 2),
                             {{R"(\")", R"(")"}, {R"(\\)", R"(\)"}});
}

std::string EscapeMarkup(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Console::Console()
    : colour_output_(TakesColour(STDOUT_FILENO)),
      colour_errors_(TakesColour(STDERR_FILENO)),
      show_progress_(IsTerminal(STDERR_FILENO)) {}

Console::~Console() { EraseProgress(); }

std::string Console::Paint(std::string_view text, Style style) const {
  return Styled(text, style, colour_output_);
}

void Console::Print(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (is_silent_) return;
  EraseProgress();
  std::cout << line << '\n' << std::flush;
}

void Console::PrintTable(const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Printable(row[i]).size());
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:{}}", Printable(row[i]), widths[i] + 2);
    }
    Print(absl::StripTrailingAsciiWhitespace(line));
  }
}

void Console::Warn(std::string_view message) { Log("warning", Style::kYellow, message); }

void Console::Fail(std::string_view message) { Log("error", Style::kRed, message); }

void Console::Log(std::string_view level, Style style, std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (is_silent_) return;
  EraseProgress();
  std::cerr << fmt::format("opserve: {}: {}\n", Styled(level, style, colour_errors_),
                           Printable(message));
}

void Console::Silence() {
  const std::lock_guard lock(mutex_);
  EraseProgress();
  is_silent_ = true;
}

void Console::ShowProgress(int64_t done, int64_t total, std::string_view label) {
  if (!show_progress_) return;
  const std::lock_guard lock(mutex_);
  if (is_silent_ || done >= total) return EraseProgress();
  const auto now = std::chrono::steady_clock::now();
  if (progress_visible_ && now - progress_drawn_ < kRedrawInterval) return;
  const std::string bar = fmt::format("[{:{}}] {}", std::string(kBarWidth * done / total, '='),
                                      kBarWidth, Printable(label));
  // A line that wraps cannot be erased.
  std::cerr << fmt::format("\r\x1b[K{:.{}}", bar, TerminalColumns() - 1);
  progress_visible_ = true;
  progress_drawn_ = now;
}

void Console::EraseProgress() {
  if (std::exchange(progress_visible_, false)) std::cerr << "\r\x1b[K";
}

}  // namespace opserve::client::cli
