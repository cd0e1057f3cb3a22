"""Process-level services: subprocesses, plugins, error reporting and Scrapy's private APIs."""
