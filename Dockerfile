# CPU:  docker build -t oodgate .
# GPU:  docker build -t oodgate:gpu --build-arg TORCH_BUILD=cu130 .

# Any glibc image with Python 3.11 or later and its venv module. CUDA comes in torch's wheels.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/venv/bin:$PATH \
    OODGATE_CACHE_DIR=/var/cache/oodgate \
    HF_HOME=/var/cache/oodgate/huggingface

FROM base AS build
ARG TORCH_BUILD=cpu
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/${TORCH_BUILD}
# For mirrors. None of them reaches the final image.
ARG PIP_INDEX_URL
ARG HF_ENDPOINT=https://huggingface.co
ARG HF_HUB_DISABLE_XET
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

# Dependencies before the source, so that a change of code keeps this layer.
# torch goes first and from its own index, because the usual build brings gigabytes of CUDA.
# It is then pinned, so that a conflict fails the build and cannot bring in the usual one.
COPY pyproject.toml .
RUN python3 -m venv /opt/venv \
    && python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*p["dependencies"], *p["optional-dependencies"]["heic"], sep="\n")' > all.txt \
    && grep '^torch' all.txt > torch.txt \
    && pip install --no-deps --index-url "$TORCH_INDEX_URL" -r torch.txt \
    && pip freeze > pinned.txt \
    && pip install -r all.txt -c pinned.txt

COPY . .
# Loading the example gate downloads and converts its backbone. The cache is open to every user
# because a volume inherits its modes, and `fit` runs as whoever owns the host's files.
RUN pip install --no-deps . \
    && python -c 'import oodgate; oodgate.Gate.load(device="cpu")' \
    && chmod -R a+rwX "$OODGATE_CACHE_DIR"

FROM base
COPY --from=build /opt/venv /opt/venv
COPY --from=build /var/cache/ /var/cache/
# torch wants a user name and a home, and the user id has no entry in /etc/passwd.
ENV OODGATE_HOST=0.0.0.0 USER=oodgate HOME=/tmp
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["python", "-I", "-S", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ.get('OODGATE_PORT') or 8000); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["oodgate"]
CMD ["serve"]
