FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
# Linked statically, so that the image needs nothing else, and the agent runs in any other.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    for program in appwrapper-operator appwrapper-agent; do \
      cargo rustc --locked --release --package appwrapper --bin $program -- -C target-feature=+crt-static \
      && cp target/release/$program / || exit; \
    done

# The operator writes no file and looks up no user: any UID and a read-only root will do.
FROM scratch
COPY --from=build /appwrapper-operator /appwrapper-agent /
# Receivers of notifications are known by these CAs.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /licenses/LICENSE
USER 65532:65532
ENTRYPOINT ["/appwrapper-operator"]
