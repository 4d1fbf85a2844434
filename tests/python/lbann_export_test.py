"""What a script's objects become in the experiment, and how its mistakes are reported."""

import argparse
import ast
import copy
import pickle
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from scratch import ScratchTest, here

import lbann


def exported(**parts):
    return lbann.lbann_pb2.LbannPB.FromString(lbann.proto.experiment(**parts).to_binary())


def operator(name, fields=""):
    packed = f"[type.googleapis.com/lbann_data.{name}Operator] {{ {fields} }}"
    return f"operator_layer {{ ops {{ parameters {{ {packed} }} }} }}"


class Fields(ScratchTest):
    def assert_exports(self, part, text):
        found = part.export_proto()
        self.assertEqual(found, text_format.Parse(text, type(found)()))

    def test_layers(self):
        source = lbann.Input(name="source")
        cases = [
            (lbann.Relu, {}, "relu {}"),
            (lbann.Reshape, {"dims": 6}, "reshape { dims: 6 }"),
            (lbann.Reshape, {"dims": np.array([2, 3], np.uint8)}, "reshape { dims: [2, 3] }"),
            (lbann.Reshape, {"dims": (np.prod([2, 3]), 4.0)}, "reshape { dims: [6, 4] }"),
            (lbann.Slice, {"slice_points": range(3)}, "slice { slice_points: [0, 1, 2] }"),
            (lbann.Convolution, {"has_bias": False, "groups": 2}, "convolution { has_bias {} groups { value: 2 } }"),
            (lbann.FullyConnected, {"has_bias": 1, "num_neurons": None}, "fully_connected { has_bias: true }"),
            (lbann.GRU, {"parallel_in_time": {"cfactor": 4}}, "gru { parallel_in_time { cfactor: 4 } }"),
            (lbann.Relu, {"grid_tag": 0, "hint_layer": source}, 'relu {} grid_tag {} hint_layer: "source"'),
            (lbann.Relu, {"parallel_strategy": {"depth_groups": 2}}, "relu {} parallel_strategy { depth_groups: 2 }"),
            (lbann.Relu, {"device": "CPU", "datatype": 2}, 'relu {} device_allocation: "CPU" datatype: DOUBLE'),
            (lbann.LogSoftmax, {}, "log_softmax {}"),
            (lbann.Scale, {"constant": np.float32(2)}, operator("Scale", "constant: 2")),
            (lbann.Clamp, {"min": -1}, operator("Clamp", "min: -1 max: 1")),
            (lbann.Select, {"if_false": 0}, operator("Select", "epsilon: 1e-5 constant_if_false: true")),
        ]
        for kind, keywords, text in cases:
            with self.subTest(text):
                self.assert_exports(kind(source, name="y", **keywords), f'name: "y" parents: "source" {text}')

    def test_values_survive_a_second_export(self):
        matrix = np.arange(4.0).reshape(2, 2)
        for values in (np.nditer(matrix), matrix.flat, (float(i) for i in range(4)), matrix.reshape(4, 1)):
            initializer = lbann.ValueInitializer(values=values)
            for _ in range(2):
                self.assert_exports(initializer, "value_initializer { values: [0, 1, 2, 3] }")

    def test_nested_kinds_and_lists_of_names(self):
        strategy = lbann.CategoricalAccuracyStrategy(match_type=lbann.CategoricalAccuracyStrategy.MatchType.ALL)
        text = "summarize_images { selection_strategy { categorical_accuracy { match_type: ALL } } }"
        self.assert_exports(lbann.CallbackSummarizeImages(selection_strategy=strategy), text)
        dump = lbann.CallbackDumpOutputs(layers=[lbann.Input(name="a"), "b"], directory=Path("out"))
        self.assert_exports(dump, 'dump_outputs { layers: "a b" directory: "out" }')

    def test_tournaments(self):
        exchange = lbann.RandomPairwiseExchange.ExchangeStrategy("sendrecv_weights", "w")
        pairs = lbann.RandomPairwiseExchange({"accuracy": 1}, exchange)
        algorithm = lbann.LTFB("ltfb", lbann.BatchedIterativeOptimizer("local", 5), pairs, 3)
        prefix = "type.googleapis.com/lbann_data"
        text = f"""mini_batch_size: 8 neighbor_averaging {{ topology: "ring" }} training_algorithm {{ name: "ltfb"
          parameters {{ [{prefix}.LTFB] {{ stopping_criteria {{ max_tournaments: 3 }}
            local_training_algorithm {{ name: "local"
              parameters {{ [{prefix}.SGD] {{ stopping_criteria {{ max_batches: 5 }} }} }} }}
            meta_learning_strategy {{ [{prefix}.RandomPairwiseExchange] {{
              metric_name_strategy_map {{ key: "accuracy" value: HIGHER_IS_BETTER }}
              exchange_strategy {{ weights_name: "w" sendrecv_weights {{}} }} mutation_strategy {{ null_mutation {{}} }}
          }} }} }} }} }}"""
        self.assert_exports(lbann.Trainer(8, training_algo=algorithm, neighbor_averaging={"topology": "ring"}), text)

    def test_attributes_are_read_at_export(self):
        weights = lbann.Weights(name="w")
        y = lbann.Tanh(lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=2, weights=weights))
        model = lbann.Model(1, y)
        y.datatype, y.device, y.no_such_field, y.parents[0].has_bias = lbann.DataType.DOUBLE, "gpu", 1, True
        weights.sharded, weights.sharding_strategy = True, lbann.ShardingStrategy.GRID_ROWS
        model.callbacks.append(lbann.CallbackTimer())
        found = exported(model=model)
        ops = found.model.layer[2].operator_layer.ops
        self.assertEqual([(op.input_datatype, op.output_datatype, op.device_allocation) for op in ops], [(2, 2, 2)])
        self.assertTrue(found.model.layer[1].fully_connected.has_bias)
        self.assertEqual(found.model.weights[0], lbann.weights_pb2.Weights(name="w", sharded=True, sharding_strategy=1))
        self.assertTrue(found.model.callback[0].HasField("timer"))
        self.assertTrue(found.optimizer.HasField("no_optimizer"))

    def test_the_fields_of_an_operator_are_attributes_of_its_layer(self):
        y = lbann.Scale(constant=2, name="y")
        y.constant += 3
        self.assert_exports(y, f'name: "y" {operator("Scale", "constant: 5")}')

    def test_a_model_takes_later_what_it_takes_at_first(self):
        x = lbann.Input(data_field="samples")
        model = lbann.Model(1, x)
        model.objective_function = lbann.L2Norm2(x, name="loss")
        model.layers, model.callbacks = lbann.traverse_layer_graph(x), iter([lbann.CallbackTimer()])
        for found in (exported(model=model).model, exported(model=model).model):
            self.assertEqual((len(found.layer), len(found.callback)), (2, 1))
            self.assertEqual(found.objective_function.layer_term[0].layer, "loss")

    def test_mixed_precision(self):
        product = lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=2, has_bias=True, name="fc")
        model = lbann.Model(1, lbann.Softmax(lbann.Relu(product)))
        lbann.util.amp.enable_amp(model, argparse.Namespace(amp=True))
        found = exported(model=model).model
        single, half = lbann.DataType.FLOAT, lbann.DataType.FP16
        self.assertEqual([layer.datatype for layer in found.layer], [single, half, half, single])
        self.assertEqual([(each.name, each.datatype) for each in found.weights], [("fc_w0", single), ("fc_w1", single)])
        self.assertTrue(found.amp.enabled)


