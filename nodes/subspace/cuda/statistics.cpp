#include <algorithm>

#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/cuda/device.hpp"
#include "nodes/subspace/cuda/kernels.hpp"

namespace sparseflow::subspace {
namespace {

using cuda::Array;

constexpr size_t kPanel = 32;  ///< Atoms whose targets come from one matrix product.

class CudaStatistics final : public Statistics {
 public:
  explicit CudaStatistics(size_t block) : block_(block) {}

  std::vector<float> absorb(const Codes& batch, float keep) override {
    if (!batch.on_device)
      throw std::invalid_argument("the codes did not come from the GPU's solver");
    const auto& resident = *static_cast<const cuda::Batch*>(batch.on_device.get());
    const ConstView codes = resident.codes.view(count_);
    cuda::multiply(transposed(codes), resident.samples.view(dimension_),
                   sample_products_.view(dimension_), 1, keep);
    const Array<float> added(count_ * count_);
    const Array<float> usage(count_);
    cuda::multiply(transposed(codes), codes, added.view(count_));
    cuda::decay_and_add(code_products_.data(), keep, added.data(), count_, usage.data());
    cuda::synchronize();
    return usage.to_vector();
  }

  void sweep() override {
    const size_t panel = std::max(block_, kPanel / block_ * block_);
    const Array<float> targets(atoms_.size());
    const Array<float> moves(panel * dimension_);
    cuda::copy_bytes(targets.data(), sample_products_.data(), targets.size() * sizeof(float));
    for (size_t begin = 0; begin < count_; begin += panel) {
      const size_t end = std::min(count_, begin + panel);
      const View products = code_products_.view(count_).row_range(begin, end);
      const View own_targets = targets.view(dimension_).row_range(begin, end);
      cuda::multiply(products, atoms_.view(dimension_), own_targets, -1, 1);
      cuda::sweep_panel({static_cast<int>(end - begin), static_cast<int>(dimension_),
                         static_cast<int>(block_), static_cast<int>(count_), products.data + begin,
                         own_targets.data, moves.data(), atoms_.data() + begin * dimension_});
    }
    cuda::synchronize();
  }

  Matrix atoms() const override {
    Matrix atoms = uninitialized(count_, dimension_);
    atoms_.download(atoms.data());
    return atoms;
  }

  void edit(const std::function<void(RuleState&)>& change) override {
    RuleState state(uninitialized(count_, dimension_));
    atoms_.download(state.atoms.data());
    code_products_.download(state.code_products.data());
    sample_products_.download(state.sample_products.data());
    change(state);
    count_ = state.atoms.shape(0);
    dimension_ = state.atoms.shape(1);
    atoms_ = Array<float>::of(state.atoms);
    code_products_ = Array<float>::of(state.code_products);
    sample_products_ = Array<float>::of(state.sample_products);
    cuda::synchronize();
  }

 private:
  size_t block_;
  size_t count_ = 0;
  size_t dimension_ = 0;
  Array<float> atoms_;
  Array<float> code_products_;
  Array<float> sample_products_;
};

}  // namespace

std::unique_ptr<Statistics> cuda_statistics(size_t block) {
  return std::make_unique<CudaStatistics>(block);
}

}  // namespace sparseflow::subspace
