"""Downloader middlewares. ujin's spiders and the add-on enable them."""
