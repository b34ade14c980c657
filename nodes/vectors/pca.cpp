#include "nodes/vectors/pca.hpp"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "nodes/files/npy.hpp"
#include "nodes/files/npz.hpp"
#include "nodes/files/vector_file.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow {
namespace {

constexpr size_t kBlock = 512;
/// Under these shares of the largest variance, or of the values' mean square, a variance is lost in
/// float32's rounding of the product, or of the values.
constexpr double kProductRounding = 1e-10;
constexpr double kValueRounding = 1e-12;

/// The upper triangle of the sample covariance.
MatrixOf<double> covariance_of(const std::vector<ConstView>& samples, std::vector<double>& mean) {
  const size_t dimension = samples.front().cols;
  mean.assign(dimension, 0);
  size_t count = 0;
  for (const ConstView& part : samples) {
    for (size_t i = 0; i < part.rows; ++i)
      std::ranges::transform(part.row(i), mean, mean.begin(), std::plus());
    count += part.rows;
  }
  for (double& sum : mean) sum /= static_cast<double>(count);

  MatrixOf<double> covariance = zeros<double>(dimension, dimension);
  MatrixOf<double> block = uninitialized<double>(kBlock, dimension);
  size_t seen = 0;
  for (const ConstView& part : samples) {
    for (size_t i = 0; i < part.rows; ++i) {
      const size_t at = seen++ % kBlock;
      std::ranges::transform(part.row(i), mean, row(block, at).begin(), std::minus());
      if (at + 1 == kBlock || seen == count)
        upper_gram(transposed(ViewOf<const double>(block).row_range(0, at + 1)), covariance, 1);
    }
  }
  for (double& sum : covariance) sum /= static_cast<double>(std::max<size_t>(count, 2) - 1);
  return covariance;
}

Matrix product(Operand a, Operand b) {
  Matrix result = uninitialized(a.rows(), b.cols());
  multiply(a, b, result);
  return result;
}

Matrix flipped(const Matrix& matrix) {
  Matrix result = uninitialized(matrix.shape(1), matrix.shape(0));
  for (size_t i = 0; i < matrix.size(); ++i)
    result(i % matrix.shape(1), i / matrix.shape(1)) = matrix.data()[i];
  return result;
}

}  // namespace

Whitening Whitening::fit(const std::vector<ConstView>& samples, const Options& options) {
  std::vector<double> mean;
  MatrixOf<double> vectors = covariance_of(samples, mean);
  const std::vector<double> values = eigen_symmetric(vectors);
  const size_t dimension = mean.size();
  const double mean_variance = std::reduce(values.begin(), values.end()) / dimension;
  const double mean_square =
      mean_variance + std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0) / dimension;
  const double least = std::max(kProductRounding * values.back(), kValueRounding * mean_square);

  Whitening result;
  result.mean = uninitialized(1, dimension);
  std::copy(mean.begin(), mean.end(), result.mean.data());
  result.variances = uninitialized(1, dimension);
  std::transform(values.rbegin(), values.rend(), result.variances.data(),
                 [](double value) { return std::clamp<double>(value, 0, FLT_MAX); });
  Matrix axes = uninitialized(options.keep, dimension);
  Matrix shrunk = zeros(options.keep, dimension);
  Matrix stretched = zeros(options.keep, dimension);
  for (size_t k = 0; k < options.keep; ++k) {
    const auto axis = row(vectors, dimension - 1 - k);
    // LAPACK leaves the sign open; the largest entry is made positive.
    const double sign =
        std::copysign(1.0, std::ranges::max(axis, {}, [](double x) { return std::abs(x); }));
    std::ranges::transform(axis, row(axes, k).begin(), [&](double x) { return sign * x; });
    const double variance = values[dimension - 1 - k];
    if (variance <= least) continue;
    const double deviation = std::sqrt(variance + options.epsilon * mean_variance);
    shift_and_scale(row(axes, k), 0, 1 / deviation, row(shrunk, k));
    shift_and_scale(row(axes, k), 0, deviation, row(stretched, k));
  }
  result.matrix = options.zca ? product(transposed(shrunk), axes) : flipped(shrunk);
  result.directions = options.zca ? product(transposed(axes), stretched) : std::move(stretched);
  return result;
}

Whitening Whitening::read(const std::filesystem::path& file) {
  const auto array = [&](const char* name) {
    return VectorFile(file, {.variable = name}).read_all();
  };
  Whitening result;
  result.mean = array("mean");
  result.matrix = array("matrix");
  result.directions = array("inverse");
  result.variances = array("variances");
  const auto& shape = result.matrix.shape();
  if (result.mean.size() != shape[0] ||
      result.directions.shape() != Matrix::shape_type{shape[1], shape[0]}) {
    throw DataError("{}: the sizes of its mean, matrix and inverse do not go together",
                    file.string());
  }
  return result;
}

void Whitening::write(const std::filesystem::path& file) const {
  const auto flat = [](const Matrix& values) {
    return npy_header({values.size()}).append(bytes_of(values.data(), values.size()));
  };
  std::vector<NpzEntry> entries;
  entries.push_back({"mean", flat(mean)});
  entries.push_back({"matrix", npy_bytes(matrix)});
  entries.push_back({"inverse", npy_bytes(directions)});
  entries.push_back({"variances", flat(variances)});
  write_npz(file, entries);
}

void Whitening::apply(ConstView vectors, View out) const {
  Matrix centred = uninitialized(vectors.rows, vectors.cols);
  for (size_t i = 0; i < vectors.rows; ++i) {
    std::ranges::transform(vectors.row(i), std::span(mean.data(), mean.size()),
                           row(centred, i).begin(), std::minus());
  }
  multiply(centred, matrix, out);
}

Matrix mapped_back(Matrix rows, const std::vector<std::shared_ptr<const LinearMap>>& maps,
                   bool directions) {
  for (size_t left = maps.size(); left > 0; --left) {
    const LinearMap& map = *maps[left - 1];
    rows = product(rows, map.directions);
    for (size_t i = 0; !directions && i < rows.shape(0); ++i)
      add_scaled(1, row(map.mean, 0), row(rows, i));
  }
  return rows;
}

}  // namespace sparseflow
