apiVersion: v2
name: moorage
description: A Kubernetes scheduler and controller manager
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
keywords: [scheduler, gang-scheduling, queues]
