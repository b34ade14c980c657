#pragma once

#include <string>
#include <string_view>

namespace sparseflow::cli {

/// Text that stays text in an element or an attribute.
std::string escaped(std::string_view text);

/// `content` is HTML, and `caption` text.
std::string figure(std::string_view content, std::string_view caption);

/// An image that holds its PNG's bytes.
std::string image(std::string_view png, std::string_view description);

/// A whole page around `body`, which is HTML. It loads nothing and runs nothing.
std::string document(std::string_view title, std::string_view body);

}  // namespace sparseflow::cli
