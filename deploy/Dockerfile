# From the repository's root: docker build -f deploy/Dockerfile -t nivis .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p nivis-cli

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/nivis /usr/local/bin/nivis
# The user is given as a number, because Kubernetes cannot verify runAsNonRoot from a name.
USER 65532:65532
# This address is not loopback, so the server refuses to start unless NIVIS_STORE names a store.
ENV NIVIS_HTTP=0.0.0.0:8080 NIVIS_LOG_FORMAT=json
# Give other commands that store too. Without it, each container would issue the same IDs from a new file.
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/nivis"]
CMD ["serve"]
