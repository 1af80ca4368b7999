# From the root of the repository: docker build -f deploy/Dockerfile -t berth .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path server --root /built --target-dir target

# Berth carries its own list of certificate authorities, and needs only the C library.
FROM debian:bookworm-slim
RUN groupadd --gid 10001 berth \
    && useradd --uid 10001 --gid berth --home-dir /var/lib/berth --shell /usr/sbin/nologin berth \
    && install -d -o berth -g berth -m 0700 /var/lib/berth
COPY --from=build /built/bin/berth /usr/local/bin/berth
COPY configs/production.toml configs/cluster.toml /etc/berth/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The admin port stays on the container's loopback, unless BERTH_ADMIN says otherwise.
ENV BERTH_DATA=/var/lib/berth BERTH_LISTEN=0.0.0.0:8080
VOLUME /var/lib/berth
EXPOSE 8080
ENTRYPOINT ["berth"]
CMD ["serve"]
