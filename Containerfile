# Build after `make krew`. Nothing runs in the build, so one machine makes the image for any processor.
ARG BASE=debian:13-slim
FROM ${BASE}
ARG TARGETARCH
ADD dist/kubectl-olm-linux-${TARGETARCH}.tar.gz /opt/kubectl-olm/
# With a read-only root file system, mount a volume at /tmp.
ENV PATH=/opt/kubectl-olm:$PATH HOME=/tmp
USER 65532:65532
ENTRYPOINT ["kubectl-olm"]
