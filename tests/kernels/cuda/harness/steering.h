// Sets the environment variables of fake_runtime.h, for a test in the harness's own process.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace emu {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { unsetenv(name_); }

 private:
  const char* name_;
};

class ScopedFault {
 public:
  ScopedFault(const std::string& glob, const std::string& kind)
      : glob_("EMU_FAULTY", glob), kind_("EMU_FAULT", kind) {}

 private:
  ScopedVariable glob_, kind_;
};

class ScopedTrace {
 public:
  ScopedTrace() { Take(); }

  // The names that start with `prefix` of what has been enqueued since the last call.
  std::vector<std::string> Take(const std::string& prefix = "") {
    std::vector<std::string> names;
    std::ifstream file(path_);
    for (std::string name; std::getline(file, name);) {
      if (name.starts_with(prefix)) names.push_back(name);
    }
    std::remove(path_.c_str());
    return names;
  }

 private:
  std::string path_ = ::testing::TempDir() + "trace";
  ScopedVariable variable_{"EMU_TRACE_FILE", path_};
};

}  // namespace emu
