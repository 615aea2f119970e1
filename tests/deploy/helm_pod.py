#!/usr/bin/env python3
"""Does a kubelet's part with Docker, for a pod that the API server holds.

    helm_pod.py start POD | mount POD | probe POD startup|liveness|readiness

POD_NETWORK names the network and begins each container's name. Volumes are in POD_VOLUMES.
"""

import base64
import http.client
import json
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

NETWORK = os.environ["POD_NETWORK"]
VOLUMES = Path(os.environ["POD_VOLUMES"])


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def get(*what):
    return json.loads(run("kubectl", "get", *what, "--ignore-not-found", "-o", "json") or "null")


class Pod:
    def __init__(self, name):
        pod = get("pod", name)
        self.metadata, self.spec = pod["metadata"], pod["spec"]
        (self.container,) = self.spec["containers"]
        self.security = self.spec["securityContext"] | self.container["securityContext"]
        self.docker_name = f"{NETWORK}-{name}"

    def own(self, path, mode):
        os.chown(path, 0, self.security["fsGroup"])
        path.chmod(mode)

    def files(self, volume):
        """The contents of a Secret or a ConfigMap, and their mode."""
        if source := volume.get("secret"):
            secret = get("secret", source["secretName"])
            assert secret or source.get("optional"), f"{source['secretName']} is missing"
            data = (secret or {}).get("data", {})
            return {key: base64.b64decode(text) for key, text in data.items()}, source["defaultMode"]
        source = volume["configMap"]
        data = get("configmap", source["name"]).get("data", {})
        return {key: text.encode() for key, text in data.items()}, source["defaultMode"]

    def directory(self, volume):
        """Brings a volume up to date. It lasts as long as its claim, or else its pod."""
        claim = volume.get("persistentVolumeClaim")
        owner = get("pvc", claim["claimName"])["metadata"] if claim else self.metadata
        path = VOLUMES / owner["uid"] / volume["name"]
        path.mkdir(parents=True, exist_ok=True)
        self.own(path, 0o2775)
        if claim:
            (path / "lost+found").mkdir(mode=0o700, exist_ok=True)
        elif "emptyDir" not in volume:
            files, mode = self.files(volume)
            for old in path.iterdir():
                if old.name not in files:
                    old.unlink()
            for key, content in files.items():
                new = path / "..new"
                new.write_bytes(content)
                self.own(new, mode)
                new.rename(path / key)
        return path

    def mount(self):
        return {volume["name"]: self.directory(volume) for volume in self.spec["volumes"]}

    def port(self, name):
        (port,) = (port for port in self.container["ports"] if port["name"] == name)
        return port

    def host_names(self):
        """Its names in the cluster's DNS. Here a Service's name leads straight to its pods."""
        for service in get("services")["items"]:
            name, spec = service["metadata"]["name"], service["spec"]
            if not spec["selector"].items() <= self.metadata["labels"].items():
                continue
            for port in spec["ports"]:
                target = self.port(port["targetPort"])
                assert (target["containerPort"], target["protocol"]) == (port["port"], port["protocol"])
            if name == self.spec["subdomain"]:
                # A pod that waits for a majority would otherwise have no name.
                assert spec["clusterIP"] == "None" and spec["publishNotReadyAddresses"]
                name = f"{self.spec['hostname']}.{name}"
            yield f"{name}.{self.metadata['namespace']}.svc.cluster.local"

    def start(self):
        variables = {}

        def expand(text):
            return re.sub(r"\$\$|\$\((\w+)\)", lambda it: variables.get(it[1], it[0]) if it[1] else "$", text)

        for variable in self.container["env"]:
            if source := variable.get("valueFrom"):
                value = self.metadata[source["fieldRef"]["fieldPath"].removeprefix("metadata.")]
            else:
                value = expand(variable.get("value", ""))
            variables[variable["name"]] = value

        security, volumes = self.security, self.mount()
        flags = [
            f"--name={self.docker_name}",
            f"--hostname={self.spec['hostname']}",
            f"--network={NETWORK}",
            f"--label={NETWORK}",
            f"--user={security['runAsUser']}:{security['runAsGroup']}",
            f"--group-add={security['fsGroup']}",
            f"--read-only={security['readOnlyRootFilesystem']}",
            f"--security-opt=no-new-privileges={not security['allowPrivilegeEscalation']}",
            f"--stop-timeout={self.spec['terminationGracePeriodSeconds']}",
            "--no-healthcheck",
        ]
        flags += [f"--cap-drop={it}" for it in security["capabilities"]["drop"]]
        flags += [f"--network-alias={it}" for it in self.host_names()]
        flags += [f"--env={name}={value}" for name, value in variables.items()]
        for mount in self.container["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            flags.append(f"--volume={volumes[mount['name']]}:{mount['mountPath']}:{access}")
        program, *arguments = map(expand, self.container["command"])
        run("docker", "run", "-d", "--pull=never", *flags, f"--entrypoint={program}", self.container["image"], *arguments)

    def probe(self, kind):
        probe = self.container[f"{kind}Probe"]
        request = probe["httpGet"]
        address = run("docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", self.docker_name).strip()
        assert address, f"{self.docker_name} does not run"
        where = {"host": address, "port": self.port(request["port"])["containerPort"], "timeout": probe["timeoutSeconds"]}
        if request["scheme"] == "HTTPS":
            # A kubelet checks no certificate either.
            connection = http.client.HTTPSConnection(**where, context=ssl._create_unverified_context())
        else:
            connection = http.client.HTTPConnection(**where)
        try:
            connection.request("GET", request["path"])
            print(connection.getresponse().status)
        except OSError:
            print("silent")


if __name__ == "__main__":
    action, name, *rest = sys.argv[1:]
    getattr(Pod(name), action)(*rest)
