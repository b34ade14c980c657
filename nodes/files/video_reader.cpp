extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <algorithm>
#include <array>

#include "nodes/files/frame_reader.hpp"
#include "nodes/frames/opencv.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

template <class T, void (*Free)(T**)>
struct Release {
  void operator()(T* object) const { Free(&object); }
};
template <class T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, Release<T, Free>>;

/// libav says only in its log that a Matroska file is cut. Decoding is on the calling thread.
thread_local bool ended_prematurely = false;

void watch_log(void* /*context*/, int /*level*/, const char* format, va_list /*values*/) {
  ended_prematurely |= std::string_view(format).starts_with("File ended prematurely");
}

int checked(int status, std::string_view failure) {
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(status, reason.data(), reason.size());
  throw DataError("{} ({})", failure, reason.data());
}

/// The stream's display matrix, as a TIFF orientation.
int orientation_of(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 30, 100)
  const AVPacketSideData* side =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  const std::uint8_t* matrix = side != nullptr ? side->data : nullptr;
#else
  const std::uint8_t* matrix = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
  if (matrix == nullptr) return 1;
  // A stored (x, y) is shown at (m0 x + m3 y, m1 x + m4 y).
  const auto* m = reinterpret_cast<const std::int32_t*>(matrix);
  const bool transposed = std::abs(std::int64_t{m[1]}) > std::abs(std::int64_t{m[0]});
  const bool across = m[transposed ? 3 : 0] < 0;
  const bool down = m[transposed ? 1 : 4] < 0;
  return (transposed ? 5 : 1) + (down ? 3 - static_cast<int>(across) : static_cast<int>(across));
}

/// Whether the frame's first plane already is Rec. 601 luma, in 8 bits.
bool has_luma_plane(const AVFrame& frame, const AVPixFmtDescriptor& format) {
  constexpr std::array kSpaces{AVCOL_SPC_UNSPECIFIED, AVCOL_SPC_BT470BG, AVCOL_SPC_SMPTE170M};
  return format.nb_components == 3 && (format.flags & AV_PIX_FMT_FLAG_RGB) == 0 &&
         format.comp[0].depth == 8 && format.comp[0].step == 1 && frame.linesize[0] > 0 &&
         std::ranges::count(kSpaces, frame.colorspace) > 0;
}

/// Whether each of the stream's packets gives one frame. In other codecs some give none, and each
/// field of an interlaced frame may have a packet of its own.
bool has_packet_per_frame(const AVCodecParameters& codec) {
  constexpr std::array kCodecs{AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP9, AV_CODEC_ID_AV1,
                               AV_CODEC_ID_MPEG2VIDEO};
  const AVCodecDescriptor* traits = avcodec_descriptor_get(codec.codec_id);
  if (traits != nullptr && (traits->props & AV_CODEC_PROP_INTRA_ONLY) != 0) return true;
  return std::ranges::count(kCodecs, codec.codec_id) > 0 &&
         (codec.field_order == AV_FIELD_PROGRESSIVE || codec.field_order == AV_FIELD_UNKNOWN);
}

