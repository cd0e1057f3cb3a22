"""The job model, and the files that describe jobs."""
