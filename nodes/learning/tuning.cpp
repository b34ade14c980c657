#include "nodes/learning/tuning.hpp"

#include <complex>
#include <numbers>
#include <opencv2/core.hpp>

namespace sparseflow {
namespace {

using Complex = std::complex<double>;

constexpr double kDegrees = 180 / std::numbers::pi;

/// An atom's spectrum for each of its frames and channels, padded so that it can be interpolated.
struct Spectrum {
  std::vector<cv::Mat> planes;
  cv::Mat power;   ///< Summed over the planes, as is the next.
  cv::Mat energy;  ///< Of each pixel.

  Spectrum(std::span<const float> atom, cv::Size size, int channels) {
    const auto padded = [](int side) {
      return cv::getOptimalDFTSize(std::max(2 * side, std::min(4 * side, 128)));
    };
    power = cv::Mat::zeros(padded(size.height), padded(size.width), CV_32F);
    energy = cv::Mat::zeros(size, CV_32F);
    cv::Mat canvas = power.clone();
    cv::Mat plane = canvas({{}, size});
    for (size_t first = 0; first < atom.size(); first += size.area() * channels) {
      for (int channel = 0; channel < channels; ++channel) {
        cv::extractChannel(cv::Mat(size, CV_32FC(channels), const_cast<float*>(&atom[first])),
                           plane, channel);
        energy += plane.mul(plane);
        cv::dft(canvas, planes.emplace_back(), cv::DFT_COMPLEX_OUTPUT, size.height);
        const auto* values = planes.back().ptr<std::complex<float>>();
        for (size_t i = 0; i < power.total(); ++i) power.ptr<float>()[i] += std::norm(values[i]);
      }
    }
  }

  Complex at(size_t plane, cv::Point bin) const {
    return planes[plane].at<std::complex<float>>(bin);
  }
};

/// The bins with over half of the peak's power, on the peak's side of the spectrum. A mean over
/// them is steadier than the peak itself, which for a small filter is broad.
struct Summit {
  struct Bin {
    cv::Point place;
    cv::Point2d frequency;  ///< In cycles a pixel.
    double weight;
  };
  cv::Point2d peak;
  std::vector<Bin> bins;

  explicit Summit(const cv::Mat& power) {
    const auto frequency_at = [&](cv::Point place) {
      return cv::Point2d(std::remainder(1.0 * place.x / power.cols, 1),
                         std::remainder(1.0 * place.y / power.rows, 1));
    };
    double top = 0;
    cv::Point place;
    cv::minMaxLoc(power, nullptr, &top, nullptr, &place);
    peak = frequency_at(place);
    for (place.y = 0; place.y < power.rows; ++place.y) {
      for (place.x = 0; place.x < power.cols; ++place.x) {
        const double weight = power.at<float>(place) - top / 2;
        if (weight > 0 && frequency_at(place).dot(peak) > 0)
          bins.push_back({place, frequency_at(place), weight});
      }
    }
  }

  /// The angle by which planes of `a` lead those of `b` that lie `shift` before them, in degrees.
  double lead(const Spectrum& a, const Spectrum& b, size_t shift) const {
    Complex product;
    for (size_t i = shift; i < a.planes.size(); ++i) {
      for (const Bin& bin : bins)
        product += bin.weight * a.at(i, bin.place) * std::conj(b.at(i - shift, bin.place));
    }
    return product == Complex() ? NAN : std::arg(product) * kDegrees;
  }
};

double wrapped(const cv::Mat& power, int x, int y) {
  return power.at<float>((y % power.rows + power.rows) % power.rows,
                         (x % power.cols + power.cols) % power.cols);
}

/// The power at a frequency in cycles a pixel, bilinearly.
double power_at(const cv::Mat& power, cv::Point2d frequency) {
  const cv::Point2d bin(frequency.x * power.cols, frequency.y * power.rows);
  const cv::Point low(cvFloor(bin.x), cvFloor(bin.y));
  const auto line = [&](int y) {
    return std::lerp(wrapped(power, low.x, y), wrapped(power, low.x + 1, y), bin.x - low.x);
  };
  return std::lerp(line(low.y), line(low.y + 1), bin.y - low.y);
}

/// Along the ray through the peak. NaN if the spectrum does not fall to half on both sides.
double octaves_of(const cv::Mat& power, cv::Point2d peak) {
  const double half = 0.25 * power_at(power, peak);
  const auto edge = [&](double step) {
    for (double octaves = 0; std::abs(octaves) < 6; octaves += step) {
      const cv::Point2d frequency = peak * std::exp2(octaves + step);
      if (std::max(std::abs(frequency.x), std::abs(frequency.y)) > 0.5) break;
      if (power_at(power, frequency) < half) return octaves + step / 2;
    }
    return double{NAN};
  };
  return edge(0.02) - edge(-0.02);
}

Tuning tuning_of(const Spectrum& spectrum, size_t channels) {
  Tuning tuning;
  const double strongest = cv::norm(spectrum.energy, cv::NORM_INF);
  if (strongest == 0) return tuning;
  // Faint noise all over the patch would pull a plain centroid to its middle.
  double total = 0;
  cv::Point2d centre;
  for (int i = 0; i < static_cast<int>(spectrum.energy.total()); ++i) {
    const double weight = std::max(0.0, spectrum.energy.ptr<float>()[i] - 0.01 * strongest);
    const cv::Point pixel(i % spectrum.energy.cols, i / spectrum.energy.cols);
    total += weight;
    centre += weight * cv::Point2d(pixel);
  }
  tuning.row = centre.y / total;
  tuning.column = centre.x / total;

  const Summit summit(spectrum.power);
  tuning.frequency = 0;
  if (summit.bins.empty()) return tuning;
  // Rows count downwards, and the stripes lie across the frequency's direction.
  const auto direction = [](cv::Point2d frequency) { return Complex(-frequency.y, -frequency.x); };
  Complex doubled;
  total = 0;
  for (const Summit::Bin& bin : summit.bins) {
    total += bin.weight;
    tuning.frequency += bin.weight * cv::norm(bin.frequency);
    doubled += std::polar(bin.weight, 2 * std::arg(direction(bin.frequency)));
  }
  tuning.frequency /= total;
  tuning.orientation = std::fmod(std::arg(doubled) * kDegrees / 2 + 180, 180);
  tuning.bandwidth = octaves_of(spectrum.power, summit.peak);
  const bool along = std::cos(std::arg(direction(summit.peak)) - tuning.orientation / kDegrees) > 0;
  tuning.temporal_frequency = summit.lead(spectrum, spectrum, channels) / (along ? -360 : 360);
  return tuning;
}

}  // namespace

std::vector<Tuning> measure_tuning(ConstView group, const std::vector<size_t>& patch_shape) {
  std::vector<Tuning> tunings(group.rows);
  if (patch_shape.empty()) return tunings;
  const auto last = patch_shape.rbegin();
  std::vector<Spectrum> spectra;
  for (size_t i = 0; i < group.rows; ++i) {
    if (group.rows != 2) spectra.clear();
    tunings[i] =
        tuning_of(spectra.emplace_back(group.row(i), cv::Size(last[1], last[2]), last[0]), last[0]);
  }
  if (group.rows != 2) return tunings;
  const double lead = Summit(spectra[0].power + spectra[1].power).lead(spectra[0], spectra[1], 0);
  for (Tuning& tuning : tunings) tuning.phase_difference = std::abs(lead);
  return tunings;
}

}  // namespace sparseflow
