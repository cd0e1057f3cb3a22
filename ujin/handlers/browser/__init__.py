"""Chromium: a pool of warm browsers, driven by Playwright or by Selenium."""
