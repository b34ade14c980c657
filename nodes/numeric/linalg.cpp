#include "nodes/numeric/linalg.hpp"

// Without this, newer versions of xtensor-blas multiply by plain loops of their own.
#define HAVE_CBLAS 1
#include <xtensor-blas/xblas.hpp>
#include <xtensor-blas/xlapack.hpp>

#include "pipeline/error.hpp"
#include "pipeline/parallel.hpp"

// OpenBLAS's own header clashes with the declarations in xtensor-blas.
extern "C" {
void openblas_set_num_threads(int threads);
int openblas_get_parallel();
char* openblas_get_config();
char* openblas_get_corename();
// Only in builds that choose their kernels at run time.
[[gnu::weak]] void gotoblas_dynamic_quit();
[[gnu::weak]] void gotoblas_dynamic_init();
}

namespace sparseflow {
namespace {

/// Below this size a plain loop beats a call into LAPACK.
constexpr size_t kSmallSystem = 16;
/// That of an LLC code with the default number of neighbours.
using UsualSize = std::integral_constant<size_t, 5>;

#ifdef __x86_64__
/// OpenBLAS takes an Intel CPU newer than itself for a Pentium 4, at a fifth of the speed. This
/// makes it choose again, before `main` and so before any other thread can be using it.
[[maybe_unused]] const bool kKernelCorrected = [] {
  constexpr const char* kVariable = "OPENBLAS_CORETYPE";
  __builtin_cpu_init();
  if (gotoblas_dynamic_quit == nullptr || std::string_view(openblas_get_corename()) != "Prescott" ||
      std::getenv(kVariable) != nullptr || !static_cast<bool>(__builtin_cpu_supports("avx2"))) {
    return false;
  }
  ::setenv(kVariable,
           static_cast<bool>(__builtin_cpu_supports("avx512vl")) ? "SkylakeX" : "Haswell", 1);
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  ::unsetenv(kVariable);
  return true;
}();
#endif

void prepare_blas() {
  [[maybe_unused]] static const bool ready = [] {
    if (openblas_get_parallel() == 0) {
      throw DataError(
          "this OpenBLAS is the serial build, which gives wrong results when several threads call "
          "it; install the pthread build (libopenblas0-pthread)");
    }
    openblas_set_num_threads(1);
    return true;
  }();
}

template <class T>
cxxblas::Transpose flag(const OperandOf<T>& operand) {
  return operand.transposed ? cxxblas::Trans : cxxblas::NoTrans;
}

void gemm(const Operand& a, const Operand& b, View c, float alpha, float beta) {
  prepare_blas();
  cxxblas::gemm<int>(cxxblas::RowMajor, flag(a), flag(b), c.rows, c.cols, a.cols(), alpha,
                     a.view.data, a.view.stride, b.view.data, b.view.stride, beta, c.data,
                     c.stride);
}

/// Gaussian elimination on the upper triangle, for one right side. False if `a` is not positive
/// definite. A size that is a constant lets the whole system stay in registers.
template <class Size>
bool solve_small(Size n, ViewOf<const double> given, double* x) {
  std::array<std::array<double, kSmallSystem>, kSmallSystem> a;
  std::array<double, kSmallSystem> b;
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = i; j < n; ++j) a[i][j] = given(i, j);
    b[i] = x[i];
  }
  for (size_t i = 0; i < n; ++i) {
    if (!(a[i][i] > 0)) return false;
    a[i][i] = 1 / a[i][i];
    for (size_t j = i + 1; j < n; ++j) {
      const double factor = a[i][j] * a[i][i];
      for (size_t k = j; k < n; ++k) a[j][k] -= factor * a[i][k];
      b[j] -= factor * b[i];
    }
  }
  for (size_t i = n; i-- > 0;) {
    for (size_t j = n - 1; j > i; --j) b[i] -= a[i][j] * b[j];
    x[i] = b[i] *= a[i][i];
  }
  return true;
}

}  // namespace

void multiply(Operand a, Operand b, View c, float alpha, float beta) {
  // Each tile repacks its operands, which costs about as much as 16 of its rows or columns.
  constexpr size_t kRows = 256;
  const size_t cols = a.cols() < 256 ? 512 : 128;
  for_blocks(c.rows, kRows, [&](size_t top, size_t bottom) {
    for_blocks(c.cols, cols, [&](size_t left, size_t right) {
      gemm(a.row_range(top, bottom), b.flipped().row_range(left, right).flipped(),
           c.row_range(top, bottom).col_range(left, right), alpha, beta);
    });
  });
}

