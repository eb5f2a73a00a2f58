apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: customnoderesources.node.katalyst.kubewharf.io
spec:
  group: node.katalyst.kubewharf.io
  scope: Cluster
  names:
    {kind: CustomNodeResource, plural: customnoderesources, singular: customnoderesource, shortNames: [kcnr]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: What the agent on the node of this name reports about it.
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                taints:
                  description: Each keeps the pods of its qosLevel away.
                  type: array
                  items:
                    type: object
                    properties:
                      key: &text {type: string}
                      value: *text
                      effect: *text
                      qosLevel: *text
                      timeAdded: {type: string, format: date-time}
            status:
              description: The agent writes all but the condition AgentsHealthy.
              type: object
              x-kubernetes-preserve-unknown-fields: true
