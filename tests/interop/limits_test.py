"""Oversized and malformed input of each kind, under caps on memory and on processor time."""

import gzip
import io
import struct
import subprocess
import unittest
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
from harness import BIN, WeftTest, reader
from PIL import Image

CAPS = [f"--data={2 << 30}", "--cpu=5"]
INPUT = 'num_epochs: 1 layer { name: "x" input { data_field: "samples" } } '
LOSS = 'layer { name: "loss" parents: "y" l2_norm2 {} } objective_function { layer_term { layer: "loss" } }'
SYNTHETIC = 'name: "synthetic" num_samples: 8 synth_dimensions: "1024"'
NUMPY = 'name: "numpy" data_filename: "a" disable_labels: true disable_responses: true'
NPZ = NUMPY.replace("numpy", "numpy_npz")
CSV = 'name: "csv" data_filename: "a" '
IMAGES = 'name: "imagenet" data_filedir: "d" transforms { to_rgb {} }'
HDF5 = 'name: "hdf5" data_filename: "a" hdf5_key_data: "x" '


def write_sparse(path, start=b"", size=3 << 30):
    with Path(path).open("wb") as file:
        file.write(start)
        file.truncate(size)


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


class LimitsTest(WeftTest):
    def refuses(self, cause, *words):
        command = [BIN / "weft", *(words or ["train", "e.prototext", "--threads=1"]), "--device=cpu"]
        done = subprocess.run(["prlimit", *CAPS, *command], capture_output=True, text=True, check=False)
        with self.subTest(cause):
            self.assertEqual(done.returncode, 1, done.stderr[:1000])
            self.assertIn(cause, done.stderr[:2000])
        return done.stderr

    def refuses_model(self, cause, layer, fields=SYNTHETIC, batch=8):
        self.write_experiment(INPUT + f'layer {{ name: "y" parents: "x" {layer} }}' + LOSS, reader(fields), batch)
        return self.refuses(cause)

    def refuses_data(self, cause, fields):
        self.refuses_model(cause, "relu {}", fields)

    def test_experiments(self):
        for name in ["e.prototext", "e.protobin"]:
            write_sparse(name)
            self.refuses("more than the 256 MiB", "check", name)
        self.refuses("more than the 256 MiB", "check", "/dev/zero")
        for opener in ["model {", "model <", "a: [", "["]:
            Path("e.prototext").write_text(opener * 1_000_000)
            self.refuses("e.prototext:1: error: ")
        Path("e.protobin").write_bytes(b"\x0b" * 1_000_000)
        self.refuses("not a binary experiment", "check", "e.protobin")

    def test_too_many_layers(self):
        self.write_experiment(INPUT + "layer{relu{}}\n" * 1_000_001, reader(SYNTHETIC))
        self.refuses("more than the 1000000")

    def test_tensors(self):
        self.refuses_model("2^48", f"fully_connected {{ num_neurons: {2**62} }}")
        many = 'name: "synthetic" num_samples: 1000000 synth_dimensions: "1"'
        self.refuses_model("1000000 is too large for the model", f"tessellate {{ dims: {2**30} }}", many, batch=10**6)
        self.refuses_model('Reshape "y"', f"reshape {{ dims: [{2**30}, {2**30}, 16, 1024] }}")
        self.refuses_data("synth_dimensions", SYNTHETIC.replace("1024", f"{2**30} {2**30} {2**30}"))

    def test_models_that_do_not_fit(self):
        message = self.refuses_model("of memory, but", "fully_connected { num_neurons: 4194304 }")
        self.assertRegex(message, r'16.0 GiB.*"y_linearity_weights"')
        one = 'name: "synthetic" num_samples: 65536 synth_dimensions: "16"'
        message = self.refuses_model("a step needs", "fully_connected { num_neurons: 65536 }", one, batch=65536)
        self.assertRegex(message, r'2.0 GiB for .512,16,65536. in the layer "y"')
        self.refuses_data("of memory, but", SYNTHETIC.replace("1024", str(2**30)))
        self.refuses_model("reading mini-batches of 8 ahead needs", "relu {}", SYNTHETIC.replace("1024", str(2**26)))
        self.refuses_data("of memory, but", SYNTHETIC.replace("8", str(2**31 - 1), 1))

    def test_arrays(self):
        for shape, cause in [((2**40, 2**40), "no file can hold"), ((10**9, 100), "cut short")]:
            Path("a").write_bytes(npy_header(shape))
            self.refuses_data(cause, NUMPY)
        write_sparse("a", b"\x93NUMPY\x02\x00\xff\xff\xff\x7f")
        self.refuses_data("header", NUMPY)
        with zipfile.ZipFile("a", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data.npy", npy_header((2**28, 4)))
            archive.filelist[0].file_size = 2**32
        self.refuses_data("of memory, but", NPZ)

    def test_gzip_that_unpacks_to_too_much(self):
        zeros = gzip.compress(bytes(64 << 20)) * 64
        Path("a").write_bytes(gzip.compress(npy_header((2**28, 4))) + zeros)
        self.refuses_data("of memory, but", NUMPY)
        Path("a").write_bytes(gzip.compress(struct.pack(">4i", 0x803, 2**22, 32, 32)) + zeros)
        self.refuses_data("of memory, but", 'name: "mnist" data_filename: "a" label_filename: "a"')

    def test_hdf5(self):
        for shape in [(2**40, 2), (2, 2**40)]:
            with h5py.File("a", "w") as file:
                file.create_dataset("x", shape, "f4", chunks=(2, 2), fillvalue=1)
                file.create_dataset("y", shape[:1], "i4", chunks=(2,), fillvalue=0)
            self.refuses_data("of memory, but", HDF5)
            self.refuses_data("of memory, but", HDF5 + 'hdf5_key_labels: "y"')
        write_sparse("a", b"\x89HDF\r\n\x1a\n")
        self.refuses_data("is no HDF5 file", HDF5)

    def test_tables(self):
        write_sparse("a", b"a,b\n" + b"1,2\n" * 1000)
        self.refuses_data("of memory, but", CSV + "columns {}")
        write_sparse("a", b"a,b\n" + b"1,2\n" * 1000, size=1 << 20)
        self.refuses_data("is not text", CSV + "columns {}")
        Path("a").write_bytes(b"a,b\n" + b"," * 200_000_000)
        self.refuses_data("more than", CSV + "columns {}")
        Path("a").write_text("a,b\n1,2\n")
        self.refuses_data("of memory, but", CSV + f'columns {{ series: "a" max_steps: {2**40} }}')

    def test_images(self):
        Path("d/a").mkdir(parents=True)
        Image.new("RGB", (8, 8)).save("d/a/0.png")
        png = bytearray(Path("d/a/0.png").read_bytes())
        png[16:24] = struct.pack(">2i", 60_000, 60_000)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        Image.new("RGB", (8, 8)).save("d/a/0.png", "jpeg")
        jpeg = Path("d/a/0.png").read_bytes().replace(b"\x08\x00\x08\x00\x08\x03", b"\x08\xea\x60\xea\x60\x03")
        for content in [png, jpeg]:
            Path("d/a/0.png").write_bytes(content)
            self.refuses_data("60000 x 60000 pixels, which is more than weft decodes", IMAGES)
        write_sparse("d/a/0.png", png)
        self.refuses_data('"d/a/0.png"', IMAGES)

    def test_weights(self):
        self.write_experiment(INPUT, reader(SYNTHETIC))
        tensor = b'{"w":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}}' % (2**31, 2**31)
        for header, size in [(b"", 2**31), (b"[" * 1_000_000, 1_000_000), (tensor, len(tensor))]:
            write_sparse("w.safetensors", struct.pack("<Q", size) + header, 8 + size + 2**31)
            self.refuses("w.safetensors", "predict", "e.prototext", "--weights=w.safetensors")

    def test_site_profiles(self):
        self.write_experiment(INPUT, reader(SYNTHETIC))
        launch = ["launch", "e.prototext", "--site=./site.yaml", "--setup-only"]
        aliases = "".join(f"  - &a{i + 1} [{f'*a{i}, ' * 9}*a{i}]\n" for i in range(12))
        for text in ["hosts: " + "[" * 1_000_000, "hosts:\n  - &a0 x\n" + aliases]:
            Path("site.yaml").write_text("format_version: 1\n" + text)
            self.refuses("site.yaml", *launch)
        write_sparse("site.yaml")
        self.refuses("more than the 1 MiB", *launch)


if __name__ == "__main__":
    unittest.main()
