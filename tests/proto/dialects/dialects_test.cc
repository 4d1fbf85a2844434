// Files of LBANN v0.100 to v0.103, against what one would write today.

#include <gmock/gmock.h>

#include "proto/dialects/upgrade.h"
#include "proto/io/load.h"
#include "weft/experiment.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

std::string InLayer(const std::string& fields) { return "model { layer { " + fields + " } }"; }

std::string Packed(const std::string& name, const std::string& fields = "") {
  return "operator_layer { ops { parameters { [type.googleapis.com/lbann_data." + name + "Operator] { " + fields +
         " } } } }";
}

void ExpectSame(const std::string& old, const std::string& current) {
  SCOPED_TRACE(old);
  EXPECT_FALSE(proto::UpgradeText(current, "f").edited.has_value());
  EXPECT_EQ(Experiment::FromText(old).ToText(), Experiment::FromText(current).ToText());
}

TEST(Dialects, OldLayersMeanTheirSuccessors) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"parents: 'a  b' children: '' weights: ' w' sum {}", "parents: ['a', 'b'] weights: 'w' sum {}"},
      {"reshape { dims: '2 -1' num_dims: 2 }", "reshape { dims: [2, -1] }"},
      {"weighted_sum { scaling_factors: '1e-3 -2' }", "weighted_sum { scaling_factors: [0.001, -2] }"},
      {"tanh {}", Packed("Tanh")},
      {"erfinv: {}", Packed("ErfInv")},
      {"sigmoid_binary_cross_entropy <>", Packed("SigmoidBinaryCrossEntropy")},
      {"clamp { min: -1 max: 2 }", Packed("Clamp", "min: -1 max: 2")},
      {"convolution { num_dims: 2 num_output_channels: 4 conv_dims_i: 3 conv_strides_i: 1 conv_dilations_i: 0 }",
       "convolution { num_dims: 2 out_channels: 4 kernel_size: 3 stride: 1 has_bias {} }"},
      {"deconvolution { num_output_channels: 4 has_vectors: true conv_dims: '3 5' conv_pads: '1 2' conv_dims_i: 9 "
       "num_groups: 2 has_bias: true }",
       "deconvolution { num_dims: 2 out_channels: 4 kernel_size: [3, 5] padding: [1, 2] groups { value: 2 } "
       "has_bias { value: true } }"},
      {"pooling { num_dims: 2 has_vectors: true pool_dims: '2 2' pool_strides: '1 1' }",
       "pooling { num_dims: 2 has_vectors: true pool_dims: [2, 2] pool_strides: [1, 1] }"},
      {"unpooling { pooling_layer: 'p' }", "hint_layer: 'p' unpooling {}"},
      {"num_neurons_from_data_reader: true reshape {}", "reshape { dims: -1 }"},
  };
  for (const auto& [old, current] : cases) ExpectSame(InLayer(old), InLayer(current));
}

TEST(Dialects, OldSettingsMeanTheirSuccessors) {
  ExpectSame(
      "data_reader { reader { percent_of_data_to_use: 0.5 validation_percent: 0.1 tournament_percent: 0.2 } }",
      "data_reader { reader { fraction_of_data_to_use: 0.5 validation_fraction: 0.1 tournament_fraction: 0.2 } }");
  ExpectSame("model { serialize_io: true callback { imcomm {} } } trainer { num_parallel_readers: 1 }",
             "model {} trainer { serialize_io: true }");
  ExpectSame("model { weights { datatype: DOUBLE initializer { value_initializer { values: '0.1 2' } } } }",
             "model { weights { datatype: DOUBLE initializer { value_initializer { values_d: [0.1, 2] } } } }");
}

