"""Measure the records from which benchmarks/calibrate.py fits the constants of the diagnosis.

Each line is one diagnosis, reduced to whyerr's `Record`, beside the truth from refits on fresh samples. It takes about
two hours of CPU time, and is needed again only when the reference models or the record itself change.
"""

import argparse
import gzip
import json
import os
import pickle
import warnings
import zlib
from dataclasses import asdict, replace
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import numpy as np  # noqa: E402
from calibration.generated import Generated  # noqa: E402
from calibration.learners import hurried, learners, scorers  # noqa: E402
from calibration.set_scores import score_names  # noqa: E402
from calibration.store import STORE  # noqa: E402
from calibration.tables import CLASS_LOSSES, Taught, tables  # noqa: E402
from calibration.truth import least_error, least_scores, true_parts, true_scores  # noqa: E402
from joblib import Parallel, delayed  # noqa: E402

from whyerr._diagnose.inference.assessment import assess  # noqa: E402
from whyerr._study.options import Options  # noqa: E402
from whyerr._study.study import Study  # noqa: E402

N_SAMPLES = 346
N_GENERATED, SAMPLES_OF_A_TABLE, SAMPLES_OF_A_FILE = 240, 2, 4
RARE_KINDS = [({"shape": "wide"}, 14), ({"loss": "gamma"}, 10), ({"shape": "long"}, 20), ({"loss": "scores"}, 50)]
RARE_KINDS += [({"shape": "hurried", "loss": loss}, 6) for loss in ("squared", "brier", "zero_one", "log")]
FEWEST_OF_A_CLASS = 12


def seeded(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode()))


def kept(cache, name, compute, *arguments):
    """With a cache, the costly steps are made once, and the record's definition can then change in minutes."""
    path = cache and cache / f"{name.replace('/', ' ')}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    result = compute(*arguments)
    if path:
        path.write_bytes(pickle.dumps(result))
    return result


def records_of(population, draw, cache):
    """One sample of a population, diagnosed for several learners with one floor."""
    if population.loss == "scores":
        return score_records_of(population, draw, cache)
    warnings.simplefilter("ignore")
    rng, stem = seeded(population.name, draw), f"{population.name} {draw}"
    n = population.n_rows if population.source == "generated" else population.size(rng)
    X, y = population.samples(n, 1, rng)[0][0]
    choose = hurried if getattr(population, "shape", None) == "hurried" else learners
    models = choose(population.loss, n, X.shape[1], population.n_classes, rng)
    effort = "quick" if rng.random() < 0.1 else "standard"
    if len(np.unique(y)) < max(population.n_classes, 2):
        return []
    options = Options(loss=population.loss, effort=effort, n_jobs=1, progress=False)
    study = Study(next(iter(models.values())), X, y, options)
    least = kept(cache, f"least {population.name}", least_error, population)
    floor = floor_from(study, panel_of(study, stem, cache))
    lines = []
    for name, model in models.items():
        try:
            truth = kept(cache, f"truth {stem} {name}", true_parts, population, model, n, seeded(stem, name))
        except ValueError:  # Some fresh sample held one class only.
            continue
        trial = kept(cache, f"fits {stem} {name}", trial_of, study, model)
        lines.append(line_of(population, population.loss, name, n, truth | least, record_from(study, trial, floor)))
    return lines


