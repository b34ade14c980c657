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

cv::Point peak_of(const cv::Mat& power) {
  cv::Point peak;
  cv::minMaxLoc(power, nullptr, nullptr, nullptr, &peak);
  return peak;
}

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

/// In cycles a pixel, at the top of parabolas through the bin and its neighbours.
cv::Point2d refined(const cv::Mat& power, cv::Point peak) {
  const auto axis = [&](int dx, int dy, int bin, int size) {
    const double before = wrapped(power, peak.x - dx, peak.y - dy);
    const double after = wrapped(power, peak.x + dx, peak.y + dy);
    const double curvature = 2.0 * power.at<float>(peak) - before - after;
    return std::remainder((bin + (curvature > 0 ? 0.5 * (after - before) / curvature : 0)) / size,
                          1);
  };
  return {axis(1, 0, peak.x, power.cols), axis(0, 1, peak.y, power.rows)};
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

  const cv::Point peak = peak_of(spectrum.power);
  const cv::Point2d frequency = refined(spectrum.power, peak);
  tuning.frequency = peak == cv::Point() ? 0 : cv::norm(frequency);
  if (tuning.frequency == 0) return tuning;
  // Rows count downwards, and the stripes lie across the frequency's direction.
  const double angle = std::atan2(-frequency.x, -frequency.y) * kDegrees;
  const double turned = std::fmod(angle + 360, 360);
  tuning.orientation = std::fmod(turned, 180);
  tuning.bandwidth = octaves_of(spectrum.power, frequency);
  Complex advance;
  for (size_t i = channels; i < spectrum.planes.size(); ++i)
    advance += spectrum.at(i, peak) * std::conj(spectrum.at(i - channels, peak));
  if (spectrum.planes.size() > channels)
    tuning.temporal_frequency = std::arg(advance) * kDegrees / (turned < 180 ? -360 : 360);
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
  const cv::Point peak = peak_of(spectra[0].power + spectra[1].power);
  Complex product;
  for (size_t i = 0; i < spectra[0].planes.size(); ++i)
    product += spectra[0].at(i, peak) * std::conj(spectra[1].at(i, peak));
  if (product != Complex() && peak != cv::Point()) {
    tunings[0].phase_difference = tunings[1].phase_difference =
        std::abs(std::arg(product)) * kDegrees;
  }
  return tunings;
}

}  // namespace sparseflow
