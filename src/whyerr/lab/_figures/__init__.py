"""The lab's figures. Each is a function of a matplotlib figure and a seed, which draws and returns its numbers."""
