// Reads pictures, whose format shows in their first bytes and not in their names.
#pragma once

#include <filesystem>
#include <optional>

#include "client/picture/picture.h"

namespace opserve::client::picture {

// Gives nothing for a file that is not meant to be a picture. Drops alpha, and applies neither
// gamma nor a colour profile, as the loaders that models are trained with. Throws an Error that
// leaves the path to the caller.
std::optional<Picture> ReadPicture(const std::filesystem::path& path);

}  // namespace opserve::client::picture
