"""The GPU against PyTorch and against the same machine's CPU cores.

python benchmarks/gpu.py [--speed] [--threads] [--fashion FOLDER]
"""

import argparse

import numpy as np
import torch
from common import describe_machine, load_split, race, report, timed
from peers import as_tensors, ours, sgd, theirs, torch_epoch

from skvision import CNNClassifier, nn

BATCH = 512
rng = np.random.default_rng(0)
X, y = rng.integers(256, size=(51200, 32, 32, 3), dtype=np.uint8), rng.integers(10, size=51200)


def threads():
    for name, per_thread in ("medium", 2048), ("wide", 1024):
        tensors = as_tensors(X, y)
        model = theirs(name, tensors[0])
        optimizer = sgd(model)
        for n in (1, 4, 8, 16):
            torch.set_num_threads(n)
            cnn = ours(name, batch_size=BATCH, n_jobs=n)
            for count in BATCH, per_thread * n:  # the first warms up
                data = [tensor[:count] for tensor in tensors]
                seconds = {
                    "skvision": timed(cnn.fit, X[:count], y[:count])[0],
                    "PyTorch": timed(torch_epoch, model, optimizer, *data, BATCH)[0],
                }
            report(f"{name}, {n} CPU threads", seconds, count)


def speed(epochs=5):
    """Ours is a whole `fit`, with the copy to the card; PyTorch's data is there beforehand."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    tensors = [tensor.cuda() for tensor in as_tensors(X, y)]
    model = theirs("wide", tensors[0])
    optimizer = sgd(model)

    def peer():
        for _ in range(epochs):
            torch_epoch(model, optimizer, *tensors, BATCH)
        torch.cuda.synchronize()

    cnn = ours("wide", batch_size=BATCH, max_iter=epochs, device="cuda")
    seconds = race({"skvision": lambda: cnn.fit(X, y), "PyTorch": peer})
    report(f"wide, {torch.cuda.get_device_name()}", seconds, epochs * len(X))


def fashion(folder):
    train, test = load_split(folder)
    augment = nn.Augment(shift=1, flip=True, cutout=8)
    cnn = CNNClassifier(augment=augment, width=64, max_iter=14, batch_size=512, device="cuda")
    seconds, _ = timed(cnn.set_params(average_mirrored=True, random_state=0).fit, *train)
    print(f"Fashion-MNIST: {cnn.score(*test):.2%} after {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--threads", action="store_true")
    parser.add_argument("--fashion", metavar="FOLDER")
    arguments = parser.parse_args()
    describe_machine()
    if arguments.speed:
        speed()
    if arguments.threads:
        threads()
    if arguments.fashion:
        fashion(arguments.fashion)
