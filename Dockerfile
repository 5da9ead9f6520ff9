# The builder needs cargo and a C compiler, and its libc must link statically (musl does) unless
# the runtime image has the same one. The runtime image supplies the CA certificates.
# Both defaults exist for amd64 and arm64; choose with --platform.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-alpine
ARG RUNTIME_IMAGE=gcr.io/distroless/static-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
# ring compiles C, and not every Alpine-based Rust image has the headers.
RUN if command -v apk >/dev/null && ! apk info -e musl-dev; then apk add --no-cache musl-dev; fi
WORKDIR /src
COPY . .
# Copied out, so that /target may be a volume that is kept between builds.
RUN cargo build --locked --release --package node-recovery --target-dir /target \
    && cp /target/release/node-recovery /target/release/node-recovery-agent /

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="node-recovery" \
      org.opencontainers.image.description="Brings StatefulSet pods and their volumes back after a node dies" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/licenses/node-recovery/LICENSE
COPY --from=build /node-recovery /node-recovery-agent /usr/local/bin/
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/node-recovery"]
CMD ["run"]
