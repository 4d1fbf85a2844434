"""The readers and transforms of images, against Pillow and NumPy."""

import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageEnhance, ImageOps

PIXELS = np.random.default_rng(0).integers(1, 256, (12, 18, 3), dtype="u1")
PICTURE = Image.fromarray(PIXELS)
FOLDER = 'name: "imagenet" data_filedir: "d" '


def transforms(*steps):
    return "".join(f" transforms {{ {step} }}" for step in steps)


def save(picture, path):
    Path("d", path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(Path("d", path))


def bilinear(pixels, height, width):
    for axis, size in enumerate([height, width]):
        centres = (np.arange(size) + 0.5) * pixels.shape[axis] / size - 0.5
        pixels = np.apply_along_axis(lambda line, at: np.interp(at, np.arange(len(line)), line), axis, pixels, centres)
    return pixels


class ImageTest(WeftTest):
    def pixels(self, *steps, fields=FOLDER):
        """All samples, as Pillow lays them out."""
        return np.round(255 * self.read(reader(fields + transforms(*steps, "to_rgb {}")))).transpose(0, 2, 3, 1)

    def draws(self, step, count=60):
        save(PICTURE, "a/0.png")
        Path("list").write_text("a/0.png 0\n" * count)
        return self.pixels(step, fields=FOLDER + 'data_filename: "list"')

    def test_antialiasing_gives_pillows_levels(self):
        picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (61, 97, 3), dtype="u1"))
        save(picture, "a/0.png")
        for field, kind in [("antialias", Image.Resampling.BILINEAR), ("bicubic", Image.Resampling.BICUBIC)]:
            # torchvision's Resize(16) makes 16 x 25 of it, and CenterCrop(12) starts at round(13 / 2), which is 6.
            cases = {
                "resize { height: 20 width: 30": picture.resize((30, 20), kind),
                "resize { height: 70 width: 130": picture.resize((130, 70), kind),
                "resized_center_crop { height: 16 width: 16 crop_height: 12 crop_width: 12": (
                    picture.resize((25, 16), kind).crop((6, 2, 18, 14))
                ),
                "random_resized_crop { height: 9 width: 9 scale_min: 1 scale_max: 1 ar_min: 1 ar_max: 1": (
                    picture.crop((18, 0, 79, 61)).resize((9, 9), kind)
                ),
            }
            for step, want in cases.items():
                difference = np.abs(self.pixels(f"{step} {field}: true }}")[0] - np.asarray(want))
                self.assertLessEqual(difference.max(), 1, step)
                self.assertLess(difference.mean(), 0.05, step)

    def test_decodes_what_pillow_does(self):
        names = [f"{mode}.jpg" for mode in ["CMYK", "L", "RGB"]] + [
            f"{m}.png" for m in ["1", "L", "LA", "P", "RGB", "RGBA"]
        ]
        for name in names:
            save(PICTURE.convert(Path(name).stem), f"a/{name}")
        PICTURE.save("d/a/progressive.JPEG", progressive=True)
        for path, got in zip(sorted(Path("d/a").iterdir()), self.pixels(), strict=True):
            with self.subTest(path.name), Image.open(path) as image:
                assert_allclose(got, np.asarray(image.convert("RGB")), atol=2 if "png" not in path.name else 0)

    def test_a_jpeg_is_turned_as_its_exif_says(self):
        Path("d/a").mkdir(parents=True)
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = orientation
            PICTURE.save("d/a/0.jpg", exif=exif)
            with self.subTest(orientation), Image.open("d/a/0.jpg") as image:
                assert_allclose(self.pixels()[0], np.asarray(ImageOps.exif_transpose(image)), atol=2)

    def test_lbanns_layout_is_blue_first_and_transposed(self):
        save(PICTURE, "a/0.png")
        stored = PIXELS[:, :, ::-1].transpose(2, 1, 0).reshape(3, 12, 18) / 255
        assert_allclose(self.read(reader(FOLDER + transforms("to_lbann_layout {}")))[0], stored, rtol=1e-6)
        normalize = 'normalize_to_lbann_layout { means: "0.1 0.2 0.3" stddevs: "1 2 4" }'
        wanted = (stored - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / np.reshape([1, 2, 4], (3, 1, 1))
        assert_allclose(self.read(reader(FOLDER + transforms(normalize)))[0], wanted, atol=1e-6)

    def test_fixed_transforms(self):
        save(PICTURE, "a/0.png")
        square = "center_crop { height: 12 width: 12 } } transforms { "
        rows = {
            "center_crop { height: 4 width: 6 }": PIXELS[4:8, 6:12],
            "center_crop { height: 12 width: 18 }": PIXELS,
            "resize { height: 5 width: 31 }": bilinear(PIXELS.astype(float), 5, 31),
            "resized_center_crop { height: 6 width: 6 crop_height: 4 crop_width: 5 }": bilinear(
                PIXELS[2:10, 4:14] * 1.0, 4, 5
            ),
            "random_resized_crop { height: 6 width: 6 scale_min: 1 scale_max: 1 ar_min: 1 ar_max: 1 }": bilinear(
                PIXELS[:, 3:15] * 1.0, 6, 6
            ),
            "horizontal_flip { p: 1 }": ImageOps.mirror(PICTURE),
            "vertical_flip { p: 1 }": ImageOps.flip(PICTURE),
            "pad { pad: 2 }": ImageOps.expand(PICTURE, 2),
            "grayscale {} } transforms { colorize {}": PICTURE.convert("L").convert("RGB"),
            "adjust_brightness { factor: 1.5 }": ImageEnhance.Brightness(PICTURE).enhance(1.5),
            "adjust_contrast { factor: 0.5 }": ImageEnhance.Contrast(PICTURE).enhance(0.5),
            "adjust_saturation { factor: 2 }": ImageEnhance.Color(PICTURE).enhance(2),
            "color_jitter { min_contrast_factor: 2 max_contrast_factor: 2 }": ImageEnhance.Contrast(PICTURE).enhance(2),
            "random_affine { rotate_min: 180 rotate_max: 180 }": PICTURE.rotate(180),
            square + "random_affine { rotate_min: 90 rotate_max: 90 }": np.rot90(PIXELS[:, 3:15], -1),
        }
        for step, wanted in rows.items():
            with self.subTest(step):
                assert_allclose(self.pixels(step)[0], np.asarray(wanted), atol=1)

    def test_random_crops_reach_every_place(self):
        crops = {PIXELS[y : y + 11, x : x + 16].tobytes() for y in range(2) for x in range(3)}
        fixed = "random_resized_crop_with_fixed_aspect_ratio { height: 12 width: 18 crop_height: 11 crop_width: 16 }"
        for step in ["random_crop { height: 11 width: 16 }", fixed]:
            self.assertEqual({crop.astype("u1").tobytes() for crop in self.draws(step)}, crops)

    def test_random_transforms_vary_within_their_limits(self):
        flipped = [np.array_equal(draw, PIXELS[:, ::-1]) for draw in self.draws("horizontal_flip { p: 0.25 }", 200)]
        self.assertAlmostEqual(np.mean(flipped), 0.25, delta=0.1)
        holes = (self.draws("cutout { num_holes: 1 length: 4 }") == 0).all(3).sum((1, 2))
        self.assertTrue(4 <= holes.min() < holes.max() == 16, holes)
        jitter = "color_jitter { min_brightness_factor: 0.5 max_brightness_factor: 1 }"
        factors = self.draws(jitter).mean((1, 2, 3)) / PIXELS.mean()
        assert_allclose([factors.min(), factors.max()], [0.53, 0.97], atol=0.04)
        shifted = {PIXELS[:, np.clip(np.arange(18) + by, 0, 17)].tobytes() for by in range(-2, 3)}
        self.assertEqual(
            {d.astype("u1").tobytes() for d in self.draws("random_affine { translate_w: 0.125 }")}, shifted
        )
        self.assertGreater(len({d.tobytes() for d in self.draws("random_resized_crop { height: 4 width: 4 }")}), 45)

    def test_draws_change_with_the_epoch_but_not_with_ranks_threads_or_the_store(self):
        for index in range(6):
            save(PICTURE, f"a/{index}.png")
        self.write_dumper(
            reader(FOLDER + transforms("random_crop { height: 3 width: 3 }", "to_rgb {}")), ("samples",), 2
        )
        self.weft("train", "e.prototext", "--num_io_threads=1")
        epochs = [self.dumped("samples", epoch=epoch) for epoch in (0, 1)]
        self.assertFalse(np.array_equal(*epochs))
        self.weft("train", "e.prototext", "--use_data_store", ranks=2)
        assert_array_equal([self.dumped("samples", epoch=epoch) for epoch in (0, 1)], epochs)

    def test_labels_come_from_folders_or_a_list(self):
        for path in ["dog/1.png", "cat/deeper/two words.png", "dog/.hidden.png", "cat/3.bmp"]:
            save(PICTURE, path)
        assert_array_equal(self.read(reader(FOLDER + transforms("to_rgb {}")), ("labels",)), np.eye(2))
        self.assertIn('left out 1 file without the name of a JPEG or PNG, such as "d/cat/3.bmp"', self.last.stderr)
        listed = reader(FOLDER + 'data_filename: "list" num_labels: 3' + transforms("to_rgb {}"))
        Path("list").write_bytes("dog/1.png\t2\r\n\r\ncat/deeper/two words.png 0\r\n".encode("utf-8-sig"))
        assert_array_equal(self.read(listed, ("labels",)), np.eye(3)[[2, 0]])
        Path("list").write_text("dog/1.png 2\ndog/1.png 3\n")
        message = self.refusal(listed, at="list:2")
        self.assertIn('has "dog/1.png 3", but needs a path and a label from 0 to 2', message)

    def test_a_sample_list_with_labels_in_another_file(self):
        save(PICTURE, "two words.png")
        save(ImageOps.flip(PICTURE), "upside_down.png")
        Path("list").write_text("SINGLE-SAMPLE\n2\nd\nlabels\nupside_down.png\ntwo words.png\n")
        Path("labels").write_text("two words.png 2\nunlisted.png 7\nupside_down.png 1\n")
        listed = reader('name: "imagenet" sample_list: "list" num_labels: 3' + transforms("to_rgb {}"))
        samples, labels = self.read(listed, ("samples", "labels"))
        assert_allclose(samples * 255, np.stack([PIXELS[::-1], PIXELS]).transpose(0, 3, 1, 2), atol=1e-4)
        assert_array_equal(labels, np.eye(3)[[1, 2]])
        Path("labels").write_text("upside_down.png 1\n")
        self.assertIn('"two words.png" has no label in "labels"', self.refusal(listed, at="list:6"))

    def test_a_bad_image_is_named(self):
        fields = reader(FOLDER + transforms("to_lbann_layout {}"))
        save(PICTURE, "a/0.png")
        for name in ["1.jpg", "1.png"]:
            save(PICTURE, f"a/{name}")
            path = Path("d/a", name)
            content = path.read_bytes()
            for damaged in [content[:-60], content[:20], b"", b"<html>"]:
                path.write_bytes(damaged)
                self.assertIn(f'the image "d/a/{name}" is ', self.refusal(fields))
            path.unlink()
        save(PICTURE.convert("L"), "a/1.png")
        self.assertIn('"d/a/1.png" gives dims [1, 12, 18], but the first image gives [3, 12, 18]', self.refusal(fields))

    def test_bad_transforms_are_refused(self):
        save(PICTURE, "a/0.png")
        rows = {
            (): "needs one of the transforms to_rgb",
            ("scale { scale: 2 }", "to_rgb {}"): "scale works on floats, but gets an image",
            ("to_rgb {}", "pad {}"): "pad works on images, but gets floats",
            ("resize { height: 3 }", "to_rgb {}"): "width in Resize must be from 1 to",
            ("random_crop { height: 13 width: 2 }", "to_rgb {}"): "has 12 x 18 pixels, too few for a crop of 13 x 2",
        }
        for steps, message in rows.items():
            self.assertIn(message, self.refusal(reader(FOLDER + transforms(*steps))))

    def test_cifar10(self):
        planes = np.random.default_rng(1).integers(0, 256, (5, 3, 32, 32), dtype="u1")
        for index, image in enumerate(planes):
            Path(f"data_batch_{index + 1}.bin").write_bytes(bytes([2 * index]) + image.tobytes())
        samples, labels = self.read(reader('name: "cifar10"' + transforms("to_rgb {}")), ("samples", "labels"))
        assert_allclose(samples, planes / 255, rtol=1e-6)
        assert_array_equal(labels, np.eye(10)[::2])
        in_lbann = reader('name: "cifar10"' + transforms("to_lbann_layout {}"))
        assert_allclose(self.read(in_lbann), planes.transpose(0, 1, 3, 2) / 255, rtol=1e-6)
        grey = Image.fromarray(planes[0].transpose(1, 2, 0)).convert("L")
        assert_allclose(self.pixels("grayscale {}", fields='name: "cifar10"')[0, :, :, 0], np.asarray(grey), atol=1)
        Path("data_batch_4.bin").write_bytes(b"short")
        self.assertIn('"data_batch_4.bin" is cut short', self.refusal(in_lbann))

    def test_a_doubtful_image_is_named(self):
        save(PICTURE, "a/0.jpg")
        path = Path("d/a/0.jpg")
        path.write_bytes(path.read_bytes()[:-2] + b"U" * 64 + b"\xff\xd9")
        self.pixels()
        self.assertIn('warning: the image "d/a/0.jpg" may be damaged', self.last.stderr)
        path.unlink()
        save(Image.fromarray(PIXELS[:, :, 0].astype("u2")), "a/0.png")
        self.assertIn('"d/a/0.png" has 16-bit grey values', self.refusal(reader(FOLDER + transforms("to_rgb {}"))))

    def test_the_validation_share_is_not_augmented(self):
        for index in range(4):
            save(PICTURE, f"a/{index}.png")
        crop = "random_crop { height: 4 width: 6 }"
        self.pixels(crop, "horizontal_flip { p: 0.99 }", fields=FOLDER + "validation_fraction: 0.5")
        assert_allclose(255 * self.dumped("samples", "validation").transpose(0, 2, 3, 1), [PIXELS[4:8, 6:12]] * 2, 1e-6)

    def test_the_layout_travels_with_the_weights(self):
        save(PICTURE, "a/0.png")
        self.read(reader(FOLDER + transforms("to_rgb {}")), flags=["--save_weights=w"])
        self.write_dumper(reader(FOLDER + transforms("to_lbann_layout {}")), ("samples",))
        message = self.weft("predict", "e.prototext", "--weights=w", status=1).stderr
        self.assertIn("as transposed BGR, but the model is trained on RGB", message)

    def test_a_prediction_leaves_out_the_trainings_augmentation(self):
        save(PICTURE, "a/0.png")
        steps = transforms("random_crop { height: 4 width: 6 }", "horizontal_flip { p: 0.99 }", "to_rgb {}")
        self.write_dumper(reader(FOLDER + steps), ("samples",))
        self.weft("predict", "e.prototext", "--input=d/a/0.png", "-o", "y.npy")
        assert_allclose(np.load("y.npy")[0].transpose(1, 2, 0), PIXELS[4:8, 6:12] / 255, rtol=1e-6)


if __name__ == "__main__":
    unittest.main()
