# Build it from the top of the repository, after `make package`:
#   docker build -f deploy/Dockerfile -t postroad dist
ARG BASE=debian:12-slim
FROM ${BASE}

RUN groupadd --gid 7801 postroad \
    && useradd --uid 7801 --gid 7801 --no-create-home --shell /usr/sbin/nologin postroad \
    && install -d -o postroad -g postroad -m 0700 /var/lib/postroad /invite
COPY postroad /usr/local/bin/postroad

USER 7801:7801
ENV POSTROAD_DATA=/var/lib/postroad POSTROAD_LISTEN=0.0.0.0:7801
VOLUME /var/lib/postroad
EXPOSE 7801/udp
HEALTHCHECK --interval=5s --start-period=30s CMD ["postroad", "health"]
ENTRYPOINT ["postroad"]
CMD ["serve"]
