FROM python:3.14-slim AS build
# pytrec-eval-terrier has no wheel for arm64, where it is compiled from C and C++.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
RUN pip install --no-cache-dir --constraint constraints.txt uv && uv venv /opt/plait
# The dependencies come first, so that a change to the code does not install them again.
# A constraint installs nothing, so the CPU build of torch brings none of the CUDA packages listed there.
RUN uv pip install --python /opt/plait --no-cache --compile-bytecode --torch-backend cpu \
    --constraint constraints.txt -r pyproject.toml
COPY plait plait
RUN uv pip install --python /opt/plait --no-cache --compile-bytecode --no-deps .

FROM python:3.14-slim
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 plait
COPY --from=build /opt/plait /opt/plait
ENV PATH=/opt/plait/bin:$PATH
USER 1000
# Models, embedded indexes and experiment logs are kept here; mount a volume on it.
WORKDIR /home/plait
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["plait"]
CMD ["serve", "--host", "0.0.0.0"]
