"""Where the standard data sets are published, and fetching them."""

from functools import partial
from pathlib import Path

from skvision._runtime.extras import require
from skvision._runtime.files import replace_file, retried
from skvision._runtime.temporary import temporary_folder

_PAUSES = (1.0, 2.0)  # seconds between tries

# The addresses and SHA-256 sums are those that TensorFlow Datasets and torchvision list.
SOURCES = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
    ),
    "cifar": (
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            ),
            "cifar-100-binary.tar.gz": (
                "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
            ),
        },
    ),
}


def download(source: str, name: str) -> Path:
    """Return a file from the cache, fetching and checking it first if need be."""
    pooch = require("pooch", "download", "Downloading a data set")
    address, sums = SOURCES[source]
    cache = pooch.create(pooch.os_cache("skvision"), "", env="SKVISION_DATA").abspath / source
    if (cache / name).is_file() and pooch.file_hash(cache / name) == sums[name]:
        return cache / name
    network_error = require("requests", "download", "Downloading a data set").RequestException
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with temporary_folder(cache) as folder:
            fetch = partial(pooch.retrieve, address + name, f"sha256:{sums[name]}", name, folder)
            replace_file(Path(retried(fetch, (network_error, ValueError), _PAUSES)), cache / name)
    except network_error as error:
        raise OSError(
            f"Cannot download {address + name}. Fetch it another way, and pass its folder as "
            "the path."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"The download from {address + name} has the wrong SHA256 checksum, so it is not "
            "used. A proxy may have changed it. Fetch it another way, and pass its folder as "
            "the path."
        ) from error
    except OSError as error:
        raise type(error)(
            f"Cannot write to the cache {cache}: {error.strerror or error}. Set SKVISION_DATA to "
            "another folder."
        ) from error
    return cache / name
