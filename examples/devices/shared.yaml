# Four pods that each ask for 6Gi of the L4. That is rounded up to 8Gi, so three fit.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: some-memory}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: shared.nvidia.com
            capacity: {requests: {memory: 6Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: serve}
spec:
  parallelism: 4
  template:
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers: [{name: main, image: serve, resources: {claims: [name: gpu]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: some-memory}]
