"""DATA and its flags. This imports nothing heavy, so that --help answers at once."""

import argparse

_DATA = (
    "a folder with one folder for each class; a folder with splits such as train/ and test/; a "
    "label table (.csv, .txt, .jsonl); arrays (.npz); IDX or CIFAR files; or mnist, fashion-mnist, "
    "cifar10, cifar100 or imagenet, each with an optional :PATH"
)


def add_data(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Give a command DATA, and the flags that say how to read it."""
    suffix = " (default: scikit-learn's digits)" if optional else ""
    parser.add_argument(
        "data", metavar="DATA", nargs="?" if optional else None, help=_DATA + suffix
    )
    group = parser.add_argument_group("reading DATA")
    group.add_argument(
        "--target",
        choices=["class", "labels", "number"],
        help="what each image has: one class, any number of labels, or a number "
        "(default: the data decides)",
    )
    group.add_argument(
        "--skip-bad",
        action="store_true",
        help="leave out unreadable images, and rows whose file or label is missing",
    )
    for role, text in {
        "file": "file names; a,b if a row has several images",
        "label": "classes or numbers; a,b,c for columns of 0 and 1, one for each label",
        "group": "groups, such as patients, whose images must stay in one fold",
        "split": "splits (train, val or test); 'none' ignores any such column",
    }.items():
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"the table's column of {text}")
    for role, example in (("label", r"(cat|dog)\."), ("group", r"patient(\d+)")):
        text = f"read each image's {role} from its path: the first capture group, as in '{example}'"
        group.add_argument(f"--{role}-pattern", metavar="REGEX", help=text)
    group.add_argument(
        "--no-groups",
        action="store_true",
        help="treat the images as independent, and do not look for groups",
    )
    group.add_argument(
        "--extension",
        metavar="EXT",
        help="use only images with these extensions, such as bmp or jpg,png",
    )
    group.add_argument(
        "--max-per-class",
        type=int,
        metavar="N",
        help="sample at most N images of each class in each split",
    )
    group.add_argument("--images", metavar="DIR", help="the folder of a table's images")
    group.add_argument("--encoding", metavar="NAME", help="a table's encoding, such as cp1251")
