"""The words in the names of folders, files and columns, and the splits that they stand for."""

import re
import unicodedata

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
SPLITS = ("train", "val", "test")
_FILLER = "(?:data|sets?|images?|imgs?|photos?|pictures?|files?|splits?|labels?|list|is)"
_SPLIT_WORDS = {
    "train": "train|training|trainval|trn|entrainement|apprentissage|entrenamiento",
    "val": "val|valid|validate|validation|validating|validierung|validacion|dev|devel|development"
    "|eval|evaluation",
    "test": "test|tests|testing|tst|holdout|heldout|prueba",
    "unlabelled": "unlabell?ed|pred|predict|predictions?|inference",
}


def words(name: str) -> list[str]:
    """The words of a name, in lower case and without accents or numbers: "segTest_2" has two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    letters = unicodedata.normalize("NFKD", spaced.lower())
    return re.findall(r"[^\W\d_]+", "".join(c for c in letters if not unicodedata.combining(c)))


def key(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def _split(word: str) -> str | None:
    matching = (it for it in _SPLIT_WORDS if re.fullmatch(f"({_SPLIT_WORDS[it]}){_FILLER}*", word))
    return next(matching, None)


def split_named(name: str) -> str | None:
    """The split that a name such as "seg_train" or "Testing" stands for, if any."""
    splits = {split for word in words(name) if (split := _split(word))}
    if "unlabelled" in splits:
        return "unlabelled"
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None


def other_words(name: str) -> list[str]:
    """What a name says besides its split: nothing for "test_images", "tube" for "test_tube"."""
    return [w for w in words(name) if not _split(w) and not re.fullmatch(f"{_FILLER}+", w)]


def plain_split(name: str) -> str | None:
    """The split that a name stands for, if it says nothing else."""
    return None if other_words(name) else split_named(name)


def is_number(text: str) -> bool:
    """Whether text is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(text))
