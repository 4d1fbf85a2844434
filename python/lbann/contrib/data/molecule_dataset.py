"""Molecules for training a masked language model."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lbann.contrib.data.chem_tokenizers import ChemTokenizer, ChemTokenType, convert
from lbann.util import make_iterable
from lbann.util.data import Dataset, Sample, SampleDims

__all__ = ["ChemTextDataset", "ChemTokenType"]


class _IndexedLines:
    """The lines of a large file, read on demand. FILE.offsets holds the end of each, as a 64-bit number."""

    def __init__(self, file: Path) -> None:
        self._file, self._index = file, Path(f"{file}.offsets")
        self._count = self._index.stat().st_size // 8

    @functools.cached_property
    def _maps(self) -> tuple[Any, Any]:
        return np.memmap(self._file, np.uint8, "r"), np.memmap(self._index, np.uint64, "r")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_maps"}  # A pickle would copy the file.

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, line: int) -> str:
        text, ends = self._maps
        return bytes(text[int(ends[line - 1]) + 1 if line else 0 : int(ends[line])]).decode("utf-8-sig").strip()


def _lines(file: Path) -> _IndexedLines | list[str]:
    if Path(f"{file}.offsets").exists():
        return _IndexedLines(file.absolute())
    return [line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


class ChemTextDataset(Dataset):
    """Text files with a molecule on each line.

    A sample has `seqlen` ids, padded on the left or cut at random; then as many flags, which are 0 for the tokens to
    hide; and with `attn_mask` a causal mask.
    """

    def __init__(
        self,
        fname: str | Iterable[str],
        vocab: str,
        seqlen: int,
        tokenizer_type: ChemTokenType,
        mlm_probability: float = 0.15,
        attn_mask: bool = False,
        input_type: ChemTokenType | None = None,
    ) -> None:
        self.sequence_length, self.mlm_prob, self.attn_mask = seqlen, mlm_probability, attn_mask
        self.tokenizer, self.input_type = ChemTokenizer(vocab, tokenizer_type), input_type or tokenizer_type
        self.pad_index, self.mask_index = self.tokenizer.pad_token_id, self.tokenizer.mask_token_id
        self._files = [_lines(Path(name)) for name in make_iterable(fname)]
        self._starts = np.cumsum([0, *map(len, self._files)])

    def vocab_size(self) -> int:
        return len(self.tokenizer)

    def __len__(self) -> int:
        return int(self._starts[-1])

    num_train_samples = __len__

    def get_sample_dims(self) -> SampleDims:
        return SampleDims([self.sequence_length * (2 + self.attn_mask * self.sequence_length)])

    def __getitem__(self, index: int) -> Sample:
        index, length = range(len(self))[index], self.sequence_length
        file = int(self._starts.searchsorted(index, side="right")) - 1
        line = self._files[file][index - int(self._starts[file])]
        ids = self.tokenizer.encode(convert(line, self.input_type, self.tokenizer.notation))
        start = int((len(ids) - length + 1) * np.random.rand()) if len(ids) > length else 0
        window = [self.pad_index] * (length - len(ids)) + ids[start : start + length]
        is_shown = np.random.binomial(1, 1 - self.mlm_prob, length)
        causal = np.triu(np.full((length, length), -1e9), k=1).ravel() if self.attn_mask else np.empty(0)
        return Sample(np.concatenate([window, is_shown, causal]))
