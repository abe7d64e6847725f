"""The split of an error, from refits that were made elsewhere or in the lab."""
