"""Prints the accuracy tables (on `test`) and the ablation (on held-out folds of `train`)."""

import argparse
import logging
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.data_sets import DATA_SETS
from benchmarks.accuracy.runs import Run, figures_of
from benchmarks.accuracy.variants import OWN_FEATURES, VARIANTS
from ontal_models.backbones.recipe import DEFAULT_BACKBONE

SOURCES = ["features", "videos"]
TABLES = {
    "Online": ["map", "map_joined", "map_held_out", "delay_strides", "training_cpu_seconds"],
    "Emission rules": [
        *("map", "map_early", "map_no_gate", "map_no_suppress_net"),
        *("map_whole_video_nms", "map_teacher"),
    ],
    "At the default threshold": [
        *("false_alarms", "false_alarm_seconds", "footage_seconds"),
        *("recall", "precision", "mean_score"),
    ],
    "Started events": ["start_delay_seconds", "started_within_1s", "cancelled"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--work", type=Path, default=Path("build/accuracy"), help="kept results")
    parser.add_argument("--sets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--seeds", type=int, default=3, help="for the tables; 0 skips them")
    parser.add_argument("--ablation-seeds", type=int, default=2, help="0 skips the ablation")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    parser.add_argument("--labels", default="*.*", help="a pattern for the label files")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--served-in", nargs="+", default=[], help="also test in these precisions")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    runs = _runs(options)
    measure = partial(figures_of, data=options.data, work=options.work)
    results = defaultdict(list)
    with ProcessPoolExecutor(options.processes, get_context("spawn"), logging.disable) as pool:
        for run, figures in zip(runs, pool.map(measure, runs), strict=True):
            results[run.variant, run.data_set, run.source, run.labels].append(figures)

    served = {"Precision": [f"map_{each}" for each in options.served_in]}
    for title, columns in (
        (TABLES | (served if options.served_in else {})).items() if options.seeds else ()
    ):
        rows = [
            [*key, *(_mean(seeds, column) for column in columns)]
            for (variant, *key), seeds in results.items()
            if not variant
        ]
        _print_table(title, ["set", "from", "labels", *columns], rows)
    if options.ablation_seeds:
        ablated = {key[:2]: seeds for key, seeds in results.items()}
        rows = [
            [name, *(_mean(ablated.get((name, each), []), "map_held_out") for each in options.sets)]
            for name in VARIANTS
        ]
        _print_table("Ablation", ["change", *options.sets], rows)


def _runs(options: argparse.Namespace) -> list[Run]:
    sets = [DATA_SETS[name] for name in options.sets]
    run = partial(Run, backbone=options.backbone, precision=options.precision)
    tables = [
        run(each.name, source, labels.name, seed, served_in=tuple(options.served_in))
        for each in sets
        for source in options.sources
        if source == "features" or each.has_videos
        for labels in sorted((options.data / each.name).glob(options.labels))
        for seed in range(options.seeds)
    ]
    return tables + [
        run(each.name, source, f"points-{each.interval_seconds}s.csv", seed, variant)
        for seed in range(options.ablation_seeds)
        for each in sets
        for variant in VARIANTS
        if (source := "videos" if variant == OWN_FEATURES else "features") == "features"
        or each.has_videos
    ]


def _mean(seeds: list[dict[str, float]], column: str) -> str:
    values = [each[column] for each in seeds if each.get(column) is not None]
    if not values:
        return ""
    spread = f" ({min(values):.0f} to {max(values):.0f})" if column == "map" and values[1:] else ""
    return f"{fmean(values):.1f}{spread}"


def _print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
