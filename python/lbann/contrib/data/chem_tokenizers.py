"""Turns molecules, written as text, into the ids of a vocabulary."""

import enum
import importlib
import re
from pathlib import Path


class ChemTokenType(enum.Enum):
    """A notation. SELFIES needs the package selfies, and AIS atomInSmiles, only to convert from or to another."""

    SMILES = enum.auto()
    SELFIES = enum.auto()
    AIS = enum.auto()


_TOKENS = {
    # An atom in brackets or of the organic subset, a ring's number, a reaction's arrow, or a bond or branch.
    ChemTokenType.SMILES: re.compile(r"\[[^]]+]|Br|Cl|[BCNOSPFIbcnosp]|%\(\d{3}\)|%\d\d|>>|[-\d|().=#+\\/:~@?>*$]"),
    ChemTokenType.SELFIES: re.compile(r"\[[^]]*]|\."),
    ChemTokenType.AIS: re.compile(r"\S+"),
}
# The package, and its functions to and from SMILES.
_CONVERTERS = {
    ChemTokenType.SELFIES: ("selfies", "decoder", "encoder"),
    ChemTokenType.AIS: ("atomInSmiles", "decode", "encode"),
}


def convert(text: str, source: ChemTokenType, target: ChemTokenType) -> str:
    for notation, direction in ((source, 1), (target, 2)):
        if source != target and (names := _CONVERTERS.get(notation)):
            text = getattr(importlib.import_module(names[0]), names[direction])(text)
    return text


class ChemTokenizer:
    """The vocabulary is a file as BERT's: a token on each line, whose id is the line's number from 0."""

    def __init__(self, vocab: str, notation: ChemTokenType) -> None:
        self.notation = notation
        self.tokens = [line.strip() for line in Path(vocab).read_text(encoding="utf-8-sig").splitlines()]
        self.tokens += [token for token in ("[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]") if token not in self.tokens]
        self._ids = {token: number for number, token in enumerate(self.tokens)}
        self.pad_token_id, self.mask_token_id = self._ids["[PAD]"], self._ids["[MASK]"]

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        """The ids, between [CLS] and [SEP]. Anything up to a first "|" is a label, and is left out."""
        tokens = _TOKENS[self.notation].findall(text.split("|", 1)[-1])
        return [self._ids.get(token, self._ids["[UNK]"]) for token in ("[CLS]", *tokens, "[SEP]")]
