"""Resampling designs: which rows each fit trains on and is tested on."""
