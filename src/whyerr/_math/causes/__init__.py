"""From held-out predictions to causes: missed patterns, weak slices, miscalibration and wrong labels."""
