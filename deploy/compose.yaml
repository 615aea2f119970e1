# A head office on three replicas, a router and two shops. Each shop has a network of its own, with
# only the router.
#
#   make package
#   docker compose -f deploy/compose.yaml run --rm hq init --name hq    # once: founds the cluster
#   docker compose -f deploy/compose.yaml up -d

x-computer: &computer
  image: ${POSTROAD_IMAGE:-postroad}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Writes one invite, once, as the admin of the head office. The first word of its command is the
# computer whose address the invite must hold, so the head office has to reach that first.
x-invite: &invite
  image: ${POSTROAD_IMAGE:-postroad}
  network_mode: none
  healthcheck: { disable: true }
  entrypoint:
    - sh
    - -ec
    - |
      [ -e /invite/invite ] && exit
      timeout 60 sh -c "until postroad ping $$0; do sleep 1; done"
      postroad "$$@" --out /invite/invite

services:
  hq:
    <<: *computer
    build:
      context: ../dist
      dockerfile: ../deploy/Dockerfile
      args: { BASE: "${POSTROAD_BASE:-debian:12-slim}" }
    command: serve --name hq --advertise hq:7801
    networks: [office]
    volumes: ["hq:/var/lib/postroad"]

  hq-2:
    <<: *computer
    command: serve --join /invite/invite --advertise hq-2:7801
    networks: [office]
    volumes: ["hq-2:/var/lib/postroad", "hq-2-invite:/invite:ro"]
    depends_on: { invite-hq-2: { condition: service_completed_successfully } }

  hq-3:
    <<: *computer
    command: serve --join /invite/invite --advertise hq-3:7801
    networks: [office]
    volumes: ["hq-3:/var/lib/postroad", "hq-3-invite:/invite:ro"]
    depends_on: { invite-hq-3: { condition: service_completed_successfully } }

  router:
    <<: *computer
    command: serve --join /invite/invite --advertise router:7801
    networks: [office, shop1, shop2]
    volumes: ["router:/var/lib/postroad", "router-invite:/invite:ro"]
    depends_on: { invite-router: { condition: service_completed_successfully } }

  shop1:
    <<: *computer
    command: serve --join /invite/invite --via router
    networks: [shop1]
    volumes: ["shop1:/var/lib/postroad", "shop1-invite:/invite:ro"]
    depends_on: { invite-shop1: { condition: service_completed_successfully } }

  shop2:
    <<: *computer
    command: serve --join /invite/invite --via router
    networks: [shop2]
    volumes: ["shop2:/var/lib/postroad", "shop2-invite:/invite:ro"]
    depends_on: { invite-shop2: { condition: service_completed_successfully } }

  # These two must not wait until hq is healthy: at a later start it is not, until another replica runs.
  invite-hq-2:
    <<: *invite
    command: hq replica invite hq-2
    volumes: ["hq:/var/lib/postroad", "hq-2-invite:/invite"]
    depends_on: { hq: { condition: service_started } }

  invite-hq-3:
    <<: *invite
    command: hq replica invite hq-3
    volumes: ["hq:/var/lib/postroad", "hq-3-invite:/invite"]
    depends_on: { hq: { condition: service_started } }

  invite-router:
    <<: *invite
    command: hq invite router --router
    volumes: ["hq:/var/lib/postroad", "router-invite:/invite"]
    depends_on: { hq-2: { condition: service_healthy }, hq-3: { condition: service_healthy } }

  invite-shop1:
    <<: *invite
    command: router invite shop1
    volumes: ["hq:/var/lib/postroad", "shop1-invite:/invite"]
    depends_on: { router: { condition: service_healthy } }

  invite-shop2:
    <<: *invite
    command: router invite shop2
    volumes: ["hq:/var/lib/postroad", "shop2-invite:/invite"]
    depends_on: { router: { condition: service_healthy } }

networks:
  office: { internal: true }
  shop1: { internal: true }
  shop2: { internal: true }

volumes:
  hq:
  hq-2:
  hq-3:
  router:
  shop1:
  shop2:
  hq-2-invite:
  hq-3-invite:
  router-invite:
  shop1-invite:
  shop2-invite:
