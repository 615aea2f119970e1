# Build it from the top of the repository, after `make package`:
#   docker build -f deploy/Dockerfile -t postroad dist
# It serves a volume that `init` or `serve --join` has filled, and refuses an empty one.
ARG BASE=debian:12-slim
FROM ${BASE}

# For a collector, and for SRMP receipts, over HTTPS.
RUN [ -s /etc/ssl/certs/ca-certificates.crt ] \
    || { apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*; }
RUN groupadd --gid 7801 postroad \
    && useradd --uid 7801 --gid 7801 --no-create-home --shell /usr/sbin/nologin postroad \
    && install -d -o postroad -g postroad -m 0700 /var/lib/postroad /invite
COPY postroad /usr/local/bin/postroad

USER 7801:7801
ENV POSTROAD_DATA=/var/lib/postroad POSTROAD_LISTEN=0.0.0.0:7801
VOLUME /var/lib/postroad
EXPOSE 7801/udp
# A start reads the index of every stored message. The first success ends the start period.
HEALTHCHECK --interval=5s --start-period=1h CMD ["postroad", "health"]
ENTRYPOINT ["postroad"]
CMD ["serve", "--no-init"]
