"""The modules' values against NumPy, and the models' sizes against the published ones."""

import contextlib
import functools
import io
import math
import re
import subprocess
import tempfile
import types
import unittest
from pathlib import Path

import numpy as np
from scratch import ScratchTest

import lbann
from lbann import modules
from lbann.contrib.models.wide_resnet import WideResNet50_2
from lbann.contrib.modules.fftshift import FFTShift
from lbann.contrib.modules.radial_profile import RadialProfile
from lbann.modules._building import constant_array
from lbann.modules.transformer import encoding


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def normalized(x, epsilon=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def attention(q, k, v, heads, mask=0):
    q, k, v = (np.stack(np.split(each, heads, -1)) for each in (q, k, v))
    shares = np.exp(q @ k.transpose(0, 2, 1) / math.sqrt(q.shape[-1]) + mask)
    return np.hstack(shares / shares.sum(-1, keepdims=True) @ v)


class Values(ScratchTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)
        self.cases = []

    def array(self, *dims):
        values = self.random.uniform(-1, 1, dims)
        return values, constant_array(values)

    def assign(self, weights, *dims):
        values = self.random.uniform(-1, 1, dims)
        weights.initializer = lbann.ValueInitializer(values=values.flatten("F"))
        return values

    def affine(self, weights, outputs, inputs):
        matrix = self.assign(weights[0], outputs, inputs)
        bias = self.assign(weights[1], outputs) if weights[1:] else 0
        return lambda x: x @ matrix.T + bias

    def expect(self, layer, want):
        self.cases.append((layer, want))

    def verify(self):
        layers = [layer for layer, _ in self.cases]
        with contextlib.redirect_stdout(io.StringIO()):
            found = lbann.evaluate([lbann.Input(data_field="samples"), *layers], np.zeros((1, 1)), layers)
        for (layer, want), values in zip(self.cases, found, strict=True):
            np.testing.assert_allclose(values.reshape(want.shape), want, atol=2e-5, err_msg=repr(layer))
        self.assertEqual(list(Path().iterdir()), [])

    def test_evaluate_takes_the_rows_as_samples(self):
        x, rows = lbann.Input(data_field="samples"), self.random.normal(size=(3, 4))
        model = lbann.Model(0, lbann.Abs(x, name="a/b"))
        np.testing.assert_allclose(model(rows, procs_per_node=2), abs(rows), rtol=1e-6)
        with self.assertRaisesRegex(RuntimeError, r"(?s)status 1.*\[4\]"):
            lbann.evaluate(lbann.Reshape(x, dims=5), rows)

    def test_evaluate_refuses_mistakes_before_it_makes_a_folder(self):
        x = lbann.Input(data_field="samples")
        cases = [
            (x, [[1.0]], "y", "no layer 'y'"),
            (x, np.ones((0, 3)), None, r"shape \(0, 3\)"),
            (x, [["a"]], None, "real numbers"),
            (lbann.Relu(), [[1.0]], None, "takes 1 parent"),
        ]
        for layer, rows, outputs, cause in cases:
            with self.assertRaisesRegex((ValueError, lbann.Error), cause):
                lbann.evaluate(layer, rows, outputs)
        self.assertEqual(list(Path().iterdir()), [])

    def test_functions(self):
        x, layer = self.array(2, 4, 5)
        self.expect(modules.Gelu(layer), gelu(x))
        self.expect(modules.Gelu_approx(layer), x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)
        self.expect(modules.Silu(layer), x * sigmoid(x))
        self.expect(modules.Permute(layer, x.shape, (1, -1, 0)), x.transpose(1, 2, 0))
        self.expect(modules.PeriodicPadding2D(layer, 4, 5), np.pad(x, [(0, 0), (1, 1), (1, 1)], "wrap"))
        self.expect(FFTShift()(layer, x.shape), np.fft.fftshift(x, (1, 2)))
        rings = np.hypot(*np.ogrid[-1.5:2, -2:3]).astype(int)
        self.expect(RadialProfile()(layer, x.shape, 2), np.stack([x[:, rings == r].mean(1) for r in range(2)], 1))
        x, layer = self.array(2, 3, 4, 5)
        self.expect(modules.PeriodicPadding3D(layer, 3, 4, 5), np.pad(x, [(0, 0), *[(1, 1)] * 3], "wrap"))
        x, layer = self.array(3, 4)
        for axis in (0, 1):
            self.expect(modules.Cumsum(layer, x.shape, axis), x.cumsum(axis))
        self.verify()

    def test_recurrent_cells(self):
        (x, layer), (h, hidden), (c, cell) = self.array(3), self.array(2), self.array(2)
        lstm, state = modules.LSTMCell(2), (hidden, cell)
        linear, output = self.affine(lstm.weights, 8, 5), h
        for _ in range(2):
            state = lstm(layer, state)[1]
            update, forget, admit, show = np.split(linear(np.hstack([x, output])), 4)
            c = sigmoid(forget) * c + sigmoid(admit) * np.tanh(update)
            output = sigmoid(show) * np.tanh(c)
        self.expect(state[0], output)
        for gru, rows in ((modules.GRU(2), ()), (modules.ChannelwiseGRU(4, 2), (4,))):
            (x, layer), (h, hidden) = self.array(*rows, 3), self.array(*rows, 2)
            a = np.split(self.affine(gru.weights[:2], 6, 3)(x), 3, -1)
            b = np.split(self.affine(gru.weights[2:], 6, 2)(h), 3, -1)
            keep = sigmoid(a[1] + b[1])
            self.expect(gru(layer, hidden)[0], keep * h + (1 - keep) * np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]))
        self.verify()

    def test_graph_convolutions(self):
        (x, nodes), (a, adjacency) = self.array(4, 3), self.array(4, 4)
        sources, targets = np.array([0, 0, 2, 3, 3]), np.array([1, 2, 0, 3, 1])
        edges, links = (constant_array(sources), constant_array(targets)), np.zeros((4, 4))
        links[sources, targets] = 1
        gcn, graph = modules.GCNConv(3, 2, 4), modules.GraphConv(3, 2, 4)
        self.expect(gcn(nodes, *edges), links @ relu(self.affine(gcn.nn.weights, 2, 3)(x)))
        own, sent = (relu(self.affine(each.weights, 2, 3)(x)) for each in (graph.id_nn, graph.mat_nn))
        self.expect(graph(nodes, *edges), own + links @ sent)
        self.expect(modules.GINConv([lbann.Tanh], 3, 3, 4, 5, eps=0.5)(nodes, *edges), relu(links @ np.tanh(2.5 * x)))
        gated = modules.GatedGraphConv(3, 3, 4)
        for weights in gated.rnn.weights:
            weights.initializer = lbann.ConstantInitializer(value=0)
        new = self.affine(gated.rnn.weights[:1], 9, 3)(links @ self.affine(gated.nns[0].weights, 3, 3)(x))
        keep = sigmoid(new[:, 3:6])
        self.expect(gated(nodes, *edges), keep * x + (1 - keep) * np.tanh(new[:, 6:]))
        (e, of_edges), conv = self.array(5, 6), modules.NNConv([lbann.Tanh], 4, 5, 3, 2, 6)
        want = relu(self.affine(conv.node_nn.weights, 2, 3)(x))
        np.add.at(want, sources, (x[targets, None] @ np.tanh(e).reshape(5, 3, 2))[:, 0])
        self.expect(conv(nodes, constant_array(x[targets, None]), of_edges, edges[0]), want)
        dense, both = modules.DenseGCNConv(3, 1), modules.DenseGraphConv(3, 1)
        self.expect(dense(nodes, adjacency), a @ x @ self.assign(dense.weights, 3))
        self.expect(both(nodes, adjacency), x @ self.assign(both.weights_1, 3) + a @ x @ self.assign(both.weights_2, 3))
        self.verify()

    def test_encodings(self):
        x, layer = self.array(3, 4)
        angles = np.arange(3)[:, None] * [1, 0.01]
        waves = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(3, 4)
        self.expect(encoding.PositionalEncoding(4).apply_input(layer, 3), x + waves)
        learned = encoding.LearnedInputEncoding(4, 5)
        self.expect(learned.apply_input(layer, 3), x + self.assign(learned.encoding_weights, 4, 5).T[:3])
        turned = (x[:, :2] + 1j * x[:, 2:]) * np.exp(1j * angles)
        rotary = encoding.RotaryPositionalEmbedding(4, 5, 1)
        self.expect(rotary.apply_layer(layer, layer, layer, 3)[0], np.hstack([turned.real, turned.imag]))
        self.verify()

    def attend(self, module, x, memory=None, mask=0):
        if memory is None:
            q, k, v = np.split(self.affine(module.qkv_weights, 12, 4)(x), 3, -1)
        else:
            sources = (module.query_weights, x), (module.key_weights, memory), (module.value_weights, memory)
            q, k, v = (self.affine(weights, 4, 4)(each) for weights, each in sources)
        return self.affine(module.output_weights, 4, 4)(attention(q, k, v, 2, mask))

    def test_transformer(self):
        for before, branches in ((False, 0), (True, 2)):
            (memory, source), (x, target) = self.array(5, 4), self.array(3, 4)
            model = lbann.models.Transformer(4, 2, 1, 1, 6, pre_layernorm=before, parallel_attention_heads=branches)

            def residual(x, branch, before=before):
                return x + branch(normalized(x)) if before else normalized(x + branch(x))

            def feed_forward(x, block):
                first, second = self.affine(block.fc1_weights, 6, 4), self.affine(block.fc2_weights, 4, 6)
                return residual(x, lambda y: second(relu(first(y))))

            (encoder,), (decoder,), future = model.encoder, model.decoder, np.triu(np.full((3, 3), -1e9), 1)
            memory = feed_forward(residual(memory, functools.partial(self.attend, encoder.attention)), encoder)
            x = residual(x, functools.partial(self.attend, decoder.attention1, mask=future))
            x = residual(x, functools.partial(self.attend, decoder.attention2, memory=memory))
            self.expect(model(source, target, 3), feed_forward(x, decoder))
        self.verify()

    def test_roberta(self):
        sizes = {"hidden_size": 4, "intermediate_size": 6, "num_attention_heads": 2, "num_hidden_layers": 1}
        counts = {"vocab_size": 7, "type_vocab_size": 1, "max_position_embeddings": 6, "pad_token_id": 1}
        keeps = {"hidden_dropout_prob": 0.9, "attention_probs_dropout_prob": 0.9}
        config = types.SimpleNamespace(
            input_shape=(1, 3), hidden_act="gelu", layer_norm_eps=0.1, **sizes, **counts, **keeps
        )
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)

        def stored(name, *dims):
            values = self.random.uniform(-1, 1, dims).astype(np.float32)
            np.save(f"{folder.name}/{name}.npy", values)
            return values

        def linear(x, name, size):
            return x @ stored(f"{name}.weight", size, x.shape[-1]).T + stored(f"{name}.bias", size)

        def norm(x, owner):
            scale, bias = stored(f"{owner}.layernorm.weightbias", 4, 2).T
            return normalized(x, 0.1) * scale + bias

        ids, block = [5, 2, 6], "encoder.layer.0"
        tables = [stored(f"embeddings.{role}_embeddings.weight", 4, n).T for role, n in (("word", 7), ("position", 6))]
        x = norm(
            tables[0][ids] + tables[1][2:5] + stored("embeddings.token_type_embeddings.weight", 4, 1).T, "embeddings"
        )
        context = attention(*(linear(x, f"{block}.attention.self.{role}", 4) for role in ("query", "key", "value")), 2)
        x = norm(x + linear(context, f"{block}.attention.output.dense", 4), f"{block}.attention.output")
        wide = gelu(linear(x, f"{block}.intermediate.dense", 6))
        x = norm(x + linear(wide, f"{block}.output.dense", 4), f"{block}.output")
        pooled = np.tanh(linear(x[0], "pooler.dense", 4))
        self.expect(lbann.models.RoBERTa(config, load_weights=folder.name)(constant_array(ids)), pooled)
        self.expect(lbann.Identity(self.cases[0][0]), pooled)
        self.verify()


