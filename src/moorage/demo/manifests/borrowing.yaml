apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: v1
kind: Namespace
metadata:
  name: product
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
  namespace: research
spec:
  replicas: 2
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      schedulerName: moorage
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: main
          image: jupyter/base-notebook:python-3.11
          resources:
            limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: 1}
