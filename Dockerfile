# docker build --target ujin -t ujin .    The other targets are ujin-browser and ujin-full.

FROM python:3.11-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source \
    && cp /source/constraints.txt /wheel

FROM mambaorg/micromamba:2 AS obscura
USER root
COPY obscura/pin.txt /tmp/pin.txt
RUN micromamba create --yes --prefix /opt/obscura --channel conda-forge --file /tmp/pin.txt


FROM python:3.11-slim-bookworm AS ujin
# Chromium and commands leave orphans, which only an init reaps.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home ujin \
    && install --directory --owner ujin /data
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/constraints.txt \
    "$(ls /wheel/*.whl)[scrape,mcp,scrapyd,sentry]"
COPY docker/scrapyd.conf /etc/scrapyd/scrapyd.conf
# For its [settings], since scrapyd lists a project's spiders by Scrapy's own config.
COPY docker/scrapyd.conf /etc/scrapy.cfg
COPY docker/health.py /usr/local/share/ujin/health.py
ENV UJIN_DATA_DIR=/data \
    UJIN_JOBS_DB=/data/ujin-jobs.db \
    HEALTH_URL=http://127.0.0.1:8901/health \
    PYTHONUNBUFFERED=1
USER ujin
WORKDIR /data
EXPOSE 6800 8900 8901 8902
HEALTHCHECK --start-period=30s --timeout=10s CMD ["python", "/usr/local/share/ujin/health.py"]
ENTRYPOINT ["tini", "--"]
CMD ["ujin", "scrape-serve", "--host", "0.0.0.0"]


FROM ujin AS ujin-browser
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends chromium chromium-driver fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/constraints.txt "$(ls /wheel/*.whl)[browser]"
# Its sandbox needs user namespaces, which Docker's default seccomp profile refuses.
ENV UJIN_CHROME_NO_SANDBOX=1
USER ujin


FROM ujin-browser AS ujin-full
COPY --from=obscura /opt/obscura /opt/obscura
ENV OBSCURA_BIN=/opt/obscura/bin/obscura
