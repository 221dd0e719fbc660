# From the repository's root: docker build -f deploy/Dockerfile -t stream-linreg .

FROM python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY stream_linreg /source/stream_linreg
RUN python -m venv /opt/stream-linreg && /opt/stream-linreg/bin/pip install --no-cache-dir /source

FROM python:3.12-slim AS base
COPY --from=build /opt/stream-linreg /opt/stream-linreg
COPY deploy/entrypoint.sh deploy/compile_kernels.py /opt/stream-linreg/
ENV PATH=/opt/stream-linreg/bin:$PATH BUILT_KERNELS=/opt/stream-linreg/kernels
RUN NUMBA_CACHE_DIR=$BUILT_KERNELS sh /opt/stream-linreg/entrypoint.sh python /opt/stream-linreg/compile_kernels.py \
    && chmod -R a+rX $BUILT_KERNELS \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin stream-linreg \
    && install -d -o 10001 -g 10001 /var/lib/stream-linreg
ENV NUMBA_CACHE_DIR=/tmp/kernels
WORKDIR /var/lib/stream-linreg

# Compose's source of made-up events.
FROM base AS generator
# Not pinned, since Debian drops a version when it replaces it.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends kcat && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["sh", "/opt/stream-linreg/entrypoint.sh", "sh", "-c"]

FROM base AS learner
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["sh", "/opt/stream-linreg/entrypoint.sh", "stream-linreg"]
CMD ["--help"]
