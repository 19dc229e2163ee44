# The build context is an installed tree: `./dev install DIR`, or the unpacked tarball.
#   docker build -f deploy/Dockerfile --target cpu -t opserve:cpu DIR

# Any base with glibc 2.28 or later. The second also needs cuDNN 9 and cuBLASLt for CUDA 13.
ARG BASE=debian:bookworm-slim
ARG CUDA_BASE=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04

# A stage of its own, since a file that a later layer removes still takes its space.
FROM ${BASE} AS cpu-files
COPY . /opt/opserve
RUN cd /opt/opserve && rm -rf include lib/cmake lib/libopserve_client.so lib/libopserve_cuda.so

FROM ${BASE} AS cpu
COPY --from=cpu-files /opt/opserve /opt/opserve
ENV PATH=/opt/opserve/bin:$PATH OPSERVE_ADDRESS=0.0.0.0
USER 65532:65532
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --start-period=10m CMD ["opserve", "health", "--server", "127.0.0.1:8001"]
ENTRYPOINT ["opserved"]

# After cpu, since Docker's legacy builder builds every stage before its target.
FROM ${CUDA_BASE} AS cuda
COPY bin /opt/opserve/bin
COPY lib /opt/opserve/lib
COPY share /opt/opserve/share
RUN test -e /opt/opserve/lib/libopserve_cuda.so || { echo "The tree was built without CUDA"; exit 1; }
ENV PATH=/opt/opserve/bin:$PATH OPSERVE_ADDRESS=0.0.0.0
USER 65532:65532
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --start-period=10m CMD ["opserve", "health", "--server", "127.0.0.1:8001"]
ENTRYPOINT ["opserved"]

# The default target.
FROM cpu
