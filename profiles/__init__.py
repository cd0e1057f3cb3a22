"""Data that ships with ujin. `ujin.yamlfile.shipped` reads it."""
