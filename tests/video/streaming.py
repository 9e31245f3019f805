"""Ways to drive a SnippetStream and to compare what comes out."""

import numpy as np
import pytest

from ontal_models.recipe import FeatureRecipe
from ontal_models.video.demuxing import open_file
from ontal_models.video.snippets import Gap, Snippet
from ontal_models.video.stream import SnippetStream

RECIPE = FeatureRecipe(backbone="any", width=1, clip_frames=8, frames_per_stride=2, image_size=32)


def read_packets(path):
    with open_file(path) as video:
        return video.config, list(video.packets())


def run(config, items, recipe=RECIPE, **options):
    stream = SnippetStream(recipe, **options)
    results = stream.configure(config) if config else []
    for item in items:
        results += stream.push(item)
    return results + stream.finish()


def run_file(path, **options):
    return run(*read_packets(path), **options)


def snippets(results):
    return [result for result in results if isinstance(result, Snippet)]


def gaps(results):
    return [result for result in results if isinstance(result, Gap)]


def pictures(results):
    return np.array([picture for snippet in snippets(results) for picture in snippet.pictures], int)


def difference(first, second):
    """The mean difference in levels, of the pair of pictures that differ most."""
    assert [s.index for s in snippets(first)] == [s.index for s in snippets(second)]
    return np.abs(pictures(first) - pictures(second)).mean(axis=(1, 2, 3)).max()


def covered_seconds(results, stride=0.25, start=0.0):
    """Checks that snippets and gaps follow each other with no hole and no overlap."""
    for result in results:
        begins = result.start_seconds if isinstance(result, Gap) else result.index * stride
        assert begins == pytest.approx(start)
        assert result.end_seconds > start
        start = result.end_seconds
    return start
