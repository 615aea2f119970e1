apiVersion: v2
name: postroad
description: One Postroad computer on three or five replicas
version: 0.1.0
kubeVersion: ">=1.25.0-0"
