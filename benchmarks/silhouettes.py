"""How well silhouettes are recovered from masks with flipped pixels."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import gmnbio as gb
from benchmarks.tables import print_table

BLURS = (1, 1.25, 1.5, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", type=Path, help="black and white images")
    parser.add_argument("--flipped", type=float, default=0.2, help="the share of pixels flipped")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many masks from the start")
    arguments = parser.parse_args()

    adata = gb.read(arguments.masks)[arguments.skip :].copy()
    truth = adata.X.max() / 2 < adata.X
    adata.X = (truth ^ (np.random.default_rng(1).random(truth.shape) < arguments.flipped)).astype(np.float32)

    def wrong(figure: np.ndarray) -> float:
        return 100 * float(np.mean((figure.reshape(truth.shape) > 0.5) != truth))

    images = adata.X.reshape(-1, *adata.uns["gmn_input"]["image_shape"])
    best_blur = min(wrong(gaussian_filter(images, blur, axes=(1, 2))) for blur in BLURS)
    rows = [{"method": "Gaussian blur, at its best width", "% wrong": best_blur}]
    for method in ("herding", "gibbs"):
        start = time.process_time()
        gb.pp.silhouettes(adata, method=method)
        seconds = time.process_time() - start
        rows.append({"method": method, "% wrong": wrong(adata.layers["silhouette"]), "CPU s": seconds})
    print_table(f"{adata.n_obs} masks, {arguments.flipped:.0%} of pixels flipped", rows, 2)


if __name__ == "__main__":
    main()
