"""Measure the records from which benchmarks/calibrate.py fits the constants of the diagnosis.

Each line is one diagnosis, reduced to whyerr's `Record`, beside the truth from refits on fresh samples. It takes about
an hour and a half of CPU time, and is needed again only when the reference models or the record itself change.
"""

import argparse
import functools
import gzip
import itertools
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
from calibration.learners import at_work, hurried, informed, learners, scorers, special  # noqa: E402
from calibration.set_scores import score_names  # noqa: E402
from calibration.store import STORE  # noqa: E402
from calibration.tables import CLASS_LOSSES, FRAMES, Frame, Taught, tables  # noqa: E402
from calibration.truth import least_scores, true_at_scale, true_parts, true_scores  # noqa: E402
from joblib import Parallel, delayed  # noqa: E402

from whyerr._diagnose.inference.assessment import assess  # noqa: E402
from whyerr._study.options import Options  # noqa: E402
from whyerr._study.study import MODEL, Study  # noqa: E402

SHARE = 0.71  # of each kind of sample, in the stored records
N_SAMPLES = 260  # of the usual kinds: small, and generated, taught or real
N_GENERATED, SAMPLES_OF_A_TABLE, SAMPLES_OF_A_FILE = 240, 2, 4
# The other generated kinds, with how many seeds each has and how many of them are used.
KINDS = [
    ({"shape": "wide"}, 14, 10),
    ({"loss": "gamma"}, 10, 4),
    ({"shape": "long"}, 20, 16),
    ({"loss": "scores"}, 50, 28),
]
KINDS += [({"shape": "hurried", "loss": loss}, 6, 6) for loss in ("squared", "brier", "zero_one", "log")]
KINDS += [({"shape": "large", "loss": "squared"}, 24, 24), ({"shape": "large", "loss": "scores"}, 20, 20)]
KINDS += [({"shape": "weak", "loss": "zero_one"}, 10, 10), ({"shape": "classes", "loss": "zero_one"}, 8, 8)]
KINDS += [({"shape": "leaves", "loss": "log"}, 10, 10), ({"shape": "broad", "loss": "squared"}, 3, 3)]
KINDS += [({"shape": "broad", "loss": "log"}, 2, 2), ({"shape": "even", "loss": "zero_one"}, 12, 12)]
KINDS += [({"shape": "local", "loss": "zero_one"}, 50, 50)]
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
    """One sample of a population, diagnosed for several learners with one floor.

    Under "scores", one set of fits, which give probabilities, serves several losses and scores.
    """
    warnings.simplefilter("ignore")
    rng, stem = seeded(population.name, draw), f"{population.name} {draw}"
    n = population.n_rows if population.source == "generated" else population.size(rng)
    X, y = population.samples(n, 1, rng)[0][0]
    several, large = population.loss == "scores", population.shape == "large"
    counts = np.bincount(y, minlength=population.n_classes) if population.n_classes else np.array([n])
    if counts.min() < (FEWEST_OF_A_CLASS if several else population.shape != "classes"):
        return []
    models = models_for(population, X, rng)
    names = score_names(counts, rng) if several else [population.loss]
    if several and large:
        names = ["log", "zero_one", names[0], *map(str, rng.permutation(names[1:])[:2])]
    effort = "quick" if not several and rng.random() < 0.1 else "standard"

    def study_of(loss, with_floor=True):
        options = Options(loss=loss, effort=effort, groups=False, time=False, n_jobs=1, progress=False)
        return Study(next(iter(models.values())), X, y, options, with_floor=with_floor)

    @functools.cache
    def samples():
        own, voters = seeded(stem, "samples"), (7 if population.source == "generated" else 5) if several else 4
        return population.samples(n, voters, own)[:1], population.samples(4 * n, 2 if n < 10_000 else 1, own)

    def truth_of(model, own):
        if large:
            return true_at_scale(population, model, samples(), names, own)
        return (
            true_scores(population, model, n, names, own)
            if several
            else {names[0]: true_parts(population, model, n, own)}
        )

    fitted_by, studies = "brier" if several else names[0], {name: study_of(name) for name in names}
    least = kept(cache, f"least {stem if several else population.name}", least_scores, population, names)
    panel = kept(cache, f"panel {stem}", lambda: panel_of(study_of(fitted_by)))
    floors, lines = {name: study.panel.floor(*panel)[0] for name, study in studies.items()}, []
    for learner, model in models.items():
        try:
            truth = kept(cache, f"truth {stem} {learner}", truth_of, model, seeded(stem, learner))
        except ValueError:  # Some fresh sample held one class only.
            continue
        trial = kept(
            cache, f"fits {stem} {learner}", lambda own: trial_of(study_of(fitted_by, False), own, not several), model
        )
        for name, study in studies.items():
            own = decided(trial) if several and study.design.metric.output == "label" else trial
            record = assess(study.design.with_predictions(**own, floor=floors[name])).record
            lines.append(line_of(population, name.partition("=")[0], learner, n, truth[name] | least[name], record))
    return lines


