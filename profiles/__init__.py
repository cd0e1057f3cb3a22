"""Data that ships with ujin. Read it with importlib.resources: an egg stays zipped."""
