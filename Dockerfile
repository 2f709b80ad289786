# The service of one monitor, with its models inside. docs/audit-and-serve.md says how to use it.
# tests/project/test_light_server.py runs these commands, with a temporary folder for /app.
FROM python:3.11-slim

ENV PATH=/app/env/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    HF_HOME=/app/models \
    TEXTATTACK_DETECT_CACHE=/app/cache

WORKDIR /app/source
# pip reads dependency groups from version 25.1.
RUN python -m venv /app/env && pip install 'pip>=25.1'

# On x86 the usual torch brings gigabytes of CUDA. Give the address of PyTorch's index of CPU builds.
ARG TORCH_INDEX=""
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch

COPY pyproject.toml ./
RUN pip install --group server

COPY README.md setup.cfg setup.py _textattack_detect_hook.py ./
COPY textattack_detect textattack_detect
RUN pip install --no-deps .

WORKDIR /app/served
# A monitor's files may be readable by their owner alone.
COPY --chown=65534:65534 served ./
# Such as "--model-from-file filter.py".
ARG MONITOR_OPTIONS=""
ENV MONITOR_OPTIONS=$MONITOR_OPTIONS
# Loading the monitor downloads every model that it needs, at the commits of its fit.
RUN textattack-detect score guard $MONITOR_OPTIONS < /dev/null \
    && mkdir -p /app/models /app/cache \
    && chmod -R a+rX /app/models /app/cache

ENV HF_HUB_OFFLINE=1 PORT=8000
# This is the base image's user `nobody`.
USER 65534:65534
EXPOSE 8000
HEALTHCHECK --start-period=2m --timeout=10s CMD python -c "import http.client, os, sys; \
service = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); \
service.request('GET', '/health'); sys.exit(service.getresponse().status != 200)"
# Arguments after the image's name go to `serve`, which on this host insists on a token.
ENTRYPOINT ["sh", "-c", "exec textattack-detect serve guard $MONITOR_OPTIONS --host 0.0.0.0 --port $PORT \"$@\"", "serve"]
