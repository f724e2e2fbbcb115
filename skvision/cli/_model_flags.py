"""The flags of the commands that read a model file. This imports nothing heavy."""

import argparse


def add_trusted(parser: argparse.ArgumentParser) -> None:
    """Give a command --trusted."""
    parser.add_argument(
        "--trusted",
        type=lambda text: [name.strip() for name in text.split(",")],
        action="extend",
        default=[],
        metavar="TYPE,TYPE",
        help="also accept these types in the model file, if you trust its maker",
    )
