# From the repository's root: docker build -f deploy/Dockerfile -t shapewatch .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --profile dist --path . --root /out

# It has a shell because probes of stdio MCP servers need /bin/sh.
FROM debian:bookworm-slim
# Keeps the allocator from holding freed memory for each thread, beyond max_memory.
ENV MALLOC_ARENA_MAX=1
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/shapewatch /usr/local/bin/
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/shapewatch
WORKDIR /etc/shapewatch
USER 65532:65532
VOLUME /var/lib/shapewatch
EXPOSE 7433
ENTRYPOINT ["shapewatch"]
CMD ["serve", "--listen", "0.0.0.0:7433", "--data", "/var/lib/shapewatch"]
