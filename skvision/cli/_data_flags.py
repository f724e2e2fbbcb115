"""DATA and its flags. This imports nothing heavy, so that --help answers at once."""

import argparse

_DATA = (
    "a folder of class folders; one with parts such as train/ and test/; a label table (.csv, "
    ".txt, .jsonl); arrays (.npz); IDX or CIFAR files; "
    "or mnist, fashion-mnist, cifar10, cifar100 or imagenet, each with an "
    "optional :PATH"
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
    group.add_argument("--skip-bad", action="store_true", help="leave out unreadable images")
    for role in ("file", "label", "group"):
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"a table's column of {role}s")
    group.add_argument(
        "--split-column", metavar="NAME", help="the one that says train or test, or none"
    )
    for role, example in (("label", r"(cat|dog)\."), ("group", r"patient(\d+)")):
        text = f"take each {role} from the path: the first parentheses, as in '{example}'"
        group.add_argument(f"--{role}-pattern", metavar="REGEX", help=text)
    group.add_argument(
        "--no-groups",
        action="store_true",
        help="the images are independent: take no column or part of the paths for groups",
    )
    group.add_argument(
        "--extension", metavar="EXT", help="take only such images, as bmp or jpg,png"
    )
    group.add_argument(
        "--max-per-class", type=int, metavar="N", help="take a seeded sample from each part"
    )
    group.add_argument("--images", metavar="DIR", help="the folder of a table's images")
    group.add_argument("--encoding", metavar="NAME", help="a table's encoding, such as cp1251")
