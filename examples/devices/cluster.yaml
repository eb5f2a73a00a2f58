# Three GPU nodes, with classes and slices shaped like those that NVIDIA's DRA driver publishes.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com" && !device.allowMultipleAllocations'}
    - cel: {expression: 'device.attributes["gpu.nvidia.com"].type == "gpu"'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com"'}
    - cel: {expression: 'device.attributes["gpu.nvidia.com"].type == "mig"'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: shared.nvidia.com}
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com" && device.allowMultipleAllocations'}
---
# Two whole cards.
apiVersion: v1
kind: Node
metadata: {name: h100, labels: {kubernetes.io/hostname: h100}}
status: {capacity: {cpu: 32, memory: 256Gi, pods: 110}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: h100}
spec:
  driver: gpu.nvidia.com
  nodeName: h100
  pool: {name: h100, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: &h100
        type: {string: gpu}
        productName: {string: NVIDIA H100 80GB HBM3}
        cudaComputeCapability: {version: 9.0.0}
        resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}
      capacity: {memory: {value: 80Gi}}
    - name: gpu-1
      attributes: *h100
      capacity: {memory: {value: 80Gi}}
---
# One card that can be had whole, in halves or in quarters. They all draw on the same counters.
apiVersion: v1
kind: Node
metadata: {name: a30, labels: {kubernetes.io/hostname: a30}}
status: {capacity: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a30-counters}
spec:
  driver: gpu.nvidia.com
  nodeName: a30
  pool: {name: a30, generation: 1, resourceSliceCount: 2}
  sharedCounters:
    - name: gpu-0
      counters:
        multiprocessors: {value: 56}
        memory-slice-0: {value: 1}
        memory-slice-1: {value: 1}
        memory-slice-2: {value: 1}
        memory-slice-3: {value: 1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a30-devices}
spec:
  driver: gpu.nvidia.com
  nodeName: a30
  pool: {name: a30, generation: 1, resourceSliceCount: 2}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA A30}}
      capacity: {memory: {value: 24Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters:
            multiprocessors: {value: 56}
            memory-slice-0: {value: 1}
            memory-slice-1: {value: 1}
            memory-slice-2: {value: 1}
            memory-slice-3: {value: 1}
    - name: gpu-0-mig-2g12gb-0
      attributes: {type: {string: mig}, profile: {string: 2g.12gb}}
      capacity: {memory: {value: 12Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 28}, memory-slice-0: {value: 1}, memory-slice-1: {value: 1}}
    - name: gpu-0-mig-2g12gb-2
      attributes: {type: {string: mig}, profile: {string: 2g.12gb}}
      capacity: {memory: {value: 12Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 28}, memory-slice-2: {value: 1}, memory-slice-3: {value: 1}}
    - name: gpu-0-mig-1g6gb-0
      attributes: {type: {string: mig}, profile: {string: 1g.6gb}}
      capacity: {memory: {value: 6Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 14}, memory-slice-0: {value: 1}}
    - name: gpu-0-mig-1g6gb-1
      attributes: {type: {string: mig}, profile: {string: 1g.6gb}}
      capacity: {memory: {value: 6Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 14}, memory-slice-1: {value: 1}}
    - name: gpu-0-mig-1g6gb-2
      attributes: {type: {string: mig}, profile: {string: 1g.6gb}}
      capacity: {memory: {value: 6Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 14}, memory-slice-2: {value: 1}}
    - name: gpu-0-mig-1g6gb-3
      attributes: {type: {string: mig}, profile: {string: 1g.6gb}}
      capacity: {memory: {value: 6Gi}}
      consumesCounters:
        - counterSet: gpu-0
          counters: {multiprocessors: {value: 14}, memory-slice-3: {value: 1}}
---
# One card whose memory claims share, in steps of 4Gi.
apiVersion: v1
kind: Node
metadata: {name: l4, labels: {kubernetes.io/hostname: l4}}
status: {capacity: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: l4}
spec:
  driver: gpu.nvidia.com
  nodeName: l4
  pool: {name: l4, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      allowMultipleAllocations: true
      attributes: {type: {string: gpu}, productName: {string: NVIDIA L4}}
      capacity:
        memory:
          value: 24Gi
          requestPolicy: {default: 24Gi, validRange: {min: 4Gi, step: 4Gi}}
