# From the repository's root:    docker build --file deploy/Dockerfile --tag tbdask .

# Any image with Python 3.14, its venv module, and bash.
ARG BASE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE} AS build
ARG EXTRAS=s3
COPY . /source
RUN python3 -m venv /opt/tbdask \
    && /opt/tbdask/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"

FROM ${BASE} AS uncompiled
COPY --from=build /opt/tbdask /opt/tbdask
COPY deploy/entrypoint.sh /opt/tbdask/bin/
# Only /tmp is written to, so the root file system can be read-only and any user id will do.
ENV PATH=/opt/tbdask/bin:${PATH} HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels PYTHONUNBUFFERED=1
WORKDIR /tmp

# The demo calls every kernel of the default job. No new worker then has to compile them.
FROM uncompiled AS compiled
RUN mkdir /opt/tbdask/kernels && entrypoint.sh tbdask demo --scans 12 --workers 1 && chmod -R a+rX /tmp/kernels

FROM uncompiled
COPY --from=compiled /tmp/kernels /opt/tbdask/kernels
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["entrypoint.sh"]
CMD ["tbdask", "--help"]
