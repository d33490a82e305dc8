# One image for every service, so that the flow and the Dask workers have the same packages.
FROM python:3.11-slim

WORKDIR /opt/sre
COPY pyproject.toml constraints.txt README.md ./
COPY sre_core sre_core
COPY tasks tasks
COPY flows flows
RUN pip install --no-cache-dir --constraint constraints.txt .

# Your simulator's dependencies: Debian packages in packages.txt, Python ones in requirements.txt.
COPY deployments deployments
RUN apt-get update \
    && sed '/^#/d' deployments/packages.txt | xargs apt-get install --yes --no-install-recommends \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir --constraint constraints.txt --requirement deployments/requirements.txt

# The services run as whoever owns the studies folder, who may have no home in this image.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /tmp
