// For running a server on a Unix socket that no other user can reach.
#pragma once

#include <chrono>
#include <filesystem>

#include "client/process/child_process.h"

namespace opserve::client {

// Makes an empty folder that only this user can enter, whose path suits a socket's address.
// Throws std::system_error.
std::filesystem::path MakeSocketFolder();

// Throws std::runtime_error if `server` ends or `timeout` passes before `socket` takes connections.
void WaitUntilListening(ChildProcess& server, const std::filesystem::path& socket,
                        std::chrono::seconds timeout);

}  // namespace opserve::client
