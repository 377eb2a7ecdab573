ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
ARG PROFILE=release
RUN cargo build --profile "$PROFILE" --locked --bin hookshelf && cp target/*/hookshelf /usr/local/bin/

FROM ${RUN_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/hookshelf /usr/local/bin/
# A new named volume takes this folder's owner and mode.
RUN install -d -o 10001 -g 10001 -m 0700 /data
USER 10001:10001
ENV HOOKSHELF_HOST=0.0.0.0 HOOKSHELF_DB_PATH=/data/hookshelf.sqlite
VOLUME /data
EXPOSE 3000
ENTRYPOINT ["hookshelf"]
