"""The causes of a diagnosis: found from its held-out predictions, with no more fits."""

from dataclasses import replace

from whyerr._analysis.causes.held_out import HeldOut, nameable_columns
from whyerr._analysis.causes.patterns import missed_patterns
from whyerr._analysis.diagnose import cause_words
from whyerr._analysis.diagnose.calibration import miscalibration
from whyerr._analysis.diagnose.row_table import row_columns
from whyerr._analysis.diagnose.slices import weak_slices
from whyerr._analysis.study.caveats import dominant_rows
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._engine import one_thread
from whyerr._math.inference.assessment import Assessment
from whyerr._results.diagnosis import Diagnosis, Outlier


@one_thread()
def with_causes(found: Diagnosis, study: Study, trial: Trial, held: HeldOut, assessment: Assessment) -> Diagnosis:
    found = replace(found, _row_columns=row_columns(study, held, found))
    if assessment.flawless:
        return found
    removed, reliability = miscalibration(study, held, found.error)
    found = replace(
        found,
        patterns=missed_patterns(study, held),
        left_out=missed_patterns(study, held, left_out=True),
        slices=weak_slices(study, trial, held, assessment),
        miscalibration=removed,
        reliability=reliability,
        outliers=tuple(Outlier(row, share) for row, share in dominant_rows(study, assessment).items()),
        stand_in=None if study.measure.per_row and held.loss is study.loss else held.loss.name,
    )
    if not nameable_columns(study).any():
        return replace(found, causes=(cause_words.NO_COLUMNS,))
    if not held.searchable:
        return replace(found, causes=(cause_words.TOO_FEW_ROWS,))
    return replace(found, causes=cause_words.causes(found))