TEST(Dialects, AnOldInputBecomesALayerForEachOutput) {
  const auto with_input = [](const std::string& fields) {
    return "model { layer { name: 'in' input { " + fields +
           " } } layer { name: 'a' parents: 'in' relu {} } layer { name: 'b' parents: 'in' relu {} } "
           "callback { mixup { layers: 'in' } } }";
  };
  const auto split = [](const std::string& target) {
    return "model { layer { name: 'in' input { data_field: 'samples' } } layer { name: 'in_" + target +
           "' input { data_field: '" + target +
           "' } } layer { name: 'a' parents: 'in' relu {} } "
           "layer { name: 'b' parents: 'in_" +
           target + "' relu {} } callback { mixup { layers: 'in in_" + target + "' } } }";
  };
  ExpectSame(with_input(""), split("labels"));
  ExpectSame(with_input("target_mode: 'classification' io_buffer: 'partitioned'"), split("labels"));
  ExpectSame(with_input("target_mode: 'regression'"), split("responses"));
  ExpectSame(with_input("target_mode: 'reconstruction'"), with_input("data_field: 'samples'"));
  ExpectSame(with_input("target_mode: 'N/A'"), with_input("data_field: 'samples'"));
  const std::string unlabelled = " data_reader { reader { name: 'python' } }";
  ExpectSame(with_input("") + unlabelled, with_input("data_field: 'samples'") + unlabelled);
  // The layer's own list decides which child is the second.
  ExpectSame(
      "model { layer { name: 'in' children: 'b a' input {} } layer { name: 'a' relu {} } layer { name: 'b' relu {} } }",
      "model { layer { name: 'in' children: 'b' input { data_field: 'samples' } } "
      "layer { name: 'in_labels' children: 'a' input { data_field: 'labels' } } "
      "layer { name: 'a' relu {} } layer { name: 'b' relu {} } }");
}

TEST(Dialects, UpgradingKeepsCommentsAndLayout) {
  const std::string old =
      "# Mine.\r\nmodel {\r\n  layer {\r\n    parents: \"a b\"  # Two.\r\n    sum {}\r\n  }\r\n}\r\n";
  EXPECT_EQ(proto::UpgradeText(old, "f").edited.value().text,
            "# Mine.\r\nmodel {\r\n  layer {\r\n    parents: [\"a\", \"b\"]  # Two.\r\n    sum {}\r\n  }\r\n}\r\n");
}

TEST(Dialects, LinesAreThoseOfTheUsersFile) {
  const auto document = proto::ReadText(R"(model {
    layer { name: "in" children: "a b"
            input {} }
    layer { name: "a"
            bottom: "x"
            tanh {} }
    layer { name: "b" layer_norm {} } })",
                                        "f");
  EXPECT_EQ(document->sources.Of(document->root.model().layer(3)).ToString(), "f:7");
  EXPECT_THAT(document->notices,
              ElementsAre(StartsWith("f:5: notice: bottom"), AllOf(StartsWith("f:7: notice: "), HasSubstr("n - 1"))));
}

TEST(Dialects, MistakesAndMixturesAreErrorsAtTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"layer { input { data_field: 'samples' } }\nlayer { tanh {} }", "mixes"},
      {"layer { parents: ['a', 'b'] sum {} }\nlayer { reshape { dims: '2 3' } }", "mixes"},
      {"\nlayer { reshape { dims: '2 x' } }", "\"x\""},
      {"\nlayer { reshape { dims: '2.5' } }", "\"2.5\""},
      {"layer { tanh {} }\nlayer { tahn {} }", "did you mean \"tanh\"?"},
      {"\nlayer { input { target_mode: 'regresion' } }", "did you mean \"regression\"?"},
      {"\nlayer { children: 'a b c' input { target_mode: 'regression' } }", "but it has 3"},
      {"layer { convolution { conv_dims_i: 3\nconv_dims_i: 5 } }", "set twice"},
      {"\ntype: 'sequential_model'", "not a type of model"},
  };
  for (const auto& [model, cause] : cases) {
    EXPECT_THAT([&] { Experiment::FromText("model { " + model + " }", "f"); },
                ThrowsMessage<Error>(AllOf(StartsWith("f:2: error: "), HasSubstr(cause))));
  }
}

TEST(Dialects, AnOldFileCutAtAnyByteIsRefused) {
  const std::string old =
      "model { layer { name: 'in' children: 'a b' input {} } layer { name: 'a' clamp { max: 1 } } "
      "layer { name: 'b' convolution { num_output_channels: 1 has_vectors: true conv_dims: '3' } } }";
  for (size_t length = 1; length < old.size(); ++length)
    EXPECT_THROW(Experiment::FromText(old.substr(0, length)), Error) << length;
}

}  // namespace
}  // namespace weft
