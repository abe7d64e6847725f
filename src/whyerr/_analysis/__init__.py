"""One module for each question: plan the fits, run them, reduce the predictions."""