def score_records_of(population, draw, cache):
    """The same under each score of a set of rows. One set of fits, which give probabilities, serves them all."""
    warnings.simplefilter("ignore")
    rng, stem = seeded(population.name, draw), f"{population.name} {draw}"
    n = population.n_rows if population.source == "generated" else population.size(rng)
    X, y = population.samples(n, 1, rng)[0][0]
    counts = np.bincount(y, minlength=population.n_classes)
    if counts.min() < FEWEST_OF_A_CLASS:
        return []
    models, names = scorers(n, X.shape[1], population.n_classes, rng), score_names(counts, rng)
    studies = {
        name: Study(next(iter(models.values())), X, y, Options(loss=name, n_jobs=1, progress=False))
        for name in ("brier", *names)
    }
    least = kept(cache, f"least {stem}", least_scores, population, names)
    panel = panel_of(studies["brier"], stem, cache)
    floors, lines = {name: floor_from(studies[name], panel) for name in names}, []
    for learner, model in models.items():
        truth = kept(cache, f"truth {stem} {learner}", true_scores, population, model, n, names, seeded(stem, learner))
        trial = kept(cache, f"fits {stem} {learner}", trial_of, studies["brier"], model)
        for name in names:
            own = decided(trial) if studies[name].design.metric.output == "label" else trial
            record = record_from(studies[name], own, floors[name])
            lines.append(line_of(population, name.partition("=")[0], learner, n, truth[name] | least[name], record))
    return lines


def decided(trial):
    def labels(fits):
        return {key: replace(own, predictions=own.predictions.argmax(1)) for key, own in fits.items()}

    return trial | {"held": labels(trial["held"]), "trained": labels(trial["trained"])}


def line_of(population, loss, learner, n, truth, record):
    about = {"source": population.source, "family": population.family, "problem": population.name}
    return about | {
        "loss": loss,
        "learner": learner,
        "n_rows": n,
        "truth": rounded(truth),
        "record": rounded(asdict(record, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "influence"})),
    }


def trial_of(study, model):
    """The held-out and the training predictions, and the model's traits."""
    name = f"model {len(study.fits)}"
    with study:
        study.add(name, model)
        study.fit(task for fold in range(study.design.subsamples.n_folds) for task in study.tasks(name, fold))
    evidence = study.evidence(name)
    return {"held": evidence.held, "trained": evidence.trained, "traits": evidence.traits}


def panel_of(study, stem, cache):
    def fit_panel():
        with study:
            tasks = [task for fold in range(study.panel.subsamples.n_folds) for task in study.panel.tasks(fold)]
            return study.fit(tasks), study.engine.failures

    return kept(cache, f"panel {stem}", fit_panel)


def floor_from(study, panel):
    return study.panel.floor(*panel)[0]


def record_from(study, trial, floor):
    return assess(study.design.with_predictions(**trial, floor=floor)).record


def jobs(folder, n_mixed):
    """The rare kinds, and the first of a list in mixed order, so that any first part of it has every source."""
    real = tables(folder)
    listed = [(Generated(number), 0) for number in range(N_GENERATED)]
    listed += [(Taught(table), 0) for table in real]
    listed += [
        (each, i) for each in real for i in range(SAMPLES_OF_A_TABLE if "/" in each.family else SAMPLES_OF_A_FILE)
    ]
    mixed = [listed[i] for i in np.random.default_rng(0).permutation(len(listed))]
    kinds = [kind for kind, count in RARE_KINDS for _ in range(count)]
    rare = [Generated(N_GENERATED + number, **kind) for number, kind in enumerate(kinds)]
    binary = {each.family: each.under("scores") for each in real if each.loss in CLASS_LOSSES and each.n_classes == 2}
    rare += [own for each in binary.values() for own in (each, Taught(each))]
    return [(each, 0) for each in rare] + mixed[:n_mixed]


def rounded(data):
    if isinstance(data, dict):
        return {name: rounded(each) for name, each in data.items()}
    if isinstance(data, tuple):
        return [rounded(each) for each in data]
    return float(f"{data:.5g}") if isinstance(data, float) else data


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="a folder of more real tables: CSV files with a column `target`")
    parser.add_argument("--samples", type=int, default=N_SAMPLES, help="how many of the listed samples to take")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the fits and the truth")
    parser.add_argument("--store", type=Path, default=STORE)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    if args.cache:
        args.cache.mkdir(exist_ok=True)
    found = Parallel(args.jobs)(delayed(records_of)(*job, args.cache) for job in jobs(args.tables, args.samples))
    lines = [json.dumps(line) for each in found for line in each]
    args.store.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    print(f"{len(lines):,} records")
