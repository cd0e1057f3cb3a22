"""Comparisons on loopback. Each prints ratios from one run; `make bench` runs them."""