def models_for(population, X, rng):
    about, own = (*X.shape, population.n_classes, rng), seeded(population.name, "informed")
    if population.shape in ("weak", "even", "leaves", "classes", "broad", "local"):
        return special(population.shape, population.n_classes, rng)
    if population.shape == "large":
        models = at_work(X, population.n_classes, rng)
    elif population.loss == "scores":
        models = scorers(*about)
    else:
        models = (hurried if population.shape == "hurried" else learners)(population.loss, *about)
    if population.source == "generated" and population.loss not in ("poisson", "gamma") and own.random() < 0.5:
        models["informed"] = informed(population, own)
    return models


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


def trial_of(study, model, economise):
    """The held-out and the training predictions, and the model's traits."""
    with study:
        study.add(MODEL, model)
        study.run([MODEL], economise=economise)
    evidence = study.evidence(MODEL)
    return {"held": evidence.held, "trained": evidence.trained, "traits": evidence.traits}


def panel_of(study):
    """The fits of the references that a diagnosis would keep, with the others as failures."""
    panel, trials = study.panel, study.panel.first_round()
    with study:
        panel.race(study.fit(trials))
        fits = study.fit(task for fold in range(panel.subsamples.n_folds) for task in panel.tasks(fold))
    return fits, dict.fromkeys(set(trials) - set(fits), "dropped") | study.engine.failures


def jobs(folder, share):
    """This share of each kind of sample, in such an order that any first part has them all in proportion."""
    real, numbers = tables(folder), itertools.count(N_GENERATED)
    listed = [(Generated(number), 0) for number in range(N_GENERATED)]
    listed += [(Taught(table), 0) for table in real]
    listed += [
        (each, i) for each in real for i in range(SAMPLES_OF_A_TABLE if "/" in each.family else SAMPLES_OF_A_FILE)
    ]
    kinds = [[listed[i] for i in np.random.default_rng(0).permutation(len(listed))[:N_SAMPLES]]]
    for kind, made, used in KINDS:
        kinds.append([(Generated(number, **kind), 0) for number in list(itertools.islice(numbers, made))[:used]])
    binary = {each.family: each.under("scores") for each in real if each.loss in CLASS_LOSSES and each.n_classes == 2}
    kinds.append([((each, Taught(each))[i % 3 == 1], 0) for i, each in enumerate(binary.values())])
    frames = [(Frame(*entry, n), i) for *entry, sizes in FRAMES for i, n in enumerate(sizes)]
    kinds.append([frames[i] for i in np.random.default_rng(0).permutation(len(frames))])
    placed = [((i + 0.5) / len(kind), job) for kind in kinds for i, job in enumerate(kind)]
    return [job for place, job in sorted(placed, key=lambda each: each[0]) if place <= share]


def rounded(data):
    if isinstance(data, dict):
        return {name: rounded(each) for name, each in data.items()}
    if isinstance(data, tuple):
        return [rounded(each) for each in data]
    return float(f"{data:.5g}") if isinstance(data, float) else data


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="a folder of more real tables: CSV files with a column `target`")
    parser.add_argument("--share", type=float, default=SHARE, help="how much of each kind of sample to take")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the fits and the truth")
    parser.add_argument("--store", type=Path, default=STORE)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    if args.cache:
        args.cache.mkdir(exist_ok=True)
    found = Parallel(args.jobs)(delayed(records_of)(*job, args.cache) for job in jobs(args.tables, args.share))
    lines = [json.dumps(line) for each in found for line in each]
    args.store.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    print(f"{len(lines):,} records")
