#include "nodes/files/csv_text.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST_CASE_METHOD(Shell, "report: a movie's page shows what applies, also after a resume") {
  const std::string command = "run " + kSmallMovie + " --set movie.repeat=2 --resume --out ";
  const auto unchanging = [&](const std::string& folder) {
    const std::string page = read_file(*this / folder / "report.html");
    return page.substr(page.find("<main>"), page.find("<aside>") - page.find("<main>"));
  };
  REQUIRE(call(command + "whole") == 0);
  const std::string page = read_file(*this / "whole/report.html");
  check_mentions(page, {"Finished in", ">energy<", ">collapsed<", ">usage<", "orientation, degrees",
                        "&#34;per_frame&#34;: 10"});
  CHECK(occurrences(page, "alt=\"The dictionary\"") == 2);
  CHECK(occurrences(page, "alt=\"Inputs and reconstructions\"") == 2);
  CHECK(occurrences(page, "bottleneck") == 1);
  // An atom whose spectrum peaks at zero has no orientation.
  CHECK(occurrences(page, "<circle") == Approx(44).margin(4));
  CHECK(occurrences(page, "src=") == occurrences(page, "src=\"data:image/png;base64,iVBOR"));
  CHECK(occurrences(page, "confusion") + occurrences(page, "href") + occurrences(page, "\"nan") ==
        0);

  for (int stop = 0; stop < 8; ++stop) REQUIRE(call(command + "pieces --max-time 0") == 124);
  REQUIRE(call(command + "pieces") == 0);
  CHECK(unchanging("pieces") == unchanging("whole"));
}

TEST_CASE_METHOD(Shell, "report: it is there while the run goes on") {
  put("watch.sh", std::string(R"("$@" & until [ -e run/report.html ]; do sleep 0.1; done
      cp run/report.html seen.html; kill $!; wait)"));
  call("run " + kEndlessMovie + " --out run", "timeout 60 sh watch.sh");
  check_mentions(read_file(*this / "seen.html"), {"Running for", "</html>"});
}

TEST_CASE_METHOD(Shell, "report: the names of files and classes stay text") {
  const fs::path samples = SPARSEFLOW_SOURCE_DIR "/examples/data/labelled";
  fs::create_directory(*this / "in");
  fs::copy(samples / "grass", *this / "in/<script>\"a\",b");
  fs::copy(samples / "gravel", *this / "in/=1&amp;");
  put("in/=1&amp;/<b>.jpg", std::string("bad"));
  fs::copy(SPARSEFLOW_SOURCE_DIR "/configs/classify.json", *this / "<i>.json");
  REQUIRE(call("run '<i>.json' --set images.path=in --set images.skip_bad=true --set "
               "codebook.atoms=16 --out run") == 0);
  const std::string page = read_file(*this / "run/report.html");
  check_mentions(page,
                 {">&#60;script&#62;&#34;a&#34;,b</text>", ">=1&#38;amp;</text>", "&#60;b&#62;.jpg",
                  "<h1>&#60;i&#62;.json", "The confusion matrix", ">reconstruction<"});
  CHECK(occurrences(page, "<script") + occurrences(page, "<b>") + occurrences(page, "<i>") == 0);
  CHECK(occurrences(page, "orientation, degrees") == 0);
}

TEST_CASE("report: any text comes back from a CSV file as it went in") {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = trial % 2 == 0 ? "" : "=";
    for (size_t size = random.below(6); size > 0; --size) text += "a\",\n -"[random.below(6)];
    const auto rows = csv_rows(fmt::format("{0},1\n,{0}\n", csv_text(text)));
    CHECK(rows == std::vector<std::vector<std::string>>{{text, "1"}, {"", text}});
  }
}

}  // namespace
}  // namespace sparseflow::test
