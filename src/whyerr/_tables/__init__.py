"""Readers for tables as people save them."""
