// Prototext that has been through a word processor, a web page or Windows.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "weft/error.h"
#include "weft/experiment.h"

namespace weft {
namespace {

std::string AsRead(const std::string& text) { return Experiment::FromText(text, "e").ToText(); }

TEST(Typography, PastedTextReadsLikeTypedText) {
  const std::string typed = AsRead("model { name: 'a' layer { constant { value: -1 } } }");
  for (const char* pasted : {"model\u00A0{\u00A0name: 'a' layer { constant { value: -1 } } }",
                             "model { name: \u201Ca\u201D layer { constant { value: \u22121 } } }",
                             "model { name: \u2018a\u2019\u200B layer { constant { value: \u20131 } } }",
                             "# It\u2019s old\rmodel {\rname: 'a'\rlayer { constant { value: -1 } } }"})
    EXPECT_EQ(AsRead(pasted), typed) << pasted;
}

TEST(Typography, AStringKeepsItsCharacters) {
  EXPECT_THAT(AsRead("model { name: \"\u201Ca\u201D\u00A0\u2013\" }"), testing::HasSubstr("\u201Ca\u201D\u00A0\u2013"));
}

TEST(Typography, WhatCannotBeReadHasItsCauseNamed) {
  EXPECT_THAT([] { AsRead(R"(model { name: "C:\Users\me" })"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("a backslash in a string")));
  EXPECT_THAT([] { AsRead(R"(data_reader { reader { data_filename: "data\train.csv" } })"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("a backslash in data_filename")));
  EXPECT_THAT([] { AsRead("model {\n\u00AD }"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("e:2: error: there is a character other than")));
}

}  // namespace
}  // namespace weft