class VideoReader final : public FrameReader {
 public:
  explicit VideoReader(const std::string& path) {
    constexpr std::string_view kUnknown = "it is not an image or a video, or it is cut short";
    av_log_set_callback(watch_log);
    ended_prematurely = false;
    AVDictionary* options = nullptr;
    // A playlist cannot reach the network.
    av_dict_set(&options, "protocol_whitelist", path == "-" ? "pipe" : "file", 0);
    const std::string url = path == "-" ? "pipe:0" : "file:" + path;
    AVFormatContext* opened = nullptr;
    const int status = avformat_open_input(&opened, url.c_str(), nullptr, &options);
    av_dict_free(&options);
    checked(status, kUnknown);
    format_.reset(opened);
    // libav would draw a text file as terminal art.
    if (std::string_view(opened->iformat->name) == "tty") throw DataError("{}", kUnknown);
    checked(avformat_find_stream_info(opened, nullptr), kUnknown);

    const AVCodec* codec = nullptr;
    const int best = av_find_best_stream(opened, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);
    stream_ = opened->streams[checked(best, "it has no video that can be decoded")];
    decoder_.reset(avcodec_alloc_context3(codec));
    checked(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar), kUnknown);
    decoder_->thread_count = 1;
    checked(avcodec_open2(decoder_.get(), codec, nullptr), "its decoder cannot start");
    orientation_ = orientation_of(*stream_);
    cut_ = ended_prematurely;
  }

  bool jumps() const override { return false; }
  std::uint64_t count() const override { return decoded_; }
  double expected() const override {
    const double frames = stream_->nb_frames > 0
                              ? static_cast<double>(stream_->nb_frames)
                              : av_q2d(stream_->avg_frame_rate) * format_->duration / AV_TIME_BASE;
    return frames >= 1 ? frames : NAN;
  }

  bool reach(std::uint64_t index) override {
    while (decoded_ <= index) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status == AVERROR_EOF) return false;
      if (status == AVERROR(EAGAIN)) {
        feed();
        continue;
      }
      // Frames that are shown before the key frame lack their references after a skip.
      if (status >= 0 && frame_->pts != AV_NOPTS_VALUE && frame_->pts < first_time_) continue;
      if (status >= 0) first_time_ = AV_NOPTS_VALUE;
      const bool damaged =
          frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0;
      checked(damaged ? AVERROR_INVALIDDATA : status, kDamaged);
      ++decoded_;
    }
    return true;
  }

  VideoIndex scan() override {
    // Codecs move a frame by no more than this from its place in the order of the packets.
    constexpr std::uint64_t kMostReordering = 32;
    VideoIndex index;
    std::vector<std::int64_t> times;
    std::vector<std::int64_t> key_times;
    while (read_packet() >= 0) {
      if ((packet_->flags & AV_PKT_FLAG_DISCARD) != 0) continue;
      times.push_back(packet_->pts);
      if ((packet_->flags & AV_PKT_FLAG_KEY) == 0) continue;
      index.keys.push_back({times.size() - 1, packets_ - 1});
      key_times.push_back(packet_->pts);
    }
    index.frames = times.size();
    std::ranges::sort(times);
    bool exact = has_packet_per_frame(*stream_->codecpar) && !index.keys.empty() &&
                 index.keys[0].frame == 0 && times[0] != AV_NOPTS_VALUE &&
                 std::ranges::adjacent_find(times) == times.end();
    for (size_t k = 0; exact && k < index.keys.size(); ++k) {
      const std::uint64_t shown = std::ranges::lower_bound(times, key_times[k]) - times.begin();
      const std::uint64_t stored = std::exchange(index.keys[k].frame, shown);
      exact = k == 0 ? shown == 0 : shown >= stored && shown <= stored + kMostReordering;
    }
    if (!exact) index.keys.clear();
    return index;
  }

  void skip_to(VideoIndex::KeyFrame key) override {
    if (key.packet <= packets_ || key.frame < decoded_) return;
    while (packets_ <= key.packet) checked(read_packet(), kDamaged);
    avcodec_flush_buffers(decoder_.get());
    first_time_ = packet_->pts;
    decoded_ = key.frame;
    send_packet();
  }

  Frame frame(std::uint64_t /*index*/, bool color) override {
    const AVPixFmtDescriptor& format =
        *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame_->format));
    const bool full_range = frame_->color_range == AVCOL_RANGE_JPEG || format.nb_components < 3 ||
                            std::string_view(format.name).starts_with("yuvj");
    // Turning works in place, and the decoder may still need its planes.
    const auto turned = [this](const cv::Mat& picture) {
      return orientation_ == 1 ? picture : upright(picture.clone(), orientation_);
    };
    if (color || !has_luma_plane(*frame_, format)) {
      Frame converted = frame_of(turned(bgr(format, full_range)), color);
      converted.origin.white = 1;  // Any depth has been scaled to fill the range.
      return converted;
    }
    const cv::Mat luma(frame_->height, frame_->width, CV_8U, frame_->data[0], frame_->linesize[0]);
    return full_range ? frame_of(turned(luma), false) : from_limited_range(turned(luma));
  }

 private:
  static constexpr std::string_view kDamaged = "the video is damaged or cut short";

  /// Reads the stream's next packet, and returns libav's status.
  int read_packet() {
    int status = 0;
    ended_prematurely = false;
    do {
      av_packet_unref(packet_.get());
      status = av_read_frame(format_.get(), packet_.get());
    } while (status >= 0 && packet_->stream_index != stream_->index);
    cut_ |= ended_prematurely;
    packets_ += status >= 0 ? 1 : 0;
    return status;
  }

  void send_packet() {
    bytes_read_ = packet_->pos + packet_->size;
    if ((packet_->flags & AV_PKT_FLAG_CORRUPT) != 0) checked(AVERROR_INVALIDDATA, kDamaged);
    const int status = avcodec_send_packet(decoder_.get(), packet_.get());
    if (packet_->pts >= first_time_) checked(status, kDamaged);
  }

  /// Gives the decoder the stream's next packet, or tells it that there is none.
  void feed() {
    const int status = read_packet();
    if (status == AVERROR_EOF) {
      if (is_cut()) throw DataError("the video is cut short");
      checked(avcodec_send_packet(decoder_.get(), nullptr), kDamaged);
      return;
    }
    checked(status, kDamaged);
    send_packet();
  }

  /// Most containers end without an error where they are cut, so each needs a look of its own.
  bool is_cut() const {
    if (format_->pb == nullptr) return false;
    const bool piped = format_->pb->seekable == 0;
    const std::int64_t size = piped ? avio_tell(format_->pb) : avio_size(format_->pb);
    const std::string_view container = format_->iformat->name;
    if (container == "yuv4mpegpipe") return bytes_read_ < size;
    if (std::int64_t packet = 0;
        container == "mpegts" &&
        av_opt_get_int(format_->priv_data, "ts_packetsize", 0, &packet) >= 0) {
      return packet > 0 && size % packet != 0;
    }
    if (container == "gif" && !piped) {
      constexpr int kTrailer = 0x3B;
      avio_seek(format_->pb, size - 1, SEEK_SET);
      return avio_r8(format_->pb) != kTrailer;
    }
    if (container == "avi" && !piped) {
      // Its first chunk's length, which is a placeholder in a file that was written to a pipe.
      avio_seek(format_->pb, 4, SEEK_SET);
      const std::uint32_t length = avio_rl32(format_->pb);
      if (length != UINT32_MAX && length > size) return true;
    }
    const int entries = avformat_index_get_entries_count(stream_);
    const AVIndexEntry* entry =
        entries > 0 ? avformat_index_get_entry(stream_, entries - 1) : nullptr;
    return cut_ || (entry != nullptr && size > 0 && entry->pos + entry->size > size);
  }

  Frame from_limited_range(const cv::Mat& luma) {
    cv::max(luma, 16, clipped_);
    cv::min(clipped_, 235, clipped_);
    Frame frame = Frame::blank(luma.rows, luma.cols, 1);
    clipped_.convertTo(mat_of(frame), CV_32F, 1.0 / 219, -16.0 / 219);
    return frame;
  }

  cv::Mat bgr(const AVPixFmtDescriptor& format, bool full_range) {
    const bool deep = format.comp[0].depth > 8;
    const int width = frame_->width;
    const int height = frame_->height;
    scaler_.reset(sws_getCachedContext(
        scaler_.release(), width, height, static_cast<AVPixelFormat>(frame_->format), width, height,
        deep ? AV_PIX_FMT_BGR48LE : AV_PIX_FMT_BGR24, SWS_BICUBIC, nullptr, nullptr, nullptr));
    if (!scaler_) throw DataError("its pixel format {} cannot be converted", format.name);
    const int* coefficients = sws_getCoefficients(frame_->colorspace);
    sws_setColorspaceDetails(scaler_.get(), coefficients, full_range ? 1 : 0, coefficients, 1, 0,
                             1 << 16, 1 << 16);
    // swscale writes whole SIMD vectors, so rows are padded.
    converted_.create(height + 1, FFALIGN(width + 1, 64), deep ? CV_16UC3 : CV_8UC3);
    const std::array<std::uint8_t*, 4> planes{converted_.data};
    const std::array<int, 4> strides{static_cast<int>(converted_.step)};
    checked(sws_scale(scaler_.get(), frame_->data, frame_->linesize, 0, height, planes.data(),
                      strides.data()),
            kDamaged);
    return converted_({0, 0, width, height});
  }

  Owned<AVFormatContext, avformat_close_input> format_;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};
  std::unique_ptr<SwsContext, decltype(&sws_freeContext)> scaler_{nullptr, sws_freeContext};
  AVStream* stream_ = nullptr;
  int orientation_ = 1;
  std::uint64_t decoded_ = 0;
  std::uint64_t packets_ = 0;
  /// After a skip, the time of the key frame until it has come out; otherwise the earliest of all.
  std::int64_t first_time_ = AV_NOPTS_VALUE;
  std::int64_t bytes_read_ = 0;
  bool cut_ = false;
  cv::Mat clipped_;
  cv::Mat converted_;
};

}  // namespace

std::unique_ptr<FrameReader> open_video(const std::string& path) {
  return std::make_unique<VideoReader>(path);
}

}  // namespace sparseflow
