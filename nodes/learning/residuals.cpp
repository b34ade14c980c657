#include "nodes/learning/residuals.hpp"

#include <algorithm>

#include "nodes/numeric/aligned.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow {
namespace {

constexpr size_t kSlab = 256;   ///< Samples that are summed at a time.
constexpr size_t kStrip = 128;  ///< Their columns that stay in cache while every atom reads them.

}  // namespace

Matrix residuals_of(ConstView samples, ConstView atoms, const SparseRows& codes) {
  Matrix residuals = uninitialized(samples.rows, samples.cols);
  for_blocks(samples.rows, kSlab, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      subtract_rows(samples.row(i), atoms, codes.columns_of(i), codes.values_of(i),
                    row(residuals, i));
  });
  return residuals;
}

Matrix residuals_of(const Codes& batch) {
  if (batch.residuals.size() > 0) return batch.residuals;
  return residuals_of(batch.samples->values, batch.dictionary->atoms, batch.coefficients);
}

void add_code_products(const SparseRows& codes, ConstView rows, View sums) {
  for (size_t begin = 0; begin < rows.rows; begin += kSlab) {
    const size_t count = std::min(kSlab, rows.rows - begin);
    SparseRows slab;
    if (count < rows.rows) slab.append(codes, begin, begin + count);
    const SparseRows by_atom = (count < rows.rows ? slab : codes).transposed(sums.rows);
    // Codes are sparse enough for this to beat a dense product.
    for_blocks(sums.cols, kStrip, [&](size_t left, size_t right) {
      const Aligned<> strip(count, right - left);
      for (size_t i = 0; i < count; ++i) {
        std::copy_n(&rows(begin + i, left), strip.cols, strip.row(i).data());
        scale(-1, strip.row(i));
      }
      for (size_t j = 0; j < sums.rows; ++j) {
        const auto sum = sums.col_range(left, right).row(j);
        subtract_rows(sum, strip, by_atom.columns_of(j), by_atom.values_of(j), sum);
      }
    });
  }
}

}  // namespace sparseflow
