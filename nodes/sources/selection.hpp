#pragma once

#include "pipeline/params.hpp"

namespace sparseflow {

/// The parameters with which a source picks from its items.
inline Param start_param() {
  return Param::integer("start", 0, Param::kUnbounded, "How many to skip at the beginning.")
      .with_default(0);
}

inline Param count_param() {
  return Param::integer("count", 1, Param::kUnbounded,
                        "The most to take in one pass. Default: all.")
      .optional();
}

inline Param repeat_param() {
  return Param::integer("repeat", 1, Param::kUnbounded, "Passes over what was picked.")
      .with_default(1);
}

inline Param variable_param() {
  return Param::text("variable", "The array in a MAT or .npz file. Default: the only one.")
      .optional();
}

}  // namespace sparseflow
