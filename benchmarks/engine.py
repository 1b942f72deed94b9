"""Time the engine on arrays, on the CPU and on CUDA where there is one. Needs neither anndata nor scanpy."""

import argparse
import time

import numpy as np
import torch
from scipy.stats import kendalltau

from benchmarks.tables import print_table
from gmnbio import GMN

SCORED = 1_000_000  # samples; more would only slow the scoring


def noisy_curve(n: int, dimensions: int = 30) -> tuple[np.ndarray, np.ndarray]:
    """Samples along a smooth curve whose later coordinates wind more and matter less, and their times."""
    rng = np.random.default_rng(0)
    times = rng.random(n, dtype=np.float32)
    times[0] = 0
    samples = rng.standard_normal((n, dimensions), dtype=np.float32)
    for frequency, column in enumerate(samples.T[:6], start=1):
        column += 8 / frequency * np.cos(np.pi * frequency * times)
    return samples, times


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", type=int, default=5000, help="samples to fit on")
    parser.add_argument("--place", type=int, default=10_000_000, help="samples to place")
    options = parser.parse_args(arguments)

    samples, truth = noisy_curve(max(options.fit, options.place))
    devices = {"cpu": f"CPU, {torch.get_num_threads()} threads"}
    if torch.cuda.is_available():
        devices["cuda"] = torch.cuda.get_device_name()
    rows: list[dict] = []
    orders = {}
    for device, description in devices.items():
        GMN(device=device).fit(samples[:100], root=[0])  # starting the device is not what is timed
        start = time.perf_counter()
        model = GMN(device=device).fit(samples[: options.fit], root=[0])
        fitted = time.perf_counter()
        # The times come back as a NumPy array, so the device has finished.
        orders[device] = model.predict(samples[: options.place]).pseudotime[:SCORED]
        placed = time.perf_counter()
        rows.append(
            {
                "device": description,
                f"seconds to fit {options.fit:,}": fitted - start,
                f"seconds to place {options.place:,}": placed - fitted,
                "tau with the truth": kendalltau(orders[device], truth[: len(orders[device])]).statistic,
                "tau with the CPU": kendalltau(orders[device], orders["cpu"]).statistic if rows else "",
            }
        )
    print_table("The engine", rows, decimals=3)


if __name__ == "__main__":
    main()
