"""Draw the README's picture from the demo's saved result."""

import sys
from pathlib import Path

from matplotlib import pyplot

import whyerr

found = whyerr.load(sys.argv[1])
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.4), layout="constrained")
found.plot(left, view="split")
found.plot(right, view="pattern")
figure.savefig(Path(__file__).with_name("diagnosis.png"), dpi=110)
