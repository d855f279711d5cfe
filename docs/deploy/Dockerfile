# Build it from the root of a checkout: docker build -f docs/deploy/Dockerfile -t onceward .
# This file has not been run under Docker.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /root/image/onceward ./cmd/onceward && mkdir -m 1777 /root/image/data /root/image/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /root/image/ /
USER 65532:65532
# Mount a named volume here. Otherwise each new container starts a new, empty store, which grants
# every key again. Once the store exists, set ONCEWARD_CLUSTER to its id, so that a container
# without the volume refuses to start.
VOLUME /data
EXPOSE 7400 7401
ENTRYPOINT ["/onceward"]
# This command listens beyond loopback, so it also needs certificates and an access file, as in
# compose.yaml, or else --insecure.
CMD ["serve", "--data", "/data/store", "--listen", ":7400"]
