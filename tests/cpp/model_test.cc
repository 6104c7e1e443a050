#include <eddyflow/model.h>

#include <fstream>

#include "support.h"

namespace eddyflow {
namespace {

std::string write_graph() {
  const std::string path = testing::TempDir() + "square.pbtxt";
  std::ofstream(path) << R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "square" op: "Mul" input: ["x", "x"] attr { key: "T" value { type: DT_FLOAT } } }
      node { name: "y" op: "Neg" input: "square" attr { key: "T" value { type: DT_FLOAT } } })";
  return path;
}

TEST(Model, RunsAGraphFromItsPlaceholdersToItsEnds) {
  const Model model(write_graph());
  const Model::Named inputs{{"x", constant({2.F, 3.F})}};
  EXPECT_EQ(model.run(inputs).at("y").values<float>()[1], -9);
  EXPECT_EQ(model.fetch({"square"}, inputs).at("square").values<float>()[0], 4);
  EXPECT_THROW(model.run({}), Error);
}

TEST(Model, RefusesAWrongPath) { EXPECT_THROW(Model(testing::TempDir() + "no such model"), Error); }

}  // namespace
}  // namespace eddyflow
