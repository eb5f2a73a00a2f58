# Half of the A30, and then three quarters, of which two are left.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: half}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "2g.12gb"'}
---
apiVersion: batch/v1
kind: Job
metadata: {name: embed}
spec:
  parallelism: 1
  template:
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers: [{name: main, image: embed, resources: {claims: [name: gpu]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: half}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: quarter}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "1g.6gb"'}
---
apiVersion: batch/v1
kind: Job
metadata: {name: notebook}
spec:
  parallelism: 3
  template:
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers: [{name: main, image: notebook, resources: {claims: [name: gpu]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: quarter}]
