"""The operator's velocity as stream lines."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas, shaded_dots
from gmnbio.pl.planes import plane_of
from gmnbio.pl.style import INK, dotted_rows, time_colours, time_label

GRID, BLUR, MARGIN = 64, 1.8, 0.04
N_NEIGHBOURS = 30
# Lines are drawn where the samples are at least this dense, as a share of the usual density round a sample.
SPARSEST = 0.06


def flow(
    adata: AnnData,
    *,
    basis: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the velocity as stream lines over the samples, which are coloured by pseudotime.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    basis
        Any embedding in ``obsm``, with or without ``X_``. The default is that of :func:`order`.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import anndata, numpy as np, gmnbio as gb
    >>> turn = np.linspace(0, 3, 60)
    >>> adata = anndata.AnnData(obsm={"arc": np.column_stack([np.cos(turn), np.sin(turn)])}, shape=(60, 0))
    >>> gb.tl.pseudotime(adata, root="0", use_rep="arc")
    >>> ax = gb.pl.flow(adata, basis="arc", show=False)
    """
    result = Ordered(adata, key)
    if f"{key}_velocity" not in adata.obsm:
        raise InputError("The fit holds no velocity; run gb.tl.pseudotime again, with train_steps above 0.")
    rows = dotted_rows(result)
    plane = plane_of(result, rows, basis)
    points = plane.points(result, rows)
    shown = np.isfinite(points).all(1)
    rows, points = rows[shown], points[shown]
    if len(rows) < 3:
        raise InputError(f"A flow needs at least 3 samples in the plane, but there are {len(rows)}.")
    features, velocity = (np.asarray(adata.obsm[name])[rows] for name in (f"X_{key}", f"{key}_velocity"))
    own = plane.embedding == f"X_{key}" and len(plane.columns) == 2
    arrows = velocity[:, plane.columns] if own else _carried_over(features, velocity, points)
    with canvas(ax, show, save) as ax:
        shaded_dots(ax, points, time_label(result), c=result.time[rows], alpha=0.55, **time_colours(result))
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        x, y, across, up = _field(points, arrows)
        ax.streamplot(x, y, across, up, color=INK, linewidth=0.7, density=1.6, arrowsize=0.8, minlength=0.06)
        ax.set(**limits)
        plane.set_axes(ax)
    return ax


def _carried_over(features: np.ndarray, velocity: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The velocity in an embedding: towards the neighbours that lie ahead, and away from those behind."""
    from sklearn.neighbors import NearestNeighbors

    count = int(np.clip(len(points) // 10, 2, N_NEIGHBOURS))
    near = NearestNeighbors(n_neighbors=count).fit(features).kneighbors(return_distance=False)
    ahead = np.einsum("ind,id->in", features[near] - features[:, None], velocity)
    # With the sample itself as one more point, so that neighbours all on one side still give a slope.
    ahead -= ahead.sum(1, keepdims=True) / (count + 1)
    return np.einsum("in,ind->id", ahead, points[near] - points[:, None])


def _field(points: np.ndarray, arrows: np.ndarray) -> tuple[np.ndarray, ...]:
    """A grid's two axes, and the mean direction at each of its nodes; NaN away from the samples."""
    span = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(0) - MARGIN * span, points.min(0) + (1 + MARGIN) * span
    node = tuple(np.round((points - low) / (high - low) * (GRID - 1)).astype(int).T[::-1])
    directions = arrows / np.maximum(np.linalg.norm(arrows / span, axis=1, keepdims=True), 1e-30)
    sums = np.zeros((GRID, GRID, 3))
    np.add.at(sums, node, np.column_stack([np.ones(len(points)), directions]))
    # Few samples need a wider blur to join up.
    blur = BLUR * max(1, (300 / len(points)) ** 0.25)
    density, across, up = np.moveaxis(gaussian_filter(sums, blur, mode="constant", axes=(0, 1)), -1, 0)
    usual = np.median(density[node])
    density[density < max(SPARSEST * usual, min(0.08 / blur**2, usual / 2))] = np.nan
    return *np.linspace(low, high, GRID).T, across / density, up / density
