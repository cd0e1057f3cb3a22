"""Data that ships with ujin. `ujin.config.yamlfile.shipped` reads it."""
