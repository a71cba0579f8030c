ARG BUILDER=docker.io/library/rust:1.100-bookworm

FROM ${BUILDER} AS build
WORKDIR /build
COPY . .
# Naming the target keeps the static linking away from procedural macros, which can't have it.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" --bin taint-evictor \
    && cp "target/$target/release/taint-evictor" /taint-evictor

FROM scratch
LABEL org.opencontainers.image.title="taint-evictor" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /taint-evictor /taint-evictor
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/taint-evictor"]
CMD ["--help"]
