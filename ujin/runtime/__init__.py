"""The running process: its subprocesses, its plugins, and the private parts of Scrapy."""