void mirror_lower(View a) {
  constexpr size_t kBand = 16;  // One cache line of each row is read at a time.
  for_blocks(a.rows, 16 * kBand, [&](size_t begin, size_t end) {
    for (size_t top = begin; top < end; top += kBand) {
      for (size_t left = top; left < a.cols; left += kBand / 2) {
        for (size_t i = top; i < std::min(end, top + kBand); ++i) {
          for (size_t j = std::max(left, i + 1); j < std::min(a.cols, left + kBand / 2); ++j)
            a(i, j) = a(j, i);
        }
      }
    }
  });
}

void multiply_symmetric(ViewOf<const double> a, std::span<const double> x, std::span<double> y) {
  prepare_blas();
  cxxblas::symv<int>(cxxblas::RowMajor, cxxblas::Upper, a.rows, 1.0, a.data, a.stride, x.data(), 1,
                     0.0, y.data(), 1);
}

void for_gram_tiles(Operand a, const std::function<void(ConstView, size_t, size_t)>& use) {
  constexpr size_t kTile = 128;
  constexpr size_t kStride = kTile + 16;  // A power of two would make columns share cache sets.
  for_blocks(a.rows(), kTile, [&](size_t top, size_t bottom) {
    for_blocks(bottom, kTile, [&](size_t left, size_t right) {
      Matrix storage = uninitialized(2 * kTile, kStride);
      const View tile(storage.data(), bottom - top, right - left, kStride);
      gemm(a.row_range(top, bottom), a.row_range(left, right).flipped(), tile, 1, 0);
      use(tile, top, left);
      if (top == left) return;
      const View mirror(storage.data() + kTile * kStride, tile.cols, tile.rows, kStride);
      for (size_t i = 0; i < mirror.rows; ++i) {
        for (size_t j = 0; j < mirror.cols; ++j) mirror(i, j) = tile(j, i);
      }
      use(mirror, left, top);
    });
  });
}

void upper_gram(OperandOf<double> a, ViewOf<double> gram, double beta) {
  prepare_blas();
  cxxblas::syrk<int>(cxxblas::RowMajor, cxxblas::Upper, flag(a), a.rows(), a.cols(), 1.0,
                     a.view.data, a.view.stride, beta, gram.data, gram.stride);
}

void solve_positive(ViewOf<double> a, ViewOf<double> b) {
  prepare_blas();
  // To LAPACK, which counts by columns, the triangle is the lower one and each row of b a column.
  const bool solved =
      a.rows > kSmallSystem || b.rows != 1
          ? cxxlapack::posv<int>('L', a.rows, b.rows, a.data, a.stride, b.data, b.stride) == 0
      : a.rows == UsualSize() ? solve_small(UsualSize(), a, b.data)
                              : solve_small(a.rows, a, b.data);
  if (!solved) throw DataError("a linear system is singular in double precision");
}

Matrix ridge_map(ConstView rows, double penalty) {
  // The system is solved on the matrix's shorter side.
  const bool tall = rows.rows > rows.cols;
  const size_t size = std::min(rows.rows, rows.cols);
  MatrixOf<double> sides = uninitialized<double>(std::max(rows.rows, rows.cols), size);
  const auto side = [&](size_t i, size_t j) -> double& { return tall ? sides(i, j) : sides(j, i); };
  for (size_t i = 0; i < rows.rows; ++i) {
    for (size_t j = 0; j < rows.cols; ++j) side(i, j) = rows(i, j);
  }
  MatrixOf<double> system = uninitialized<double>(size, size);
  upper_gram(transposed(sides), system);
  for (size_t i = 0; i < size; ++i) system(i, i) += penalty;
  solve_positive(system, sides);
  Matrix ridge = uninitialized(rows.rows, rows.cols);
  for (size_t i = 0; i < rows.rows; ++i) {
    for (size_t j = 0; j < rows.cols; ++j) ridge(i, j) = static_cast<float>(side(i, j));
  }
  return ridge;
}

std::vector<double> eigen_symmetric(ViewOf<double> a) {
  prepare_blas();
  const size_t n = a.rows;
  std::vector<double> values(n);
  std::vector<double> work(2 * n * n + 70 * n + 1);
  std::vector<int> integers(5 * n + 3);
  if (cxxlapack::syevd<int>('V', 'L', n, a.data, a.stride, values.data(), work.data(), work.size(),
                            integers.data(), integers.size()) != 0) {
    throw DataError("the eigenvalues did not converge");
  }
  return values;
}

std::string blas_description() { return openblas_get_config(); }

}  // namespace sparseflow
