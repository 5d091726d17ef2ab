"""From texts to rows of token numbers, all of one length."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simfl.data.dataset import Dataset
from simfl.errors import InputError, describe
from simfl.models.hub.finding import advice_if_incomplete
from simfl.scenario.data import Data

_DEFAULT_TOKENS, _DEFAULT_VOCABULARY = 128, 20_000
_PADDING, _UNKNOWN = 0, 1


def with_own_vocabulary(dataset: Dataset, data: Data) -> Dataset:
    """The commonest tokens of the training set. 0 pads, and 1 stands for any other."""
    split = list if data.tokens == "characters" else lambda text: re.findall(r"\w+(?:'\w+)?|[^\w\s]", text.lower())
    most = data.max_tokens or _DEFAULT_TOKENS
    train, test = (
        [split(unicodedata.normalize("NFKC", text))[:most] for text in texts]
        for texts in (dataset.x_train, dataset.x_test)
    )
    common = Counter(token for tokens in train for token in tokens).most_common(data.vocabulary or _DEFAULT_VOCABULARY)
    if not common:
        raise InputError("every text is empty.")
    vocabulary = ("[padding]", "[unknown]", *(token for token, _ in common))
    numbers = {token: number for number, token in enumerate(vocabulary)}
    rows = [[numbers.get(token, _UNKNOWN) for token in tokens] for tokens in train + test]
    return replace(_padded(dataset, rows, _PADDING, len(vocabulary)), vocabulary=vocabulary)


def with_tokenizer(dataset: Dataset, data: Data, folder: Path) -> Dataset:
    from transformers import AutoTokenizer

    if data.vocabulary or data.tokens:
        raise InputError("an hf: model has a tokenizer of its own. Leave 'vocabulary' and 'tokens' out.")
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        cause = advice_if_incomplete(folder) or describe(error)[:200]
        raise InputError(f"this data is text, and the model has no tokenizer: {cause}") from None
    if tokenizer.pad_token_id is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        advice = advice_if_incomplete(folder) or "Choose an encoder such as DistilBERT."
        raise InputError(f"the model's tokenizer has no vocabulary, or cannot pad. {advice}")
    most = data.max_tokens or min(_DEFAULT_TOKENS, tokenizer.model_max_length)
    if most > tokenizer.model_max_length:
        raise InputError(f"the model takes {tokenizer.model_max_length} tokens. Lower max_tokens.")
    rows = tokenizer([*map(str, dataset.x_train), *map(str, dataset.x_test)], truncation=True, max_length=most)
    return _padded(dataset, rows["input_ids"], tokenizer.pad_token_id, len(tokenizer))


def as_numbered(dataset: Dataset) -> Dataset:
    parts = (dataset.x_train, dataset.x_test)
    # Past 2^24, the 32-bit floats that they were read as skip whole numbers.
    if dataset.is_text or any(x.ndim != 2 or ((x < 0) | (x % 1 != 0) | (x >= 2**24)).any() for x in parts):
        raise InputError("with 'tokens: numbers', each sample must be a row of whole numbers from 0.")
    train, test = (x.astype(np.int64) for x in parts)
    return replace(dataset, x_train=train, x_test=test, vocabulary_size=int(max(train.max(), test.max())) + 1)


def _padded(dataset: Dataset, rows: list[list[int]], padding: int, vocabulary_size: int) -> Dataset:
    tokens = np.full((len(rows), max(1, *map(len, rows))), padding, np.int64)
    for row, numbers in zip(tokens, rows, strict=True):
        row[: len(numbers)] = numbers
    train, test = np.split(tokens, [len(dataset.x_train)])
    return replace(dataset, x_train=train, x_test=test, vocabulary_size=vocabulary_size)
