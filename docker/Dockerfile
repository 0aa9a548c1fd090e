# From the repository's root: docker build -f docker/Dockerfile -t riskcheck .
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# torch's CPU build is gigabytes smaller than its default one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch

# With the PostgreSQL driver, the same image is also the MLflow server, at the client's own version.
COPY pyproject.toml README.md /opt/riskcheck/
COPY riskcheck /opt/riskcheck/riskcheck
RUN pip install --no-cache-dir "/opt/riskcheck[lightgbm,onnx]" psycopg2-binary

RUN useradd --uid 10001 --user-group --create-home riskcheck \
    && install -d -o riskcheck -g riskcheck /results /artifacts /cache
USER 10001:10001
WORKDIR /results
ENV NUMBA_CACHE_DIR=/cache \
    MLFLOW_DISABLE_TELEMETRY=true

ENTRYPOINT ["riskcheck"]
CMD ["--help"]
