# From the repository's root: docker build -f deploy/Dockerfile -t nivis .
# scripts/release builds the same image without Docker or a registry, by standing in for the first stage.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN binary=$(scripts/release-binary) && scripts/image-files "$binary" /image && mkdir /data

FROM scratch
COPY --from=build /image /
# A volume that is mounted here belongs to the user, and can hold a SQLite store.
COPY --from=build --chown=65532:65532 /data /var/lib/nivis
# The user is given as a number, because Kubernetes cannot verify runAsNonRoot from a name.
USER 65532:65532
# This address is not loopback, so the server refuses to start unless it is told which store to use.
ENV NIVIS_HTTP=0.0.0.0:8080 NIVIS_LOG_FORMAT=json PATH=/usr/local/bin
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/nivis"]
CMD ["serve"]
