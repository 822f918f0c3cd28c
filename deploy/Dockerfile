# From the repository's root: docker build -f deploy/Dockerfile -t dagyard .
FROM python:3.12-slim-bookworm

# Tasks see these too. The compilers are for packages that have no wheel.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl g++ \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/source
# hadolint ignore=DL3013
RUN python -m venv /opt/dagyard \
    && /opt/dagyard/bin/pip install --no-cache-dir --require-hashes -r /tmp/source/requirements/server.txt \
    && /opt/dagyard/bin/pip install --no-cache-dir --no-deps /tmp/source \
    && rm -rf /tmp/source \
    && useradd --system --uid 950 --home-dir /var/lib/dagyard dagyard \
    && install -d -o dagyard -m 700 /var/lib/dagyard /var/cache/dagyard /srv/dagyard

ENV PATH=/opt/dagyard/bin:$PATH \
    DAGYARD_DATA=/var/lib/dagyard/data \
    DAGYARD_CACHE=/var/cache/dagyard \
    DAGYARD_SHARED=/srv/dagyard \
    DAGYARD_LOG_FORMAT=json
USER 950

# The sandbox's tools and its Python, so that a worker starts with no download.
RUN python -m dagyard.embedded.toolchain 3.12

ENTRYPOINT ["dagyard"]
CMD ["--help"]