class Graphs(ScratchTest):
    def test_default_names_count_named_layers_too(self):
        lbann.Layer.global_count = 0
        self.assertEqual([lbann.Input().name, lbann.Input(name="x").name, lbann.Abs().name], ["layer1", "x", "layer3"])

    def test_traversal_takes_the_last_child_first(self):
        root = lbann.Input(name="root")
        left, right = lbann.Relu(root, name="left"), lbann.Relu(root, name="right")
        lbann.Sum(left, lbann.Relu(right, name="below"), name="sum")
        names = [layer.name for layer in lbann.traverse_layer_graph(left)]
        self.assertEqual(names, ["root", "right", "below", "left", "sum"])

    def test_weights_come_in_the_order_of_their_making(self):
        names = [f"w{i}" for i in np.random.default_rng(0).permutation(30)]
        layers = [lbann.WeightsLayer(weights=lbann.Weights(name=name), dims=1) for name in names]
        model = lbann.Model(0, layers[::-1], weights={layer.weights[0] for layer in layers})
        self.assertEqual([each.name for each in exported(model=model).model.weights], names)

    def test_a_deep_model_can_be_copied(self):
        y = lbann.models.ResNet152(10)(lbann.Input(data_field="samples"))
        model = lbann.Model(1, objective_function=lbann.L2Norm2(y))
        twin = copy.deepcopy(model)
        self.assertEqual(exported(model=twin), exported(model=model))
        self.assertTrue({*twin.layers, *twin.weights}.isdisjoint({*model.layers, *model.weights}))
        self.assertIs(twin.objective_function.terms[0].layer, twin.layers[-1])

    def test_an_objective_inside_another_adds_its_terms(self):
        inner = lbann.ObjectiveFunction(lbann.LayerTerm(lbann.Input(name="a"), scale=2))
        terms = lbann.ObjectiveFunction([inner, lbann.Input(name="b")]).export_proto().layer_term
        self.assertEqual([(term.layer, term.scale_factor) for term in terms], [("a", 2), ("b", 1)])

    def test_files_read_back(self):
        model = lbann.Model(3, lbann.Abs(lbann.Input(data_field="samples", name='é"{#')))
        lbann.proto.save_prototext("a.prototext", model=model)
        lbann.proto.text2bin("a.prototext", "b.protobin")
        want = exported(model=model)
        self.assertEqual(text_format.Parse(Path("a.prototext").read_bytes(), lbann.lbann_pb2.LbannPB()), want)
        self.assertEqual(pickle.loads(pickle.dumps(lbann.proto.generic_load("b.protobin"))), want)