class Sizes(ScratchTest):
    def test_parameters(self):
        # The ResNets' are torchvision's, less the classifier's bias. The first two are summed from their layers.
        cases = [
            (lbann.models.LeNet(10), "1 32 32", 156 + 2416 + 48120 + 10164 + 850),
            (lbann.models.AlexNet(1000), "3 227 227", 62_378_344),
            (lbann.models.ResNet18(1000), "3 64 64", 11_689_512 - 1000),
            (lbann.models.ResNet50(1000), "3 64 64", 25_557_032 - 1000),
            (WideResNet50_2(1000), "3 64 64", 68_883_240 - 1000),
        ]
        for network, dims, count in cases:
            readers = lbann.reader_pb2.DataReader()
            readers.reader.add(
                name="synthetic", role="train", num_samples=2, synth_dimensions=dims, fraction_of_data_to_use=1
            )
            model = lbann.Model(1, objective_function=lbann.L2Norm2(network(lbann.Input(data_field="samples"))))
            parts = {"trainer": lbann.Trainer(2), "optimizer": lbann.SGD(learn_rate=0.1), "data_reader": readers}
            lbann.proto.save_prototext("e.prototext", model=model, **parts)
            report = subprocess.check_output([lbann.lbann_exe(), "check", "e.prototext", "--device=cpu"], text=True)
            self.assertIn(str(count), re.sub(r"(?<=\d),", "", report).split())


if __name__ == "__main__":
    unittest.main()
