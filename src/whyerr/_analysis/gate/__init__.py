"""The checks that every table passes before an analysis: what would change the answer is mended, or refused."""
