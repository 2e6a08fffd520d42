# From the top of the repository:
#   docker build -f deploy/Dockerfile -t heddle .
#   docker build -f deploy/Dockerfile --target nats -t heddle-nats .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/bin/ ./cmd/... github.com/nats-io/nats-server/v2 \
 && mkdir /out/data

# The nats-server that Heddle is tested with, and the shipped configs.
FROM scratch AS nats
COPY --from=build /out/bin/nats-server /bin/
COPY --from=build --chown=65532:65532 /out/data /data
COPY deploy/nats/*.conf /etc/nats/
USER 65532:65532
EXPOSE 4222 6222
ENTRYPOINT ["/bin/nats-server"]
CMD ["-c", "/etc/nats/cluster.conf"]

FROM scratch AS worker
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/worker /out/bin/heddle /bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
EXPOSE 8480
ENTRYPOINT ["/bin/worker"]
