#pragma once

#include <array>
#include <string>
#include <vector>

namespace sparseflow::cli {

/// Up to two series against one pair of axes.
struct Plot {
  struct Series {
    std::string name;
    std::vector<std::array<double, 2>> points{};  ///< Those that are not finite are left out.
  };

  std::string caption;
  std::string x_name;
  std::vector<Series> series{};
  bool dots = false;  ///< In place of lines.
  /// The axes reach these values, whatever the points.
  std::vector<std::array<double, 2>> corners{};
  double x_step = 0;  ///< Between ticks; 0 chooses one.
};

/// A figure with an SVG, or nothing if there are under two points.
std::string draw(Plot plot);

}  // namespace sparseflow::cli
