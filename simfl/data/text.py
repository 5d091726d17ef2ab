"""From texts to rows of token numbers, all of one length."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.assembly import without_validation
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

    def tokens_of(text: str, most: int) -> list[str]:
        return split(unicodedata.normalize("NFKC", text))[:most]

    counts = Counter(token for text in dataset.x_train for token in tokens_of(text, most))
    common = counts.most_common(data.vocabulary or _DEFAULT_VOCABULARY)
    if not common:
        raise InputError("every text is empty.")
    vocabulary = ("[padding]", "[unknown]", *(token for token, _ in common))
    numbers = {token: number for number, token in enumerate(vocabulary)}

    def encode(texts: NDArray[Any], most: int) -> list[list[int]]:
        return [[numbers.get(token, _UNKNOWN) for token in tokens_of(text, most)] for text in texts]

    encoded = _encoded(dataset, data, encode, most, _PADDING)
    return replace(encoded, vocabulary_size=len(vocabulary), vocabulary=vocabulary)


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

    def encode(texts: NDArray[Any], most: int) -> list[list[int]]:
        return list(tokenizer(list(map(str, texts)), truncation=True, max_length=most)["input_ids"])

    return replace(_encoded(dataset, data, encode, most, tokenizer.pad_token_id), vocabulary_size=len(tokenizer))


def as_numbered(dataset: Dataset, data: Data) -> Dataset:
    validation = dataset.x_validation
    parts = [
        dataset.x_train,
        dataset.x_test,
        *([validation] if validation is not None and data.validation_share else []),
    ]
    # Past 2^24, the 32-bit floats that they were read as skip whole numbers.
    if dataset.is_text or not all(_are_tokens(part, 2**24) for part in parts):
        raise InputError("with 'tokens: numbers', each sample must be a row of whole numbers from 0.")
    size = int(max(part.max() for part in parts)) + 1
    train, test = dataset.x_train.astype(np.int64), dataset.x_test.astype(np.int64)
    dataset = replace(dataset, x_train=train, x_test=test, vocabulary_size=size)
    if validation is None:
        return dataset
    if not _are_tokens(validation, size):
        return without_validation(dataset, f"its tokens must be whole numbers from 0 to {size - 1}, as the others are.")
    return replace(dataset, x_validation=validation.astype(np.int64))


def _are_tokens(rows: NDArray[Any], count: int) -> bool:
    return rows.ndim == 2 and not ((rows < 0) | (rows % 1 != 0) | (rows >= count)).any()


def _encoded(
    dataset: Dataset, data: Data, encode: Callable[[NDArray[Any], int], list[list[int]]], most: int, padding: int
) -> Dataset:
    """A validation set never changes the rows' length, for which the clock charges."""
    train, test = encode(dataset.x_train, most), encode(dataset.x_test, most)
    length = max(1, *map(len, train), *map(len, test))
    if dataset.x_validation is not None:
        validation = encode(dataset.x_validation, most if data.validation_share else length)
        length = max(length, *map(len, validation))
        dataset = replace(dataset, x_validation=_padded(validation, length, padding))
    return replace(dataset, x_train=_padded(train, length, padding), x_test=_padded(test, length, padding))


def _padded(rows: list[list[int]], length: int, padding: int) -> NDArray[np.int64]:
    tokens = np.full((len(rows), length), padding, np.int64)
    for row, numbers in zip(tokens, rows, strict=True):
        row[: len(numbers)] = numbers
    return tokens
