"""Opening DATA, as its flags say."""

from argparse import Namespace

from skvision.datasets import Part, open_data


def open_source(options: Namespace, source: str | None) -> list[Part]:
    """One source's only part, or its training part and its test part."""
    columns = {
        key: getattr(options, key) for key in ("file_column", "label_column", "group_column")
    }
    return open_data(
        source,
        "skip" if options.skip_bad else None,
        image_folder=options.images,
        encoding=options.encoding,
        **columns,
    )


def open_parts(options: Namespace) -> list[Part]:
    """The parts of DATA, with that of --test as the test part."""
    parts = open_source(options, options.data)
    return parts if options.test is None else [parts[0], open_source(options, options.test)[-1]]
