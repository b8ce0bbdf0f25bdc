# The workers' image for every runner, and the launcher of the Dataflow Flex Template. From the top of the checkout:
#
#   python deploy/build_image.py shardwright                    # with the versions of the environment that runs this
#   docker build --file deploy/Dockerfile --tag shardwright .   # with the versions in uv.lock
#
# PYTHON and BEAM must be the versions that submit the jobs.
ARG PYTHON=3.11
ARG BEAM=2.77.0

FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:20230622_RC00 AS launcher

FROM python:${PYTHON}-slim AS package
RUN pip install --no-cache-dir "uv>=0.9"
WORKDIR /source
COPY . .
# The submitter's libraries, as in "av==18.1.1 numpy==2.4.6". Without them, every library has its locked version.
ARG PINS=""
RUN uv build --quiet --wheel --out-dir /package \
    && if [ -n "$PINS" ]; then \
        for pin in $PINS; do echo "$pin"; done; \
    else \
        uv export --frozen --no-emit-project --no-hashes --all-extras --no-extra tensorflow; \
    fi > /package/versions.txt

# Its entry point, which starts a worker or with --worker_pool a pool of them, stays as it is.
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM
COPY --from=package /package/versions.txt /package/*.whl /opt/shardwright/
# Embree has no wheel for Linux on ARM, so such an image reads no meshes.
RUN extras=array-record,aws,dask,gcp,hdf5,heic,pointclouds,ros \
    && if [ "$(uname -m)" = x86_64 ]; then extras="$extras,meshes"; fi \
    && pip install --no-cache-dir --constraint /opt/shardwright/versions.txt "apache-beam==${BEAM}" \
        "$(echo /opt/shardwright/*.whl)[$extras]" \
    && shardwright --version

COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY deploy/dataflow/launcher.py /opt/shardwright/
# The name that this image is pushed under, so that the template can give it to its workers.
ARG IMAGE=""
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/shardwright/launcher.py SHARDWRIGHT_IMAGE=${IMAGE}
