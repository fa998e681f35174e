# From the root of the checkout:
#   docker build -f docker/Dockerfile --target cpu -t sluice:cpu .
#   docker build -f docker/Dockerfile --target gpu -t sluice:gpu .
#   docker build -f docker/Dockerfile --target server -t sluice:server .

# Any Debian image whose python3 is 3.11, with the venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm


FROM ${BASE_IMAGE} AS source
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir uv
ENV PATH=/tools/bin:$PATH UV_NO_CACHE=1 UV_NATIVE_TLS=1
COPY . /source
WORKDIR /source
RUN uv build --wheel --out-dir /wheel \
 && uv pip compile --quiet --extra all -c constraints.txt -o /cpu.txt setup.py \
 && grep '^tensorflow==' constraints.txt | sed 's/==/[and-cuda]==/' >/cuda.txt


# What every image has.
FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
 && apt-get install -y --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp sluice \
 && install -d -o 10001 -g 0 -m 775 /runs \
 && install -d /work
ENV PATH=/opt/sluice/bin:$PATH VIRTUAL_ENV=/opt/sluice PYTHONUNBUFFERED=1
WORKDIR /work
VOLUME /runs
EXPOSE 8008
# A restore takes as long as the journal is large. The first success ends the start period.
HEALTHCHECK --interval=10s --timeout=10s --start-period=1h --retries=6 CMD ["sluice", "health"]
# The kernel drops a signal to process 1 until that has a handler, and leaves it the orphans.
ENTRYPOINT ["tini", "--", "sluice"]
CMD ["--help"]


# The server image's packages are put together here, so that it gets no installer and no download.
FROM ${BASE_IMAGE} AS server-packages
COPY --from=source /tools/bin/uv /usr/local/bin/uv
COPY --from=source /source/constraints.txt /source/docker/server/ /recipe/
ENV VIRTUAL_ENV=/opt/sluice UV_NO_CACHE=1 UV_NATIVE_TLS=1 UV_CONSTRAINT=/recipe/constraints.txt
RUN python3 -m venv --without-pip /opt/sluice \
 && uv pip install --compile-bytecode -r /recipe/requirements.txt \
 && uv pip install --no-deps --target /whole dm-reverb tensorflow \
 && /opt/sluice/bin/python /recipe/copy_libraries.py /whole \
 && rm -r /whole
COPY --from=source /wheel /wheel
RUN uv pip install --compile-bytecode --no-deps /wheel/*.whl \
 && cd /opt/sluice/lib/python3.11/site-packages \
 && rm -r actors learner


# A replay service alone. SLUICE_IMAGE makes Sluice refuse the work that this image cannot do.
FROM runtime AS server
COPY --from=server-packages /opt/sluice /opt/sluice
ENV SLUICE_IMAGE=server
USER 10001:10001


# Only the list of requirements comes from the source, so a change of code keeps the large layers.
FROM runtime AS dependencies
RUN python3 -m venv /opt/sluice
COPY --from=source /tools/bin/uv /usr/local/bin/uv
COPY --from=source /cpu.txt /cuda.txt /opt/sluice/
ENV UV_NO_CACHE=1 UV_NATIVE_TLS=1 UV_COMPILE_BYTECODE=1
RUN uv pip install -r /opt/sluice/cpu.txt


# TensorFlow's own extra pins the CUDA libraries that it was built with. The host gives the driver.
FROM dependencies AS gpu
RUN uv pip install -c /opt/sluice/cpu.txt -r /opt/sluice/cuda.txt
# NVIDIA's container toolkit puts the driver where the loader looks. GKE only mounts it here.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
COPY --from=source /wheel /source/docker/join_run.py /opt/sluice/
RUN uv pip install --no-deps /opt/sluice/*.whl
USER 10001:10001


FROM dependencies AS cpu
COPY --from=source /wheel /source/docker/join_run.py /opt/sluice/
RUN uv pip install --no-deps /opt/sluice/*.whl
USER 10001:10001
