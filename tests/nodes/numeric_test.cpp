#include <set>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/packed_rows.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE("kernels: agree with plain loops at every length and SIMD level") {
  const size_t size = GENERATE(1, 7, 33, 64, 301);
  const Matrix data = scaled(random_matrix(3, size, size), 1, 100);
  double product = 0;
  double sum = 0;
  double squares = 0;
  Matrix combination = rows_of(data, 0, 1);
  for (size_t j = 0; j < size; ++j) {
    product += static_cast<double>(data(0, j)) * data(1, j);
    sum += data(0, j);
    combination(0, j) -= 2 * data(2, j) - 0.5F * data(1, j);
  }
  for (size_t j = 0; j < size; ++j) squares += std::pow(data(0, j) - sum / size, 2);

  for_each_simd_level([&] {
    CHECK(dot(row(data, 0), row(data, 1)) == Approx(product).epsilon(1e-12));
    CHECK(moments(row(data, 0)).squares == Approx(squares).epsilon(1e-10));
    Matrix out = zeros(1, size);
    subtract_rows(row(data, 0), data, std::vector<std::uint32_t>{2, 1}, std::vector{2.0F, -0.5F},
                  row(out, 0));
    CHECK(largest_difference(out, combination) < 1e-4);
    const float square = add_scaled(-3, row(combination, 0), row(out, 0));
    CHECK(square == Approx(4 * squared_length(row(combination, 0))));
    CHECK(first_not_finite(row(out, 0)) == size);
    out(0, size / 2) = NAN;
    CHECK(first_not_finite(row(out, 0)) == size / 2);
  });
}

TEST_CASE("kernels: the bits of a result do not depend on where its arrays lie") {
  constexpr size_t kPlaces = 40;
  for_each_simd_level([] {
    for (size_t size = 3; size < 32; ++size) {
      const Matrix data = random_matrix(2, size, size);
      std::set<std::vector<float>> results;
      for (size_t apart = size; apart < size + kPlaces; ++apart) {
        std::vector<float> memory(apart + size);
        const auto x = std::span(memory).first(size);
        const auto y = std::span(memory).last(size);
        std::ranges::copy(row(data, 0), x.begin());
        std::ranges::copy(row(data, 1), y.begin());
        std::vector<float> result{add_scaled(0.3F, x, y)};
        shift_and_scale(x, 0.1, 0.7, x);
        result.push_back(add_scaled(0.3F, y, x));
        result.insert(result.end(), x.begin(), x.end());
        results.insert(result);
      }
      CHECK(results.size() == 1);
    }
  });
}

TEST_CASE("kernels: select_smallest finds what sorting finds") {
  const size_t size = GENERATE(5, 32, 100, 1024);
  const size_t count = std::min<size_t>(size, GENERATE(1, 5, 40));
  const float margin = GENERATE(0.0F, 0.3F);
  const Matrix values = random_matrix(1, size, size + count);
  std::vector<float> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<std::uint32_t> expected;
  for (size_t j = 0; j < size; ++j) {
    if (values(0, j) <= sorted[count - 1] + margin) expected.push_back(j);
  }
  for_each_simd_level([&] {
    std::vector<std::uint32_t> found;
    select_smallest(row(values, 0), count, margin, found);
    CHECK(found == expected);
  });
}

TEST_CASE("linalg: packed products agree with a plain loop, and stay inside their output") {
  const size_t count = GENERATE(1, 32, 75);
  const size_t length = GENERATE(1, 37, 64);
  const Matrix rows = random_matrix(count, length, 1);
  const Matrix vectors = scaled(random_matrix(13, length, 2), 50);
  const Matrix before = random_matrix(14, count + 1, 3);
  double longest = 0;
  for (size_t j = 0; j < count; ++j) longest = std::max(longest, squared_length(row(rows, j)));
  // `slip` is the error allowed, as a share of the two lengths' product.
  const auto check = [&](double slip, auto base, auto multiply) {
    Matrix out = before;
    multiply(View(out).row_range(0, 13).col_range(0, count));
    size_t wrong = 0;
    for (size_t k = 0; k < out.size(); ++k) {
      const size_t i = k / (count + 1);
      const size_t j = k % (count + 1);
      const bool inside = i < 13 && j < count;
      const double expected =
          inside ? base(i, j) - 2 * dot(row(vectors, i), row(rows, j)) : before(i, j);
      const double margin =
          inside ? 1e-6 + 2 * slip * std::sqrt(longest * squared_length(row(vectors, i))) : 0;
      wrong += std::abs(out(i, j) - expected) <= margin ? 0 : 1;
    }
    CHECK(wrong == 0);
  };
  for_each_simd_level([&] {
    const Matrix stale = random_matrix(length, count, 4);
    PackedRows packed(transposed(stale));
    packed.set_columns(0, ConstView(rows).col_range(0, length / 2));
    packed.set_columns(length / 2, ConstView(rows).col_range(length / 2, length));
    check(1e-6, before, [&](View out) { packed.multiply(vectors, out, -2, true); });
    const RoundedRows rounded(rows);
    check(
        2 * rounded.slip(), [&](size_t, size_t j) { return before(13, j); },
        [&](View out) { rounded.multiply(vectors, out, -2, &before(13, 0)); });
  });
}

TEST_CASE("linalg: tiled products agree with a plain loop") {
  const Matrix a = random_matrix(300, 270, 1);
  Matrix expected = zeros(300, 300);
  for (size_t i = 0; i < 300; ++i) {
    for (size_t j = 0; j < 300; ++j) expected(i, j) = static_cast<float>(dot(row(a, i), row(a, j)));
  }
  Matrix product = zeros(300, 300);
  multiply(a, transposed(a), product);
  CHECK(largest_difference(product, expected) < 1e-3);
  product.fill(NAN);
  for_gram_tiles(a, [&](ConstView tile, size_t top, size_t left) {
    for (size_t i = 0; i < tile.rows; ++i) std::ranges::copy(tile.row(i), &product(top + i, left));
  });
  CHECK(largest_difference(product, expected) < 1e-3);
}

}  // namespace
}  // namespace sparseflow::test
