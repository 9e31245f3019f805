"""AAPL's three ways to choose the frames to label. Each gives rising times in seconds."""

import warnings

import numpy as np

from ontal_models.errors import InputError

MAX_FRAMES_IN_A_VIDEO = 1_000_000
PRINCIPAL_COMPONENTS = 64
# k-means costs snippets x clusters, so long recordings are clustered a stretch at a time.
MAX_CLUSTERS_AT_ONCE = 256


def regular_times(duration_seconds: float, interval_seconds: float) -> list[float]:
    """The middle of each interval. A video too short for one gets its own middle."""
    if duration_seconds > MAX_FRAMES_IN_A_VIDEO * interval_seconds:
        raise InputError(
            f"A frame every {interval_seconds:g} s is more than {MAX_FRAMES_IN_A_VIDEO:,} frames "
            f"from a video of {duration_seconds:g} s."
        )
    middles = (np.arange(np.ceil(duration_seconds / interval_seconds)) + 0.5) * interval_seconds
    times = middles.round(6)
    return times[times < duration_seconds].tolist() or [duration_seconds / 2]


def random_times(
    duration_seconds: float, interval_seconds: float, generator: np.random.Generator
) -> list[float]:
    """As many frames as regular sampling takes, each anywhere in the video."""
    milliseconds = max(1, int(duration_seconds * 1000))
    count = min(milliseconds, len(regular_times(duration_seconds, interval_seconds)))
    return (np.sort(generator.choice(milliseconds, count, replace=False)) / 1000).tolist()


def clustered_times(
    features: np.ndarray, stride_seconds: float, interval_seconds: float, seed: int = 0
) -> list[float]:
    """The middle of the snippet nearest to each k-means centre (the paper's Algorithm 1).

    `features` is [snippets, width]. Snippets that are all alike give fewer frames than asked for.
    """
    count = min(len(features), len(regular_times(len(features) * stride_seconds, interval_seconds)))
    stretches = -(-count // MAX_CLUSTERS_AT_ONCE)
    chosen: list[int] = []
    for stretch in range(stretches):
        before, after = count * stretch // stretches, count * (stretch + 1) // stretches
        first, last = len(features) * before // count, len(features) * after // count
        chosen += (first + _central_snippets(features[first:last], after - before, seed)).tolist()
    return [round((snippet + 0.5) * stride_seconds, 6) for snippet in chosen]


def _central_snippets(features: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    # scikit-learn takes a second to import, and the other samplers do without it.
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.exceptions import ConvergenceWarning

    points = np.asarray(features, dtype=np.float32)
    if not np.ptp(points, axis=0).any():
        return np.array([len(points) // 2])
    if min(points.shape) > PRINCIPAL_COMPONENTS:
        points = PCA(PRINCIPAL_COMPONENTS, random_state=seed).fit_transform(points)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(clusters, random_state=seed).fit(points)
    distances = np.linalg.norm(points - means.cluster_centers_[means.labels_], axis=1)
    nearest_first = np.argsort(distances, kind="stable")
    _, first_of_cluster = np.unique(means.labels_[nearest_first], return_index=True)
    return np.sort(nearest_first[first_of_cluster])
