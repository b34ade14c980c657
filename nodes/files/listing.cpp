#include "nodes/files/listing.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "pipeline/run_folder.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

char lower(char c) { return static_cast<char>(std::tolower(static_cast<unsigned char>(c))); }

/// Text whose plain order is the natural order: a number is its length, then its digits.
std::string natural_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits == 0) {
      key += name.front() == '/' ? '\0' : lower(name.front());
    } else {
      const size_t zeros = std::min(name.find_first_not_of('0'), digits);
      key += fmt::format("{:03}{}", digits - zeros, name.substr(zeros, digits - zeros));
    }
    name.remove_prefix(std::max<size_t>(digits, 1));
  }
  return key;
}

void sort_naturally(std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(names.size());
  for (std::string& name : names) keyed.emplace_back(natural_key(name), name);
  std::ranges::sort(keyed);
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::move(keyed[i].second);
}

/// A part of the path that exists as written is not a pattern, even if it has brackets in it. A
/// wildcard stands for a run's folder only if the path goes on to name something in there.
std::vector<std::string> expand_glob(const fs::path& pattern) {
  std::vector<std::string> found{""};
  for (auto at = pattern.begin(); at != pattern.end(); ++at) {
    const fs::path& part = *at;
    const bool names_more = std::any_of(std::next(at), pattern.end(), [](const fs::path& later) {
      return !later.empty() && later.string().find_first_of("*?[") == std::string::npos;
    });
    std::vector<std::string> next;
    for (const fs::path parent : found) {
      if (fs::exists(parent / part)) {
        next.push_back(parent / part);
      } else if (fs::is_directory(parent)) {
        for (const auto& entry : fs::directory_iterator(parent)) {
          if (::fnmatch(part.c_str(), entry.path().filename().c_str(), FNM_PERIOD) == 0 &&
              (names_more || !entry.is_directory() || !is_run_folder(entry))) {
            next.push_back(entry.path());
          }
        }
      }
    }
    found = std::move(next);
  }
  sort_naturally(found);
  return found;
}

class Lister {
 public:
  explicit Lister(const Wanted& wanted) : wanted_(wanted) {}

  void add_path(const std::string& path) {
    if (fs::exists(path) && !fs::is_directory(path)) return add_file(path, "");
    const std::vector<std::string> found = expand_glob(path);
    if (found.empty()) throw DataError("cannot open {}: No such file or directory", path);
    const size_t before = listing.labels.size();
    for (const std::string& pattern : wanted_.patterns) {
      pattern_ = pattern;
      for (const std::string& match : found) {
        if (fs::is_directory(match)) {
          add_folder(match, matched_folder(path, match));
        } else if (wanted(match, fs::path(path).extension())) {
          add_file(match, matched_folder(path, fs::path(match).parent_path()));
        }
      }
      if (listing.labels.size() > before) return;
    }
    throw DataError("{} holds no {}", path, wanted_.description);
  }

  Listing listing;

 private:
  /// The first folder's name that a wildcard stood for, or nothing.
  static std::string matched_folder(const fs::path& glob, const fs::path& folder) {
    const auto part = std::mismatch(folder.begin(), folder.end(), glob.begin(), glob.end()).first;
    return part == folder.end() ? "" : part->string();
  }

  bool wanted(const fs::path& file, const fs::path& named_extension = {}) const {
    if (file.stem() == "dictionary" && fs::exists(file.parent_path() / "model.json")) return false;
    return (file.has_extension() && file.extension() == named_extension) || matches(pattern_, file);
  }

  void add_folder(const fs::path& folder, const std::string& label) {
    std::vector<std::string> files;
    fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
    for (; entry != fs::recursive_directory_iterator(); ++entry) {
      const bool loops = entry->is_symlink() && entry->is_directory() &&
                         (fs::canonical(entry->path().parent_path()) / "")
                             .string()
                             .starts_with((fs::canonical(entry->path()) / "").string());
      if (loops || entry->path().filename().string().starts_with('.') ||
          entry->path().filename() == "__MACOSX" ||
          (entry->is_directory() && is_run_folder(entry->path()))) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory() && wanted(entry->path())) {
        files.push_back(entry->path());
      } else if (pattern_ == wanted_.patterns.front() &&
                 matches("*.@(heic|heif|avif|jxl|tga)", entry->path())) {
        listing.unreadable.push_back(entry->path());
      }
    }
    sort_naturally(files);
    for (const std::string& file : files) {
      const fs::path inside = fs::path(file).lexically_relative(folder);
      add_file(file, inside.has_parent_path() ? inside.begin()->string() : label);
    }
  }

  void add_file(const std::string& file, const std::string& label) {
    auto& labels = listing.catalog.labels;
    if (!label.empty() && label_numbers_.try_emplace(label, labels.size()).second)
      labels.push_back(label);
    listing.catalog.files.push_back(file);
    listing.labels.push_back(label.empty() ? -1 : label_numbers_[label]);
  }

  const Wanted& wanted_;
  std::string pattern_;
  std::map<std::string, std::int32_t> label_numbers_;
};

}  // namespace

bool matches(const std::string& pattern, const fs::path& file) {
  return ::fnmatch(pattern.c_str(), file.filename().c_str(), FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

Listing list_files(const std::vector<std::string>& paths, const Wanted& wanted) {
  Lister lister(wanted);
  for (const std::string& path : paths) lister.add_path(path);
  return std::move(lister.listing);
}

InputStamps::Stamp InputStamps::stamp_of(const std::string& file) {
  std::error_code missing;  // Leaves values that match no stamp; opening the file says the rest.
  const auto modified = fs::last_write_time(file, missing).time_since_epoch();
  return {file, fs::file_size(file, missing),
          std::chrono::duration_cast<std::chrono::microseconds>(modified).count()};
}

void InputStamps::check(size_t index, const std::string& file) {
  const Stamp now = stamp_of(file);
  if (index >= stamps_.size()) stamps_.resize(index + 1);
  if (stamps_[index].file.empty()) stamps_[index] = now;
  if (stamps_[index] != now) throw DataError("{} has changed since the run first read it", file);
}

void InputStamps::check_list(const std::vector<std::string>& files) const {
  for (size_t i = 0; i < stamps_.size(); ++i) {
    const std::string& file = stamps_[i].file;
    if (!file.empty() && (i >= files.size() || files[i] != file)) {
      throw DataError("the list of files has changed at {}", file);
    }
  }
}

void InputStamps::persist(Archive& archive) {
  archive("stamps", stamps_);
  for (size_t i = 0; archive.loading() && i < stamps_.size(); ++i) {
    if (!stamps_[i].file.empty()) check(i, stamps_[i].file);
  }
}

void InputStamps::Stamp::persist(Archive& archive) {
  archive("file", file);
  archive("size", size);
  archive("modified", modified);
}

}  // namespace sparseflow