class Mistakes(ScratchTest):
    def test_shapes_that_clash(self):
        wide, made_wide = lbann.Constant(num_neurons=256), here()
        narrow, made_narrow = lbann.modules.FullyConnectedModule(128)(wide), here()
        total, added = lbann.Add(wide, narrow), here()
        with self.assertRaises(lbann.Error) as caught:
            lbann.proto.save_prototext("e.prototext", model=lbann.Model(1, total))
        first, *notes = str(caught.exception).splitlines()
        self.assertRegex(first, rf"^{added}: error: .*\[256\] and \[128\]")
        self.assertEqual([note.split(": ")[0].strip() for note in notes[:2]], [made_wide, made_narrow])
        self.assertEqual(list(Path().iterdir()), [])

    def test_layers_outside_the_model(self):
        x = lbann.Input(data_field="samples")
        apart, made_apart = lbann.Constant(num_neurons=1), here()
        model, made = lbann.Model(1, x, objective_function=apart), here()
        with self.assertRaisesRegex(lbann.Error, f"^{made_apart}: error: Constant .* not in the model.*\n  {made}: "):
            exported(model=model)
        _, made_late = lbann.Relu(x), here()
        with self.assertRaisesRegex(lbann.Error, f"^{made_late}: error: Relu .* not in the model"):
            exported(model=model)

    def test_a_cycle(self):
        total = lbann.Sum(lbann.Constant(num_neurons=1), name="total")
        total.add_parent(lbann.Relu(total))
        with self.assertRaisesRegex(lbann.Error, f"(?s){__file__}:.*cycle.*total"):
            exported(model=lbann.Model(1, total))

    def test_a_refused_layer_leaves_its_parent_alone(self):
        x = lbann.Input()
        with self.assertRaisesRegex(ValueError, "no argument num_neuron; did you mean num_neurons"):
            lbann.FullyConnected(x, num_neuron=3)
        with self.assertRaisesRegex(TypeError, "expected a layer, but got 3"):
            lbann.FullyConnected(x, 3)
        with self.assertRaisesRegex(ValueError, "Scale has no argument factor"):
            lbann.Scale(x, factor=3)
        self.assertEqual(x.children, [])

    def test_values_that_do_not_suit(self):
        for dims, cause in ((2.5, "whole numbers"), ("2 3", "whole numbers"), (np.ones((2, 2)), "flatten it")):
            layer, made = lbann.Reshape(dims=dims, name="r"), here()
            with self.assertRaisesRegex(TypeError, f'(?s)^{made}: error: Reshape "r": dims cannot be .*{cause}'):
                exported(model=lbann.Model(1, layer))

    def test_a_term_of_no_known_kind(self):
        for term in (x := lbann.Input(data_field="samples"), lbann.ObjectiveFunctionTerm()):
            model, made = lbann.Model(1, x), here()
            model.objective_function.terms.append(term)
            with self.assertRaisesRegex(TypeError, f"^{made}: error: .* among its terms"):
                exported(model=model)

    def test_a_setting_without_its_keyword(self):
        with self.assertRaisesRegex(TypeError, "SGD takes only keywords: learn_rate"):
            lbann.SGD(0.1)

    def test_arguments_of_the_wrong_kind(self):
        x = lbann.Constant(num_neurons=1)
        with self.assertRaisesRegex(TypeError, r"write CallbackPrint\(\)"):
            exported(model=lbann.Model(1, np.array([x]), callbacks=[lbann.CallbackPrint]))
        with self.assertRaisesRegex(TypeError, "expected Trainer, but got Model"):
            exported(trainer=lbann.Model(1, x))
        with self.assertRaisesRegex(TypeError, "a member of DataType"):
            lbann.Relu(x, datatype=np.float32).export_proto()

    def test_a_scale_of_zero(self):
        with self.assertWarnsRegex(UserWarning, "a scale of 0 means 1"):
            lbann.LayerTerm(lbann.Input(), scale=0).export_proto()


class Package(ScratchTest):
    def test_every_layer_of_the_schema_has_help_and_a_stub(self):
        stub = ast.parse(Path(lbann.__file__).with_name("_classes.pyi").read_text())
        typed = {node.name for node in stub.body if isinstance(node, ast.ClassDef)}
        for kind in lbann.layers_pb2.Layer.DESCRIPTOR.oneofs[0].fields:
            self.assertIn(kind.message_type.name, typed)
            for field in kind.message_type.fields:
                self.assertIn(field.name, getattr(lbann, kind.message_type.name).__doc__)
        self.assertIn("Matrix product.", lbann.MatMul.__doc__)

    def test_modules_that_scripts_use_without_importing_them(self):
        code = "import lbann; lbann.core.optimizer.SGD, lbann.contrib.args, lbann.util.amp, lbann.util.data"
        subprocess.run([sys.executable, "-c", code], check=True)

    def test_importing_it_loads_no_mpi(self):
        code = "import lbann; print(open('/proc/self/maps').read())"
        self.assertNotIn("libmpi", subprocess.check_output([sys.executable, "-c", code], text=True))


if __name__ == "__main__":
    unittest.main()
