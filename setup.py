"""Maps the four Scrapy folders into the ujin package. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

# Installed at the top level, these names would be shadowed by a user's own pipelines.py.
FOLDERS = ["spiders", "middlewares", "pipelines", "profiles"]

setup(
    packages=find_packages(include=["ujin", "ujin.*"]) + [f"ujin.{name}" for name in FOLDERS],
    package_dir={"ujin": "ujin"} | {f"ujin.{name}": name for name in FOLDERS},
    package_data={
        "ujin": ["py.typed"],
        "ujin.profiles": ["*.yaml"],
        "ujin.web.ui": ["static/*", "templates/*"],
    },
)
