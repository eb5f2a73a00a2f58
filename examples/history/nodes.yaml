# Four nodes of 8 GPUs.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: gpu-1}
    status:
      capacity: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
  - metadata: {name: gpu-2}
    status:
      capacity: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
  - metadata: {name: gpu-3}
    status:
      capacity: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
  - metadata: {name: gpu-4}
    status:
      capacity: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
