apiVersion: v1
kind: Namespace
metadata:
  name: students
---
apiVersion: v1
kind: Pod
metadata:
  name: homework
  namespace: students
  labels: {app: homework}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: python:3.13
      resources:
        requests: {cpu: "1", memory: 2Gi}
