apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    plural: noderesourcetopologies
    singular: noderesourcetopology
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: >-
            The NUMA zones of the node of the same name, and what is free in each. An exporter on
            the node keeps it current.
          type: object
          required: [zones]
          properties:
            attributes:
              description: The kubelet's settings, such as topologyManagerPolicy and topologyManagerScope.
              type: array
              items:
                type: object
                required: [name, value]
                properties:
                  name: {description: Which setting., type: string}
                  value: {description: What it is set to., type: string}
            topologyPolicies:
              description: Policy and scope in their former spelling, such as SingleNUMANodePodLevel.
              type: array
              items: {type: string}
            zones:
              description: The scheduler reads those of the type Node.
              type: array
              items:
                type: object
                required: [name, type]
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  name: {description: 'For a NUMA node, "node-" and its number.', type: string}
                  type: {description: Node for a NUMA node., type: string}
                  costs:
                    description: The distance to each zone.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {description: The other zone., type: string}
                        value: {description: 10 is usual within a zone., type: integer}
                  resources:
                    description: What the zone has.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {description: As a container requests it., type: string}
                        capacity: {description: How much is installed., x-kubernetes-int-or-string: true}
                        allocatable: {description: How much pods may have., x-kubernetes-int-or-string: true}
                        available: {description: How much no container has to itself., x-kubernetes-int-or-string: true}
