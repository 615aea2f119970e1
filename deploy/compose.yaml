# A head office, a router and two shops. Each shop has a network of its own, with only the router.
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

# Writes one computer's invite, once, as the admin of the head office. A shop's invite must hold the
# router's address, so the head office has to reach the router first.
x-invite: &invite
  image: ${POSTROAD_IMAGE:-postroad}
  network_mode: none
  healthcheck: { disable: true }
  entrypoint:
    - sh
    - -ec
    - |
      [ -e /invite/invite ] && exit
      [ "$$0" = router ] || timeout 60 sh -c 'until postroad ping router; do sleep 1; done'
      postroad invite "$$0" "$$@" --out /invite/invite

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

  invite-router:
    <<: *invite
    command: router --router
    volumes: ["hq:/var/lib/postroad", "router-invite:/invite"]
    depends_on: { hq: { condition: service_healthy } }

  invite-shop1:
    <<: *invite
    command: shop1
    volumes: ["hq:/var/lib/postroad", "shop1-invite:/invite"]
    depends_on: { router: { condition: service_healthy } }

  invite-shop2:
    <<: *invite
    command: shop2
    volumes: ["hq:/var/lib/postroad", "shop2-invite:/invite"]
    depends_on: { router: { condition: service_healthy } }

networks:
  office: { internal: true }
  shop1: { internal: true }
  shop2: { internal: true }

volumes:
  hq:
  router:
  shop1:
  shop2:
  router-invite:
  shop1-invite:
  shop2-invite:
