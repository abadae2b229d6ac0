# The same image as `make image`, built from source by a container engine:
#     docker build -f deploy/Dockerfile -t sandtape .
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /src
COPY . .
RUN apt-get update && apt-get install -y --no-install-recommends make \
    && scripts/packages.sh install build \
    && make -j"$(nproc)" install PREFIX=/usr/local DESTDIR=/files \
    && deploy/libraries.sh build/sandtape >/libraries

FROM $BASE
ARG PACKAGES=python3
COPY --from=build /libraries /src/deploy/prepare.sh /tmp/
RUN apt-get update \
    && xargs -a /tmp/libraries apt-get install -y --no-install-recommends ca-certificates $PACKAGES \
    && /tmp/prepare.sh \
    && rm -rf /tmp/* /var/lib/apt/lists/*
COPY --from=build /files/ /
USER 7411:7411
ENV LANG=C.UTF-8 SANDTAPE_HOME=/var/lib/sandtape/store
ENTRYPOINT ["sandtape"]
CMD ["serve"]
