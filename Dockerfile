# docker build --tag ontal .
# docker build --tag ontal:cuda --build-arg COMPUTE=cuda .
ARG COMPUTE=cpu

FROM python:3.11-slim-bookworm AS cpu
ENV TORCH_INDEX=https://download.pytorch.org/whl/cpu

# PyPI's torch brings the CUDA libraries. The container runtime mounts the driver's, and NVDEC's
# only if `video` is asked for.
FROM python:3.11-slim-bookworm AS cuda
ENV TORCH_INDEX=https://pypi.org/simple \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

# scripts/check_install.sh runs this stage's COPY and RUN lines without Docker. Keep each on one line.
# hadolint ignore=DL3006
FROM ${COMPUTE} AS build
ENV VENV=/opt/ontal
WORKDIR /src
RUN python -m venv "$VENV"
COPY constraints.txt ./
RUN "$VENV/bin/pip" install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
COPY pyproject.toml README.md ./
COPY clients/python/ontal_client clients/python/ontal_client
COPY models models
COPY service service
RUN "$VENV/bin/pip" install --no-cache-dir --constraint constraints.txt .

# hadolint ignore=DL3006
FROM ${COMPUTE}
# Debian drops a package's old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/ontal ontal
COPY --from=build /opt/ontal /opt/ontal
# On this address the server refuses to start without a token.
ENV PATH=/opt/ontal/bin:$PATH \
    ONTAL_HOME=/var/lib/ontal \
    HF_HOME=/var/lib/ontal/huggingface \
    ONTAL_HOST=0.0.0.0 \
    ONTAL_HTTP_PORT=8751 \
    ONTAL_LOG_FORMAT=json
USER 10001:10001
WORKDIR /var/lib/ontal
VOLUME /var/lib/ontal
EXPOSE 50051 8751
# The second attempt is for a server with TLS, whose certificate does not name this address.
HEALTHCHECK --interval=10s --timeout=10s --start-period=2m \
    CMD ["sh", "-c", "for scheme in http https; do curl --fail --silent --insecure --noproxy '*' --max-time 4 $scheme://127.0.0.1:$ONTAL_HTTP_PORT/livez && exit 0; done; exit 1"]
# As process 1, ontal would not get a stop signal that comes while it starts.
ENTRYPOINT ["tini", "--", "ontal"]
CMD ["serve"]
