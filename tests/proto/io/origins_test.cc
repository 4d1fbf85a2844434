#include "proto/io/origins.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "proto/io/load.h"

namespace weft::proto {
namespace {

// What a program would build: its second layer on a line of its own, and the rest at the line of the export.
std::string TextOfProgram() {
  const auto document = ReadBinary(
      ReadText(R"(model { layer { name: "a {  # x:1" } layer { name: "}" reshape { dims: 2 } } weights {} })", "")
          ->root.SerializeAsString(),
      "");
  document->sources.SetDefault({"main.py", 9});
  document->sources.RecordTree(document->root.model().layer(1), {"odd:\nnäme.py", 4});
  return TextWithOrigins(*document);
}

TEST(Origins, TheTextCarriesTheProgramsLines) {
  const auto document = ReadText(TextOfProgram(), "e.prototext");
  const lbann_data::Model& model = document->root.model();
  EXPECT_EQ(document->sources.Of(document->root).ToString(), "main.py:9");
  EXPECT_EQ(document->sources.Of(model.layer(0), "name").ToString(), "main.py:9");
  EXPECT_EQ(document->sources.Of(model.layer(1).reshape(), "dims").ToString(), "odd:\nnäme.py:4");
  EXPECT_EQ(document->sources.Of(model.weights(0)).ToString(), "main.py:9");
}

TEST(Origins, AnEditedTextCitesItself) {
  const auto document = ReadText(TextOfProgram() + "trainer {}", "e.prototext");
  EXPECT_EQ(document->sources.Of(document->root.model().layer(0)).ToString(), "e.prototext:4");
}

}  // namespace
}  // namespace weft::proto
