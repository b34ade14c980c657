#pragma once

// Include this before Highway. The kernels keep vectors in arrays, which the targets whose vector
// size is unknown at compile time do not allow.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
