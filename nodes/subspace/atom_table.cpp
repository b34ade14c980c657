#include "nodes/subspace/atom_table.hpp"

#include "nodes/learning/tuning.hpp"
#include "nodes/subspace/basis.hpp"
#include "nodes/vectors/pca.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {

std::string atom_table(const Dictionary& dictionary, const Stream& input,
                       const std::vector<double>& usage) {
  const Matrix pictures = mapped_back(dictionary.atoms, input.maps, true);
  const std::vector<size_t> shape = patch_shape(input);
  const size_t size = dictionary.group_size;
  std::vector<std::string> lines(usage.size());
  for_blocks(usage.size(), 16, [&](size_t begin, size_t end) {
    for (size_t g = begin; g < end; ++g) {
      const double ratio =
          singular_ratio(ConstView(dictionary.atoms).row_range(g * size, g * size + size));
      size_t atom = g * size;
      for (const Tuning& t :
           measure_tuning(ConstView(pictures).row_range(atom, atom + size), shape)) {
        lines[g] += fmt::format("{},{}", atom++, g);
        for (const double value : {usage[g], ratio, t.row, t.column, t.orientation, t.frequency,
                                   t.bandwidth, t.temporal_frequency, t.phase_difference}) {
          lines[g] += std::isnan(value) ? "," : fmt::format(",{:.5g}", value);
        }
        lines[g] += '\n';
      }
    }
  });
  std::string text =
      "atom,group,usage,singular_ratio,row,column,orientation,frequency,bandwidth,"
      "temporal_frequency,phase_difference\n";
  for (const std::string& line : lines) text += line;
  return text;
}

}  // namespace sparseflow::subspace
